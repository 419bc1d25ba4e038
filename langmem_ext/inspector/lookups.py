"""Actions that give the library's own objects. They are released routes, and keep their shapes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.errors import NotFoundError
from langmem_ext.recall.graph import entity
from langmem_ext.records import CURRENT, KINDS, MEMORY_KINDS, to_json
from langmem_ext.services import operator
from langmem_ext.space import Space

Arguments = Mapping[str, Any]
_PAGE, _EDGES = 50, 150


def _records(space: Space, arguments: Arguments) -> Any:
    shown = arguments.get("show", "memories")
    kinds = {"messages": ("episode",), "everything": KINDS}.get(shown, MEMORY_KINDS)
    if query := arguments.get("query"):
        hits = space.recall(query, k=_PAGE, kinds=kinds, min_score=0.01)
        return [to_json(hit.record) | {"score": hit.score} for hit in hits]
    status: Any = {"retired": ("superseded", "expired"), "everything": None}.get(shown, CURRENT)
    return space.records(kinds=kinds, status=status, limit=_PAGE, offset=arguments.get("offset", 0))


def _record(space: Space, arguments: Arguments) -> Any:
    record = space.get(arguments["id"])
    history, audit = space.history(record.id), space.audit(record.id, limit=20)
    return {"record": record, "history": history, "audit": audit}


def _graph(space: Space, arguments: Arguments) -> Any:
    records = space.neighbours(arguments["entity"]) if arguments.get("entity") else space.records()
    linked = [(record.id, record.triple) for record in records if record.triple][:_EDGES]
    return [{"id": i, "triple": t, "ends": [entity(t[0]), entity(t[2])]} for i, t in linked]


def _traces(space: Space, arguments: Arguments) -> Any:
    return [
        to_json(t) | {"spending": operator.spending(t.items, t.tokens)}
        for t in space.traces(limit=_PAGE)
    ]


def _texts(space: Space, arguments: Arguments) -> Any:
    """What a trace's references say today."""
    found = {}
    for record_id in arguments["ids"][:300]:
        with suppress(NotFoundError):
            found[record_id] = space.get(record_id).text[:300]
    return found


ACTIONS: dict[str, Callable[[Space, Arguments], Any]] = {
    "records": _records,
    "record": _record,
    "graph": _graph,
    "traces": _traces,
    "texts": _texts,
    "review": lambda space, _: operator.to_review(space),
    "recall": lambda space, a: space.recall(a["query"], k=a.get("k", 10)),
    "explain": lambda space, a: space.explain(a["query"], a["id"], k=a.get("k", 10)),
}
