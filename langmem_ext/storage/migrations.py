"""Format versions. The list only grows: version N is the first N steps, applied in order."""

import secrets
from collections.abc import Callable

from sqlalchemy import Connection, func, inspect, select

from langmem_ext.errors import StorageError
from langmem_ext.storage import schema, settings

_LOCK_NUMBER = 0x6C6D6578


def _create(conn: Connection) -> None:
    # The first change to `schema` must replace this call with the tables as they are now.
    # tests/storage/format-1.sql holds them, and a test fails if the two drift apart.
    schema.metadata.create_all(conn, checkfirst=False)
    settings.put(conn, "identity", secrets.token_hex(16))
    settings.put(conn, "erasures", "0")


MIGRATIONS: list[Callable[[Connection], None]] = [_create]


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
        conn.execute(select(func.pg_advisory_xact_lock(_LOCK_NUMBER)))
    for step in MIGRATIONS[version(conn, where) :]:
        step(conn)
    settings.put(conn, "format", str(len(MIGRATIONS)))
