"""What the page can ask for. Each action takes a space and plain JSON arguments."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.memory import Memory
from langmem_ext.recall.graph import entity
from langmem_ext.records import KINDS, MEMORY_KINDS, to_json
from langmem_ext.services import operator
from langmem_ext.space import Space

Arguments = Mapping[str, Any]
PAGE = 50
_EDGES = 150


def answer(memory: Memory, action: str, arguments: Arguments) -> Any:
    if action == "spaces":
        return operator.census(memory)
    if action not in _ACTIONS:
        raise NotFoundError(f"There is no action {action!r}.")
    try:
        space = operator.space_named(memory, arguments["space"], bool(arguments.get("shared")))
        return to_json(_ACTIONS[action](space, arguments))
    except KeyError as error:
        raise InputError(f"The argument {error} is missing.") from None


def _records(space: Space, arguments: Arguments) -> Any:
    shown = arguments.get("show", "memories")
    kinds = {"messages": ("episode",), "everything": KINDS}.get(shown, MEMORY_KINDS)
    if query := arguments.get("query"):
        hits = space.recall(query, k=PAGE, kinds=kinds, min_score=0.01)
        return [to_json(hit.record) | {"score": hit.score} for hit in hits]
    status: Any = {"retired": ("superseded", "expired"), "everything": None}.get(
        shown, ("active", "disputed")
    )
    return space.records(kinds=kinds, status=status, limit=PAGE, offset=arguments.get("offset", 0))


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
        for t in space.traces(limit=PAGE)
    ]


def _texts(space: Space, arguments: Arguments) -> Any:
    """What a trace's references say today."""
    found = {}
    for record_id in arguments["ids"][:300]:
        with suppress(NotFoundError):
            found[record_id] = space.get(record_id).text[:300]
    return found


_ACTIONS: dict[str, Callable[[Space, Arguments], Any]] = {
    "records": _records,
    "record": _record,
    "graph": _graph,
    "traces": _traces,
    "texts": _texts,
    "review": lambda space, _: operator.to_review(space),
    "recall": lambda space, a: space.recall(a["query"], k=a.get("k", 10)),
    "explain": lambda space, a: space.explain(a["query"], a["id"], k=a.get("k", 10)),
    "edit": lambda space, a: space.edit(a["id"], a["text"]),
    "pin": lambda space, a: space.pin(a["id"], a["pinned"]),
    "forget": lambda space, a: space.forget(a["id"], dry_run=bool(a.get("dry_run"))),
    "reject": lambda space, a: space.reject(a["id"]),
    "approve": lambda space, a: space.approve(a["id"]),
    "restore": lambda space, a: space.restore(a["id"]),
    "resolve": lambda space, a: space.resolve(a["id"], a["keep"]),
}
