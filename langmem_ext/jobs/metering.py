"""Tagging a job's calls to a model with whose they are, and noting what they cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from langmem_ext.storage import spaces, usage
from langmem_ext.storage.jobs import Job
from langmem_ext.support import telemetry
from langmem_ext.writing.writer import Writer


class _Tally(BaseCallbackHandler):
    """Notes each call as it ends, so that it is counted before its job leaves the queue."""

    raise_error = True

    def __init__(self, writer: Writer, space_id: int, job: Job) -> None:
        self._writer, self._space_id, self._job = writer, space_id, job

    def on_llm_end(self, response: Any, **kwargs: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        used = getattr(message, "usage_metadata", None) or {}
        tokens = {way: used.get(f"{way}_tokens", 0) for way in ("input", "output")}
        for direction, amount in tokens.items():
            telemetry.count("model.tokens", amount, kind=self._job.kind, direction=direction)
        with self._writer.db.write() as conn:
            if space := spaces.by_id(conn, self._space_id, hold=True):
                usage.add(space, self._writer.clock(), tokens["input"], tokens["output"])


@dataclass(frozen=True)
class Metered:
    """A job's handler. Any LangChain model that it calls is covered, a host's extractor's too."""

    writer: Writer
    handler: Callable[[Job], None]

    def __call__(self, job: Job) -> None:
        from langchain_core.runnables.config import set_config_context

        with self.writer.db.read() as conn:
            if (payer := spaces.by_id(conn, job.writer or job.space_id)) is None:
                return self.handler(job)
        whose = {
            "thread_id": job.thread_id,
            "tenant_id": payer.key.tenant,
            "memory_scope": payer.key.scope,
        }
        whose["shared_space" if payer.shared else "user_id"] = payer.name
        config: Any = {
            "callbacks": [_Tally(self.writer, payer.id, job)],
            "tags": ["nostream", "langmem_ext"],
            "metadata": {"langmem_job": job.kind}
            | {k: v for k, v in whose.items() if v is not None},
        }
        with telemetry.span("job", kind=job.kind), set_config_context(config) as context:
            return context.run(self.handler, job)
