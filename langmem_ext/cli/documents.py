"""The `docs` commands."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from langmem_ext.cli import connect, output
from langmem_ext.documents.collection import Documents, SyncReport


@contextmanager
def _documents(args: Namespace, *, create: bool = False) -> Iterator[Documents]:
    with connect.memory(args, create=create) as memory:
        yield Documents(memory, args.name, vectorstore=args.chroma)


def add(args: Namespace) -> int:
    with _documents(args, create=True) as documents, output.progress("Indexing"):
        report = documents.add(args.paths)
    return _print(args, report)


def sync(args: Namespace) -> int:
    with _documents(args, create=True) as documents, output.progress("Indexing"):
        report = documents.sync(args.folder)
    return _print(args, report)


def remove(args: Namespace) -> int:
    with _documents(args) as documents:
        documents.remove(args.source)
    return _print(args, SyncReport(removed=[args.source]))


def listing(args: Namespace) -> None:
    with _documents(args) as documents:
        sources = documents.sources()
    if not output.as_json(args, sources):
        output.say("\n".join(sources) or "No documents.")


def search(args: Namespace) -> None:
    with _documents(args) as documents:
        found = documents.as_retriever(args.k).invoke(args.query)
    if not output.as_json(args, [{"text": d.page_content, **d.metadata} for d in found]):
        for document in found:
            output.say(document.metadata["citation"], "bold")
            output.say(f"{document.page_content}\n")


def _print(args: Namespace, report: SyncReport) -> int:
    """The log has already named each file that failed."""
    if not output.as_json(args, report):
        output.fields({name: len(sources) for name, sources in asdict(report).items() if sources})
    return 1 if report.failed else 0
