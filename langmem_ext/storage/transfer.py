"""Copying a whole database, and reading the file of LangGraph's own `SqliteSaver`."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, text

from langmem_ext.errors import InputError
from langmem_ext.storage import schema
from langmem_ext.storage.database import Database
from langmem_ext.storage.tenant_copy import staging

_NUMBERED = (schema.spaces, schema.threads, schema.collections)


def copy(source: Database, target: Database, advance: Callable[[int], object]) -> dict[str, int]:
    """Copy one snapshot of `source`, which may be in use, into an empty `target`, atomically."""
    counts = {}
    with source.read() as reader, target.write() as writer:
        sizes = (select(func.count()).select_from(table) for table in (*_NUMBERED, schema.items))
        if any(map(writer.scalar, sizes)) or staging.unfinished(writer):
            raise InputError(
                f"{target.name} already holds data. Copy into a new database, or copy one tenant "
                "with --tenant."
            )
        writer.execute(delete(schema.settings))
        for table in schema.metadata.sorted_tables:
            count = 0
            rows = reader.execute(select(table).execution_options(yield_per=500))
            for batch in rows.mappings().partitions():
                writer.execute(insert(table), [dict(row) for row in batch])
                count += len(batch)
                advance(len(batch))
            counts[table.name.removeprefix("lm_")] = count
        for table in _NUMBERED:
            _continue_numbering(writer, table, _last_number(reader, table))
    return counts


def _last_number(conn: Connection, table: Table) -> int:
    """The highest number ever given out, which may belong to a row since erased."""
    if conn.dialect.name == "sqlite":
        query = "SELECT seq FROM sqlite_sequence WHERE name = :name"
    else:
        query = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id')::regclass)"
    return int(conn.scalar(text(query), {"name": table.name}) or 0)


def _continue_numbering(conn: Connection, table: Table, last: int) -> None:
    values = {"name": table.name, "last": last}
    if conn.dialect.name == "sqlite":
        conn.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        conn.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)
    elif last:
        conn.execute(text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"), values)


def stock_checkpoints(path: Path) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Yield each checkpoint in a `SqliteSaver` file with its writes, a thread's oldest first."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as conn:
            conn.row_factory = sqlite3.Row
            conn.execute("BEGIN")
            for row in conn.execute(
                "SELECT * FROM checkpoints ORDER BY thread_id, checkpoint_ns, checkpoint_id"
            ):
                writes = conn.execute(
                    "SELECT * FROM writes WHERE thread_id = :thread_id AND checkpoint_ns = "
                    ":checkpoint_ns AND checkpoint_id = :checkpoint_id ORDER BY task_id, idx",
                    dict(row),
                )
                yield dict(row), [dict(write) for write in writes]
    except sqlite3.Error as error:
        raise InputError(f"{path} is not a readable SqliteSaver file: {error}.") from error
