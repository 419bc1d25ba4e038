"""The steps of a tenant's copy: stage its rows, check them, and admit them."""

import hashlib
from collections.abc import Callable, Mapping

from sqlalchemy import Connection, Table

from langmem_ext.errors import InputError, NotFoundError, StorageError, WriteError
from langmem_ext.storage import schema
from langmem_ext.storage.database import Database
from langmem_ext.storage.tenant_copy import rows, staging
from langmem_ext.storage.tenant_copy.admission import Admission
from langmem_ext.storage.tenant_copy.conventions import Conventions
from langmem_ext.storage.tenant_copy.rows import Tally

Tallies = Mapping[Table, Tally]


def require_tenant(source: Database, tenant: str) -> None:
    with source.read() as conn:
        if not rows.exist(conn, tenant):
            raise NotFoundError(
                f"{source.name} has no tenant {tenant!r}. `langmem-ext tenants` lists those it has."
            )


def copy(
    source: Database, target: Database, tenant: str, advance: Callable[[int], object]
) -> dict[str, int]:
    """Copy a tenant that the source has, or go on with an unfinished copy. Return the counts."""
    with source.read() as reader, target.read() as conn:
        if rows.exist(conn, tenant):
            digest = staging.finished_digest(conn, tenant)
            if digest and digest == _digest(tallies := _tallies(reader, tenant)):
                return _counts(tallies)
            raise _occupied(source, target, tenant, copied=bool(digest))
        Conventions.of(reader).require_fit(conn)
    stage, sent = staging.Staging(target, tenant), {}
    for table in rows.TABLES:
        with source.read() as reader:
            sent[table] = stage.fill(
                table, rows.read(reader, rows.of_tenant(table, tenant)), advance
            )
    if damaged := _differing(sent, {table: stage.tally(stage.tables[table]) for table in sent}):
        raise StorageError(
            f"{target.name} does not hold what it was sent ({damaged}), so the tenant is not "
            "served there. Run the command again."
        )
    # What was sent came from many transactions. It is one snapshot if it equals this one.
    with source.read() as reader:
        conventions, changed = Conventions.of(reader), _differing(sent, _tallies(reader, tenant))
    if changed:
        raise WriteError(
            f"The tenant {tenant!r} changed while it was copied ({changed}), so {target.name} does "
            "not serve it yet. Pause its traffic, let its jobs finish, and run the command again: "
            "only what has changed is written."
        )
    with target.write() as conn:
        stage.hold(conn)
        if rows.exist(conn, tenant):
            raise _occupied(source, target, tenant, copied=False)
        conventions.give(conn)
        Admission(conn, stage, {table: sent[table].count for table in sent}).run(source.identity)
        stage.finish(conn, _digest(sent))
    return _counts(sent)


def _occupied(source: Database, target: Database, tenant: str, *, copied: bool) -> InputError:
    if copied:
        problem = (
            f"a copy of the tenant {tenant!r}, but the source now differs from what was copied"
        )
    else:
        problem = f"data of the tenant {tenant!r}"
    if source.identity == target.identity:
        advice = (
            "It is the source itself, or began as a copy of it: make sure which before erasing."
        )
    else:
        advice = "If all that it has of the tenant can go, erase the tenant there first."
    return InputError(f"{target.name} already holds {problem}. A copy does not merge. {advice}")


def _tallies(conn: Connection, tenant: str) -> Tallies:
    return {table: Tally(rows.read(conn, rows.of_tenant(table, tenant))) for table in rows.TABLES}


def _differing(these: Tallies, those: Tallies) -> str:
    return ", ".join(_label(table) for table in these if not these[table].matches(those[table]))


def _digest(tallies: Tallies) -> str:
    return hashlib.sha256(b"".join(tally.digest for tally in tallies.values())).hexdigest()


def _counts(tallies: Tallies) -> dict[str, int]:
    return {_label(t): tally.count for t, tally in tallies.items() if t is not schema.settings}


def _label(table: Table) -> str:
    return table.name.removeprefix("lm_")
