"""What the page can ask for. Each action takes plain JSON arguments.

`tenant` chooses a view of the database, and `space`, `shared` and `scope` a space in it. A change
to a record may give the revision that it has `seen`, and fails if that is out of date.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.inspector.wording import change, plain
from langmem_ext.memory import Memory
from langmem_ext.records import to_json
from langmem_ext.services import operator
from langmem_ext.services.inspection import (
    conversations,
    decisions,
    directory,
    finding,
    prompts,
    relations,
)
from langmem_ext.space import Space

Arguments = Mapping[str, Any]


def answer(memory: Memory, action: str, arguments: Arguments) -> Any:
    if action not in _OF_DATABASE and action not in _ACTIONS:
        raise NotFoundError(f"There is no action {action!r}.")
    given = _Required(arguments)
    view = memory if given.get("tenant") is None else memory.tenant(given["tenant"])
    if action in _OF_DATABASE:
        return to_json(_OF_DATABASE[action](view, given))
    space = (
        view.shared(given["space"])
        if given.get("shared")
        else view.user(given["space"], scope=given.get("scope"))
    )
    if "seen" in given:
        space = decisions.as_seen(space, given["id"], given["seen"])
    return to_json(_ACTIONS[action](space, given))


class _Required(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise InputError(f"The argument {name!r} is missing.")


def _search(a: Arguments) -> dict[str, Any]:
    return {"query": a.get("query", ""), "page": a.get("page", 1)}


def _tenants(memory: Memory, _: Arguments) -> Any:
    return {"fixed": operator.tenant_of(memory), "names": memory.tenants()}


def _health(memory: Memory, _: Arguments) -> Any:
    return operator.status(memory) | {"usage": memory.usage()}


def _inspect(space: Space, a: Arguments) -> Any:
    view = decisions.record(space, a["id"])
    events = [
        event | {"reason": change(space, event["action"], event["reason"])}
        for event in view["audit"]
    ]
    return view | {"audit": events}


def _prompt(space: Space, a: Arguments) -> Any:
    view = prompts.detail(space, a["id"])
    return view | {"items": [item | {"why": plain(space, item["why"])} for item in view["items"]]}


def _try(space: Space, a: Arguments) -> Any:
    view = finding.tried(space, a["query"])
    for record in view["sent"] or ():
        record["why"] = plain(space, record["why"])
    return view


def _why(space: Space, a: Arguments) -> Any:
    found = space.explain(a["query"], a["id"])
    return {"reason": found.reason, "detail": plain(space, found.detail)}


def _add(space: Space, a: Arguments) -> Any:
    details = {name: a[name] for name in ("kind", "key", "pinned") if a.get(name)}
    return space.remember(a["text"], source="operator", **details)


_OF_DATABASE: dict[str, Callable[[Memory, Arguments], Any]] = {
    "directory": lambda memory, a: directory.search(memory, **_search(a)),
    "tenants": _tenants,
    "waiting": lambda memory, _: list(decisions.counts(memory).items()),
    "queue": lambda memory, a: decisions.queue(
        memory, a.get("space"), bool(a.get("shared")), a.get("page", 1)
    ),
    "health": _health,
}

_ACTIONS: dict[str, Callable[[Space, Arguments], Any]] = {
    "overview": lambda space, _: directory.overview(space) | {"cases": decisions.count(space)},
    "find": lambda space, a: finding.find(space, show=a.get("show", "memories"), **_search(a)),
    "inspect": _inspect,
    "threads": lambda space, a: conversations.listing(space, **_search(a)),
    "thread": lambda space, a: conversations.thread(space, a["id"], a.get("page"), a.get("around")),
    "prompts": lambda space, a: prompts.listing(
        space, unhelpful=bool(a.get("unhelpful")), **_search(a)
    ),
    "prompt": _prompt,
    "relations": lambda space, a: relations.drawn(space, around=a.get("entity"), **_search(a)),
    "try": _try,
    "why": _why,
    "preview": lambda space, a: decisions.preview(space, a["id"]),
    "export": lambda space, _: "".join(json.dumps(line) + "\n" for line in operator.export(space)),
    "add": _add,
    "edit": lambda space, a: space.edit(a["id"], a["text"]),
    "pin": lambda space, a: space.pin(a["id"], a["pinned"]),
    "forget": lambda space, a: space.forget(a["id"], dry_run=bool(a.get("dry_run"))),
    "reject": lambda space, a: space.reject(a["id"]),
    "approve": lambda space, a: space.approve(a["id"]),
    "restore": lambda space, a: space.restore(a["id"]),
    "resolve": lambda space, a: space.resolve(a["id"], a["keep"]),
    "erase": lambda space, _: space.erase(),
}
