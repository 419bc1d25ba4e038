"""Facts about the database as a whole: its format, its identity and its encoder."""

from sqlalchemy import Connection, bindparam, select, update

from langmem_ext.errors import EncoderError
from langmem_ext.storage import schema
from langmem_ext.storage.statements import insert_new, upsert

_table = schema.settings
_GET = select(_table.c.value).where(_table.c.name == bindparam("name"))


def get(conn: Connection, name: str) -> str | None:
    value: str | None = conn.scalar(_GET, {"name": name})
    return value


def put(conn: Connection, name: str, value: str) -> None:
    upsert(conn, _table, [{"name": name, "value": value}])


def names_after(conn: Connection, prefix: str) -> list[str]:
    """The rest of each setting's name that starts with `prefix`."""
    names = conn.scalars(select(_table.c.name))
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def check_encoder(conn: Connection, name: str) -> bool:
    """Refuse an encoder other than the database's. Return whether it has one yet."""
    stored = get(conn, "encoder")
    if stored not in (None, name):
        raise EncoderError(
            f"This database is indexed with {stored}, not {name}. Open it with the same "
            "embeddings=, or change over with reindex=True or `langmem-ext reindex`."
        )
    return stored is not None


def claim_encoder(conn: Connection, name: str, dimensions: int) -> None:
    """Call before storing vectors: the first ones decide the database's encoder."""
    if not check_encoder(conn, name):
        insert_new(conn, _table, [{"name": "encoder", "value": name}])
        check_encoder(conn, name)
    stored = get(conn, "dimensions")
    if not stored:
        put(conn, "dimensions", str(dimensions))
    elif int(stored) != dimensions:
        raise EncoderError(
            f"{name} gives {dimensions} dimensions, but this database's vectors have {stored}. "
            "Change over with reindex=True or `langmem-ext reindex`."
        )


def change_encoder(conn: Connection, name: str) -> None:
    """Drop every vector. Text stays searchable by keyword until it is encoded again."""
    put(conn, "encoder", name)
    put(conn, "dimensions", "")
    spaces, collections = schema.spaces, schema.collections
    conn.execute(update(spaces).values(version=spaces.c.version + 1, epoch=spaces.c.epoch + 1))
    conn.execute(update(collections).values(version=collections.c.version + 1))
    conn.execute(update(schema.passages).values(vector=None, tokens=None))
    conn.execute(update(schema.chunks).values(vector=None, tokens=None))
    conn.execute(update(schema.items).values(vectors=None))
