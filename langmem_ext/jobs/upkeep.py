"""Upkeep of one space: a pure plan, and carrying it out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from langmem_ext.jobs import summaries
from langmem_ext.records import CURRENT, Entry, Kind
from langmem_ext.storage import entries, jobs, spaces, traces
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing import pins
from langmem_ext.writing.writer import Change, Target, Writer

COUNTED = (
    "expired",
    "merged",
    "past_retention",
    "evicted",
    "summaries_queued",
    "unpinned",
    "tool_results",
)
_A_TURN, _FOR_EVER = timedelta(hours=1), timedelta(days=365_000)
_SHORTEST_SUMMARISED = 6


@dataclass(frozen=True, kw_only=True)
class Policy:
    retention: Mapping[Kind, timedelta]
    max_records: int | None
    summarize_after: timedelta | None


@dataclass(frozen=True, kw_only=True)
class Chores:
    expired: list[Entry]
    duplicates: list[list[Entry]]
    past_retention: list[Entry]
    evicted: list[Entry]
    to_summarize: dict[str, int]
    unpinned: list[Entry] = field(default_factory=list)

    def counts(self) -> Counter[str]:
        return Counter(
            expired=len(self.expired),
            merged=sum(len(group) - 1 for group in self.duplicates),
            past_retention=len(self.past_retention),
            evicted=len(self.evicted),
            summaries_queued=len(self.to_summarize),
            unpinned=len(self.unpinned),
        )


def maintain(writer: Writer, space_id: int, policy: Policy, *, dry_run: bool) -> Counter[str]:
    """Look first, so that a space with nothing to do is never locked."""
    with writer.db.read() as conn:
        space = spaces.by_id(conn, space_id)
        if space is None:
            return Counter()
        stale = pins.unfounded(entries.pinned(space, writer.clock()))
        counts = +replace(_survey(space, policy, writer.clock()), unpinned=stale).counts()
        age = policy.retention.get("episode") if writer.keep_transcript else _A_TURN
        before = None if age is None else writer.clock() - min(age, _FOR_EVER)
        counts += Counter(tool_results=traces.count_results(space, before) if before else 0)
    if dry_run or not counts:
        return counts
    with writer.change(Target(space_id=space_id), "upkeep") as change:
        still = [pin for pin in entries.pinned(change.space, change.now) if pin in stale]
        pins.unpin(change, still)
        todo = replace(_survey(change.space, policy, change.now), unpinned=still)
        _carry_out(change, todo)
        results = traces.drop_results(change.space, before) if before else 0
        change.deleted |= bool(results)
    return todo.counts() + Counter(tool_results=results)


def _survey(space: StoredSpace, policy: Policy, now: datetime) -> Chores:
    everything = list(entries.every(space))
    idle = _idle_threads(everything, now - policy.summarize_after) if policy.summarize_after else {}
    to_summarize = {name: seq for name, seq in idle.items() if seq > summaries.covered(space, name)}
    busy = {*to_summarize, *(job.thread_id for job in jobs.of_space(space) if not job.given_up)}
    return plan(everything, policy, now, to_summarize, busy)


def plan(
    everything: Sequence[Entry],
    policy: Policy,
    now: datetime,
    to_summarize: dict[str, int],
    busy_threads: Collection[str],
) -> Chores:
    """Pinned records stay, and so do the episodes that a job has yet to read."""
    removable = [
        entry
        for entry in everything
        if not (entry.pinned and entry.is_current(now))
        and not (entry.kind == "episode" and entry.thread_id in busy_threads)
    ]
    ages = policy.retention
    old = [e for e in removable if e.kind in ages and _age(e, now) > ages[e.kind]]
    gone = {entry.id for entry in old}
    duplicates = _duplicates([e for e in everything if e.id not in gone and not e.amendments], now)
    gone |= {entry.id for group in duplicates for entry in group[1:]}
    excess = 0 if policy.max_records is None else len(everything) - len(gone) - policy.max_records
    kept = {group[0].id for group in duplicates}
    evicted = sorted(
        (entry for entry in removable if entry.id not in gone and entry.id not in kept),
        key=lambda e: (e.is_current(now), e.recalls, e.kind != "episode", -_age(e, now)),
    )[: max(excess, 0)]
    gone |= {entry.id for entry in evicted}
    lapsed = [e for e in everything if e.status in CURRENT and not e.is_current(now)]
    return Chores(
        expired=[entry for entry in lapsed if entry.id not in gone],
        duplicates=duplicates,
        past_retention=old,
        evicted=evicted,
        to_summarize=to_summarize,
    )


def _carry_out(change: Change, todo: Chores) -> None:
    expired = [
        replace(e, status=e.status_at(change.now), valid_to=e.valid_to or e.expires_at)
        for e in todo.expired
    ]
    change.update(expired, "its time ran out", todo.expired)
    for group in todo.duplicates:
        change.update([merged := _merge(group)], "its duplicates were merged into it", group)
        if merged.cues != group[0].cues:
            change.rewrite(merged)
        change.remove(group[1:], "merge", f"a duplicate of {group[0].id}")
    change.remove(todo.past_retention, "delete", "past its retention period")
    change.remove(todo.evicted, "delete", "the least recalled in a full space")
    change.calm()
    for thread_id, through in todo.to_summarize.items():
        change.left_work |= summaries.request(change.space, thread_id, through)


def _age(entry: Entry, now: datetime) -> timedelta:
    """A message ages from when it was said, and a memory from when it was learned."""
    return now - (entry.valid_from if entry.kind == "episode" else entry.recorded_at)


def _idle_threads(everything: Sequence[Entry], since: datetime) -> dict[str, int]:
    threads = defaultdict(list)
    for entry in everything:
        if entry.kind == "episode" and entry.thread_id and entry.status == "active":
            threads[entry.thread_id].append(entry)
    return {
        name: said[-1].seq
        for name, said in threads.items()
        if len(said) >= _SHORTEST_SUMMARISED and max(e.valid_from for e in said) < since
    }


def _duplicates(everything: Sequence[Entry], now: datetime) -> list[list[Entry]]:
    """Only what is equal. A letter, its case or an accent may be all that tells two apart."""
    with_history = {e.slot for e in everything if e.status not in CURRENT}
    groups = defaultdict(list)
    for entry in everything:
        plain = (
            entry.kind not in ("episode", "summary") and entry.status == "active" and not entry.key
        )
        if plain and entry.is_current(now) and entry.slot not in with_history:
            wording = " ".join(entry.text.split()).removesuffix(".")
            voice = (entry.author, entry.source, entry.trust)
            same = (
                entry.kind,
                voice,
                entry.expires_at,
                entry.due_at,
                entry.valid_to,
                str(entry.metadata),
                entry.triple,
            )
            groups[wording, same].append(entry)
    # The one kept is the one that is easiest to find.
    return [
        sorted(group, key=lambda e: (not e.pinned, -len(e.cues), e.valid_from))
        for group in groups.values()
        if len(group) > 1
    ]


def _merge(group: Sequence[Entry]) -> Entry:
    return replace(
        group[0],
        valid_from=min(entry.valid_from for entry in group),
        derived_from=tuple(dict.fromkeys(s for entry in group for s in entry.derived_from)),
        quotes=tuple(dict.fromkeys(quote for entry in group for quote in entry.quotes)),
        cues=tuple(dict.fromkeys(cue for entry in group for cue in entry.cues)),
        recorded_at=max(entry.recorded_at for entry in group),
        confidence=max(entry.confidence for entry in group),
        recalls=sum(entry.recalls for entry in group),
    )
