"""The tables. Changing one needs a new step in `migrations/steps.py`.

Spaces, threads and document collections are numbered by keys that are never reused, and that
number comes first in the key of every row that belongs to one.
"""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from langmem_ext.storage.columns import Json, Moment, Name, Number, Numbers, Strings
from langmem_ext.storage.keys import Keyed

metadata = MetaData()
WAITING = "status IN ('quarantined', 'disputed')"
"""A query gets the use of a partial index only by repeating its condition word for word."""
UNREAD = "labels IS NULL AND vector IS NOT NULL"


def _key(name: str, type_: Any = Number) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def _required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def _since(format_: int) -> dict[str, int]:
    """Marks a column, an index or a table that a later format added."""
    return {"since": format_}


def _flag(name: str, *, since: int) -> Column[Any]:
    return Column(name, Boolean, nullable=False, server_default=false(), info=_since(since))


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


def _numbered(name: str, *parts: Any) -> Table:
    number = Column("id", Number, primary_key=True)
    return Table(name, metadata, number, *parts, sqlite_autoincrement=True)


def _compact(name: str, *parts: Any, since: int = 1) -> Table:
    """A table of small rows, which SQLite keeps inside its primary key's tree."""
    return Table(name, metadata, *parts, sqlite_with_rowid=False, info=_since(since))


settings = _compact("lm_settings", _key("name", Name), _required("value", Text))

spaces = _numbered(
    "lm_spaces",
    _required("shared", Boolean),
    _required("name", Keyed),
    # `version` counts writes. `epoch` counts those that changed or removed text.
    _required("version", Number),
    _required("epoch", Number),
    _required("last_seq", Number),
    _required("secret", LargeBinary),
    UniqueConstraint("shared", "name"),
)

grants = _compact(
    "lm_grants",
    _key("space_id"),
    _key("member"),  # The user's own space, or 0 for everyone.
    _required("access", Text),
    Column("tenant", Name, nullable=False, server_default="", info=_since(3)),
    Index("lm_grants_member", "member"),
    Index("lm_grants_tenant", "tenant", "member", info=_since(3)),
)

records = Table(
    "lm_records",
    metadata,
    _key("space_id"),
    _key("seq"),
    _required("id", Name),
    _required("changed", Number),
    _required("kind", Text),
    _required("status", Text),
    _required("source", Text),
    _required("trust", Number),
    _required("verdict", Text),
    _required("slot", Name),
    Column("target", Name),
    Column("author", Name),
    Column("writer", Number),
    Column("key", Name),
    _required("pinned", Boolean),
    _required("auto_pinned", Boolean),
    _required("confidence", Double),
    _required("feedback", Double),
    _required("recalls", Number),
    _required("valid_from", Moment),
    Column("valid_to", Moment),
    _required("recorded_at", Moment),
    Column("expires_at", Moment),
    Column("superseded_by", Name),
    Column("thread_id", Name),
    Column("message_id", Name),
    Column("derived_from", Strings),
    Column("triple", Strings),
    Column("cues", Strings),
    Column("quote", Text),
    Column("quotes", Strings),
    Column("metadata", Json),
    _required("text", Text),
    Column("copy_of", Name, info=_since(2)),
    Column("shown", Strings, info=_since(2)),
    Column("said_at", Moment, info=_since(2)),
    Column("due_at", Moment, info=_since(2)),
    Column("utc_offset", Number, info=_since(2)),
    _flag("withdrawn", since=2),
    Index("lm_records_id", "space_id", "id", unique=True),
    Index("lm_records_changed", "space_id", "changed"),
    Index("lm_records_kind", "space_id", "kind", "pinned"),
    Index("lm_records_slot", "space_id", "slot"),
    Index("lm_records_writer", "writer", **_where("writer IS NOT NULL")),
    Index("lm_records_waiting", "space_id", info=_since(2), **_where(WAITING)),
)

passages = Table(
    "lm_passages",
    metadata,
    _key("space_id"),
    _key("id"),  # The record's seq, then the passage's number in the low bits.
    _required("start", Number),
    _required("stop", Number),
    _required("traits", Number),
    _required("terms", LargeBinary),
    Column("vector", LargeBinary),
    Column("tokens", LargeBinary),
    Column("labels", LargeBinary, info=_since(3)),
    Column("links", LargeBinary, info=_since(3)),
    Index("lm_passages_pending", "space_id", "id", **_where("vector IS NULL")),
    Index("lm_passages_unread", "space_id", "id", info=_since(3), **_where(UNREAD)),
)

# The records whose passages each of the latest epochs removed, for the indexes to follow.
removals = _compact("lm_removals", _key("space_id"), _key("epoch"), _key("seq"), since=2)

# Every message a thread has had, stored or not. A row holds no text and outlives its episode, as
# its tombstone. `origins.py` describes the columns.
sightings = _compact(
    "lm_sightings",
    _key("space_id"),
    _key("thread_id", Name),
    _key("seq"),
    Column("message_id", Name),
    _required("digest", Number),
    _required("at", Number),
    Column("writer", Number),
    Column("redacted", Boolean),
    Column("checkpoint", Name, info=_since(2)),  # The one that was current when it was seen.
    _flag("abandoned", since=2),
    Column("fate", Text, info=_since(3)),
    Column("author", Text, info=_since(3)),
    Column("turn", Number, info=_since(3)),
    Column("run_space", Number, info=_since(3)),
    Column("borrowed", Numbers, info=_since(3)),
    Index("lm_sightings_thread", "thread_id", info=_since(3)),
    Index("lm_sightings_digest", "space_id", "digest", info=_since(3)),
    Index("lm_sightings_message", "message_id", info=_since(3), **_where("message_id IS NOT NULL")),
    Index(
        "lm_sightings_writer", "writer", "thread_id", info=_since(3), **_where("writer IS NOT NULL")
    ),
    Index("lm_sightings_at", "space_id", "at", "seq"),
    Index("lm_sightings_redacted", "space_id", "redacted", **_where("redacted IS NOT NULL")),
)

