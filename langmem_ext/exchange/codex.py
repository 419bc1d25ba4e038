"""The logs of Codex, which it calls rollouts."""

import re
from collections.abc import Iterator

from langmem_ext.errors import InputError
from langmem_ext.exchange import jsonfiles
from langmem_ext.exchange.log_lines import Event, events, parsed, texts
from langmem_ext.exchange.parcels import Parcels, Reading
from langmem_ext.exchange.work_log import WorkLog, typed

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_ENVELOPE = re.compile(
    r"(?:(?:Chunk ID:|Wall time|Original token count:|Total output lines:).*\n"
    r"|(?:Exit code:|Process exited with code) (?P<code>-?\d+)\n"
    r"|Script (?:(?P<failed>failed)|completed|terminated)\n"
    r"|(?:Process|Script) running with (?P<job>(?:session|cell) ID \S+)\n)+Output:\n?"
)
"""What Codex puts before a command's output."""
_REJECTED = re.compile(r"(?:exec command |patch )?rejected by user|user rejected MCP tool call")


def wrote(event: Event) -> bool:
    wrapped = event.get("type") in ("session_meta", "response_item") and "payload" in event
    return wrapped or event.get("record_type") == "state" or _is_bare_header(event)


def read(text: str, reading: Reading) -> Parcels:
    """A fork starts with a copy of its parent, which is left out if this import has the parent."""
    located = _standing(list(_wrapped(text, reading)), reading)
    session, root, history = None, "", 0
    for place, event in located:
        with jsonfiles.at(place):
            kind, item = event.get("type"), event.get("payload") or {}
            if kind == "session_meta":
                if session is None:
                    if isinstance(source := item.get("source"), dict) and "subagent" in source:
                        reading.skip("sub-agents' logs")
                        return []
                    session = _Session(WorkLog(f"codex-{item['id']}", item.get("cwd"), reading))
                # A fork's copy has its ancestors' first lines, the oldest last.
                root = root if history else item.get("forked_from_id") or item["id"]
            elif kind == "response_item":
                if session is None:
                    raise InputError("the log lacks its first line, of the type session_meta.")
                if words := _identity(item):
                    history = hash((history or root, words))
                if words and not reading.is_new(history):
                    reading.skip("copies in forked sessions")
                else:
                    session.add(item, event.get("timestamp"))
    return session.log.parcels() if session else []


def _is_bare_header(event: Event) -> bool:
    return event.keys() - {"git"} == {"id", "timestamp", "instructions"}


def _wrapped(text: str, reading: Reading) -> Iterator[tuple[str, Event]]:
    """Early versions wrote bare items, under a first line that has the only time."""
    header = None
    for place, event in events(text, reading):
        if "payload" in event:
            yield place, event
        elif header is None and "type" not in event and "id" in event:
            yield place, {"type": "session_meta", "payload": (header := event)}
        elif header and "type" in event:
            at = header.get("timestamp")
            yield place, {"type": "response_item", "payload": event, "timestamp": at}


def _standing(located: list[tuple[str, Event]], reading: Reading) -> list[tuple[str, Event]]:
    """Leave out the turns that the user took back."""
    kept: list[tuple[str, Event]] = []
    turns: list[int] = []
    for place, event in located:
        with jsonfiles.at(place):
            item = event.get("payload") or {}
            if event.get("type") == "event_msg" and item.get("type") == "thread_rolled_back":
                for _ in range(min(item["num_turns"], len(turns))):
                    del kept[turns.pop() :]
                    reading.skip("turns that were taken back")
            elif event.get("type") == "response_item" and item.get("role") == "user":
                turns += [len(kept)] * bool(_identity(item))
        kept.append((place, event))
    return kept


def _identity(item: Event) -> str:
    """Return what tells an item from others in its place. A copy has another time."""
    if item["type"] in _CALLS:
        return str(item.get("call_id") or "")
    said = texts(item.get("content")) if item.get("role") in ("user", "assistant") else []
    return "".join(map(typed, said) if item.get("role") == "user" else said)


class _Session:
    """Passes a session's items on to its work log."""

    def __init__(self, log: WorkLog) -> None:
        self.log = log
        self._jobs: dict[str, str] = {}
        """The call that started each command that outlasted it."""
        self._polls: dict[str, str] = {}
        """For each call that waits for such a command, the call that started it."""
        self._questions: dict[str, list[Event]] = {}

    def add(self, item: Event, at: object) -> None:
        match item["type"], item.get("role"):
            case "message", "user":
                self.log.user(texts(item["content"]), at)
            case "message", "assistant":
                self.log.agent("\n".join(texts(item["content"])), at)
            case "function_call", _:
                self._function_call(item, at)
            case "custom_tool_call", _:
                self.log.call(item["call_id"], item["name"], {"input": item["input"]}, at)
            case "local_shell_call", _:
                command = {"command": item["action"]["command"]}
                self.log.call(item.get("call_id") or item.get("id") or "", "shell", command, at)
            case "function_call_output" | "custom_tool_call_output", _:
                call_id = self._polls.get(item["call_id"]) or item["call_id"]
                self._output(call_id, "\n".join(texts(item["output"])), at)

    def _function_call(self, item: Event, at: object) -> None:
        call_id, tool = item["call_id"], item["name"]
        given = parsed(item["arguments"]) or {"input": item["arguments"]}
        job = {
            "write_stdin": f"session ID {given.get('session_id')}",
            "wait": f"cell ID {given.get('cell_id')}",
        }.get(tool)
        if job in self._jobs and not given.get("chars"):
            self._polls[call_id] = self._jobs[job]
            return
        if tool == "request_user_input" and not item.get("namespace"):  # Another's could forge it.
            self._questions[call_id] = given.get("questions") or []
        self.log.call(call_id, tool, given, at)

    def _output(self, call_id: str, output: str, at: object) -> None:
        wrapped, failed = parsed(output) or {}, False
        if _REJECTED.fullmatch(output):
            self.log.rejected(call_id, at)
            return
        if call_id in self._questions and "answers" in wrapped:
            self._answers(self._questions[call_id], wrapped["answers"], at)
            return
        match wrapped:
            case {"output": str(inner), "metadata": {"exit_code": code}}:
                output, failed = inner, bool(code)
            case _ if envelope := _ENVELOPE.match(output):
                output = output[envelope.end() :]
                failed = bool(envelope["failed"] or int(envelope["code"] or 0))
                if envelope["job"]:
                    self._jobs[envelope["job"]], output = call_id, ""  # It has no verdict yet.
        self.log.result(call_id, output, at, failed=failed)

    def _answers(self, questions: list[Event], answers: Event, at: object) -> None:
        for question in questions:
            if (answer := answers.get(question["id"])) and not question.get("isSecret"):
                self.log.agent(question["question"], at)
                self.log.user(answer["answers"], at)
