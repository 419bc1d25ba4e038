"""The logs of Claude Code."""

import re
from collections import defaultdict
from collections.abc import Iterable

from langmem_ext.exchange import jsonfiles, log_lines
from langmem_ext.exchange.log_lines import Event, texts
from langmem_ext.exchange.parcels import Parcels, Reading
from langmem_ext.exchange.work_log import WorkLog, typed

_MARKS = ({"sessionId", "parentUuid"}, {"summary", "leafUuid"}, {"messageId", "snapshot"})
_NOT_SPOKEN = ("isMeta", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")
_REJECTED = re.compile(
    r"The user doesn't want to proceed with this tool use\.(?:.*?the user said:\s*(.*?)"
    r"(?:\n\nNote: The user's next message.*)?\Z)?",
    re.DOTALL,
)
_CALLED_OFF = ("The user doesn't want to take this action right now", "[Request interrupted by")


def wrote(event: Event) -> bool:
    return any(marks <= event.keys() for marks in _MARKS)


def read(text: str, reading: Reading) -> Parcels:
    sessions: dict[str, WorkLog] = {}
    located = log_lines.events(text, reading)
    events = [(place, event) for place, event in located if {"uuid", "sessionId"} <= event.keys()]
    left = _left_behind(events)
    for place, event in events:
        with jsonfiles.at(place):
            if event.get("isSidechain"):
                reading.skip("sub-agents' messages")
            elif event["uuid"] in left:
                reading.skip("messages on other branches")
            elif _is_the_hosts(event):
                reading.skip("the host's own messages")
            elif reading.is_new(event["uuid"]):  # A resumed session starts with a copy of the last.
                name = f"claude-code-{event['sessionId']}"
                log = sessions.setdefault(name, WorkLog(name, event.get("cwd"), reading))
                _add_event(log, event)
    return [parcel for log in sessions.values() for parcel in log.parcels()]


def _add_event(log: WorkLog, event: Event) -> None:
    at, message = event.get("timestamp"), event.get("message") or {}
    if (attached := event.get("attachment") or {}).get("type") == "queued_command":
        log.user(texts(attached.get("prompt")), at)  # It was typed while the agent worked.
    if not isinstance(content := message.get("content"), list):
        content = [{"type": "text", "text": content or ""}]
    if event["type"] == "assistant" and message.get("model") != "<synthetic>":
        log.agent("\n".join(texts(content)), at)
        for block in (block for block in content if block["type"] == "tool_use"):
            log.call(block["id"], block["name"], block["input"], at)
    elif event["type"] == "user":
        for block in (block for block in content if block["type"] == "tool_result"):
            _add_result(log, block, event)
        log.user(texts(content), at)


def _add_result(log: WorkLog, block: Event, event: Event) -> None:
    """Another program's tool could forge a rejection, so there the host must have marked it."""
    call_id, at = block["tool_use_id"], event.get("timestamp")
    text, failed, tool = (
        "\n".join(texts(block.get("content"))),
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
    elif failed and from_the_host and text.startswith(_CALLED_OFF):
        log.rejected(call_id, at)
    else:
        log.result(call_id, text, at, failed=bool(failed))


def _is_the_hosts(event: Event) -> bool:
    """Notices of finished tasks, and other agents' messages, come in the user's role too."""
    holders = (event, event.get("attachment") or {})
    return any(
        any(map(holder.get, _NOT_SPOKEN))
        or holder.get("commandMode", "prompt") != "prompt"
        or (isinstance(origin := holder.get("origin"), dict) and origin.get("kind") != "human")
        for holder in holders
    )


def _left_behind(events: Iterable[tuple[str, Event]]) -> set[str]:
    """Find the user's messages that were taken back and typed again, and all that followed them."""
    children, prompts = defaultdict(list), defaultdict(list)
    for place, event in events:
        children[parent := str(event.get("parentUuid"))].append(str(event["uuid"]))
        with jsonfiles.at(place):
            if event.get("type") != "user" or event.get("isSidechain") or _is_the_hosts(event):
                continue
            if any(map(typed, texts((event.get("message") or {}).get("content")))):
                prompts[str(event["sessionId"]), parent].append(str(event["uuid"]))
    left = [uuid for rivals in prompts.values() for uuid in rivals if uuid != rivals[-1]]
    for uuid in left:
        left += children.pop(uuid, ())
    return set(left)
