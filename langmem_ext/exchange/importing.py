"""Importing: read and check the whole input, then store it."""

import hashlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from langmem_ext.core import Address
from langmem_ext.errors import EncoderError, InputError
from langmem_ext.exchange import archives, formats, jsonfiles, native, others, placing
from langmem_ext.exchange.parcels import Chat, Dump, Memo, Parcel, Parcels, Reading
from langmem_ext.jobs.worker import Progress
from langmem_ext.memory import Memory, core_of
from langmem_ext.recall.index import indexing
from langmem_ext.records import Receipt
from langmem_ext.run import lines, observing
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries, sightings, tombstones
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.statements import batches
from langmem_ext.support import inputs
from langmem_ext.text.messages import Said
from langmem_ext.writing.observe import episodes
from langmem_ext.writing.writer import Change, Target

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

logger = logging.getLogger("langmem_ext")
_BATCH, _MEMOS = 200, 25
_STORING = 0.15
"""About the share of the work that comes before encoding."""


def import_file(
    into: Space | Memory, path: str | os.PathLike[str], *, progress: Progress | None = None
) -> Receipt:
    """Import conversations or memories, in any of the formats that docs/operating.md lists.

    A corrupt file stores nothing, and a second import changes nothing. The receipt counts what was
    skipped, and why. Into a `Memory`, each item goes to the user that the file names. `progress`
    is called with (done, total).

    Everything is stored first, and can then be found by keyword while it is encoded.
    """
    return import_scoped(into, path, None, progress)


def import_scoped(
    into: Space | Memory, path: str | os.PathLike[str], scope: str | None, progress: Progress | None
) -> Receipt:
    """As `import_file`. Into a `Memory`, each user's items go to their `scope`."""
    core = address_of(into).core if isinstance(into, Space) else core_of(into)
    reading, parcels = Reading(core.writer), Parcels()
    texts, left = archives.read(where := Path(path))
    reading.skipped += left
    try:
        for name, text in texts:
            where = Path(path) if name == Path(path).name else Path(path, name)
            parcels += formats.parse(name, text, reading)
        if isinstance(into, Space):
            placed = placing.for_one(address_of(into), parcels)
        else:
            placed = placing.by_owner(core, parcels, scope and inputs.label(scope, "scope"))
    except InputError as error:
        raise InputError(f"{where}, {error} Nothing was imported.") from error
    reading.skip("other users' items", len(parcels) - len(placed))
    return _store(placed, reading, progress)


def import_store(into: Space, store: "BaseStore", namespace: tuple[str, ...]) -> Receipt:
    """Import what LangMem keeps in and below a namespace of a LangGraph store, with its dates."""
    located: jsonfiles.Located = []
    while page := store.search(namespace, limit=_BATCH, offset=len(located), refresh_ttl=False):
        located += [(f"The item {item.key!r}", item.dict()) for item in page]
    # Some stores match a prefix as text, so that "ana" also finds "anabel".
    prefix = tuple(namespace)
    located = [pair for pair in located if tuple(pair[1]["namespace"][: len(prefix)]) == prefix]
    address = address_of(into)
    reading = Reading(address.core.writer)
    parcels = formats.each(others.langmem, located, reading)
    placed = placing.under_a_prefix(address, parcels)
    reading.skip("other users' items", len(parcels) - len(placed))
    return _store(placed, reading, None)


