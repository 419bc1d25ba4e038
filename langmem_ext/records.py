"""The data that crosses the public interface, and the stored form of a record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, Literal, get_args

Kind = Literal["episode", "fact", "preference", "task", "lesson", "procedure", "summary"]
Status = Literal["active", "superseded", "disputed", "quarantined", "expired"]
Source = Literal["operator", "user", "agent", "tool"]
Verdict = Literal["new", "repeats", "refines", "changes", "ends", "conflicts"]
Access = Literal["read", "propose", "write"]
Fate = Literal["kept", "cut", "dropped"]
Triple = tuple[str, str, str]
Time = datetime | str

KINDS: tuple[Kind, ...] = get_args(Kind)
STATUSES: tuple[Status, ...] = get_args(Status)
SOURCES: tuple[Source, ...] = get_args(Source)
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
ACCESSES: tuple[Access, ...] = get_args(Access)
MEMORY_KINDS = KINDS[1:]
CURRENT: tuple[Status, ...] = ("active", "disputed")
TRUST: Mapping[Source, int] = {"tool": 0, "agent": 1, "user": 2, "operator": 3}


@dataclass(frozen=True, kw_only=True)
class Record:
    """One thing that a space knows: a message (an episode), or something derived or saved."""

    id: str
    space: str
    kind: Kind
    text: str
    status: Status = "active"
    source: Source = "user"
    author: str | None = None
    key: str | None = None
    quote: str | None = None
    cues: tuple[str, ...] = ()
    triple: Triple | None = None
    pinned: bool = False
    confidence: float = 1.0
    valid_from: datetime
    valid_to: datetime | None = None
    recorded_at: datetime
    expires_at: datetime | None = None
    superseded_by: str | None = None
    derived_from: tuple[str, ...] = ()
    thread_id: str | None = None
    message_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    due_at: datetime | None = None
    scope: str | None = None


@dataclass(frozen=True)
class Amendment:
    """An operator's word on a label or a link of one sentence. It outranks the reader's."""

    sentence: str
    aspect: str
    """The name of a label, or "link"."""
    value: str
    other: str | None = None
    """For a link, the record at its other end."""
    pair: str | None = None
    """For a link, an id that the amendment at its other end has too."""


@dataclass(frozen=True, kw_only=True)
class Entry(Record):
    """A record with the bookkeeping that stays inside the package."""

    seq: int = 0
    """Order of writing within the space."""
    slot: str = ""
    """Entries that are successive values of one thing share a slot."""
    trust: int
    """That of the source, or more once approved."""
    verdict: Verdict | Literal["version", "forget"] = "new"
    """A "version" is the text before an edit; a "forget" is a request that awaits approval."""
    target: str | None = None
    quotes: tuple[str, ...] = ()
    """What each supporting message said, so that forgetting can remove all of it."""
    writer: int | None = None
    """In a shared space, the private space of the user who wrote this."""
    auto_pinned: bool = False
    feedback: float = 0.0
    recalls: int = 0
    copy_of: str | None = None
    """The record that was restored, if this stands for the time that it first held."""
    shown: tuple[str, ...] = ()
    """For a reply, the records that its prompt held."""
    said_at: datetime | None = None
    """When it was said, which may be before or after it became true."""
    utc_offset: int | None = None
    """In seconds, where its speaker was."""
    withdrawn: bool = False
    """It never held: its branch of the thread was left, or it was a plan that was called off."""
    amendments: tuple[Amendment, ...] = ()
    traits: int = field(default=0, compare=False)
    """What the reader found in its first passage. It comes from the index, and is never saved."""

    def status_at(self, now: datetime) -> Status:
        """A record lapses on time, whether or not upkeep has run."""
        if self.status not in CURRENT:
            return self.status
        if self.kind != "episode" and self.valid_to and self.valid_to <= now:
            return "superseded"
        return "expired" if self.expires_at and self.expires_at <= now else self.status

    def is_current(self, now: datetime) -> bool:
        return self.status_at(now) in CURRENT

    @property
    def zone(self) -> tzinfo | None:
        return None if self.utc_offset is None else timezone(timedelta(seconds=self.utc_offset))

    @property
    def searchable(self) -> bool:
        return self.verdict not in ("version", "ends", "forget")

    @property
    def is_hidden(self) -> bool:
        """Whether its user denied it, or asked for it to be forgotten, in `superseded_by`."""
        return self.status == "quarantined" and self.withdrawn

    def public(self) -> Record:
        return Record(**{name: getattr(self, name) for name in RECORD_FIELDS})


RECORD_FIELDS = tuple(f.name for f in fields(Record))


@dataclass(frozen=True, kw_only=True)
class Hit:
    """A recalled record. `why` holds each signal's share of the evidence for it."""

    record: Record
    text: str
    score: float
    why: Mapping[str, float] = field(hash=False)
    topic: str | None = None
    """What the reader takes it to be about, such as "diet" or "travel", if it tells anything."""


