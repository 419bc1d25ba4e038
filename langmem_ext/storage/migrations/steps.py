"""Format versions. The list only grows: version N is the first N steps, applied in order."""

import secrets
from collections.abc import Callable

from sqlalchemy import Connection, func, inspect, select
from sqlalchemy.schema import CreateColumn, CreateTable

from langmem_ext.errors import StorageError
from langmem_ext.storage import schema, settings
from langmem_ext.storage.migrations import format2, format3

_LOCK_NUMBER = 0x6C6D6578


def _create(conn: Connection) -> None:
    _add_parts(conn, 1)
    settings.put(conn, "identity", secrets.token_hex(16))
    settings.put(conn, "erasures", "0")


def _record_provenance(conn: Connection) -> None:
    _add_parts(conn, 2)
    format2.fill(conn)


def _record_origins(conn: Connection) -> None:
    _add_parts(conn, 3)
    format3.fill(conn)


MIGRATIONS: list[Callable[[Connection], None]] = [_create, _record_provenance, _record_origins]


def _add_parts(conn: Connection, format_: int) -> None:
    """Create the tables, columns and indexes that `schema` marks as new in this format."""
    for table in schema.metadata.sorted_tables:
        since = table.info.get("since", 1)
        if since == format_:
            create = CreateTable(table)
            create.columns = [c for c in create.columns if c.element.info.get("since", 1) <= since]
            conn.execute(create)
        for column in (c for c in table.columns if c.info.get("since") == format_):
            definition = CreateColumn(column).compile(conn)
            conn.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in (i for i in table.indexes if i.info.get("since", since) == format_):
            index.create(conn)


def version(conn: Connection, where: str) -> int:
    """Return the database's format, 0 if it is empty. Refuse one that cannot be used."""
    tables = inspect(conn).get_table_names()
    if schema.settings.name not in tables:
        # A PostgreSQL database is commonly shared with its application; a file is not.
        if tables and conn.dialect.name == "sqlite":
            raise StorageError(f"{where} is another program's database. Choose a new path.")
        return 0
    found = int(settings.get(conn, "format") or 0)
    if found > len(MIGRATIONS):
        raise StorageError(
            f"{where} has format {found}, and this langmem-ext reads up to {len(MIGRATIONS)}. "
            "Upgrade langmem-ext."
        )
    return found


def migrate(conn: Connection, where: str) -> None:
    """Bring the format up to date, inside the caller's write transaction."""
    if conn.dialect.name == "postgresql":
        conn.exec_driver_sql("SET LOCAL lock_timeout = 0")  # Another's migration may take long.
        conn.execute(select(func.pg_advisory_xact_lock(_LOCK_NUMBER)))
    for step in MIGRATIONS[version(conn, where) :]:
        step(conn)
    settings.put(conn, "format", str(len(MIGRATIONS)))
