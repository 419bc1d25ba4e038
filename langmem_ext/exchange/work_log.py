"""What is worth remembering of a coding session: what was asked, done and concluded, and errors.

The host's wrappers, the agent's running commentary, the files that it read and bulk output are not.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langmem_ext.exchange.chats import thread
from langmem_ext.exchange.parcels import Parcels, Reading
from langmem_ext.exchange.shell_commands import only_looks
from langmem_ext.support import inputs
from langmem_ext.text import calls
from langmem_ext.text import messages as chat
from langmem_ext.text.english.failures import failure

_ARGUMENT_CHARS, _WRITTEN_CHARS = 300, 100
_COMMAND = re.compile(
    r"<command-name>(.*?)</command-name>.*?<command-args>(.+?)</command-args>", re.S
)
_WRAPPER = re.compile(
    r"^[ \t]*<(?P<tag>[a-z]+(?:[-_][a-z]+)+|skill|image)(?: [^<>\n]*)?>(?:.*?</(?P=tag)>|\s*\Z)",
    re.M | re.S,
)
"""Hosts' tags have names of several words, such as <system-reminder>, and start a line."""
_PASTED, _FENCE = "pasted_content", re.compile(r"(```.*?```)", re.S)
_NOTICE = re.compile(
    r"\s*(?:# AGENTS\.md instructions|\[Request interrupted by user|</image>|<task-notification>"
    r"|Warning: (?:apply_patch was requested|The maximum number of unified|Your account was flag))"
)
_TO_REMEMBER = re.compile(r"\s*<user-memory-input>(.*)</user-memory-input>", re.S)
_AFTER_THE_EDITORS_CONTEXT = re.compile(r"\A# .*?^## My request[^\n]*:\s*", re.M | re.S)
_OF_THE_HOST = {
    *("justification", "description", "timeout", "timeout_ms", "yield_time_ms", "workdir"),
    *("max_output_tokens", "sandbox_permissions", "prefix_rule", "login", "tty"),
}
_PLANS = {"todos", "plan", "questions"}


class WorkLog:
    """It is told a session's events in order."""

    def __init__(self, thread_id: str, folder: object, reading: Reading) -> None:
        self._thread_id, self._reading = thread_id, reading
        self._details = {"cwd": folder[:1_000]} if isinstance(folder, str) else {}
        self._kept: list[BaseMessage] = []
        self._last_words: AIMessage | None = None
        self._tools: dict[str, str] = {}
        self._stored: set[str] = set()

    def user(self, parts: Iterable[str], at: object) -> None:
        parts = [part for part in parts if part.strip()]
        if text := "\n".join(filter(None, map(typed, parts))):
            self._end_turn()
            self._kept.append(HumanMessage(text, created_at=at))
        elif parts:
            self._reading.skip("the host's own messages")

    def agent(self, text: str, at: object) -> None:
        if text.strip():
            self._reading.skip("running commentary", self._last_words is not None)
            self._last_words = AIMessage(text, created_at=at)

    def call(self, call_id: str, tool: str, arguments: Mapping[str, Any], at: object) -> None:
        self._tools[call_id] = tool
        self._reading.skip("running commentary", self._last_words is not None)
        self._last_words = None
        if calls.looks_at_files(arguments) or only_looks(arguments) or arguments.keys() & _PLANS:
            self._reading.skip("calls that only read or planned")
            return
        limit = _WRITTEN_CHARS if calls.edits_a_file(arguments) else _ARGUMENT_CHARS
        brief = {k: self._brief(v, limit) for k, v in arguments.items() if k not in _OF_THE_HOST}
        call = {"name": tool, "args": brief, "id": call_id}
        self._kept.append(AIMessage("", tool_calls=[call], created_at=at))
        self._stored.add(call_id)

    def tool(self, call_id: str) -> str:
        return self._tools.get(call_id, "")

    def result(self, call_id: str, text: str, at: object, *, failed: bool) -> None:
        if call_id in self._stored and (cause := failure(text, flagged=failed)):
            self._error(call_id, cause, at)
        else:
            self._reading.skip("tools' output")

    def rejected(self, call_id: str, at: object) -> None:
        if call_id in self._stored:
            self._error(call_id, "The user rejected this call.", at, {chat.WRITTEN_BY: "reviewer"})

    def parcels(self) -> Parcels:
        self._end_turn()
        if not any(message.type == "human" for message in self._kept):
            self._reading.skip("sessions in which the user typed nothing")
            return []
        said = [each._replace(id=None) for each in chat.read(self._kept, cut=True)]
        return [(None, thread(inputs.thread_name(self._thread_id), said, self._details))]

    def _error(self, call_id: str, text: str, at: object, marks: Any = ()) -> None:
        fields = {
            "name": self.tool(call_id),
            "additional_kwargs": {"created_at": at, **dict(marks)},
        }
        self._kept.append(ToolMessage(text, tool_call_id=call_id, status="error", **fields))

    def _end_turn(self) -> None:
        self._kept += filter(None, [self._last_words])
        self._last_words = None

    def _brief(self, value: Any, limit: int) -> Any:
        """Secrets are masked first, because half of one would not be known for what it is."""
        if len(text := value if isinstance(value, str) else calls.as_json(value)) <= limit:
            return value
        return f"{self._reading.writer.masker.text(inputs.clean(text[: limit + 4_000]))[:limit]}…"


def typed(text: str) -> str:
    """Return what the person wrote, of a message in their role."""
    if _NOTICE.match(text):
        return ""
    if note := _TO_REMEMBER.match(text):
        return note[1].strip()
    if text.lstrip().startswith("<command-") and (command := _COMMAND.search(text)):
        return f"{command[1]} {command[2]}"
    text = _AFTER_THE_EDITORS_CONTEXT.sub("", text)
    code = [fence.span() for fence in _FENCE.finditer(text)]

    def unless_theirs(found: re.Match[str]) -> str:
        theirs = found["tag"] == _PASTED or any(a < found.start() < b for a, b in code)
        return found[0] * theirs

    return _WRAPPER.sub(unless_theirs, text).strip()
