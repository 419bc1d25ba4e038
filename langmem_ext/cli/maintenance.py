"""Commands that keep a database healthy."""

from argparse import Namespace
from datetime import timedelta
from typing import Any

from langmem_ext.cli import connect, output
from langmem_ext.errors import EncoderError, InputError
from langmem_ext.memory import Memory
from langmem_ext.services import databases, operator


def status(args: Namespace) -> int:
    with connect.memory(args) as memory:
        report = operator.status(memory)
    failing = report["jobs_failing"]
    if not output.as_json(args, report):
        output.fields(report | {"jobs_failing": len(failing)})
        if failing:
            output.table(
                ("space", "kind", "attempts", "error"), (list(job.values()) for job in failing)
            )
    return 1 if failing else 0


def maintain(args: Namespace) -> None:
    retention: dict[Any, timedelta] = {}
    for rule in args.retain:
        kind, _, days = rule.partition("=")
        if not days.isdecimal() or len(days) > 5:
            raise InputError(f"--retain takes KIND=DAYS, such as episode=90, not {rule!r}.")
        retention[kind] = timedelta(days=int(days))
    # A Memory with a model starts on the queue at once, which a dry run must not.
    with connect.memory(args, model=None if args.dry_run else args.model) as memory:
        receipt = memory.maintain(
            dry_run=args.dry_run, retention=retention, max_records=args.max_records
        )
        output.counts(args, receipt.counts)
        if not args.dry_run:
            finish_queue(memory, args)
        elif not args.json:
            output.say("That was a dry run: nothing was changed.", "dim")


def reindex(args: Namespace) -> None:
    with connect.memory(args, reindex=True) as memory:
        output.counts(args, {"passages_encoded": _encode_backlog(memory)})


def finish_queue(memory: Memory, args: Namespace) -> None:
    try:
        _encode_backlog(memory)
    except EncoderError as error:
        output.warn(f"Some text can be found only by keyword until it is encoded. {error}")
    if args.model:
        with output.progress("Asking the model"):
            memory.flush()


def _encode_backlog(memory: Memory) -> int:
    with output.progress("Encoding", transient=True) as update:
        return databases.catch_up(memory, update)
