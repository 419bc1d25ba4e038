"""Printing. Stored text is never markup, and can never send a terminal an escape sequence."""

import io
import json
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from langmem_ext.records import Receipt, Record, to_json
from langmem_ext.text.forgery import speaker

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = ("blue", "magenta", "green", "yellow", "cyan", "red")
_BAR = 40
_CELL_CHARS = 400


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def prepare() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter("warning: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def console() -> Console:
    width = None if sys.stdout.isatty() else 160
    return Console(markup=False, highlight=False, emoji=False, width=width)


def safe(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(safe, value))
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], "" if value is None else str(value))


def say(text: object = "", style: str = "") -> None:
    console().print(Text(safe(text), style), soft_wrap=True)


def as_json(args: Namespace, value: Any) -> bool:
    """Print JSON if it was asked for, and return whether it was."""
    if args.json:
        print(json.dumps(to_json(value), indent=2))
    return bool(args.json)


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "Nothing."
) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for name in columns:
        prose = name in ("text", "why", "reason", "error", "what", "space")
        grid.add_column(name, no_wrap=not prose, overflow="fold")
    for row in rows:
        cells = (safe(cell) for cell in row)
        grid.add_row(*(Text(c if len(c) <= _CELL_CHARS else f"{c[:_CELL_CHARS]}…") for c in cells))
    console().print(grid if grid.row_count else empty)


def fields(values: Mapping[str, object]) -> None:
    shown = {k.replace("_", " "): v for k, v in values.items() if v not in (None, (), {}, [])}
    width = max(map(len, shown), default=0) + 2
    for name, value in shown.items():
        say(f"{name:<{width}}{safe(value)}".replace("\n", "\n" + " " * width))


def records(found: Iterable[Record]) -> None:
    rows = ((r.id, r.valid_from.date(), r.kind, marks(r), r.text) for r in found)
    table(("id", "since", "kind", "from", "text"), rows, "No records.")


def marks(record: Record) -> str:
    notes = [*["pinned"] * record.pinned, *[record.status] * (record.status != "active")]
    notes += [f"until {record.valid_to:%Y-%m-%d}"] if record.valid_to else []
    return "\n".join([speaker(record) if record.author else record.source, *notes])


def budget_bar(spending: Mapping[str, int], budget: int) -> None:
    used = sum(spending.values())
    for position, (section, tokens) in enumerate(
        [*spending.items(), ("free", max(budget - used, 0))]
    ):
        cells = max(round(_BAR * tokens / budget), bool(tokens))
        colour = _COLOURS[position % len(_COLOURS)]
        bar = ("░" * cells, "dim") if section == "free" else ("█" * cells, colour)
        console().print(Text.assemble(f"{section:<13}{tokens:>7,} ", bar))


@contextmanager
def progress(label: str, *, transient: bool = False) -> Iterator[Callable[..., None]]:
    """Yield `update(done, total)`. The bar is on standard error, so pipes stay clean."""
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=transient,
    ) as bar:
        task = bar.add_task(label, total=None)

        def update(
            done: int | None = None, total: int | None = None, *, advance: int | None = None
        ) -> None:
            bar.update(task, completed=done, total=total, advance=advance)

        yield update


def counts(args: Namespace, values: Mapping[str, int]) -> None:
    if not as_json(args, values):
        fields({name: f"{count:,}" for name, count in values.items()})


def receipt(args: Namespace, done: Receipt) -> None:
    listed = {"removed_ids": done.removed, "redacted_ids": done.redacted, "related": done.related}
    present = {name: ids for name, ids in listed.items() if ids}
    if not as_json(args, {**done.counts, **present}):
        fields({name: f"{count:,}" for name, count in done.counts.items()} | present)
        if done.related:
            say("What is listed as related was left alone, for you to decide.", "dim")


def warn(text: str) -> None:
    print(f"warning: {safe(text)}", file=sys.stderr)
