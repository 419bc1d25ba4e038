"""The tables in which a tenant's rows wait on the target, exactly as the source has them.

Nothing else reads these tables. So until the copy is whole, no search, job or upkeep can come upon
a part of it. They exist only while a copy is unfinished, and are no part of the format.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, Table, delete, insert, literal, tuple_

from langmem_ext.errors import WriteError
from langmem_ext.storage import settings
from langmem_ext.storage.database import Database
from langmem_ext.storage.tenant_copy import rows
from langmem_ext.storage.tenant_copy.rows import RawRow, Tally

_UNFINISHED, _FINISHED = "copying:", "copied:"


class Staging:
    """One attempt at a tenant's copy. It takes over whatever an earlier attempt left."""

    def __init__(self, db: Database, tenant: str) -> None:
        self.db, self.tenant, self.tables = db, tenant, _tables(tenant)
        self._claim = secrets.token_hex(8)
        with db.write() as conn:
            settings.put(conn, _UNFINISHED + tenant, self._claim)
            for table in self.tables.values():
                table.create(conn, checkfirst=True)

    def fill(
        self, table: Table, source: Iterable[RawRow], advance: Callable[[int], object]
    ) -> Tally:
        """Make a table hold these rows alone, writing only the batches that differ."""
        staged, sent = self.tables[table], Tally()
        key = tuple_(*staged.primary_key)
        after: list[ColumnElement[bool]] = []
        for batch in rows.batched(source):
            last = tuple_(
                *(literal(getattr(batch[-1].values, c.name), c.type) for c in staged.primary_key)
            )
            self._replace(staged, [*after, key <= last], batch)
            after = [key > last]
            sent.add(batch)
            advance(len(batch))
        self._replace(staged, after, [])
        return sent

    def tally(self, table: Table, *where: ColumnElement[bool]) -> Tally:
        with self.db.read() as conn:
            self._check(settings.get(conn, _UNFINISHED + self.tenant))
            return Tally(rows.read(conn, rows.in_order(table).where(*where)))

    def hold(self, conn: Connection) -> None:
        """Keep other attempts and erasures away until the transaction ends."""
        self._check(settings.get(conn, _UNFINISHED + self.tenant, hold=True))

    def finish(self, conn: Connection, digest: str) -> None:
        """Drop the tables, and note what was copied, so that the command is safe to repeat."""
        discard(conn, self.tenant)
        settings.put(conn, _FINISHED + self.tenant, digest)

    def _replace(
        self, staged: Table, where: Sequence[ColumnElement[bool]], batch: Sequence[RawRow]
    ) -> None:
        if not self.tally(staged, *where).matches(Tally(batch)):
            with self.db.write() as conn:
                self.hold(conn)
                conn.execute(delete(staged).where(*where))
                if batch:
                    conn.execute(insert(staged), [row.values._asdict() for row in batch])

    def _check(self, claim: str | None) -> None:
        if claim != self._claim:
            raise WriteError(
                f"Another copy of the tenant {self.tenant!r} into {self.db.name} has taken over "
                "from this one, or an erasure there has discarded it. Run the command again."
            )


def unfinished(conn: Connection) -> list[str]:
    """The tenants whose copy into this database is under way, or was interrupted."""
    return settings.names_after(conn, _UNFINISHED)


def finished_digest(conn: Connection, tenant: str) -> str | None:
    """That of the tenant's rows in the source, if it came here by a copy."""
    return settings.get(conn, _FINISHED + tenant)


def discard(conn: Connection, tenant: str) -> None:
    """Drop the tenant's unfinished copy, if there is one."""
    if settings.remove(conn, _UNFINISHED + tenant):
        for table in _tables(tenant).values():
            table.drop(conn, checkfirst=True)
        settings.note_deletion(conn)


def erase(conn: Connection, tenant: str) -> None:
    """Leave nothing of any copy of the tenant, not even its name."""
    discard(conn, tenant)
    settings.remove(conn, _FINISHED + tenant)


def _tables(tenant: str) -> dict[Table, Table]:
    """For each of the format's tables, one with the same columns and no index but its key."""
    mark = hashlib.blake2b(tenant.encode(errors="surrogatepass"), digest_size=8).hexdigest()
    prefix = f"lm_copy_{mark}_"
    return {t: rows.undecoded(t, t.name.replace("lm_", prefix, 1)) for t in rows.TABLES}