def _store(
    placed: Sequence[tuple[Address, Parcel]], reading: Reading, progress: Progress | None
) -> Receipt:
    total, done = sum(_size(parcel) for _, parcel in placed), 0
    counts: Counter[str] = Counter()
    report, written = progress or (lambda done, total: None), set[int]()
    for address, group in groupby(placed, lambda pair: pair[0]):
        written.add((target := address.target()).space_id)
        for size, what, added in _steps(address, target, [p for _, p in group]):
            counts[what] += added
            done += size
            report(int(_STORING * done), total)

    def encoded(some: int, every: int) -> None:
        report(int(total * (_STORING + (1 - _STORING) * some / every)), total)

    if placed:
        try:
            placed[0][0].core.worker.encode(written, encoded)
        except EncoderError as error:
            logger.warning(
                "The import is stored for keyword search, to be encoded later. %s", error
            )
        report(total, total)
    counts["already_known"] = total - counts.total()
    found = {name: counts[name] for name in ("messages", "records", "already_known")}
    if reading.skipped:
        found["skipped"] = reading.skipped.total()
        found |= {f"skipped: {what}": count for what, count in reading.skipped.most_common()}
    return Receipt(counts=found)


def _size(parcel: Parcel) -> int:
    if isinstance(parcel, Memo):
        return 1
    return len(parcel.said if isinstance(parcel, Chat) else parcel.entries)


def _steps(
    address: Address, target: Target, parcels: Sequence[Parcel]
) -> Iterator[tuple[int, str, int]]:
    """Store parcels, yielding (items handled, what they are, how many were new) as it goes."""
    writer = address.core.writer
    for memos in batches([parcel for parcel in parcels if isinstance(parcel, Memo)], _MEMOS):
        prepared = [indexing.passages_of(memo.entry) for memo in memos]
        with writer.change(target, "import") as change:
            added = sum(_store_memo(change, *pair) for pair in zip(memos, prepared, strict=True))
        yield len(memos), "records", added
    for parcel in parcels:
        if isinstance(parcel, Chat):
            occasion = episodes.Occasion(imported=True, metadata=parcel.metadata)
            thread_id, said = _thread_for(address, parcel)
            if forgotten := len(parcel.said) - len(said):
                yield forgotten, "messages", 0
            for batch in _by_turns(said):
                sent = lines.of(batch, batch, writer.masker)
                new = observing.observe(address, thread_id, sent, occasion)
                yield len(batch), "messages", len(new)
        elif isinstance(parcel, Dump):
            with writer.change(target, "import") as change:
                added = native.store(change, parcel)
            yield len(parcel.entries), "records", added


def _thread_for(address: Address, chat: Chat) -> tuple[str, Sequence[Said]]:
    """A file whose ids stand for other words in the thread of its name gets a thread beside it.

    What was forgotten in the threads that it passes over is left out.
    """
    sent = lines.of(chat.said, chat.said, address.core.writer.masker)
    name, number = chat.id, 1
    with address.read() as space:
        while space and not chat.named:
            known = defaultdict(set)
            for seen in sightings.of_thread(space, name):
                known[seen.message_id].add(seen.digest)
            stored = ((x, known[x.said.id]) for x in sent if x.said and x.said.id in known)
            if not any(digests.isdisjoint(x.digests(space.secret)) for x, digests in stored):
                break
            if cut := sightings.redactions(space, [name]).keys():
                sent = [line for line in sent if cut.isdisjoint(line.digests(space.secret))]
            name = f"{chat.id} ({(number := number + 1)})"
    return name, [line.said for line in sent if line.said]


def _store_memo(change: Change, memo: Memo, prepared: Sequence[Passage]) -> bool:
    space, entry, origin = change.space, memo.entry, memo.origin.encode(errors="replace")
    record_id = hashlib.blake2b(origin, key=space.secret, digest_size=8).hexdigest()
    known = not entry.key and entries.same_text(space, entry.kind, entry.text)
    if known or entries.get(space, record_id) or tombstones.among(space, [record_id, entry.text]):
        return False
    entry = replace(entry, id=record_id, slot=entry.slot if entry.key else record_id)
    return change.learn(entry, prepared).id == record_id


def _by_turns(said: Sequence[Said]) -> Iterator[Sequence[Said]]:
    start = 0
    for position, message in enumerate(said):
        if position - start >= _BATCH and message.source == "user":
            yield said[start:position]
            start = position
    yield from [said[start:]] if said else []
