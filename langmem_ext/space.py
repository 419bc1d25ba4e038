"""`Space`: everything known about one user, or shared by a team."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from langmem_ext.core import Address, Core
from langmem_ext.errors import AccessError, InputError, NotFoundError
from langmem_ext.recall import explanations, graph
from langmem_ext.recall.explanations import Limits
from langmem_ext.recall.index import indexing
from langmem_ext.recall.query import Query, Scope, parse
from langmem_ext.records import (
    ACCESSES,
    CURRENT,
    KINDS,
    MEMORY_KINDS,
    SOURCES,
    STATUSES,
    Access,
    AuditEvent,
    Entry,
    Explanation,
    Hit,
    Kind,
    Receipt,
    Record,
    Source,
    Status,
    Time,
    Trace,
    Triple,
    exported,
)
from langmem_ext.run import lines, observing
from langmem_ext.storage import audit, entries, spaces, traces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import filters, inputs
from langmem_ext.support.twins import in_thread
from langmem_ext.text import messages as chat
from langmem_ext.writing import corrections, reconcile, remembering
from langmem_ext.writing.forget import erasing, forgetting, members
from langmem_ext.writing.observe.episodes import Occasion


class Space:
    """Get one from `Memory.user` or `Memory.shared`. It is cheap, and threads may share it."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._core = address.core

    @property
    def name(self) -> str:
        return self._address.name

    def __repr__(self) -> str:
        return f"<Space {'shared' if self._address.shared else 'user'} {self.name!r}>"

    def observe(
        self,
        messages: Iterable[Any],
        *,
        thread_id: str,
        at: Time | None = None,
        metadata: Mapping[str, Any] | None = None,
        timezone: str | None = None,
    ) -> list[Record]:
        """Store a conversation's new messages, queue extraction, and return the new episodes."""
        thread_id = inputs.thread_name(thread_id)
        sent = lines.read(chat.as_list(messages), self._core.writer.masker, cut=False)
        when = inputs.optional_time(at, "at")
        details = inputs.json_object(metadata or {}, "metadata")
        if not any(line.said for line in sent):
            return []
        occasion = Occasion(at=when, zone=inputs.zone(timezone, at), metadata=details)
        stored = observing.observe(self._address, thread_id, sent, occasion)
        return [episode.public() for episode in stored]

    def remember(
        self,
        text: str,
        *,
        kind: Kind = "fact",
        key: str | None = None,
        at: Time | None = None,
        pinned: bool = False,
        source: Source = "user",
        cues: Sequence[str] = (),
        triple: Triple | None = None,
        ttl: timedelta | float | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Record:
        """Store one memory. A `key` names a slot that holds one value at a time: the latest."""
        source = inputs.choice(source, "source", SOURCES)
        details: dict[str, Any] = {"cues": cues, "triple": triple, "ttl": ttl, "metadata": metadata}
        new = remembering.memory(
            text,
            self._core.writer,
            kind=kind,
            key=key,
            at=at,
            pinned=pinned,
            source=source,
            **details,
        )
        return self._public(remembering.store(self._core.writer, self._address.target(), new))

    def recall(
        self,
        query: str,
        *,
        k: int = 10,
        max_tokens: int | None = None,
        kinds: Sequence[Kind] | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        min_score: float = 0,
    ) -> list[Hit]:
        """The best hits, best first. A user's recall covers the shared spaces they may read."""
        limits = _limits(k, min_score, max_tokens, self._core)
        parsed, scope = self._request(query, kinds, where, as_of, now)
        if not parsed.text:
            return []
        ranking = self._address.search(parsed, scope, k)
        verdicts = zip(ranking, explanations.outcomes(ranking, limits), strict=True)
        return [found.hit() for found, outcome in verdicts if outcome == "recalled"]

    def explain(
        self,
        query: str,
        id: str,
        *,
        k: int = 10,
        max_tokens: int | None = None,
        kinds: Sequence[Kind] | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        min_score: float = 0,
        budget: int = 4000,
    ) -> Explanation:
        """Why a record is, or is not, in the prompt of `budget` tokens that this message gets.

        If one of `recall`'s limits is changed, or in a shared space, it answers for `recall`.
        """
        limits = _limits(k, min_score, max_tokens, self._core)
        parsed, scope = self._request(query, kinds, where, as_of, now)
        with self._address.read_all() as readable:
            space, entry = self._find(readable, id)
        ranking = self._address.search(parsed, scope, k, explained=(space.id, entry.seq))
        ranked = explanations.explain(space.id, entry, ranking, scope, limits)
        limited = (k, max_tokens, where, as_of, min_score) != (10, None, None, None, 0)
        if limited or self._address.shared or readable[0].shared:
            return ranked
        from langmem_ext.context.explaining import in_prompt

        return in_prompt(
            self._address,
            query,
            ranked,
            stand_in=ranking[ranked.rank - 1].entry.id if ranked.rank else None,
            kinds=kinds,
            now=scope.now,
            budget=budget,
        )

    def records(
        self,
        *,
        kinds: Sequence[Kind] | None = None,
        status: Status | Sequence[Status] | None = CURRENT,
        limit: int | None = None,
        offset: int = 0,
        thread_id: str | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> list[Record]:
        """Records, newest first. Episodes are listed only where `kinds` names them.

        With no scope, it covers all of the user's. `since` and `until` bound `valid_from`.
        """
        wanted = MEMORY_KINDS if kinds is None else inputs.choices(kinds, "kind", KINDS)
        statuses = None if status is None else inputs.choices(status, "status", STATUSES)
        first = inputs.count(offset, "offset")
        end = None if limit is None else first + inputs.count(limit, "limit")
        filters.check({} if where is None else where)
        chosen: dict[str, Any] = {
            "thread_id": None if thread_id is None else inputs.thread_name(thread_id),
            "since": inputs.optional_time(since, "since"),
            "until": inputs.optional_time(until, "until"),
            "limit": None if where else end,
        }
        now = self._core.clock()
        with self._address.read_own() as own:
            found = [e for s in own for e in entries.listing(s, now, wanted, statuses, **chosen)]
        found = [entry for entry in found if filters.matches(entry.metadata, where or {})]
        found.sort(key=lambda entry: entry.valid_from, reverse=True)
        return [self._public(entry) for entry in found[first:end]]

    def threads(self) -> list[str]:
        """The ids of the threads of which anything is kept, the latest first."""
        with self._address.read_own() as own:
            found = [row for space in own for row in entries.threads(space)]
        return list(
            dict.fromkeys(name for name, _ in sorted(found, key=itemgetter(1, 0), reverse=True))
        )

    def profile(self) -> Any:
        """An instance of `Memory(profile=...)`, with the values that hold now."""
        if (profile := self._core.writer.profile) is None:
            raise InputError("This Memory has no profile. Open it with profile=YourModel.")
        now = self._core.clock()
        with self._address.read_all() as readable:
            own = [space for space in readable if space.shared == self._address.shared]
            held = [
                e for space in reversed(own) for e in entries.holding(space, profile.fields, now)
            ]
        return profile.of(held, now)

    def get(self, id: str) -> Record:
        """One record, whatever its status. Raises `NotFoundError`."""
        with self._address.read_reachable() as readable:
            return self._public(self._find(readable, id)[1])

    def history(self, id: str) -> list[Record]:
        """Every value and wording that the record's subject has had, oldest first."""
        with self._address.read_reachable() as readable:
            space, entry = self._find(readable, id)
            members = entries.in_slot(space, entry.slot)
        return [self._public(member) for member in reconcile.history(members)]

    def neighbours(self, entity: str) -> list[Record]:
        """The current records whose triple names an entity, in any of its spellings."""
        name = graph.entity(inputs.text(entity, "entity", inputs.MAX_QUERY_CHARS))
        found: list[Entry] = []
        with self._address.read_all() as readable:
            for space in readable:
                with self._core.searcher.indexes.use(space) as index:
                    seqs = index.graph.records(name)
                found += entries.by_seqs(space, seqs)
        found.sort(key=lambda entry: (entry.valid_from, entry.seq))
        return [e.public() for e in found if e.is_current(self._core.clock())]

    def export(self) -> Iterator[dict[str, Any]]:
        """Every record, of any kind and status, as a JSON-ready dict.

        What a user has written in shared spaces follows, with `"type": "shared"`.
        """
        with self._address.read_own() as own:
            found = [entry for space in own for entry in entries.every(space)]
            shared = list(members.writings(own[0])) if own and not self._address.scope else []
        line = partial(exported, tenant=self._core.tenant)
        return chain(map(line, found), ({**line(entry), "type": "shared"} for entry in shared))

    def traces(self, *, limit: int = 20) -> list[Trace]:
        """How the user's latest prompts were put together, newest first."""
        with self._address.read_own() as own:
            rows = ((s, row) for s in own for row in traces.recent(s, inputs.count(limit, "limit")))
            found = [self._core.to_trace(*pair) for pair in rows]
        return (found if len(own) == 1 else sorted(found, key=lambda t: t.at, reverse=True))[:limit]

    def audit(self, id: str | None = None, *, limit: int | None = None) -> list[AuditEvent]:
        """The changes to one record or to all, newest first."""
        most = None if limit is None else inputs.count(limit, "limit")
        with self._address.read_own() as own:
            found = [e for s in own for e in audit.recent(s, id and inputs.name(id, "id"), most)]
        return (found if len(own) == 1 else sorted(found, key=lambda e: e.at, reverse=True))[:most]

    def edit(self, id: str, text: str, *, triple: Triple | None = None) -> Record:
        """Correct a record's text. Later extraction does not undo an operator's edit.

        Its triple follows the words that changed, unless a new one is given.
        """
        masker, by = self._core.writer.masker, self._address.corrector
        text = masker.text(inputs.text(text, "text", inputs.MAX_MEMORY_CHARS))
        parts = masker.triple(inputs.triple(triple))
        (prepared,) = indexing.prepare([replace(self.get(id), text=text)], self._core.encoder)
        with self._address.correct(id) as change:
            return self._public(corrections.edit(change, change.get(id), text, parts, prepared, by))

    def pin(self, id: str, pinned: bool = True) -> Record:
        """Put a record in every prompt, or stop doing so."""
        with self._address.correct(id) as change:
            return self._public(corrections.pin(change, change.get(id), bool(pinned)))

    def approve(self, id: str) -> Record:
        """Release a quarantined record, or carry out a request to forget one."""
        address = self._address
        with address.correct(id) as change:
            entry = change.get(id)
            if entry.verdict != "forget":
                return self._public(corrections.approve(change, entry))
            named = entries.get(change.space, entry.target or "") or entry
        forgetting.forget(
            self._core.writer, address.holder_of(id), address.corrector, named.id, request_id=id
        )
        return replace(entry.public(), status="expired")

    def reject(self, id: str) -> Receipt:
        """Remove a quarantined record. It fails if someone has approved it meanwhile.

        A proposal goes alone. What a user denied is forgotten, with the words that it quotes.
        """
        with self._address.correct(id) as change:
            if not (entry := change.get(id)).is_hidden:
                return forgetting.reject(change, entry)
        return self.forget(id)

    def restore(self, id: str) -> Record:
        """Make a retired record current again. Given an earlier wording, it undoes the edit."""
        with self._address.correct(id) as change:
            return self._public(corrections.restore(change, change.get(id)))

    def resolve(self, id: str, keep: str) -> Record:
        """Settle a record's dispute. `keep` is the id of the side that holds, or "both"."""
        with self._address.correct(id) as change:
            return self._public(corrections.resolve(change, change.get(id), keep))

    def forget(self, id: str, *, dry_run: bool = False) -> Receipt:
        """Remove a record, its earlier wordings, its quotes and the replies that repeated it.

        Other memories lose only their copies of its words. Those that resemble it are `related`.
        """
        target, by = self._address.holder_of(id), self._address.corrector
        return forgetting.forget(self._core.writer, target, by, id, dry_run=dry_run)

    def forget_thread(self, thread_id: str, *, dry_run: bool = False) -> Receipt:
        """Delete a conversation: its messages, what was learned from it alone, its checkpoints.

        Checkpoints stay if the thread is also another user's or another scope's.
        """
        address, core, name = self._address, self._core, inputs.thread_name(thread_id)
        with address.read_own() as own:
            scopes = [
                s.key.scope
                for s in own
                if address.scope in (None, s.key.scope) and forgetting.knows(s, name)
            ]
        targets = [replace(address, scope=scope).target() for scope in scopes]
        by, deleted = address.corrector, 0
        receipt = forgetting.forget_thread(core.writer, targets, by, name, dry_run=dry_run)
        if not address.shared:
            deleted = core.delete_checkpoints(address.key, name, dry_run=dry_run)
        if not (scopes or deleted):
            raise NotFoundError(f"There is no thread {name!r} in the space {self.name!r}.")
        return replace(receipt, counts={**receipt.counts, "checkpoints": deleted})

    def erase(self, *, wait: bool = True) -> Receipt:
        """Remove the user, one scope of theirs, or the shared space, from everything.

        It is safe to repeat. Store items that may be another user's are left, as `related`.
        With `wait=False`, a SQLite file is rewritten later; the receipt's `wait` waits for that.
        """
        self._require_operator("erase")
        key, shared = self._address.key, self._address.shared
        with self._address.read_own() as own:
            owned = [space.id for space in own if key.scope in (None, space.key.scope)]
        writer = self._core.writer
        erasing.cut_echoes(writer, key, shared=shared)
        delete = partial(erasing.delete, writer, key, shared=shared)
        return self._core.erase(delete, owned, wait=wait)

    def grant(self, user_id: str | None, access: Access) -> None:
        """Let a user, or with None every user, "read", "propose" or "write" in a shared space."""
        self._set_access(user_id, inputs.choice(access, "access", ACCESSES))

    def revoke(self, user_id: str | None) -> None:
        """Take back a grant."""
        self._set_access(user_id, None)

    aobserve = in_thread(observe)
    aremember = in_thread(remember)
    arecall = in_thread(recall)
    arecords = in_thread(records)
    aprofile = in_thread(profile)
    aget = in_thread(get)
    ahistory = in_thread(history)
    aneighbours = in_thread(neighbours)
    aedit = in_thread(edit)
    apin = in_thread(pin)
    aforget = in_thread(forget)
    athreads = in_thread(threads)
    aforget_thread = in_thread(forget_thread)
    aerase = in_thread(erase)

    def _set_access(self, user_id: str | None, access: Access | None) -> None:
        if not self._address.shared:
            raise InputError("A user's own space cannot be shared. Use memory.shared(name).")
        self._require_operator("change grants on")
        member = spaces.EVERYONE
        if user_id is not None:
            user = Address(core=self._core, name=inputs.name(user_id, "user_id"))
            with user.read() as known:
                if not known and not access:  # Revoking must not bring an erased id back.
                    return
            member = user.target().space_id
        with self._core.writer.change(self._address.target(), "operator") as change:
            if access:
                spaces.grant(change.space, member, access)
            else:
                spaces.revoke(change.space, member)
            whom = f"user #{member}" if member else "everyone"
            change.log("grant" if access else "revoke", None, f"{access or 'no'} access for {whom}")

    def _require_operator(self, action: str) -> None:
        if self._address.as_user is not None:
            raise AccessError(f"Only the operator can {action} a shared space.")

    def _request(
        self, query: object, kinds: object, where: Any, as_of: object, now: object
    ) -> tuple[Query, Scope]:
        text = inputs.text(query, "The query", inputs.MAX_QUERY_CHARS, blank=True)
        filters.check({} if where is None else where)
        moment: datetime = inputs.optional_time(now, "now") or self._core.clock()
        scope = Scope(
            now=moment,
            as_of=inputs.optional_time(as_of, "as_of"),
            kinds=None if kinds is None else inputs.choices(kinds, "kind", KINDS),
            where=where,
        )
        return parse(text, moment, self._core.encoder), scope

    def _find(self, readable: Sequence[StoredSpace], record_id: str) -> tuple[StoredSpace, Entry]:
        for space in readable:
            if entry := entries.get(space, inputs.name(record_id, "id")):
                return space, entry
        raise self._address.not_found(record_id)

    def _public(self, entry: Entry) -> Record:
        return replace(entry.public(), status=entry.status_at(self._core.clock()))


def _limits(k: object, min_score: object, max_tokens: object, core: Core) -> Limits:
    if not isinstance(min_score, int | float) or not 0 <= min_score <= 1:
        raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r:.60}.")
    room = None if max_tokens is None else inputs.count(max_tokens, "max_tokens")
    return Limits(
        k=inputs.count(k, "k"), min_score=min_score, max_tokens=room, counter=core.counter
    )


def address_of(space: Space) -> Address:
    """Its place in the database, for the layers above."""
    return space._address
