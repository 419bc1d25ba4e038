"""Recall as a LangChain retriever."""

import asyncio
from datetime import datetime
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
)
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig

from langmem_ext.context.sections import rendering
from langmem_ext.integrations.runs import Run
from langmem_ext.memory import Memory, core_of
from langmem_ext.records import Hit, Kind, to_json

_ORIGIN = ("space", "source", "author", "thread_id", "message_id")
_DETAILS = ("kind", "status", "valid_from", "valid_to", *_ORIGIN)


class MemoryRetriever(BaseRetriever):
    """Without `user_id`, it takes the run's. `invoke` also takes any argument of `recall`."""

    memory: Memory
    user_id: str | None = None
    k: int = 4
    kinds: list[Kind] | None = None
    min_score: float = 0

    # The base class does not pass the config on to `_get_relevant_documents`.
    def invoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return super().invoke(input, config, run_config=config, **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, run_config=config, **kwargs)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        run = Run.of(core_of(self.memory), kwargs.pop("run_config", None), self.user_id)
        kwargs.pop("verbose", None)
        options: dict[str, Any] = {"k": self.k, "kinds": self.kinds, "min_score": self.min_score}
        options["now"] = run.now
        hits = self.memory.user(run.user_id).recall(query, **(options | kwargs))
        return [_document(hit, run.now) for hit in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        find = self._get_relevant_documents
        return await asyncio.to_thread(find, query, run_manager=run_manager.get_sync(), **kwargs)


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
