"""The one way that a space's records change: a locked, audited transaction."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from langmem_ext import inputs
from langmem_ext.errors import AccessError, NotFoundError
from langmem_ext.recall import indexing
from langmem_ext.recall.encoder import Encoder
from langmem_ext.records import ACCESSES, CURRENT, TRUST, Access, Entry, Source
from langmem_ext.storage import audit, entries, passages, settings, spaces
from langmem_ext.storage.database import Database
from langmem_ext.storage.jobs import JobKind
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.spaces import Tx
from langmem_ext.writing import reconcile
from langmem_ext.writing.standing import HEALTH


@dataclass(frozen=True, kw_only=True)
class Target:
    """A space as found when a write began. If it is erased meanwhile, the write fails."""

    space_id: int
    member: int | None = None
    """In a shared space, the private space of the user who is writing."""


@dataclass(frozen=True, kw_only=True)
class Writer:
    db: Database
    encoder: Encoder
    clock: Callable[[], datetime]
    auto_pin: int
    keep_transcript: bool
    job_kinds: frozenset[JobKind]
    """The jobs that this process has a model for."""
    wake: Callable[[], None]

    @contextmanager
    def change(self, target: Target, actor: str, needs: Access = "propose") -> Iterator["Change"]:
        with self.db.write() as conn:
            # The member is held first, as erasure does, so that the two cannot deadlock.
            member = spaces.by_id(conn, target.member, hold=True) if target.member else None
            if target.member and member is None:
                raise spaces.erased()
            tx = spaces.lock(conn, target.space_id)
            access = require(tx, member.id, member.name, needs) if member else "write"
            change = Change(self, tx, member, review=access == "propose")
            yield change
            audit.add(tx, change.now, actor, target.member, change.events)
        if change.left_work:
            self.wake()


def require(tx: Tx, member: int | None, name: str, needs: Access) -> Access:
    access = spaces.access(tx, member)
    if access is None or ACCESSES.index(access) < ACCESSES.index(needs):
        raise AccessError(
            f"{name!r} needs {needs!r} access to the shared space {tx.name!r}, and has "
            f"{access or 'none'}. An operator can grant it."
        )
    return access


def draft(*, source: Source, key: str | None = None, **fields: Any) -> Entry:
    """An entry that has an id and is not yet in any space."""
    record_id = new_id()
    slot = f"key:{key}" if key else record_id
    return Entry(
        id=record_id, space="", source=source, trust=TRUST[source], key=key, slot=slot, **fields
    )


def new_id() -> str:
    return secrets.token_hex(8)


class Change:
    """The steps that writes are made of."""

    def __init__(self, writer: Writer, tx: Tx, member: Tx | None, *, review: bool) -> None:
        self.writer, self.tx, self.member = writer, tx, member
        self.now = writer.clock()
        self.review = review
        self.events: list[tuple[str, str | None, str]] = []
        self.left_work = False

    def log(self, action: str, record_id: str | None, reason: str) -> None:
        self.events.append((action, record_id, reason))

    def get(self, record_id: str) -> Entry:
        if entry := entries.get(self.tx, inputs.name(record_id, "id")):
            return entry
        raise NotFoundError(f"There is no record {record_id!r} in the space {self.tx.name!r}.")

    def admit(self, drafts: Sequence[Entry]) -> list[Entry]:
        """Give drafts their place in the space, their author and, if they must wait, quarantine."""
        admitted = []
        for entry, seq in zip(drafts, self.tx.take_seqs(len(drafts)), strict=True):
            entry = replace(entry, seq=seq, space=self.tx.name)
            if self.member:
                entry = replace(entry, writer=self.member.id, author=self.member.name)
            if self.review or reconcile.needs_approval(entry):
                entry = replace(entry, status="quarantined")
            admitted.append(entry)
        return admitted

    def index(self, new: Sequence[Entry], prepared: Sequence[Sequence[Passage]]) -> None:
        pairs = [(e.seq, found) for e, found in zip(new, prepared, strict=True) if e.searchable]
        vectors = [passage.vector for _, found in pairs for passage in found]
        if vector := next(filter(None, vectors), None):
            settings.claim_encoder(self.tx.conn, self.writer.encoder.name, len(vector))
        self.left_work |= None in vectors
        passages.add(self.tx, pairs)

    def rewrite(self, entry: Entry, prepared: Sequence[Passage] | None = None) -> None:
        """Store an entry whose text has changed."""
        entries.save(self.tx, [entry])
        passages.remove(self.tx, [entry.seq])
        self.index([entry], [prepared or indexing.passages_of(entry)])

    def learn(self, new: Entry, prepared: Sequence[Passage]) -> Entry:
        """Reconcile a draft with what is known. Return the record that now carries it."""
        if twin := self._twin(new):
            if twin.status not in CURRENT:
                return twin
            new = replace(new, verdict="repeats", target=twin.id)
        (new,) = self.admit([new])
        written = self.reconcile(new)
        if new.id not in written:
            return self.get(new.target or "")
        self.index([written[new.id]], [prepared])
        if written[new.id].auto_pinned:
            self._cap_pins()
        return written[new.id]

    def reconcile(self, new: Entry) -> dict[str, Entry]:
        target = entries.get(self.tx, new.target) if new.target else None
        slots = {new.slot, (target or new).slot} - {new.id}
        known = [member for slot in slots for member in entries.in_slot(self.tx, slot)]
        if known or target:
            known += entries.disputed(self.tx)
        written = reconcile.reconcile(new, known)
        self.update(written, f"verdict: {new.verdict}", known)
        return {entry.id: entry for entry in written}

    def update(self, changed: Sequence[Entry], reason: str, before: Sequence[Entry] = ()) -> None:
        """Store entries, log what happened to each, and date the episodes behind them."""
        entries.save(self.tx, changed)
        old = {entry.id: entry for entry in before}
        for entry in changed:
            if entry.id not in old:
                self.log(
                    "add" if entry.status == "active" else f"add {entry.status}", entry.id, reason
                )
            else:
                moved = old[entry.id].status != entry.status
                self.log(f"mark {entry.status}" if moved else "update", entry.id, reason)
        dated = [e for e in changed if e.valid_to != (old[e.id].valid_to if e.id in old else None)]
        if ids := {source for entry in dated for source in entry.derived_from}:
            derived = entries.derived_from(self.tx, ids)
            episodes = [e for e in entries.by_ids(self.tx, ids) if e.kind == "episode"]
            entries.save(
                self.tx, [reconcile.outdate(e, derived) for e in episodes if e.status == "active"]
            )

    def remove(self, doomed: Sequence[Entry], action: str, reason: str) -> None:
        entries.remove(self.tx, doomed)
        for entry in doomed:
            self.log(action, entry.id, reason)
        if any(entry.status == "disputed" for entry in doomed):
            self.calm()

    def calm(self) -> None:
        disputed = entries.disputed(self.tx)
        self.update(reconcile.calm(disputed), "the other side of its dispute is gone", disputed)

    def _twin(self, new: Entry) -> Entry | None:
        """The record that already says exactly this, if storing it again would add nothing."""
        if new.verdict != "new":
            return None
        for old in entries.same_text(self.tx, new.kind, new.text):
            if old.verdict == "version" and new.derived_from and new.trust < TRUST["operator"]:
                return entries.get(self.tx, old.superseded_by or "")  # The edit stands.
            alike = (old.key, old.metadata, old.expires_at) == (
                new.key,
                new.metadata,
                new.expires_at,
            )
            alike &= old.author == (self.member.name if self.member else new.author)
            alike &= set(new.cues) <= set(old.cues) or bool(new.derived_from)
            alike &= new.triple in (None, old.triple)
            if not alike or not old.searchable:
                continue
            if old.valid_from == new.valid_from and old.source == new.source:
                return old
            if not new.key and old.status in CURRENT and old.valid_from <= new.valid_from:
                return old
        return None

    def _cap_pins(self) -> None:
        """Unpin the oldest automatic pins beyond the cap. Allergies and diets go last."""
        pins = [entry for entry in entries.pinned(self.tx, self.now) if entry.auto_pinned]
        pins.sort(key=lambda entry: bool(HEALTH.search(entry.quote or "")))
        extra = pins[: max(len(pins) - self.writer.auto_pin, 0)]
        unpinned = [replace(entry, pinned=False, auto_pinned=False) for entry in extra]
        self.update(unpinned, "unpinned: over the cap on automatic pins", extra)
