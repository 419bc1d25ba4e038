"""Queries on the items of the LangGraph store."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from sqlalchemy import ColumnElement, Connection, delete, or_, select, update

from langmem_ext.encoders.encoder import Encoded
from langmem_ext.storage import keys, ownership, settings, spaces
from langmem_ext.storage.keys import Key
from langmem_ext.storage.ownership import Namespace
from langmem_ext.storage.schema import items
from langmem_ext.storage.statements import Row, upsert

_LAYOUT = "user_namespace:"
_c = items.c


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
    query = select(items).where(_alive(now), keys.in_tenant(_c.namespace, tenant))
    if prefix:
        query = query.where(keys.starting(_c.namespace, keys.stored(_joined(tenant, prefix))))
    return conn.execute(
        query.order_by(_c.updated_at.desc(), _c.namespace, _c.key).limit(limit)
    ).all()


def namespaces(conn: Connection, tenant: str | None, now: datetime | None) -> list[Namespace]:
    """With no time, those of expired items too."""
    query = select(_c.namespace).where(keys.in_tenant(_c.namespace, tenant)).distinct()
    return [labels(name) for name in conn.scalars(query.where(_alive(now)) if now else query)]


def put(
    conn: Connection,
    tenant: str | None,
    namespace: Namespace,
    key: str,
    now: datetime,
    **columns: Any,
) -> None:
    earlier = get(conn, tenant, namespace, key, now)
    row = {"namespace": _joined(tenant, namespace), "key": key, "updated_at": now, **columns}
    row["created_at"] = earlier.created_at if earlier else now
    row["expires_at"] = None if columns["ttl"] is None else now + timedelta(minutes=columns["ttl"])
    upsert(conn, items, [row])


def pending(conn: Connection, limit: int) -> Sequence[Row]:
    return conn.execute(select(items).where(_c.vectors.is_(None)).limit(limit)).all()


def fill(row: Row, conn: Connection, encoded: Sequence[Encoded]) -> None:
    unchanged = (*_this(row.namespace, row.key), _c.updated_at == row.updated_at)
    this = update(items).where(*unchanged, _c.vectors.is_(None))
    conn.execute(this.values(vectors=b"".join(each.vector for each in encoded)))


def refresh(conn: Connection, row: Row, now: datetime) -> None:
    this = update(items).where(*_this(row.namespace, row.key), _c.ttl == row.ttl)
    conn.execute(this.values(expires_at=now + timedelta(minutes=row.ttl)))


def remove(conn: Connection, tenant: str | None, namespace: Namespace, key: str) -> None:
    conn.execute(delete(items).where(*_this(_joined(tenant, namespace), key)))


def remove_expired(conn: Connection, tenant: str | None, now: datetime) -> int:
    expired = delete(items).where(_c.expires_at <= now, keys.in_tenant(_c.namespace, tenant))
    return conn.execute(expired).rowcount


def declare(conn: Connection, layouts: Sequence[Namespace]) -> None:
    """Kept in the database, because an erasure may come from a process that has no store."""
    for layout in layouts:
        settings.put(conn, f"{_LAYOUT}{json.dumps(layout)}", "")


def remove_user(conn: Connection, user: Key) -> tuple[int, list[str]]:
    """Return how many items were the user's, and those left because they may be another's."""

    @cache
    def is_user(label: str) -> bool:
        return any(spaces.find(conn, Key(user.tenant, name)) for name in {label, unquote(label)})

    layouts = [tuple(json.loads(name)) for name in settings.names_after(conn, _LAYOUT)]
    every, names = namespaces(conn, user.tenant, None), {user.name, namespace_label(user.name)}
    removed, left = 0, list[str]()
    for namespace, verdict in ownership.sort_out(every, names, layouts, is_user).items():
        here = _c.namespace == _joined(user.tenant, namespace)
        if verdict == "theirs":
            removed += conn.execute(delete(items).where(here)).rowcount
        else:
            left += ("/".join([*namespace, k]) for k in conn.scalars(select(_c.key).where(here)))
    return removed, sorted(left)


def _joined(tenant: str | None, namespace: Namespace) -> Key:
    return Key(tenant, "".join(f"{label}." for label in namespace))


def _this(namespace: Key, key: str) -> list[ColumnElement[bool]]:
    return [_c.namespace == namespace, _c.key == key]


def _alive(now: datetime) -> ColumnElement[bool]:
    return or_(_c.expires_at.is_(None), _c.expires_at > now)
