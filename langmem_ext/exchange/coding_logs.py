"""The logs of Claude Code and Codex, which have one event on each line."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from langmem_ext.errors import InputError
from langmem_ext.exchange import jsonfiles
from langmem_ext.exchange.parcels import Parcels, Reading
from langmem_ext.exchange.work_log import WorkLog

Event = Mapping[str, Any]
Events = Sequence[tuple[str, Event]]
"""Each with its place in the file."""
_LINE, _FIRST_LINES = re.compile(r"[^\n]+"), 50
_OF_CLAUDE_CODE = ({"sessionId", "parentUuid"}, {"summary", "leafUuid"}, {"messageId", "snapshot"})
_NOT_SPOKEN = ("isMeta", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")
_REJECTED = re.compile(
    r"The user doesn't want to proceed with this tool use\.(?:.*?the user said:\s*(.*?)"
    r"(?:\n\nNote: The user's next message.*)?\Z)?",
    re.DOTALL,
)
_ENVELOPE = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Total output lines): .*\n"
    r"|(?:Exit code:|Process exited with code) (?P<code>-?\d+)\n|Process running .*\n)+Output:\n?"
)
"""What Codex puts before a command's output."""


def reader_of(text: str) -> Callable[[str, Reading], Parcels] | None:
    """None if this is no such log."""
    for line in islice(_LINE.finditer(text), _FIRST_LINES):
        event = _parsed(line[0]) or {}
        if any(marks <= event.keys() for marks in _OF_CLAUDE_CODE):
            return claude_code
        if event.get("type") in ("session_meta", "response_item") and "payload" in event:
            return codex
    return None


def claude_code(text: str, reading: Reading) -> Parcels:
    sessions: dict[str, WorkLog] = {}
    events = [(place, e) for place, e in _events(text, reading) if "uuid" in e and "sessionId" in e]
    left = _left_behind(event for _, event in events)
    for place, event in events:
        with jsonfiles.at(place):
            if event.get("isSidechain"):
                reading.skip("sub-agents' messages")
            elif event["uuid"] in left:
                reading.skip("messages on other branches")
            elif any(map(event.get, _NOT_SPOKEN)):
                reading.skip("the host's own messages")
            elif reading.is_new(event["uuid"]):  # A resumed session starts with a copy of the last.
                name = f"claude-code-{event['sessionId']}"
                log = sessions.setdefault(name, WorkLog(name, event.get("cwd"), reading))
                _claude_code_event(log, event)
    return [parcel for log in sessions.values() for parcel in log.parcels()]


def _claude_code_event(log: WorkLog, event: Event) -> None:
    at, message = event.get("timestamp"), event.get("message") or {}
    if (attached := event.get("attachment") or {}).get("type") == "queued_command":
        log.user(_texts(attached.get("prompt")), at)  # It was typed while the agent worked.
    if not isinstance(content := message.get("content"), list):
        content = [{"type": "text", "text": content or ""}]
    if event["type"] == "assistant" and message.get("model") != "<synthetic>":
        log.agent("\n".join(_texts(content)), at)
        for block in (block for block in content if block["type"] == "tool_use"):
            log.call(block["id"], block["name"], block["input"], at)
    elif event["type"] == "user":
        for block in (block for block in content if block["type"] == "tool_result"):
            _claude_code_result(log, block, event)
        log.user(_texts(content), at)


def _claude_code_result(log: WorkLog, block: Event, event: Event) -> None:
    """Another program's tool could forge a rejection, so there the host must have marked it."""
    call_id, at = block["tool_use_id"], event.get("timestamp")
    text, failed, tool = (
        "\n".join(_texts(block.get("content"))),
        block.get("is_error"),
        log.tool(call_id),
    )
    from_the_host = not tool.startswith("mcp__") or event.get("toolDenialKind") == "user-rejected"
    if failed and from_the_host and (rejected := _REJECTED.match(text)):
        log.rejected(call_id, at)
        log.user([rejected[1] or ""], at)
    elif tool == "AskUserQuestion" and isinstance(details := event.get("toolUseResult"), dict):
        for question, answer in details.get("answers", {}).items():
            log.agent(question, at)
            log.user([str(answer)], at)
    else:
        log.result(call_id, text, at, failed=bool(failed))


def _left_behind(events: Iterable[Event]) -> set[str]:
    """The user's messages that were taken back and typed again, with all that followed them."""
    children, typed = defaultdict(list), defaultdict(list)
    for event in events:
        children[parent := str(event.get("parentUuid"))].append(str(event["uuid"]))
        message, spoken = event.get("message"), not any(map(event.get, _NOT_SPOKEN))
        is_typed = isinstance(message, dict) and isinstance(message.get("content"), str)
        if event.get("type") == "user" and is_typed and spoken and not event.get("isSidechain"):
            typed[str(event["sessionId"]), parent].append(str(event["uuid"]))
    left = [uuid for rivals in typed.values() for uuid in rivals if uuid != rivals[-1]]
    for uuid in left:
        left += children.pop(uuid, ())
    return set(left)


def codex(text: str, reading: Reading) -> Parcels:
    log = None
    for place, event in _events(text, reading):
        with jsonfiles.at(place):
            item = event.get("payload") or {}
            if event.get("type") == "session_meta" and log is None:
                if isinstance(source := item.get("source"), dict) and "subagent" in source:
                    reading.skip("sub-agents' logs")
                    return []
                log = WorkLog(f"codex-{item['id']}", item.get("cwd"), reading)
            elif event.get("type") == "response_item":
                if log is None:
                    raise InputError("the log lacks its first line, of the type session_meta.")
                _codex_item(log, item, event.get("timestamp"))
    return log.parcels() if log else []


def _codex_item(log: WorkLog, item: Event, at: object) -> None:
    match item["type"], item.get("role"):
        case "message", "user":
            log.user(_texts(item["content"]), at)
        case "message", "assistant":
            log.agent("\n".join(_texts(item["content"])), at)
        case "function_call", _:
            given = _parsed(item["arguments"]) or {"input": item["arguments"]}
            log.call(item["call_id"], item["name"], given, at)
        case "custom_tool_call", _:
            log.call(item["call_id"], item["name"], {"input": item["input"]}, at)
        case "local_shell_call", _:
            log.call(item["call_id"], "shell", {"command": item["action"]["command"]}, at)
        case "function_call_output" | "custom_tool_call_output", _:
            output, code = "\n".join(_texts(item["output"])), 0
            if (wrapped := _parsed(output)) and "output" in wrapped:
                output, code = wrapped["output"], wrapped.get("metadata", {}).get("exit_code")
            elif envelope := _ENVELOPE.match(output):
                output, code = output[envelope.end() :], int(envelope["code"] or 0)
            log.result(item["call_id"], output, at, failed=bool(code))


def _events(text: str, reading: Reading) -> Iterator[tuple[str, Event]]:
    """A log that is still being written, or whose writer crashed, has a line that is cut short."""
    for number, line in enumerate(text.split("\n"), 1):
        if (event := _parsed(line)) is not None:
            yield f"line {number}", event
        elif line.strip():
            reading.skip("lines that are cut short")


def _parsed(text: str) -> Event | None:
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), dict) else None
    return None


def _texts(content: Any) -> list[str]:
    if isinstance(content, list):
        return [block["text"] for block in content if "text" in block]
    return [content] if isinstance(content, str) else []
