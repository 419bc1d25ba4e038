"""The half of `Space` that only reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import Any

from langmem_ext.core import Address, Core
from langmem_ext.errors import InputError
from langmem_ext.recall import explanations, graph
from langmem_ext.recall.explanations import Limits
from langmem_ext.recall.query import Query, Scope, parse
from langmem_ext.records import (
    CURRENT,
    KINDS,
    MEMORY_KINDS,
    STATUSES,
    AuditEvent,
    Entry,
    Explanation,
    Hit,
    Kind,
    Record,
    Status,
    Time,
    Trace,
    exported,
)
from langmem_ext.storage import audit, entries, traces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import filters, inputs
from langmem_ext.support.twins import in_thread
from langmem_ext.writing import reconcile
from langmem_ext.writing.forget import members


class ReadableSpace:
    """Recalling and listing what a space knows."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._core = address.core

    @property
    def name(self) -> str:
        return self._address.name

    def __repr__(self) -> str:
        return f"<Space {'shared' if self._address.shared else 'user'} {self.name!r}>"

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
        from langmem_ext.context.explaining import in_prompt, trial

        tried = trial(self._address, query, kinds, scope.now, budget, (space.id, entry.seq))
        stand_in = ranking[ranked.rank - 1].entry.id if ranked.rank else None
        return in_prompt(tried, ranked, stand_in, budget)

    def overview(self, *, max_tokens: int = 500) -> list[Hit]:
        """What holds now about the user, private matters included, grouped by `Hit.topic`.

        Args:
            max_tokens: The most that the hits' texts may take together.
        """
        from langmem_ext.context.sections import listing

        return listing.overview(self._address, inputs.count(max_tokens, "max_tokens"))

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
            shared = members.exported_writings(own[0]) if own and not self._address.scope else []
        return chain((exported(entry, self._core.tenant) for entry in found), shared)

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

    arecall = in_thread(recall)
    aoverview = in_thread(overview)
    arecords = in_thread(records)
    aprofile = in_thread(profile)
    aget = in_thread(get)
    ahistory = in_thread(history)
    aneighbours = in_thread(neighbours)
    athreads = in_thread(threads)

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
