"""The one way that a space's records change: a locked, audited transaction."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.errors import AccessError, NotFoundError
from langmem_ext.reader.traits import is_vital
from langmem_ext.recall.index import indexing
from langmem_ext.recall.index.cache import IndexCache
from langmem_ext.records import ACCESSES, CURRENT, TRUST, Access, Entry, Source
from langmem_ext.storage import audit, entries, passages, scrubbing, settings, spaces, withheld
from langmem_ext.storage.database import Connection, Database
from langmem_ext.storage.jobs import JobKind
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.text.sentences import planted
from langmem_ext.writing import reconcile, trust
from langmem_ext.writing.profile import Profile, check_by_schema
from langmem_ext.writing.trust import Actor


@dataclass(frozen=True, kw_only=True)
class Target:
    """A space as found when a write began. If it is erased meanwhile, the write fails."""

    space_id: int
    shared: bool = False
    member: int | None = None
    """In a shared space, the private space of the user who is writing."""
    precondition: Callable[[StoredSpace], None] | None = None
    """Called once the space is locked. It raises to refuse the change."""


@dataclass(frozen=True, kw_only=True)
class Writer:
    db: Database
    encoder: Encoder
    indexes: IndexCache
    clock: Callable[[], datetime]
    masker: Masker
    auto_pin: int
    keep_transcript: bool
    job_kinds: frozenset[JobKind]
    """The jobs that this process has a model for."""
    wake: Callable[[], None]
    profile: Profile | None = None

    @property
    def profile_keys(self) -> Collection[str]:
        return self.profile.fields if self.profile else ()

    @contextmanager
    def change(
        self,
        target: Target,
        actor: Actor,
        needs: Access = "propose",
        conn: Connection | None = None,
    ) -> Iterator["Change"]:
        """Given a `conn`, it joins the caller's transaction, and the caller wakes the worker."""
        alone = conn is None
        with self.db.write() if conn is None else nullcontext(conn) as conn:
            # The member is held first, as erasure does, so that the two cannot deadlock.
            member = spaces.by_id(conn, target.member, hold=True) if target.member else None
            if target.member and member is None:
                raise spaces.erased()
            space = spaces.lock(conn, target.space_id)
            access = require(space, member.id, member.name, needs) if member else "write"
            if target.precondition:
                target.precondition(space)
            change = Change(self, space, member, actor, review=access == "propose")
            yield change
            if change.discarded:
                conn.rollback()
                return
            audit.add(space, change.now, actor, target.member, change.events)
            if change.deleted:
                scrubbing.when_quiet(conn)
        if change.deleted and alone:
            self.after_deleting()
        elif change.left_work and alone:
            self.wake()

    def after_deleting(self) -> None:
        """A SQLite file's log has the words still. If a reader is in the way, a rewrite follows."""
        if self.db.path:
            self.db.truncate_log()
        self.wake()