Outcome = Literal["recalled", "filtered", "superseded", "below_threshold", "outranked", "no_room"]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a query did or did not recall a record."""

    record: Record
    reason: Outcome
    detail: str
    score: float = 0.0
    rank: int | None = None
    why: Mapping[str, float] = field(default_factory=dict, hash=False)

    @property
    def recalled(self) -> bool:
        return self.reason == "recalled"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """What an extractor would like remembered. Code decides what becomes of it."""

    text: str
    quote: str
    kind: Kind = "fact"
    key: str | None = None
    verdict: Verdict = "new"
    target: str | None = None
    at: Time | None = None
    pinned: bool = False
    cues: Sequence[str] = ()
    triple: Triple | None = None
    until: Time | None = None
    """When it stops being true or, for a task, when it is due. A date counts to its end."""
    metadata: Mapping[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """How much of each thing was removed or changed."""

    counts: Mapping[str, int] = field(hash=False)
    removed: tuple[str, ...] = ()
    redacted: tuple[str, ...] = ()
    related: tuple[str, ...] = ()
    """What was left for a person to decide: records' ids, or store items' "namespace/key"."""

    def wait(self, timeout: float | None = None) -> None:
        """After `erase(wait=False)`, until the bytes are gone too. May raise `WriteError`."""
        if ending := vars(self).get("_ending"):
            ending(timeout)

    def _ending_with(self, ending: Callable[[float | None], None]) -> "Receipt":
        vars(self)["_ending"] = ending  # It is no field, so it is not compared or exported.
        return self


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Background calls to a model, and their tokens as its provider reported them."""

    calls: int
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    """Who changed which record, when and why. It holds none of the record's text."""

    at: datetime
    actor: str
    action: str
    record_id: str | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Item:
    """One candidate for a prompt, by reference, and what became of it."""

    section: str
    ref: str
    outcome: Fate
    why: str
    tokens: int


@dataclass(frozen=True, kw_only=True)
class Trace:
    """How one prompt was put together."""

    id: str
    user_id: str
    thread_id: str | None
    at: datetime
    budget: int
    tokens: int
    items: tuple[Item, ...]
    helpful: bool | None = None


EXPORT_FORMAT = "langmem-ext/1"


def exported(entry: Entry, tenant: str | None) -> dict[str, Any]:
    """A record's public fields, with the bookkeeping that an import needs under "internal"."""
    internal = to_json(entry)
    del internal["traits"]
    internal["by_member"] = internal.pop("writer") is not None
    public = {name: internal.pop(name) for name in RECORD_FIELDS}
    return {"format": EXPORT_FORMAT, "tenant": tenant, **public, "internal": internal}


def to_json(value: Any) -> Any:
    """Turn these data classes, and containers of them, into what `json.dumps` takes."""
    if hasattr(value, "__dataclass_fields__"):
        named = {f.name: getattr(value, f.name) for f in fields(value)}
        # Metadata is JSON already, and may be nested more deeply than this could follow.
        return {name: v if name == "metadata" else to_json(v) for name, v in named.items()}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value
