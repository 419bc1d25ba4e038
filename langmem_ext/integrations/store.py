"""LangGraph's store, in the memory's database."""

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from langmem_ext.errors import EncoderError
from langmem_ext.jobs import backlog
from langmem_ext.memory import Memory, core_of
from langmem_ext.recall.index import indexing
from langmem_ext.run.owner import tenant_view
from langmem_ext.storage import items, ownership, settings
from langmem_ext.support import filters, inputs
from langmem_ext.support.twins import overriding

logger = logging.getLogger("langmem_ext")


class MemoryStore(BaseStore):
    """Items are searchable by meaning with the memory's encoder. In a run, they are its tenant's.

    Args:
        fields: The paths to index unless `put` says otherwise. "$" is every string in the value.
        ttl: LangGraph's `TTLConfig`. An expired item is never returned; `maintain` deletes it.
        user_namespaces: Where the user stands in your namespaces, such as
            `[("org", "*", "user", "{user_id}")]`, so that `erase` takes exactly their items.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: Memory,
        *,
        fields: Sequence[str] = ("$",),
        ttl: TTLConfig | None = None,
        user_namespaces: Sequence[Sequence[str]] = (),
    ) -> None:
        self._core = core_of(memory)
        self._fields = [fields] if isinstance(fields, str) else list(fields)
        self.ttl_config = ttl
        if layouts := ownership.checked_layouts(user_namespaces):
            with self._core.db.write() as conn:
                items.declare(conn, layouts)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch. Its writes commit together."""
        ops = list(ops)
        for op in ops:
            _check_labels(op)
        puts = [(op, self._columns(op)) for op in ops if isinstance(op, PutOp)]
        now, tenant = self._core.clock(), tenant_view(self._core).tenant
        results = [self._read(tenant, op, now) for op in ops]
        if puts:
            with self._core.db.write() as conn:
                vectors = (v for _, columns in puts if columns for v in columns["vectors"] or ())
                settings.claim_encoder(conn, self._core.encoder, vectors)
                items.write(
                    conn, tenant, [(op.namespace, op.key, _joined(c)) for op, c in puts], now
                )
        return results

    abatch = overriding(batch)

    def _columns(self, op: PutOp) -> dict[str, Any] | None:
        inputs.name(".".join(op.namespace), "The namespace")
        inputs.name(op.key or "-", "The key")
        if op.value is None:
            return None
        value = inputs.json_object(
            inputs.jsonable(op.value, "The value"), "The value", inputs.MAX_ITEM_BYTES
        )
        fields = self._fields if op.index is None else op.index or []
        if op.ttl is not None:
            inputs.duration(op.ttl * 60, "ttl")
        try:
            texts = indexing.item_texts(value, fields)
            vectors = [each.vector for each in self._core.encoder.passages(texts)] if texts else []
        except EncoderError as error:
            logger.warning("Storing an item to be encoded when it is first searched. %s", error)
            vectors = None
        return {"value": value, "fields": fields, "ttl": op.ttl, "vectors": vectors}

    def _read(self, tenant: str | None, op: Op, now: datetime) -> Result:
        if isinstance(op, GetOp):
            with self._core.db.read() as conn:
                row = items.get(conn, tenant, op.namespace, op.key, now)
            self._refresh([row] if row and op.refresh_ttl else [], now)
            return Item(**_item_fields(row)) if row else None
        if isinstance(op, SearchOp):
            page = self._search(tenant, op, now)[op.offset : op.offset + op.limit]
            self._refresh([row for row, _ in page if op.refresh_ttl], now)
            return [SearchItem(**_item_fields(row), score=score) for row, score in page]
        if isinstance(op, ListNamespacesOp):
            with self._core.db.read() as conn:
                every = items.namespaces(conn, tenant, now)
            conditions = op.match_conditions or ()
            found = {n[: op.max_depth] for n in every if all(_meets(n, c) for c in conditions)}
            return sorted(found)[op.offset : op.offset + op.limit]
        return None

    def _search(
        self, tenant: str | None, op: SearchOp, now: datetime
    ) -> Sequence[tuple[Any, float | None]]:
        wanted = inputs.jsonable(op.filter or {}, "The filter")
        filters.check(wanted)
        query = inputs.text(op.query or "", "The query", inputs.MAX_QUERY_CHARS, blank=True)
        prefix, end = op.namespace_prefix, op.offset + op.limit
        with self._core.db.read() as conn:
            settings.check_encoder(conn, self._core.encoder.name)
            if not query:
                rows = items.under(conn, tenant, prefix, now, None if op.filter else end)
                return [(row, None) for row in rows if filters.matches(row.value, wanted)]
            unencoded = items.any_pending(conn, tenant, prefix)
        if unencoded:
            backlog.encode_all(self._core.db, self._core.encoder, backlog.of_items)
        asked = self._core.encoder.query(query[:2_000])

        def keep(row: Any) -> bool:
            alive = row.expires_at is None or row.expires_at > now
            return alive and filters.matches(row.value, wanted)

        with self._core.item_indexes.use(tenant, prefix) as (index, conn):
            found = index.search(conn, asked, end, keep)
        return sorted(found, key=lambda f: (-f[1], now - f[0].updated_at, f[0].namespace, f[0].key))

    def _refresh(self, rows: Sequence[Any], now: datetime) -> None:
        if expiring := sorted(
            (r for r in rows if r.ttl is not None), key=lambda r: (r.namespace, r.key)
        ):
            with self._core.db.write() as conn:
                for row in expiring:
                    items.refresh(conn, row, now)


def _check_labels(op: Op) -> None:
    """`BaseStore` checks only what comes through its own methods. A dot would split a label."""
    paths = [c.path for c in op.match_conditions or ()] if isinstance(op, ListNamespacesOp) else []
    paths.append(op.namespace_prefix if isinstance(op, SearchOp) else getattr(op, "namespace", ()))
    for label in (label for path in paths for label in path):
        if not isinstance(label, str) or not label or "." in label:
            raise InvalidNamespaceError(
                f"A namespace's label must be a non-empty string with no period, not {label!r:.60}."
            )


def _joined(columns: dict[str, Any] | None) -> dict[str, Any] | None:
    """An item's vectors are stored as one value."""
    if columns is None or columns["vectors"] is None:
        return columns
    return columns | {"vectors": b"".join(columns["vectors"])}


def _item_fields(row: Any) -> dict[str, Any]:
    names = ("key", "value", "created_at", "updated_at")
    return {"namespace": items.labels(row.namespace)} | {name: getattr(row, name) for name in names}


def _meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    start = 0 if condition.match_type == "prefix" else max(len(namespace) - size, 0)
    part = namespace[start : start + size]
    return len(part) == size and all(
        want in ("*", label) for want, label in zip(condition.path, part, strict=True)
    )
