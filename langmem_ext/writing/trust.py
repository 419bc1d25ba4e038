"""The trust policy: how far a statement is trusted, and what that lets it change.

Everything here is pure. `Change` asks `permits` about every record that it stores or removes, so
no route can get around it.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Literal

from langmem_ext.errors import TrustError
from langmem_ext.records import TRUST, Entry, Source
from langmem_ext.text.terms import identifiers, terms

TOOL, AGENT, USER, OPERATOR = (TRUST[source] for source in ("tool", "agent", "user", "operator"))
Actor = Source | Literal["conversation", "extraction", "summary", "upkeep", "import"]
# A summary builds on the last one, so it may follow even one that an operator has edited.
_JOBS = {"conversation": USER, "extraction": USER} | dict.fromkeys(
    ("summary", "upkeep", "import"), OPERATOR
)


def of_actor(actor: Actor, *, member: bool) -> int:
    """A member of a shared space is a user there, whoever they say that they speak for."""
    levels: dict[str, int] = {**TRUST, **_JOBS}  # type: ignore[dict-item]
    return min(levels[actor], USER if member else OPERATOR)


def borrows(text: str, trusted: str, untrusted: Iterable[str]) -> bool:
    """Whether `text` leans on words that only untrusted text has, whatever it claims to quote."""
    own, vouched = set(terms(text)), set(terms(trusted))
    borrowed = (own - vouched - {"user"}) & {term for other in untrusted for term in terms(other)}
    return len(borrowed) > max(len(own & vouched) / 2, 1 if own & vouched else 0)


def echoes(text: str, untrusted: str) -> bool:
    """Whether `text` has a good part of its words from untrusted text, or an address or an id."""
    own, theirs = set(terms(text)), set(terms(untrusted))
    exact = not theirs.isdisjoint(identifiers(text))
    return exact or len(own & theirs) >= max(len(own) / 3, min(len(own), 2), 1)


def is_own_work(text: str, said: str, calls: str, untrusted: Iterable[str]) -> bool:
    """Whether a procedure is made of calls that the agent made, and that worked."""
    uses_them = set(terms(text)) & set(terms(calls)) - set(terms(said))
    return bool(uses_them) and not borrows(text, f"{said} {calls}", untrusted)


def needs_approval(entry: Entry, profile_keys: Collection[str] = ()) -> bool:
    """Text from a tool or a document is data. It may not set how the agent behaves."""
    always_shown = entry.pinned or entry.key in profile_keys
    return entry.source == "tool" and (always_shown or entry.kind in ("preference", "procedure"))


def may_replace(new: Entry, old: Entry) -> bool:
    """Whether `new` may retire or dispute `old` without waiting for approval."""
    settles = new.verdict in ("ends", "changes", "refines") and new.kind in ("task", "fact")
    return new.trust >= old.trust or (settles and bool(new.derived_from) and _is_errand(old))


def confirms(new: Entry, old: Entry) -> bool:
    """An agent that repeats what it was shown is no second witness."""
    return new.status != "quarantined" and new.source != "agent" and may_replace(new, old)


def may_forget(trust: int, entry: Entry) -> bool:
    """A tool's word removes nothing, not even what another tool said."""
    return trust >= max(entry.trust, AGENT)


def may_pin(trust: int, entry: Entry, pinned: bool) -> bool:
    """Whoever pins a tool's words makes an instruction of them, so that takes a person."""
    if pinned and entry.trust == TOOL:
        return trust >= USER
    return trust >= AGENT and _permits_pin(trust, entry, pinned)


def vouched_for(entry: Entry, displaced: Iterable[Entry] = ()) -> int:
    """The trust of a record that a person has approved, restored, pinned or preferred."""
    return max(USER, entry.trust, *(other.trust for other in displaced))


def permits(trust: int, before: Entry | None, after: Entry | None, now: datetime) -> bool:
    """Whether someone with this trust may add, change or remove a record."""
    if before is None or trust >= before.trust:
        return after is None or after.trust <= trust
    if after is None:
        return False
    # What is left to the less trusted takes nothing away from the record.
    allowed = replace(before, superseded_by=after.superseded_by, slot=after.slot)
    if (before.status, after.status) == ("disputed", "active"):
        allowed = replace(allowed, status="active")
    if not before.is_current(now) and after.status == "superseded":
        allowed = replace(allowed, status="superseded", valid_to=before.valid_to or after.valid_to)
    if _is_errand(before) and after.superseded_by:
        allowed = replace(allowed, status=after.status, valid_to=after.valid_to)
    if _permits_pin(trust, before, after.pinned):
        allowed = replace(allowed, pinned=after.pinned)
    return after == allowed


def require(trust: int, before: Entry | None, after: Entry | None, now: datetime) -> None:
    if permits(trust, before, after, now):
        return
    needed = max(entry.trust for entry in (before, after) if entry)
    whose = "an operator" if needed >= OPERATOR else "a person" if needed == USER else "the agent"
    if before is None:
        raise TrustError(f"Only {whose} can write with the trust of {whose}.")
    raise TrustError(f"It takes the trust of {whose} to make this change to record {before.id}.")


def _is_errand(entry: Entry) -> bool:
    """Whoever does a user's task is the one to say how it went."""
    return entry.kind == "task" and entry.trust <= USER


def _permits_pin(trust: int, entry: Entry, pinned: bool) -> bool:
    """An agent may keep a user's own words in view, and may not take them out of it."""
    return trust >= entry.trust or (pinned and (trust, entry.trust) == (AGENT, USER))
