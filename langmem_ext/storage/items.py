"""Queries on the items of the LangGraph store."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from sqlalchemy import ColumnElement, Connection, bindparam, delete, or_, select, update

from langmem_ext.encoders.encoder import Encoded
from langmem_ext.storage import item_numbers, keys, ownership, settings, spaces
from langmem_ext.storage.keys import Key
from langmem_ext.storage.ownership import Namespace
from langmem_ext.storage.schema import items
from langmem_ext.storage.statements import Row, batches, upsert

_LAYOUT = "user_namespace:"
_c = items.c
_NUMBERED = select(items).where(_c.number.in_(bindparam("numbers", expanding=True)))

Change = tuple[Namespace, str, Mapping[str, Any] | None]
"""An item's place and its new columns. With none, it is deleted."""


def namespace_label(user_id: str) -> str:
    """Make a legal store namespace label of any user id, such as an email address.

    Distinct ids give distinct labels, and `Space.erase` recognises them.
    """
    return quote(user_id, safe="@+", errors="surrogatepass").replace(".", "%2E")


def labels(namespace: Key) -> Namespace:
    return tuple(namespace.name.split(".")[:-1])


def get(
    conn: Connection, tenant: str | None, namespace: Namespace, key: str, now: datetime
) -> Row | None:
    return conn.execute(
        select(items).where(*_this(_joined(tenant, namespace), key), _alive(now))
    ).first()


def under(
    conn: Connection, tenant: str | None, prefix: Namespace, now: datetime, limit: int | None = None
) -> Sequence[Row]:
    """The items in and below a namespace, last updated first."""
    query = select(items).where(_alive(now), _below(tenant, prefix))
    return conn.execute(
        query.order_by(_c.updated_at.desc(), _c.namespace, _c.key).limit(limit)
    ).all()


def namespaces(conn: Connection, tenant: str | None, now: datetime | None) -> list[Namespace]:
    """With no time, those of expired items too."""
    query = select(_c.namespace).where(keys.in_tenant(_c.namespace, tenant)).distinct()
    return [labels(name) for name in conn.scalars(query.where(_alive(now)) if now else query)]


def numbered(
    conn: Connection,
    tenant: str | None,
    prefix: Namespace,
    seen: Mapping[int, int],
    latest: Mapping[int, int],
) -> Iterator[Sequence[Row]]:
    """In pages, (number, vectors) of the items written between two readings of the counters."""
    query = select(_c.number, _c.vectors).where(_below(tenant, prefix))
    if spans := [
        _c.number.between(seen.get(counter, item_numbers.before_first(counter)) + 1, last)
        for counter, last in latest.items()
        if last != seen.get(counter)
    ]:
        yield from conn.execute(query.where(or_(*spans)) if seen else query).partitions(5_000)


def by_numbers(conn: Connection, numbers: Collection[int]) -> list[Row]:
    return [
        row for batch in batches(numbers) for row in conn.execute(_NUMBERED, {"numbers": batch})
    ]


def write(conn: Connection, tenant: str | None, changes: Sequence[Change], now: datetime) -> None:
    """In one order for everyone, so that two batches cannot deadlock."""
    changes = sorted(changes, key=lambda change: change[:2])
    stored = [_joined(tenant, namespace) for namespace, _, columns in changes if columns]
    numbers = iter(item_numbers.take(conn, stored))
    for namespace, key, columns in changes:
        if columns is None:
            _delete(conn, *_this(_joined(tenant, namespace), key))
            continue
        earlier, ttl = get(conn, tenant, namespace, key, now), columns["ttl"]
        row = {"namespace": _joined(tenant, namespace), "key": key, "number": next(numbers)}
        row |= {"created_at": earlier.created_at if earlier else now, "updated_at": now}
        row["expires_at"] = None if ttl is None else now + timedelta(minutes=ttl)
        upsert(conn, items, [{**row, **columns}])


def pending(conn: Connection, limit: int) -> Sequence[Row]:
    return conn.execute(select(items).where(_c.vectors.is_(None)).limit(limit)).all()


def any_pending(conn: Connection, tenant: str | None, prefix: Namespace) -> bool:
    query = select(_c.namespace).where(_c.vectors.is_(None), _below(tenant, prefix))
    return conn.scalar(query.limit(1)) is not None


def fill(row: Row, conn: Connection, encoded: Sequence[Encoded]) -> None:
    item_numbers.hold_all(conn)
    (number,) = item_numbers.take(conn, [row.namespace])
    this = update(items).where(_c.number == row.number)
    conn.execute(this.values(vectors=b"".join(each.vector for each in encoded), number=number))


def refresh(conn: Connection, row: Row, now: datetime) -> None:
    this = update(items).where(*_this(row.namespace, row.key), _c.ttl == row.ttl)
    conn.execute(this.values(expires_at=now + timedelta(minutes=row.ttl)))


def remove_expired(conn: Connection, tenant: str | None, now: datetime) -> int:
    return _delete(conn, _c.expires_at <= now, keys.in_tenant(_c.namespace, tenant))


def declare(conn: Connection, declared: Sequence[Namespace]) -> None:
    """Kept in the database, because an erasure may come from a process that has no store."""
    for layout in declared:
        settings.put(conn, f"{_LAYOUT}{json.dumps(layout)}", "")


def layouts(conn: Connection) -> list[Namespace]:
    return [tuple(json.loads(name)) for name in settings.names_after(conn, _LAYOUT)]


def labels_of(user_id: str) -> set[str]:
    return {user_id, namespace_label(user_id)}


def remove_user(conn: Connection, user: Key) -> tuple[int, list[str]]:
    """Return how many items were the user's, and those left because they may be another's."""

    @cache
    def is_user(label: str) -> bool:
        return any(spaces.find(conn, Key(user.tenant, name)) for name in {label, unquote(label)})

    every, names = namespaces(conn, user.tenant, None), labels_of(user.name)
    removed, left = 0, list[str]()
    for namespace, verdict in ownership.sort_out(every, names, layouts(conn), is_user).items():
        here = _c.namespace == _joined(user.tenant, namespace)
        if verdict == "theirs":
            removed += _delete(conn, here)
        else:
            left += ("/".join([*namespace, k]) for k in conn.scalars(select(_c.key).where(here)))
    return removed, sorted(left)


def _delete(conn: Connection, *conditions: ColumnElement[bool]) -> int:
    # Its owner may have nothing else, and a later erasure of them must still get its bytes.
    if count := conn.execute(delete(items).where(*conditions)).rowcount:
        settings.note_deletion(conn)
    return count


def _below(tenant: str | None, prefix: Namespace) -> ColumnElement[bool]:
    if prefix:
        return keys.starting(_c.namespace, keys.stored(_joined(tenant, prefix)))
    return keys.in_tenant(_c.namespace, tenant)


def _joined(tenant: str | None, namespace: Namespace) -> Key:
    return Key(tenant, "".join(f"{label}." for label in namespace))


def _this(namespace: Key, key: str) -> list[ColumnElement[bool]]:
    return [_c.namespace == namespace, _c.key == key]


def _alive(now: datetime) -> ColumnElement[bool]:
    return or_(_c.expires_at.is_(None), _c.expires_at > now)
