"""Recognising a file's format, and reading it item by item."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from langmem_ext.errors import InputError
from langmem_ext.exchange import (
    chat_apps,
    chats,
    coding_logs,
    jsonfiles,
    letta,
    markdown,
    native,
    others,
)
from langmem_ext.exchange.jsonfiles import Located
from langmem_ext.exchange.parcels import Parcels, Reading, SkippedError
from langmem_ext.support import inputs
from langmem_ext.text import textfiles

Reader = Callable[[Any, Reading], Parcels]


class Format(NamedTuple):
    name: str
    marks: tuple[set[str], ...]
    """An item is of this format if it has all the keys of one of these."""
    read: Reader


FORMATS = (
    Format("ChatGPT's export", ({"mapping"}, {"current_node"}), chat_apps.chatgpt),
    Format("Claude's export", ({"chat_messages"},), chat_apps.claude),
    Format(
        "Claude's memories.json",
        ({"conversations_memory"}, {"project_memories"}, {"memory_files"}),
        chat_apps.claude_memories,
    ),
    Format("Letta's .af", ({"agents", "blocks"}, {"core_memory"}), letta.read),
    Format("ShareGPT", ({"conversations"},), chats.sharegpt),
    Format("Mem0", ({"memory"},), others.mem0),
    Format("LangMem", ({"namespace", "value"},), others.langmem),
    Format("the MCP memory server", ({"observations"}, {"relationType"}), others.mcp),
)
_LISTS = ("results", "memories", "items", "conversations", "entities", "relations")
_OF_MESSAGES = {"role", "content", "messages", "data"}
_KNOWN = ", ".join(
    [
        "OpenAI-style or LangChain messages",
        *(f.name for f in FORMATS),
        "the logs of Claude Code and Codex",
        "MEMORY.md",
        "our own export",
    ]
)


def parse(name: str, text: str, reading: Reading) -> Parcels:
    if not text.strip():
        raise InputError("it is empty.")
    file, opening = PurePath(name), textfiles.unfenced(text).lstrip()[:4]
    suffix = file.suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson", ".af")
    if suffix == ".af" and opening.startswith('"'):  # Some are a JSON string of their JSON.
        text = jsonfiles.items(text)[0][1]
    if suffix in (".md", ".markdown") or (
        not is_json and text.lstrip().startswith(("#", "-", "<!--"))
    ):
        return markdown.read(text, reading.writer)
    if not is_json and not opening.startswith(("{", "[")):
        raise _unknown()
    if read_log := coding_logs.reader_of(text):
        return read_log(text, reading)
    located = list(_unwrapped(jsonfiles.items(textfiles.unfenced(text)), reading))
    objects = [item for _, item in located if isinstance(item, dict)]
    if objects and str(objects[0].get("format")).startswith("langmem-ext/"):
        return native.read(located, reading)
    for item in objects:
        if known := next((f for f in FORMATS if any(m <= item.keys() for m in f.marks)), None):
            return each(known.read, located, reading)
        if item.keys() & _OF_MESSAGES:
            break
    else:
        if located and not any(isinstance(item, list) for _, item in located):
            raise _unknown()
    return chats.listed(located, inputs.clean(file.stem) or "import", reading)


def each(read: Reader, located: Located, reading: Reading) -> Parcels:
    """An odd item in another product's export is skipped. If all are odd, the file is at fault."""
    parcels: Parcels = []
    faults = []
    for place, item in located:
        try:
            with jsonfiles.at(place):
                parcels += read(item, reading)
        except SkippedError as reason:
            reading.skip(str(reason))
        except InputError as error:
            faults.append(error)
            reading.skip("malformed items")
            reading.warn(f"Skipping {error}")
    if faults and len(faults) == len(located):
        raise faults[0]
    return parcels


def _unwrapped(located: Located, reading: Reading) -> Iterator[tuple[str, Any]]:
    """An export may wrap its items in an object, or in one for each page."""
    for number, (place, page) in enumerate(located, 1):
        names = [name for name in _LISTS if isinstance(page, dict) and _holds_items(page.get(name))]
        if not names:
            yield place, page
            continue
        page = others.with_owned_relations(page) if {"results", "relations"} <= {*names} else page
        for count, item in enumerate((item for name in names for item in page[name]), 1):
            yield f"item {count}" if len(located) == 1 else f"item {count} of {place}", item
        if page.get("next") and number == len(located):
            reading.skip("further pages that the file lacks")
            reading.warn("The last page names a next one. Fetch every page, and import again.")


def _holds_items(value: object) -> bool:
    """ShareGPT calls one conversation's messages its "conversations"."""
    return isinstance(value, list) and not any(
        isinstance(item, dict) and {"from", "value"} <= item.keys() for item in value[:1]
    )


def _unknown() -> InputError:
    return InputError(f"its format is not one of these: {_KNOWN}.")
