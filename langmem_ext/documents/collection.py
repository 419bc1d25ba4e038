"""`Documents`: a named collection of files, searched for passages to cite."""

import asyncio
import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.document_loaders import BaseLoader
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import VectorStore

from langmem_ext.documents import loaders
from langmem_ext.documents.catalog import Catalog
from langmem_ext.documents.chunking import chunks_of
from langmem_ext.documents.loaders import Section
from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.memory import Memory, core_of
from langmem_ext.support import inputs
from langmem_ext.support.twins import in_thread
from langmem_ext.text import textfiles
from langmem_ext.text.messages import shorten

logger = logging.getLogger("langmem_ext")

Addable = str | os.PathLike[str] | Document | BaseLoader
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "venv")


@dataclass(frozen=True, kw_only=True)
class SyncReport:
    """Sources by what became of them. One that `failed` keeps the chunks it had."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


class Documents:
    """Documents belong to no user: everyone whose prompts use the collection sees them.

    `vectorstore` is any LangChain `VectorStore`, or the URL of a Chroma server. The default is
    Chroma embedded in a folder beside the database.
    """

    def __init__(
        self, memory: Memory, name: str = "docs", *, vectorstore: VectorStore | str | None = None
    ) -> None:
        self._name = inputs.name(name, "The collection's name")
        self._catalog = Catalog(core_of(memory), self._name, vectorstore)

    def add(self, items: Addable | Iterable[Addable]) -> SyncReport:
        """Index files, folders, LangChain documents or a loader's. A source is replaced whole."""
        report, known = SyncReport(), self._catalog.digests()
        given = defaultdict(list)
        for item in _loaded(items):
            if isinstance(item, Document):
                unnamed = f"document-{_digest(item.page_content)[:12]}"
                source = inputs.name(
                    str(item.metadata.get("source") or item.id or unnamed), "source"
                )
                given[source].append(
                    Section(
                        item.page_content, inputs.json_object(_plain(item.metadata), "metadata")
                    )
                )
            elif not isinstance(item, str | os.PathLike):
                raise InputError(
                    f"Expected a path, a Document or a loader, not {type(item).__name__}."
                )
            elif (path := _absolute(item)).is_dir():
                self._add_folder(path, known, report)
            else:
                self._add_file(path, path.name, known, report)
        for source, sections in given.items():
            self._put(source, source, _digest(repr(sections)), sections.copy, known, report)
        self._catalog.refresh()
        return report

    def sync(self, folder: str | os.PathLike[str]) -> SyncReport:
        """Index what is new or changed in a folder, and drop what is gone from it."""
        root = _absolute(folder)
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Nothing was removed.")
        report, known = SyncReport(), self._catalog.digests()
        self._add_folder(root, known, report)
        for source in known:
            path = Path(source)
            unreadable = any(path.is_relative_to(failed) for failed in report.failed)
            if path.is_relative_to(root) and not unreadable and not path.exists():
                self._catalog.put(source, None, [])
                report.removed.append(source)
        self._catalog.refresh()
        return report

    def remove(self, source: str | os.PathLike[str]) -> None:
        known = self._catalog.digests()
        name = os.fspath(source) if os.fspath(source) in known else str(_absolute(source))
        if name not in known:
            raise NotFoundError(f"{os.fspath(source)!r} is not among the collection's sources.")
        self._catalog.put(name, None, [])
        self._catalog.refresh()

    def sources(self) -> list[str]:
        return list(self._catalog.digests())

    def rebuild(self) -> None:
        """Fill the vector store from the database, after it was lost or replaced."""
        self._catalog.rebuild()

    def as_retriever(self, k: int = 4) -> BaseRetriever:
        """Each result's metadata has `source`, `citation`, and its `heading`, `page` or `row`."""
        return _Retriever(catalog=self._catalog, k=inputs.count(k, "k", 1))

    aadd = in_thread(add)
    aremove = in_thread(remove)

    def _add_folder(self, root: Path, known: dict[str, str], report: SyncReport) -> None:
        for path in _walk(root, report):
            # A link could bring in any file that this process can read.
            if path.suffix.lower() in loaders.LOADERS and path.resolve().is_relative_to(root):
                self._add_file(path, path.relative_to(root).as_posix(), known, report)
            else:
                report.skipped.append(str(path))

    def _add_file(self, path: Path, title: str, known: dict[str, str], report: SyncReport) -> None:
        try:
            data = textfiles.read_bytes(path, inputs.MAX_DOCUMENT_BYTES)
            source = inputs.name(str(path), "The path")
            self._put(
                source, title, _digest(data), partial(loaders.load, path, data), known, report
            )
        except InputError as error:
            logger.warning("%s", error)
            report.failed[str(path)] = str(error)

    def _put(
        self,
        source: str,
        title: str,
        digest: str,
        load: Callable[[], list[Section]],
        known: dict[str, str],
        report: SyncReport,
    ) -> None:
        if known.get(source) == digest:
            report.unchanged.append(source)
            return
        self._catalog.put(source, digest, chunks_of(self._name, source, title, load()))
        (report.updated if source in known else report.added).append(source)


class _Retriever(BaseRetriever):
    catalog: Catalog
    k: int

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        text = inputs.text(query, "The query", inputs.MAX_QUERY_CHARS, blank=True)
        return self.catalog.search(shorten(text, 2_000), kwargs.get("k", self.k))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager, **kwargs
        )


def _loaded(items: Any) -> Iterator[Any]:
    single = isinstance(items, str | os.PathLike | Document) or not isinstance(items, Iterable)
    for item in [items] if single or isinstance(items, BaseLoader) else items:
        yield from item.lazy_load() if isinstance(item, BaseLoader) else [item]


def _plain(metadata: dict[str, Any]) -> Any:
    """Loaders put dates, paths and NaN in it."""
    inputs.shallow(metadata, "metadata")
    return json.loads(json.dumps(metadata, default=str), parse_constant=lambda _: None)


def _walk(root: Path, report: SyncReport) -> Iterator[Path]:
    def failed(error: OSError) -> None:
        report.failed[error.filename] = f"Cannot read {error.filename}: {error.strerror}."

    for folder, folders, files in os.walk(root, onerror=failed):
        folders[:] = sorted(
            f for f in folders if not f.startswith(".") and f not in _SKIPPED_FOLDERS
        )
        yield from (
            Path(folder, name) for name in sorted(files) if not name.startswith((".", "~$"))
        )


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _digest(content: str | bytes) -> str:
    return hashlib.sha256(
        content.encode(errors="replace") if isinstance(content, str) else content
    ).hexdigest()
