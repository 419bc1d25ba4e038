"""Queries on document collections."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, delete, func, select, update

from langmem_ext.encoders.encoder import Encoded
from langmem_ext.storage.keys import Key
from langmem_ext.storage.schema import chunks, collections, sources
from langmem_ext.storage.statements import Row, batches, insert_new, upsert

_c = chunks.c


def ensure(conn: Connection, key: Key) -> int:
    insert_new(conn, collections, [{"name": key, "version": 0}])
    return find(conn, key)[0]


def find(conn: Connection, key: Key) -> tuple[int, int]:
    """A collection's number and version. They are 0 if nothing was ever added to it."""
    query = select(collections.c.id, collections.c.version).where(collections.c.name == key)
    number, version = conn.execute(query).first() or (0, 0)
    return number, version


def numbers(conn: Connection) -> set[int]:
    return set(conn.scalars(select(collections.c.id)))


def metadata(conn: Connection, collection: int, since: int | None) -> dict[str, dict[str, Any]]:
    return dict(conn.execute(select(_c.id, _c.metadata).where(*_written(collection, since))).all())


def lock(conn: Connection, collection: int) -> int:
    """Begin a change, and return the version that it will have."""
    this = update(collections).where(collections.c.id == collection)
    raised = this.values(version=collections.c.version + 1).returning(collections.c.version)
    return int(conn.scalar(raised) or 0)


def digests(conn: Connection, collection: int) -> dict[str, str]:
    """Each source, with a hash of the content that was indexed."""
    query = select(sources.c.source, sources.c.digest).where(sources.c.collection_id == collection)
    return dict(conn.execute(query.order_by(sources.c.source)).all())


def of_source(conn: Connection, collection: int, source: str) -> Sequence[Row]:
    query = select(chunks).where(_c.collection_id == collection, _c.source == source)
    return conn.execute(query).all()


def by_ids(conn: Connection, collection: int, ids: Collection[str]) -> list[Row]:
    query = select(chunks).where(_c.collection_id == collection)
    return [row for batch in batches(ids) for row in conn.execute(query.where(_c.id.in_(batch)))]


def terms(conn: Connection, collection: int, since: int | None) -> Sequence[Row]:
    """(id, terms) of each chunk written after this version, or with None of every one."""
    return conn.execute(select(_c.id, _c.terms).where(*_written(collection, since))).all()


def count(conn: Connection, collection: int) -> int:
    return int(conn.scalar(select(func.count()).where(_c.collection_id == collection)) or 0)


def ids(conn: Connection, collection: int) -> set[str]:
    return set(conn.scalars(select(_c.id).where(_c.collection_id == collection)))


def pending_ids(conn: Connection, collection: int) -> set[str]:
    """Those that wait for the encoder."""
    query = select(_c.id).where(_c.collection_id == collection, _c.vector.is_(None))
    return set(conn.scalars(query))


def put_source(
    conn: Connection, collection: int, source: str, digest: str, rows: Sequence[Mapping[str, Any]]
) -> None:
    remove_source(conn, collection, source)
    key = {"collection_id": collection, "source": source}
    upsert(conn, sources, [key | {"digest": digest}])
    upsert(conn, chunks, [{**key, **row} for row in rows])


def remove_source(conn: Connection, collection: int, source: str) -> None:
    for table in (chunks, sources):
        mine = (table.c.collection_id == collection, table.c.source == source)
        conn.execute(delete(table).where(*mine))


def pending(conn: Connection, limit: int) -> Sequence[Row]:
    return conn.execute(select(chunks).where(_c.vector.is_(None)).limit(limit)).all()


def fill(row: Row, conn: Connection, encoded: Sequence[Encoded]) -> None:
    conn.execute(_changing(conn, row).values(vector=encoded[0].vector, tokens=encoded[0].tokens))


def rewrite_terms(conn: Connection, derive: Callable[[str, Mapping[str, Any]], bytes]) -> None:
    for row in conn.execute(select(_c.collection_id, _c.id, _c.text, _c.metadata, _c.terms)).all():
        if (derived := derive(row.text, row.metadata)) != row.terms:
            conn.execute(_changing(conn, row).values(terms=derived))


def _changing(conn: Connection, row: Row) -> Update:
    this = update(chunks).where(_c.collection_id == row.collection_id, _c.id == row.id)
    return this.values(changed=lock(conn, row.collection_id))


def _written(collection: int, since: int | None) -> list[ColumnElement[bool]]:
    return [_c.collection_id == collection, *([] if since is None else [_c.changed > since])]
