"""Applying a caller's limits to a ranking, and saying which of them a record fell to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langmem_ext.recall.lines import Found
from langmem_ext.recall.query import Scope
from langmem_ext.records import CURRENT, Entry, Explanation, Outcome
from langmem_ext.support import filters
from langmem_ext.text.tokens import Counter


@dataclass(frozen=True, kw_only=True)
class Limits:
    k: int
    min_score: float
    max_tokens: int | None
    counter: Callable[[], Counter]
    """Asked for only when there is something to count, as it may have to load."""


def outcomes(ranking: Sequence[Found], limits: Limits) -> list[Outcome]:
    """What becomes of each hit. A hit too long for the room left gives way to shorter ones."""
    room = limits.max_tokens
    results: list[Outcome] = []
    for place, hit in enumerate(ranking):
        if hit.score < limits.min_score:
            results.append("below_threshold")
        elif place >= limits.k:
            results.append("outranked")
        elif room is None:
            results.append("recalled")
        elif (cost := limits.counter()(hit.text)) > room:
            results.append("no_room")
        else:
            room -= cost
            results.append("recalled")
    return results


def explain(
    space_id: int, entry: Entry, ranking: Sequence[Found], scope: Scope, limits: Limits
) -> Explanation:
    record = entry.public()
    for rank, (hit, reason) in enumerate(zip(ranking, outcomes(ranking, limits), strict=True), 1):
        if hit.space_id == space_id and entry.seq in (hit.entry.seq, *hit.merged):
            detail = {
                "recalled": f"It is hit {rank}.",
                "below_threshold": f"Its score, {hit.score:.3f}, is below {limits.min_score}.",
                "outranked": f"It ranks {rank}, and k is {limits.k}.",
                "no_room": f"Better hits left it no room in {limits.max_tokens} tokens.",
            }[reason]
            if hit.entry.seq != entry.seq:
                detail += f" Record {hit.entry.id} stands for it."
            return Explanation(
                record=record, reason=reason, detail=detail, score=hit.score, rank=rank, why=hit.why
            )
    reason, detail = _excluded(entry, scope)
    return Explanation(record=record, reason=reason, detail=detail)


def _excluded(entry: Entry, scope: Scope) -> tuple[Outcome, str]:
    if scope.kinds is not None and entry.kind not in scope.kinds:
        return "filtered", f"Its kind, {entry.kind}, was not asked for."
    if scope.where and not filters.matches(entry.metadata, scope.where):
        return "filtered", "Its metadata does not match `where`."
    if scope.as_of and entry.valid_from > scope.as_of:
        return "filtered", f"It only became true on {entry.valid_from:%Y-%m-%d}."
    if entry.withdrawn:
        return "superseded", "It was withdrawn: its branch was left, or the plan was called off."
    if entry.status_at(scope.as_of or scope.now) == "superseded":
        return "superseded", f"It was superseded by {entry.superseded_by or 'a forgotten record'}."
    if entry.status not in CURRENT:
        return "filtered", f"It is {entry.status}."
    if entry.expires_at and entry.expires_at <= (scope.as_of or scope.now):
        return "filtered", f"It expired on {entry.expires_at:%Y-%m-%d}."
    return "below_threshold", "It shares no keyword with the query, and there is no encoder."
