"""Moving a staged tenant into the target's own tables, under numbers that are new there."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, func, insert, literal, select, type_coerce

from langmem_ext.errors import StorageError
from langmem_ext.storage import former_numbers, item_numbers, schema, threads
from langmem_ext.storage.columns import Number
from langmem_ext.storage.keys import Keyed
from langmem_ext.storage.statements import batches
from langmem_ext.storage.tenant_copy import rows
from langmem_ext.storage.tenant_copy.staging import Staging
from langmem_ext.storage.turn_state import TurnState

_REFERENCES = rows.NUMBERED | dict.fromkeys(("member", "writer", "run_space"), schema.spaces)
"""The columns that hold the number of a space, a thread or a collection."""


class Admission:
    """All of it is one transaction, so the tenant is either absent or whole."""

    def __init__(self, conn: Connection, staging: Staging, counts: Mapping[Table, int]) -> None:
        self._conn, self._staging, self._staged = conn, staging, staging.tables
        self._counts = counts

    def run(self, source_identity: str) -> None:
        named = list(rows.NUMBERED.values())
        apart = (*named, schema.settings, schema.traces, schema.items)
        for table in (*named, *(table for table in rows.TABLES if table not in apart)):
            self._move(table)
        self._move_traces()
        self._note_former_numbers(source_identity)
        self._lift_tombstones()
        self._move(schema.items)  # Last, since others wait for the items' counter from then on.

    def _move(self, table: Table) -> None:
        staged = self._staged[table]
        values: dict[str, ColumnElement[Any]] = {}
        for column in staged.columns:
            owner = _REFERENCES.get(column.name) if column.type is Number else None
            values[column.name] = column if owner is None else self._renumbered(column, owner)
        if table in rows.NUMBERED.values():
            del values["id"]  # The target gives these out in the source's order, which ties follow.
        if table is schema.items and (items := self._counts[table]):
            before = literal(item_numbers.reserve(self._conn, items).start - 1, Number)
            values["number"] = before + func.row_number().over(order_by=staged.c.number)
        query = select(*values.values()).select_from(staged).order_by(*staged.primary_key)
        self._conn.execute(insert(table).from_select(list(values), query))
        self._check_count(table)

    def _check_count(self, table: Table) -> None:
        theirs = rows.of_tenant(table, self._staging.tenant).order_by(None).subquery()
        found = self._conn.scalar(select(func.count()).select_from(theirs))
        if found != self._counts[table]:
            raise StorageError(
                f"{table.name} in {self._staging.db.name} would have {found} of the tenant's rows, "
                f"and not {self._counts[table]}. Send it no traffic, and run the command again."
            )

    def _renumbered(self, number: ColumnElement[int], owner: Table) -> ColumnElement[int]:
        """An erased space's number becomes negative, so that it names no one here. 0 stays 0."""
        old, new = self._staged[owner].alias(), owner.alias()
        same = [new.c[name] == old.c[name] for name in ("shared", "name") if name in new.c]
        found = select(new.c.id).where(old.c.id == number, *same).correlate_except(old, new)
        return func.coalesce(found.scalar_subquery(), -func.abs(number))

    def _new_spaces(self, numbers: set[int]) -> dict[int, int]:
        old = self._staged[schema.spaces].c.id
        query = select(old, self._renumbered(old, schema.spaces))
        found = {number: -abs(number) for number in numbers}
        for some in batches(numbers):
            found.update(self._conn.execute(query.where(old.in_(some))).all())
        return found

    def _move_traces(self) -> None:
        """A trace also names spaces inside its JSON."""
        for batch in self._batches(schema.traces):
            traces = [json.loads(row["data"]) for row in batch]
            states = [TurnState.of(trace.get("plan")) for trace in traces]
            shown = {each.space_id for state in states if state for each in state.shown}
            numbers = self._new_spaces(shown | {row["space_id"] for row in batch})
            for row, trace, state in zip(batch, traces, states, strict=True):
                row["space_id"] = numbers[row["space_id"]]
                if state:
                    trace["plan"] = state.renumbered(numbers).model_dump()
                    row["data"] = json.dumps(trace, separators=(",", ":"))
            self._conn.execute(insert(rows.as_stored(schema.traces)), batch)
        self._check_count(schema.traces)

    def _note_former_numbers(self, source_identity: str) -> None:
        for batch in self._batches(schema.settings):
            self._note({row["name"]: int(row["value"]) for row in batch})
        for batch in self._batches(schema.spaces):
            self._note({former_numbers.name(source_identity, r["id"]): r["id"] for r in batch})

    def _note(self, in_source: Mapping[str, int]) -> None:
        numbers = self._new_spaces(set(in_source.values()))
        former_numbers.put(self._conn, {name: numbers[old] for name, old in in_source.items()})

    def _lift_tombstones(self) -> None:
        """A tenant that was erased here has left those, and they would stop its threads."""
        identity = self._staging.db.identity
        names = select(type_coerce(self._staged[schema.threads].c.name, Keyed))
        for some in self._conn.scalars(
            names.execution_options(yield_per=rows.BATCH_ROWS)
        ).partitions():
            threads.drop_tombstones(self._conn, identity, some)

    def _batches(self, table: Table) -> Iterator[list[dict[str, Any]]]:
        for batch in rows.batched(rows.read(self._conn, rows.in_order(self._staged[table]))):
            yield [row.values._asdict() for row in batch]
