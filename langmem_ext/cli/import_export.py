"""Commands that move data in and out."""

import json
import os
import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from langmem_ext.cli import connect, maintenance, output
from langmem_ext.errors import InputError
from langmem_ext.exchange import markdown
from langmem_ext.exchange.importing import import_scoped
from langmem_ext.services import databases, operator


def import_(args: Namespace) -> None:
    path = Path(args.file)
    is_sqlite = False
    if not path.is_dir():
        with path.open("rb") as file:
            is_sqlite = file.read(16) == b"SQLite format 3\0"
    if is_sqlite and (args.scope or args.shared):
        raise InputError("Checkpoints have no scope or shared space. Leave those options out.")
    with connect.memory(args, create=True) as memory:
        with output.progress("Importing") as update:
            if is_sqlite:
                from langmem_ext.integrations.checkpoint.sqlite_import import import_threads

                receipt = import_threads(memory, path, args.user, lambda n: update(advance=n))
            else:
                into = connect.named_space(memory, args) or memory
                receipt = import_scoped(into, path, args.scope, update)
        output.counts(args, receipt.counts)
        maintenance.finish_queue(memory, args)


def export(args: Namespace) -> None:
    target = Path(args.output) if args.output else None
    as_markdown = args.format == "markdown" or (
        not args.format and target and target.suffix == ".md"
    )
    with connect.space(args) as space, ExitStack() as stack:
        file = sys.stdout
        if target:
            if target.exists():
                raise InputError(f"{target} exists. Remove it, or choose another name.")
            descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            file = stack.enter_context(
                os.fdopen(descriptor, "w", encoding="utf-8", errors="replace")
            )
        if as_markdown:
            file.write(markdown.write(space.name, space.records()))
        else:
            file.writelines(json.dumps(line) + "\n" for line in operator.export(space))


def copy(args: Namespace) -> None:
    with output.progress("Copying rows") as update:

        def advance(rows: int) -> None:
            update(advance=rows)

        if args.tenant is None:
            counts = databases.copy(args.source, args.target, advance)
        else:
            counts = databases.copy_tenant(args.source, args.target, args.tenant, advance)
    output.counts(args, {name: count for name, count in counts.items() if count})
