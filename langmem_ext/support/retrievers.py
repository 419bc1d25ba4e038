"""A base for retrievers that depend on whose run it is."""

from abc import abstractmethod
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config

from langmem_ext.support.threads import off_loop


class ConfiguredRetriever(BaseRetriever):
    """LangChain's own base does not pass the config on to `_get_relevant_documents`."""

    @abstractmethod
    def _find(self, query: str, config: RunnableConfig, options: dict[str, Any]) -> list[Document]:
        """`options` are the keywords that `invoke` was given."""

    def invoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return super().invoke(input, config, run_config=ensure_config(config), **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, run_config=ensure_config(config), **kwargs)

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        kwargs.pop("verbose", None)
        return self._find(query, ensure_config(kwargs.pop("run_config", None)), kwargs)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return await off_loop(
            self._get_relevant_documents, query, run_manager=run_manager, **kwargs
        )
