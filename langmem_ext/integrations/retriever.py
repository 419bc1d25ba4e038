"""Recall as a LangChain retriever."""

from datetime import datetime
from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig

from langmem_ext.context.sections import rendering
from langmem_ext.integrations.adapting import destination
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import Hit, Kind, to_json
from langmem_ext.run.run import Run
from langmem_ext.space import Space
from langmem_ext.support import filters, inputs
from langmem_ext.support.retrievers import ConfiguredRetriever

_OPTIONS = ("k", "max_tokens", "kinds", "where", "as_of", "now", "min_score")
_ORIGIN = ("space", "scope", "source", "author", "thread_id", "message_id")
_DETAILS = ("kind", "status", "valid_from", "valid_to", *_ORIGIN)


class MemoryRetriever(ConfiguredRetriever):
    """Without `user_id`, it takes the run's. `invoke` also takes any argument of `recall`."""

    memory: Memory
    user_id: str | None = None
    k: int = 4
    kinds: list[Kind] | None = None
    min_score: float = 0
    scope: str | None = None
    where: Any = None

    def _find(self, query: str, config: RunnableConfig, options: dict[str, Any]) -> list[Document]:
        run = Run.of(
            core_of(self.memory), config, destination(None, self.scope), user_id=self.user_id
        )
        inputs.keywords(options, _OPTIONS)
        where = filters.for_run(self.where, config, options.get("where"))
        fixed = {"k": self.k, "kinds": self.kinds, "min_score": self.min_score, "now": run.now}
        chosen: dict[str, Any] = {**fixed, **options, "where": where}
        hits = [] if run.owner.mode == "off" else Space(run.own).recall(query, **chosen)
        return [_document(hit, run.now) for hit in hits]


def _document(hit: Hit, now: datetime) -> Document:
    record = hit.record
    # A chain may show a model nothing but the text.
    note = "".join(f"[{mark}] " for mark in rendering.standing(record, now))
    details = {name: to_json(getattr(record, name)) for name in _DETAILS}
    return Document(
        note + hit.text,
        id=record.id,
        metadata={**record.metadata, **details, "id": record.id, "score": hit.score},
    )
