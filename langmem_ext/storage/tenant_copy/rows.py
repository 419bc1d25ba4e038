"""Which rows are a tenant's, and reading, counting and digesting them."""

import hashlib
import marshal
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Double,
    MetaData,
    Select,
    Table,
    Text,
    TypeDecorator,
    select,
)

from langmem_ext.storage import former_numbers, keys, schema
from langmem_ext.storage.columns import Name
from langmem_ext.storage.keys import Keyed
from langmem_ext.storage.statements import Row

NUMBERED = {
    "space_id": schema.spaces,
    "thread_id": schema.threads,
    "collection_id": schema.collections,
}
"""A table whose key starts with one of these columns belongs to the rows that it names."""
_LEFT_BEHIND = (
    schema.item_counters,  # Items are numbered again by the target's.
    schema.deleted_threads,  # These stop runs that are under way on this database.
)
TABLES = [table for table in schema.metadata.sorted_tables if table not in _LEFT_BEHIND]
BATCH_ROWS, BATCH_BYTES = 1_000, 8_000_000
_FETCHED_AT_ONCE = 50


class RawRow(NamedTuple):
    values: Row
    data: bytes
    """The same for equal rows, from any database."""


class Tally:
    """The count and the digest of a table's rows, in the order of its key."""

    def __init__(self, rows: Iterable[RawRow] = ()) -> None:
        self.count, self._hash = 0, hashlib.sha256()
        self.add(rows)

    @property
    def digest(self) -> bytes:
        return self._hash.digest()

    def add(self, rows: Iterable[RawRow]) -> None:
        for row in rows:
            self.count += 1
            self._hash.update(row.data)

    def matches(self, other: "Tally") -> bool:
        return (self.count, self.digest) == (other.count, other.digest)


def undecoded(table: Table, name: str) -> Table:
    """A table of this name with that one's columns and key, whose values are as they are stored."""
    columns: list[Column[Any]] = []
    for each in table.columns:
        kind: Any = each.type
        if isinstance(kind, Name | Keyed):
            kind = Text().with_variant(Text(collation="C"), "postgresql")
        elif isinstance(kind, TypeDecorator):
            kind = kind.impl
        columns.append(Column(each.name, kind, primary_key=each.primary_key, autoincrement=False))
    return Table(name, MetaData(), *columns)


@cache
def as_stored(table: Table) -> Table:
    return undecoded(table, table.name)


def of_tenant(table: Table, tenant: str) -> Select[Any]:
    return in_order(as_stored(table)).where(_belongs(table, tenant))


def in_order(table: Table) -> Select[Any]:
    return select(table).order_by(*table.primary_key)


def exist(conn: Connection, tenant: str) -> bool:
    named = (*NUMBERED.values(), schema.items)
    return any(conn.scalar(select(of_tenant(table, tenant).exists())) for table in named)


def read(conn: Connection, query: Select[Any]) -> Iterator[RawRow]:
    floats = [n for n, c in enumerate(query.selected_columns) if isinstance(c.type, Double)]
    for row in conn.execute(query.execution_options(yield_per=_FETCHED_AT_ONCE)):
        values = list(row)
        # SQLite drops the sign of a zero, and PostgreSQL can be set to give only 15 digits.
        for n in (n for n in floats if row[n] is not None):
            values[n] = f"{row[n] + 0.0:.15g}"
        # Later versions of `marshal` tell equal objects from identical ones.
        yield RawRow(row, marshal.dumps(values, 2))


def batched(rows: Iterable[RawRow]) -> Iterator[list[RawRow]]:
    batch, filled = list[RawRow](), 0
    for row in rows:
        batch.append(row)
        filled += len(row.data)
        if len(batch) >= BATCH_ROWS or filled >= BATCH_BYTES:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch


def _belongs(table: Table, tenant: str) -> ColumnElement[bool]:
    stored = as_stored(table)
    if table in NUMBERED.values():
        return keys.in_tenant(stored.c.name, tenant)
    if table is schema.items:
        return keys.in_tenant(stored.c.namespace, tenant)
    if table is schema.settings:
        return former_numbers.of_tenant(stored, tenant)
    first = next(iter(stored.primary_key))
    if (owner := NUMBERED.get(first.name)) is None:
        raise NotImplementedError(f"Nothing says which rows of {table.name} are a tenant's.")
    return first.in_(select(as_stored(owner).c.id).where(_belongs(owner, tenant)))
