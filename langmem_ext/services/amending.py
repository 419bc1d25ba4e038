"""Correcting what the reader made of a sentence. The correction outlasts any new reader."""

from collections.abc import Sequence
from contextlib import suppress

from langmem_ext.jobs import reading
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.records import Entry
from langmem_ext.space import Space, address_of
from langmem_ext.writing import amending
from langmem_ext.writing.writer import Change


def set_label(space: Space, record_id: str, sentence: str, aspect: str, value: str | None) -> None:
    """Set one label of a record's sentence or, with None, leave it to the reader again."""
    with address_of(space).correct(record_id) as change:
        changed = amending.set_label(change, change.get(record_id), sentence, aspect, value)
    _read_again(change, changed)


def set_link(space: Space, one: tuple[str, str], other: tuple[str, str], kind: str | None) -> None:
    """Say that the later of two sentences "replaces", "closes" or "repeats" the earlier.

    Each is given as its record's id and its words. "none" says that they are not linked, and None
    leaves that to the reader again.
    """
    with address_of(space).correct(one[0]) as change:
        ends = [(change.get(record_id), sentence) for record_id, sentence in (one, other)]
        changed = amending.set_link(change, ends, kind)
    _read_again(change, changed)


def _read_again(change: Change, records: Sequence[Entry]) -> None:
    with suppress(NoReaderError):  # The worker then reads them once there is a model.
        reading.read(change.writer, change.space.id, [record.seq for record in records])
