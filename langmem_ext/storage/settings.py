"""Facts about the database as a whole: its format, its identity and its encoder."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, select, update

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.errors import EncoderError
from langmem_ext.reader import traits
from langmem_ext.storage import keys, schema
from langmem_ext.storage.statements import insert_new, upsert

FIRST_ANALYZER = "1"
_table = schema.settings
_GET = select(_table.c.value).where(_table.c.name == bindparam("name"))
_OF_ENCODER = select(_table).where(_table.c.name.in_(["encoder", "dimensions"]))


class Derivation(NamedTuple):
    """How the search index was derived from the text."""

    encoder: str
    revision: str
    analyzer: str


def get(conn: Connection, name: str, *, hold: bool = False) -> str | None:
    """With `hold`, no one else can change the setting until the transaction ends."""
    value: str | None = conn.scalar(_GET.with_for_update() if hold else _GET, {"name": name})
    return value


def put(conn: Connection, name: str, value: str) -> None:
    upsert(conn, _table, [{"name": name, "value": value}])


def put_new(conn: Connection, values: Mapping[str, str]) -> None:
    """Set those that have never been set."""
    insert_new(conn, _table, [{"name": name, "value": value} for name, value in values.items()])


def remove(conn: Connection, name: str) -> bool:
    """Return whether there was such a setting."""
    return bool(conn.execute(delete(_table).where(_table.c.name == name)).rowcount)


def names_after(conn: Connection, prefix: str) -> list[str]:
    """The rest of each setting's name that starts with `prefix`."""
    names = conn.scalars(select(_table.c.name).where(keys.starting(_table.c.name, prefix)))
    return [name.removeprefix(prefix) for name in names]


def profile_fields(conn: Connection) -> dict[str, Any]:
    """Each field of the profile that the database was last opened with, and its JSON Schema."""
    noted = json.loads(get(conn, "profile") or "{}")
    # Format 2 noted only the names.
    return noted if isinstance(noted, dict) else {name: {} for name in noted}


def note_deletion(conn: Connection) -> None:
    """Tell `scrubbing` that a SQLite file may hold bytes which an erasure has to get rid of."""
    if conn.dialect.name == "sqlite":
        put(conn, "deletions", str(int(get(conn, "deletions") or 0) + 1))


def check_encoder(conn: Connection, name: str) -> bool:
    """Refuse an encoder other than the database's. Return whether it has one yet."""
    stored = get(conn, "encoder")
    if stored not in (None, name):
        raise EncoderError(
            f"This database is indexed with {stored}, not {name}. Open it with the same "
            "embeddings=, or change over with reindex=True or `langmem-ext reindex`."
        )
    return stored is not None


def claim_encoder(conn: Connection, encoder: Encoder, vectors: Iterable[bytes | None]) -> None:
    """Call before storing vectors: the first ones decide the database's encoder."""
    if (vector := next(filter(None, vectors), None)) is None:
        return
    noted: dict[str, str] = dict(conn.execute(_OF_ENCODER).all())
    if noted.get("encoder") != encoder.name:
        put_new(conn, {"encoder": encoder.name, "revision": encoder.revision})
        check_encoder(conn, encoder.name)
    if not (stored := noted.get("dimensions")):
        put(conn, "dimensions", str(len(vector)))
    elif int(stored) != len(vector):
        raise EncoderError(
            f"{encoder.name} gives {len(vector)} dimensions, but this database's vectors have "
            f"{stored}. Change over with reindex=True or `langmem-ext reindex`."
        )


def derivation(conn: Connection, otherwise: Derivation) -> Derivation:
    """An analyzer that was never noted is the first."""
    encoder, revision, analyzer = (get(conn, name) for name in Derivation._fields)
    revision = otherwise.revision and (revision or otherwise.revision)
    return Derivation(encoder or otherwise.encoder, revision, analyzer or FIRST_ANALYZER)


def change_derivation(conn: Connection, new: Derivation) -> None:
    """Start reindexing. Another encoder's vectors are dropped, and keywords stand in for them."""
    old = derivation(conn, new)
    if old[:2] != new[:2]:
        put(conn, "encoder", new.encoder)
        put(conn, "revision", new.revision)
        put(conn, "dimensions", "")
        spaces, collections = schema.spaces, schema.collections
        conn.execute(update(spaces).values(version=spaces.c.version + 1, epoch=spaces.c.epoch + 1))
        conn.execute(update(collections).values(version=collections.c.version + 1))
        # Sentences have the reader's vectors, whichever model encodes passages.
        whole = schema.passages.c.traits.bitwise_and(traits.SENTENCE) == 0
        conn.execute(update(schema.passages).where(whole).values(vector=None, tokens=None))
        conn.execute(update(schema.chunks).values(vector=None, tokens=None))
        conn.execute(update(schema.items).values(vectors=None))
    if old.analyzer != new.analyzer:
        labelled = schema.passages.c.labels.is_not(None)
        conn.execute(update(schema.passages).where(labelled).values(labels=None))
    put(conn, "analyzer", new.analyzer)
    if old.analyzer != new.analyzer or reindex_cursor(conn) is None:
        move_reindex_cursor(conn, (0, 0))


def reindex_cursor(conn: Connection) -> tuple[int, int] | None:
    """The space and the seq that reindexing has reached, if it is under way."""
    space_id, _, seq = (get(conn, "reindexing") or "").partition(" ")
    return (int(space_id), int(seq)) if seq else None


def move_reindex_cursor(conn: Connection, cursor: tuple[int, int] | None) -> None:
    put(conn, "reindexing", " ".join(map(str, cursor or ())))