withheld = _compact(
    "lm_withheld",
    _key("space_id"),
    _key("fingerprint"),
    _key("record_id", Name),
    Index("lm_withheld_record", "record_id"),
    since=2,
)

tombstones = _compact("lm_tombstones", _key("space_id"), _key("digest"), since=3)

usage = _compact(
    "lm_usage",
    _key("space_id"),
    _key("at", Moment),
    _key("id"),
    _required("input_tokens", Number),
    _required("output_tokens", Number),
    since=2,
)

jobs = _compact(
    "lm_jobs",
    _key("space_id"),
    _key("id"),
    _required("kind", Text),
    _required("thread_id", Name),
    _required("first_seq", Number),
    _required("last_seq", Number),
    _required("open", Boolean),
    _required("attempts", Number),
    _required("run_at", Double),
    Column("lease", Text),
    _required("leased_until", Double),
    Column("error", Text),
    Column("writer", Number),
    _flag("backlog", since=2),
    Column("queued_at", Double, info=_since(2)),
)

traces = Table(
    "lm_traces",
    metadata,
    _key("space_id"),
    _key("number"),
    Column("thread_id", Name),
    _required("at", Moment),
    Column("helpful", Boolean),
    _required("data", Json),
)

tool_results = Table(
    "lm_tool_results",
    metadata,
    _key("space_id"),
    _key("id", Name),
    _required("at", Double),
    _required("text", Text),
)

audit = _compact(
    "lm_audit",
    _key("space_id"),
    _key("version"),
    _key("position"),
    _required("at", Moment),
    _required("actor", Text),
    Column("writer", Number),
    _required("action", Text),
    Column("record_id", Name),
    _required("reason", Text),
)

threads = _numbered(
    "lm_threads",
    Column("name", Keyed, nullable=False, unique=True),
    _required("epoch", Number),  # Counts the times that content was freed.
    _required("secret", LargeBinary),
)

thread_users = _compact(
    "lm_thread_users",
    _key("thread_id"),
    _key("space_id"),
    Index("lm_thread_users_space", "space_id"),
)

deleted_threads = _compact(
    "lm_deleted_threads", _key("digest", LargeBinary), _required("last_checkpoint", Name)
)

checkpoints = _compact(
    "lm_checkpoints",
    _key("thread_id"),
    _key("ns", Name),
    _key("id", Name),
    Column("parent", Name),
    Column("run_id", Name),
    _required("data", LargeBinary),
    Index("lm_checkpoints_run", "run_id", **_where("run_id IS NOT NULL")),
)

writes = _compact(
    "lm_writes",
    _key("thread_id"),
    _key("ns", Name),
    _key("checkpoint_id", Name),
    _key("task_id", Name),
    _required("data", LargeBinary),
)

blobs = Table(
    "lm_blobs",
    metadata,
    _key("thread_id"),
    _key("digest", LargeBinary),
    _required("data", LargeBinary),
)

# A list of messages is a chain: each link names the list before it and one message's blob.
links = _compact(
    "lm_links",
    _key("thread_id"),
    _key("digest", LargeBinary),
    _required("previous", LargeBinary),
    _required("blob", LargeBinary),
)

items = Table(
    "lm_items",
    metadata,
    _key("namespace", Keyed),  # Each label is followed by a dot.
    _key("key", Name),
    _required("created_at", Moment),
    _required("updated_at", Moment),
    Column("ttl", Double),
    Column("expires_at", Moment),
    Column("fields", Strings),
    Column("vectors", LargeBinary),
    Column("value", Json),
    Column("number", Number, info=_since(2)),  # New with each write; see `item_numbers.py`.
    Index("lm_items_number", "number", info=_since(2)),
    Index("lm_items_pending", "namespace", info=_since(2), **_where("vectors IS NULL")),
)

item_counters = _compact("lm_item_counters", _key("id"), _required("last", Number), since=2)

collections = _numbered(
    "lm_collections",
    Column("name", Keyed, nullable=False, unique=True),
    _required("version", Number),
)

sources = Table(
    "lm_sources",
    metadata,
    _key("collection_id"),
    _key("source", Name),
    _required("digest", Text),
)

chunks = Table(
    "lm_chunks",
    metadata,
    _key("collection_id"),
    _key("id", Name),
    _required("source", Name),
    _required("terms", LargeBinary),
    Column("vector", LargeBinary),
    Column("tokens", LargeBinary),
    Column("metadata", Json),
    _required("text", Text),
    Column("changed", Number, info=_since(2)),  # The collection's version when it was written.
    Index("lm_chunks_source", "collection_id", "source"),
    Index("lm_chunks_changed", "collection_id", "changed", info=_since(2)),
    Index("lm_chunks_pending", "collection_id", info=_since(2), **_where("vector IS NULL")),
)
