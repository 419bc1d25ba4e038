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
    def __init__(self) -> None:
        self.calls: list[tuple[int, int]] = []

    def on_llm_end(self, response: Any, **kwargs: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        used = getattr(message, "usage_metadata", None) or {}
        self.calls.append((used.get("input_tokens", 0), used.get("output_tokens", 0)))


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
            "callbacks": [tally := _Tally()],
            "tags": ["nostream", "langmem_ext"],
            "metadata": {"langmem_job": job.kind}
            | {k: v for k, v in whose.items() if v is not None},
        }
        try:
            with telemetry.span("job", kind=job.kind), set_config_context(config) as context:
                return context.run(self.handler, job)
        finally:
            self._note(payer.id, job, tally.calls)

    def _note(self, space_id: int, job: Job, calls: list[tuple[int, int]]) -> None:
        if not calls:
            return
        for direction, tokens in zip(("input", "output"), zip(*calls, strict=True), strict=True):
            telemetry.count("model.tokens", sum(tokens), kind=job.kind, direction=direction)
        with self.writer.db.write() as conn:
            if space := spaces.by_id(conn, space_id, hold=True):
                usage.add(space, self.writer.clock(), calls)
