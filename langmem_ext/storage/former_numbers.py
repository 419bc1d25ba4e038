"""The numbers that a space had before its tenant was copied here.

A trace's id names a database and a space's number there. Such ids are in checkpoints and in hosts'
own tables, where no copy can rewrite them. Each former number is a setting that holds the new one.
"""

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, Connection, Table, Text, cast, select

from langmem_ext.storage import keys
from langmem_ext.storage.schema import settings, spaces
from langmem_ext.storage.statements import batches, upsert

_PREFIX = "formerly:"
MARK_CHARS = 6
"""So much of a database's identity is in a trace's id."""


def name(identity: str, number: int) -> str:
    return f"{_PREFIX}{identity[:MARK_CHARS]}-{number}"


def put(conn: Connection, by_name: Mapping[str, int]) -> None:
    upsert(conn, settings, [{"name": key, "value": str(now)} for key, now in by_name.items()])


def successors(conn: Connection, identity: str, numbers: Collection[int]) -> dict[int, int]:
    """The present number of each of that database's spaces that was copied here."""
    named = {name(identity, number): number for number in numbers}
    found = (conn.execute(select(settings).where(settings.c.name.in_(b))) for b in batches(named))
    return {named[row.name]: int(row.value) for rows in found for row in rows}


def of_tenant(table: Table, tenant: str) -> ColumnElement[bool]:
    """Picks the former numbers of the tenant's spaces from a table of settings."""
    theirs = select(cast(spaces.c.id, Text)).where(keys.in_tenant(spaces.c.name, tenant))
    return keys.starting(table.c.name, _PREFIX) & table.c.value.in_(theirs)
