"""What programs can depend on: names, arguments, fields, tools, commands and flags."""

import argparse
import dataclasses
import inspect

from pydantic import BaseModel

import langmem_ext
from langmem_ext.cli.parser import build

REQUIRED = "<required>"
_SPECIAL = ("__init__", "__call__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def describe():
    """Map each part of the surface to its parameters, as [name, how it is passed, default]."""
    surface = {}
    for name in langmem_ext.__all__:
        public = getattr(langmem_ext, name)
        surface |= _class(name, public) if inspect.isclass(public) else {name: _signature(public)}
    with langmem_ext.Memory(":memory:") as memory:
        for tool in langmem_ext.memory_tools(memory):
            surface[f"tool {tool.name}"] = _fields(tool.tool_call_schema)
    return surface | _commands("langmem-ext", build())


def breaks(released, current):
    """How a program written for `released` could fail on `current`."""
    found = [f"{part} is gone" for part in released if part not in current]
    for part in released.keys() & current.keys():
        old, new = released[part], current[part]
        found += [f"{part} lost or changed {each[0]}" for each in old if each not in new]
        found += [f"{part} now needs {e[0]}" for e in new if e[2] == REQUIRED and e not in old]
    return sorted(found)


def _class(name, cls):
    parts = {name: [[b.__name__, "base", ""] for b in cls.__mro__[1:] if _promised(b)]}
    if issubclass(cls, BaseModel):
        parts[name] += _fields(cls)
    elif issubclass(cls, dict):
        parts[name] += [[key, "key", ""] for key in cls.__annotations__]
    if dataclasses.is_dataclass(cls):
        parts[name] += [[field.name, "field", ""] for field in dataclasses.fields(cls)]
    for member in dir(cls):
        owner = next(c for c in cls.__mro__ if member in vars(c))
        ours = owner.__module__.startswith("langmem_ext")
        # A `Space` is handed out by `Memory`, and never constructed.
        if ours and (member[0] != "_" or member in _SPECIAL) and (name, member) != _HANDED_OUT:
            value = getattr(cls, member)
            if inspect.isfunction(value):
                parts[f"{name}.{member}"] = _signature(value)
            elif hasattr(value, "fget") or hasattr(value, "func"):
                parts[f"{name}.{member}"] = []
    return parts


_HANDED_OUT = ("Space", "__init__")


def _promised(base):
    """Our own public bases, the standard errors, and the class that LangChain looks for."""
    return base.__name__ in langmem_ext.__all__ or base.__name__.endswith(
        ("Error", "BaseStore", "BaseRetriever", "BaseCheckpointSaver", "AgentMiddleware")
    )


def _signature(function):
    found = [["async", "marker", ""]] if inspect.iscoroutinefunction(function) else []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            found.append([each.kind.description, "rest", ""])
        else:
            passed = "keyword" if each.kind == each.KEYWORD_ONLY else f"position {place}"
            default = REQUIRED if each.default is each.empty else repr(each.default)
            found.append([each.name, passed, default])
    return found


def _fields(model):
    return [
        [name, "keyword", REQUIRED if field.is_required() else repr(field.default)]
        for name, field in model.model_fields.items()
    ]


def _commands(name, parser):
    parts = {name: []}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, inner in action.choices.items():
                parts |= _commands(f"{name} {command}", inner)
            continue
        passed = f"{type(action).__name__.strip('_')} {action.nargs}"
        default = REQUIRED if action.required else repr(action.default)
        parts[name] += [[flag, passed, default] for flag in action.option_strings or [action.dest]]
        parts[name] += [[f"{action.dest}={each}", "choice", ""] for each in action.choices or ()]
    return parts