def require(space: StoredSpace, member: int | None, name: str, needs: Access) -> Access:
    access = spaces.access(space, member)
    if access is None or ACCESSES.index(access) < ACCESSES.index(needs):
        raise AccessError(
            f"{name!r} needs {needs!r} access to the shared space {space.name!r}, and has "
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


def is_planted(entry: Entry) -> bool:
    """Whether it is a tool's words that were held back."""
    return (entry.status, entry.source) == ("quarantined", "tool") and entry.verdict != "forget"


def new_id() -> str:
    return secrets.token_hex(8)


class Change:
    """The steps that writes are made of. Each is checked against the trust policy."""

    def __init__(
        self,
        writer: Writer,
        space: StoredSpace,
        member: StoredSpace | None,
        actor: Actor,
        *,
        review: bool,
    ) -> None:
        self.writer, self.space, self.member = writer, space, member
        self.now = writer.clock()
        self.review = review
        self.events: list[tuple[str, str | None, str]] = []
        self.left_work = self.discarded = self.deleted = self.hid = False
        self.trust = trust.of_actor(actor, member=member is not None)

    @contextmanager
    def speaking_for(self, entry: Entry) -> Iterator[None]:
        """Do what follows from a statement with no more trust than the statement has."""
        whole, self.trust = self.trust, min(self.trust, entry.trust)
        try:
            yield
        finally:
            self.trust = whole

    def discard(self) -> None:
        self.discarded = True

    def permits(self, before: Entry | None, after: Entry | None) -> bool:
        return trust.permits(self.trust, before, after, self.now)

    def save(self, changed: Sequence[Entry]) -> None:
        stored = {e.id: e for e in entries.by_ids(self.space, [entry.id for entry in changed])}
        for entry in changed:
            trust.require(self.trust, stored.get(entry.id), entry, self.now)
        entries.save(self.space, changed)

    def add(self, new: Sequence[Entry]) -> None:
        """`save` for entries that have just been admitted."""
        for entry in new:
            trust.require(self.trust, None, entry, self.now)
        entries.save(self.space, new)

    def check(self, entry: Entry) -> None:
        """Refuse a value that the profile does. An operator's tools have only its schema."""
        if self.writer.profile:
            self.writer.profile.check(entry)
        elif entry.key and self.trust == trust.OPERATOR:
            check_by_schema(settings.profile_fields(self.space.conn), entry)

    def log(self, action: str, record_id: str | None, reason: str) -> None:
        self.events.append((action, record_id, reason))

    def get(self, record_id: str) -> Entry:
        if entry := entries.get(self.space, inputs.name(record_id, "id")):
            return entry
        raise NotFoundError(f"There is no record {record_id!r} in the space {self.space.name!r}.")

    def admit(self, drafts: Sequence[Entry]) -> list[Entry]:
        """Give drafts their place in the space, their author and, if they must wait, quarantine."""
        admitted = []
        for entry, seq in zip(drafts, self.space.take_seqs(len(drafts)), strict=True):
            entry = replace(entry, seq=seq, space=self.space.name, scope=self.space.key.scope)
            if self.member:
                entry = replace(entry, writer=self.member.id, author=self.member.name)
            if self.review or trust.needs_approval(entry, self.writer.profile_keys):
                entry = replace(entry, status="quarantined")
            admitted.append(entry)
        return admitted

    def index(self, new: Sequence[Entry], prepared: Sequence[Sequence[Passage]]) -> None:
        pairs = [(e.seq, found) for e, found in zip(new, prepared, strict=True) if e.searchable]
        vectors = [p.vector for _, found in pairs for p in found if not p.labels]
        settings.claim_encoder(self.space.conn, self.writer.encoder, vectors)
        self.left_work |= None in vectors or any(indexing.is_unread(found) for _, found in pairs)
        passages.add(self.space, pairs)

    def rewrite(self, entry: Entry, prepared: Sequence[Passage] | None = None) -> None:
        """Store an entry whose text has changed."""
        self.save([entry])
        passages.remove(self.space, [entry.seq])
        self.index([entry], [prepared or indexing.passages_of(entry)])

    def learn(self, new: Entry, prepared: Sequence[Passage], outside: Iterable[str] = ()) -> Entry:
        """Reconcile a draft with what is known. Return the record that now carries it.

        `outside` are the tools' results that it may have been planted in.
        """
        with self.speaking_for(new):
            stored = self._learn(new, prepared)
        if is_planted(stored):
            withheld.add(self.space, stored.id, planted(new.text, new.quote, outside), "tool")
        return stored

    def reconcile(self, new: Entry) -> None:
        known = self._bearing_on(new)
        self.update(reconcile.reconcile(new, known), f"verdict: {new.verdict}", known)

    def update(self, changed: Sequence[Entry], reason: str, before: Sequence[Entry] = ()) -> None:
        """Store entries, log what happened to each, and date the episodes behind them."""
        self.save(changed)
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
            derived = entries.derived_from(self.space, ids)
            episodes = [e for e in entries.by_ids(self.space, ids) if e.kind == "episode"]
            outdated = (
                (e, reconcile.outdate(e, derived)) for e in episodes if e.status == "active"
            )
            self.save([new for old, new in outdated if new != old and self.permits(old, new)])

    def remove(self, doomed: Sequence[Entry], action: str, reason: str) -> None:
        for entry in doomed:
            trust.require(self.trust, entry, None, self.now)
        entries.remove(self.space, doomed)
        self.deleted |= bool(doomed)
        for entry in doomed:
            self.log(action, entry.id, reason)
        if any(entry.status == "disputed" for entry in doomed):
            self.calm()

    def calm(self) -> None:
        disputed = entries.disputed(self.space)
        self.update(reconcile.calm(disputed), "the other side of its dispute is gone", disputed)

    def _learn(self, new: Entry, prepared: Sequence[Passage]) -> Entry:
        if twin := self._twin(new):
            if twin.status not in CURRENT:
                return twin
            new = replace(new, verdict="repeats", target=twin.id)
        (new,) = self.admit([new])
        known = self._bearing_on(new)
        before, written = {entry.id: entry for entry in known}, reconcile.reconcile(new, known)
        if not all(self.permits(before.get(entry.id), entry) for entry in written):
            written = [replace(new, status="quarantined")]
        for entry in (entry for entry in written if entry.id == new.id):
            self.check(entry)
        self.update(written, f"verdict: {new.verdict}", known)
        if (stored := next((entry for entry in written if entry.id == new.id), None)) is None:
            return self.get(new.target or "")
        self.index([stored], [prepared])
        if stored.pinned and stored.auto_pinned:
            self.cap_pins()
        return stored

    def _bearing_on(self, new: Entry) -> list[Entry]:
        target = entries.get(self.space, new.target) if new.target else None
        slots = {new.slot, (target or new).slot} - {new.id}
        known = [member for slot in slots for member in entries.in_slot(self.space, slot)]
        return known + entries.disputed(self.space) if known or target else known

    def _twin(self, new: Entry) -> Entry | None:
        """The record that already says exactly this, if storing it again would add nothing."""
        if new.verdict != "new":
            return None
        for old in entries.same_text(self.space, new.kind, new.text):
            if old.verdict == "version" and new.derived_from and new.trust < TRUST["operator"]:
                return entries.get(self.space, old.superseded_by or "")  # The edit stands.
            alike = all(
                getattr(old, f) == getattr(new, f)
                for f in ("key", "metadata", "expires_at", "due_at")
            )
            alike &= old.author == (self.member.name if self.member else new.author)
            alike &= set(new.cues) <= set(old.cues) or bool(new.derived_from)
            alike &= new.triple in (None, old.triple)
            if not alike or not old.searchable or old.withdrawn:
                continue
            if (old.valid_from, old.source) == (new.valid_from, new.source) and not self._tied(old):
                return old
            if not new.key and old.status in CURRENT and old.valid_from <= new.valid_from:
                return old
        return None

    def _tied(self, old: Entry) -> bool:
        """Whether another value took its key at the very same time, so that order alone decides."""
        successor = old.key and old.superseded_by and entries.get(self.space, old.superseded_by)
        return bool(successor and successor.valid_from == old.valid_from)

    def cap_pins(self) -> None:
        """Unpin automatic pins beyond the cap: the least trusted, then the oldest, health last."""
        pins = [entry for entry in entries.pinned(self.space, self.now) if entry.auto_pinned]
        pins.sort(key=lambda entry: (entry.trust, is_vital(entry.traits)))
        extra = [
            e for e in pins[: max(len(pins) - self.writer.auto_pin, 0)] if self.permits(e, None)
        ]
        unpinned = [replace(entry, pinned=False, auto_pinned=False) for entry in extra]
        self.update(unpinned, "unpinned: over the cap on automatic pins", extra)
