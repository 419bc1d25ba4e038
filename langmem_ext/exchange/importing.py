"""Importing: read and check the whole input, then store it."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from langmem_ext.core import Address, Core
from langmem_ext.errors import EncoderError, InputError
from langmem_ext.exchange import archives, formats, jsonfiles, native, others
from langmem_ext.exchange.parcels import Chat, Dump, Memo, Owner, Parcel, Parcels, Reading
from langmem_ext.jobs.worker import Progress
from langmem_ext.memory import Memory, core_of
from langmem_ext.recall.index import indexing
from langmem_ext.records import Receipt
from langmem_ext.run import lines, observing
from langmem_ext.space import Space, address_of
from langmem_ext.storage import entries
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.statements import batches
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
    core = address_of(into).core if isinstance(into, Space) else core_of(into)
    reading, parcels = Reading(core.writer), Parcels()
    texts, left = archives.read(where := Path(path))
    reading.skip("other files", left)
    try:
        for name, text in texts:
            where = Path(path) if name == Path(path).name else Path(path, name)
            parcels += formats.parse(name, text, reading)
        placed = _placed(into, core, parcels)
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
    return _store([(address, parcel) for _, parcel in parcels], reading, None)


def _placed(into: Space | Memory, core: Core, parcels: Parcels) -> list[tuple[Address, Parcel]]:
    owners = {owner for owner, _ in parcels}
    if isinstance(into, Memory):
        if any(owner is None or owner.path for owner in owners):
            raise InputError("it does not say whose it is. Name a user.")
        return [
            (
                Address(
                    core=core, name=o.name, shared=o.shared, scope=None if o.shared else o.scope
                ),
                parcel,
            )
            for o, parcel in parcels
            if o
        ]
    if address_of(into).as_user and any(isinstance(parcel, Dump) for _, parcel in parcels):
        raise InputError("it is a whole space, which only an operator can import.")
    if address_of(into).as_user and any(
        isinstance(p, Memo) and p.entry.source == "operator" for _, p in parcels
    ):
        raise InputError("it has an operator's records, which only an operator can import.")
    if (
        len({replace(o, scope=None) for o in owners if o}) > 1
    ):  # One user must never be given another's data.
        parcels = [(o, parcel) for o, parcel in parcels if o and _names(o, into.name)]
        if not parcels:
            raise InputError(f"it holds several users' data, and none is {into.name!r}.")
    home = address_of(into)
    scoped = [(o.scope if o and o.scope else home.scope, parcel) for o, parcel in parcels]
    if any(scope != home.scope for scope, _ in scoped) and (home.shared or home.scope):
        raise InputError(
            "it holds another scope's records. Import it into the user, with no scope."
        )
    return [(replace(home, scope=scope), parcel) for scope, parcel in scoped]


def _names(owner: Owner, name: str) -> bool:
    return name == owner.name or name in owner.path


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
            for batch in _by_turns(parcel.said):
                sent = lines.of(batch, batch, writer.masker)
                new = observing.observe(address, parcel.id, sent, occasion)
                yield len(batch), "messages", len(new)
        elif isinstance(parcel, Dump):
            with writer.change(target, "import") as change:
                added = native.store(change, parcel)
            yield len(parcel.entries), "records", added


def _store_memo(change: Change, memo: Memo, prepared: Sequence[Passage]) -> bool:
    space, entry, origin = change.space, memo.entry, memo.origin.encode(errors="replace")
    record_id = hashlib.blake2b(origin, key=space.secret, digest_size=8).hexdigest()
    if entries.get(space, record_id) or (
        not entry.key and entries.same_text(space, entry.kind, entry.text)
    ):
        return False
    entry = replace(entry, id=record_id, slot=entry.slot if entry.key else record_id)
    return change.learn(entry, prepared).id == record_id


def _by_turns(said: Sequence[Said]) -> Iterator[Sequence[Said]]:
    start = 0
    for position, message in enumerate(said):
        if position - start >= _BATCH and message.source == "user":
            yield said[start:position]
            start = position
    yield said[start:]
