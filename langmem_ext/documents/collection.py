"""`Documents`: a named collection of files, searched for passages to cite."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.document_loaders import BaseLoader
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig
from langchain_core.vectorstores import VectorStore

from langmem_ext.documents import loaders
from langmem_ext.documents.catalog import Catalog
from langmem_ext.documents.chunking import chunks_of
from langmem_ext.documents.loaders import Section
from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.memory import Memory, core_of
from langmem_ext.run.owner import tenant_view
from langmem_ext.support import filters, inputs
from langmem_ext.support.filters import Where
from langmem_ext.support.retrievers import ConfiguredRetriever
from langmem_ext.support.twins import in_thread
from langmem_ext.text import textfiles
from langmem_ext.text.messages import shorten

logger = logging.getLogger("langmem_ext")

Addable = str | os.PathLike[str] | Document | BaseLoader
_TENANTS = 256
_OUR_FIELDS = ("source", "citation", "heading", "page", "row")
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


class _Content(NamedTuple):
    digest: str
    load: Callable[[], list[Section]]
    metadata: dict[str, Any]


class _Known:
    """What one call starts from, and what it adds to every passage."""

    def __init__(self, catalog: Catalog, metadata: Mapping[str, Any] | None) -> None:
        self.catalog, self.digests = catalog, catalog.digests()
        self.given = None if metadata is None else inputs.json_object(metadata, "metadata")

    def metadata_for(self, path: Path, root: Path) -> dict[str, Any]:
        """With none given, a file keeps what it had, and a new one gets what its neighbours share.

        Otherwise a later call would publish what `where` had kept from some readers.
        """
        if self.given is not None:
            return self.given
        if path in self._earlier:
            return self._earlier[path]
        folders = (f for f in path.parents if f.is_relative_to(root) and f in self._shared)
        return next(map(self._shared.__getitem__, folders), {})

    @cached_property
    def _earlier(self) -> dict[Path, dict[str, Any]]:
        return {
            Path(source): {name: value for name, value in found.items() if name not in _OUR_FIELDS}
            for source, found in self.catalog.metadata().items()
        }

    @cached_property
    def _shared(self) -> dict[Path, dict[str, Any]]:
        found: dict[Path, dict[str, Any]] = {}
        for path, own in self._earlier.items():
            for folder in path.parents:
                found[folder] = dict(i for i in found.get(folder, own).items() if i in own.items())
        return found


class Documents:
    """Documents belong to no user: everyone whose prompts use the collection sees them.

    `vectorstore` is any LangChain `VectorStore`, or the URL of a Chroma server. By default the
    database's own vectors are searched.
    """

    def __init__(
        self, memory: Memory, name: str = "docs", *, vectorstore: VectorStore | str | None = None
    ) -> None:
        self._name = inputs.name(name, "The collection's name")
        self._core = core = core_of(memory)
        self._catalog = Catalog(core, self._name, vectorstore)
        # A store that was given holds one collection, so another tenant's is not searched in it.
        url = vectorstore if isinstance(vectorstore, str) else None
        self._of_tenant = lru_cache(_TENANTS)(lambda t: Catalog(core.of_tenant(t), self._name, url))

    def add(
        self, items: Addable | Iterable[Addable], *, metadata: Mapping[str, Any] | None = None
    ) -> SyncReport:
        """Index files, folders, LangChain documents or a loader's. A source is replaced whole.

        `metadata` goes on every passage, for `where` to filter on. Without it, files keep theirs.
        """
        report, known = SyncReport(), _Known(self._catalog_for(None), metadata)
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
                self._add_file(path, path, known, report)
        for source, sections in given.items():
            content = _Content(_digest(repr(sections)), sections.copy, known.given or {})
            self._put(source, source, content, known, report)
        known.catalog.refresh()
        return report

    def sync(
        self, folder: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
    ) -> SyncReport:
        """Index what is new or changed in a folder, and drop what is gone from it."""
        root = _absolute(folder)
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Nothing was removed.")
        report, known = SyncReport(), _Known(self._catalog_for(None), metadata)
        self._add_folder(root, known, report)
        for source in known.digests:
            path = Path(source)
            unreadable = any(path.is_relative_to(failed) for failed in report.failed)
            if path.is_relative_to(root) and not unreadable and not path.exists():
                known.catalog.put(source, None, [])
                report.removed.append(source)
        known.catalog.refresh()
        return report

    def remove(self, source: str | os.PathLike[str]) -> None:
        known = (catalog := self._catalog_for(None)).digests()
        name = os.fspath(source) if os.fspath(source) in known else str(_absolute(source))
        if name not in known:
            raise NotFoundError(f"{os.fspath(source)!r} is not among the collection's sources.")
        catalog.put(name, None, [])
        catalog.refresh()

    def sources(self) -> list[str]:
        return list(self._catalog_for(None).digests())

    def rebuild(self) -> None:
        """Fill the vector store from the database, after it was lost or replaced."""
        self._catalog_for(None).rebuild()

    def as_retriever(self, k: int = 4, *, where: Where = None) -> BaseRetriever:
        """Each result's metadata has `source`, `citation`, and its `heading`, `page` or `row`.

        In a tenant's run, it searches that tenant's collection of this name.
        """
        k, where = inputs.count(k, "k", 1), filters.checked(where)
        return _Retriever(catalog_for=self._catalog_for, k=k, where=where)

    aadd = in_thread(add)
    aremove = in_thread(remove)

    def _catalog_for(self, config: RunnableConfig | None) -> Catalog:
        tenant = tenant_view(self._core, config).tenant
        return self._catalog if tenant == self._core.tenant else self._of_tenant(tenant)

    def _add_folder(self, root: Path, known: _Known, report: SyncReport) -> None:
        for path in _walk(root, report):
            # A link could bring in any file that this process can read.
            if path.suffix.lower() in loaders.LOADERS and path.resolve().is_relative_to(root):
                self._add_file(path, root, known, report)
            else:
                report.skipped.append(str(path))

    def _add_file(self, path: Path, root: Path, known: _Known, report: SyncReport) -> None:
        title = path.name if root == path else path.relative_to(root).as_posix()
        try:
            data = textfiles.read_bytes(path, inputs.MAX_DOCUMENT_BYTES)
            source = inputs.name(str(path), "The path")
            load, metadata = partial(loaders.load, path, data), known.metadata_for(path, root)
            self._put(source, title, _Content(_digest(data), load, metadata), known, report)
        except InputError as error:
            logger.warning("%s", error)
            report.failed[str(path)] = str(error)

    def _put(
        self, source: str, title: str, content: _Content, known: _Known, report: SyncReport
    ) -> None:
        digest, load, metadata = content
        digest += _digest(json.dumps(metadata, sort_keys=True)) if metadata else ""
        if known.digests.get(source) == digest:
            report.unchanged.append(source)
            return
        sections = [Section(s.text, {**s.metadata, **metadata}) for s in load()]
        key = known.catalog.key
        name = key.name if key.tenant is None else repr(key)
        known.catalog.put(source, digest, chunks_of(name, source, title, sections))
        (report.updated if source in known.digests else report.added).append(source)


class _Retriever(ConfiguredRetriever):
    catalog_for: Callable[[RunnableConfig], Catalog]
    k: int
    where: Any

    def _find(self, query: str, config: RunnableConfig, options: dict[str, Any]) -> list[Document]:
        inputs.keywords(options, ("k", "where"))
        text = inputs.text(query, "The query", inputs.MAX_QUERY_CHARS, blank=True)
        where = filters.for_run(self.where, config, options.get("where"))
        k = inputs.count(options.get("k", self.k), "k")
        return self.catalog_for(config).search(shorten(text, 2_000), k, where)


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
