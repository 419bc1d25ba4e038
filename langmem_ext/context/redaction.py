"""Keeping forgotten and withheld words out of a prompt, although the host's history has them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from langchain_core.messages import BaseMessage, HumanMessage

from langmem_ext.context.conversation import with_text
from langmem_ext.context.providers.blocks import with_arguments
from langmem_ext.context.sections import rendering
from langmem_ext.records import Entry
from langmem_ext.text import messages as chat
from langmem_ext.text.own_tools import NOT_RUN, is_held, is_own
from langmem_ext.text.sentences import WITHHELD, Withheld
from langmem_ext.writing.forget.copies import GAP
from langmem_ext.writing.observe.identity import Identities

_STALE = "[Left out, as memory has changed since.]"
_SAVED = re.compile(r"Saved as (\w+)\.")


@dataclass(frozen=True, kw_only=True)
class Redactor:
    """Rewrites the steps of earlier turns. A message with nothing to lose is returned as it is."""

    identities: Identities
    remains: Mapping[int, str | None]
    """By digest, what is left of each message that lost text."""
    withheld: Withheld
    records: Callable[[Collection[str]], Mapping[str, Entry]]
    is_kept: Callable[[str], bool]
    """Whether a tool result that was cut can still be read."""

    def __call__(self, step: Sequence[BaseMessage]) -> list[BaseMessage]:
        message, *results = step
        calls = {call["id"]: call for call in getattr(message, "tool_calls", ())}
        stale, own = False, []
        for position, result in enumerate(results):
            call = calls.get(getattr(result, "tool_call_id", ""))
            if is_held(result):  # What held it may have been forgotten, and is recalled if not.
                results[position] = with_text(result, NOT_RUN)
            elif call and is_own(call, result):
                own.append(call["id"])
                changed, results[position] = self._own_result(call["name"], call["args"], result)
                stale |= changed
        spoken = self._message(message)
        if stale:
            spoken = with_arguments(spoken, _blanked, only=own)
        return [spoken, *map(self._message, map(self._reviewed, results))]

    def _reviewed(self, result: BaseMessage) -> BaseMessage:
        """A reviewer's words in a result were stored as the user's, and are judged as that."""
        text = chat.text_of(result)
        if (
            chat.REASON_FOLLOWS not in text[:200]
            and chat.WRITTEN_BY not in result.additional_kwargs
        ):
            return result
        reason = HumanMessage(text.partition(chat.REASON_FOLLOWS)[2] or text)
        if (left := self._message(reason)) is reason:
            return result
        return with_text(result, text.removesuffix(reason.text) + left.text)

    def _message(self, message: BaseMessage) -> BaseMessage:
        digests = self.identities.of_message(message) if self.remains else ()
        if (digest := next((d for d in digests if d in self.remains), None)) is not None:
            if getattr(message, "tool_calls", ()):
                return with_text(with_arguments(message, lambda _: GAP), GAP)
            message = with_text(message, self.remains[digest] or GAP)
        if not self.withheld.fingerprints:
            return message
        hide = partial(self.withheld.hide, source="user" if message.type == "human" else "tool")
        text = chat.text_of(message)
        message = with_arguments(message, lambda v: hide(v) if isinstance(v, str) else v)
        return message if hide(text) == text else with_text(message, hide(text), keep_media=True)

    def _own_result(
        self, tool: str, arguments: Mapping[str, object], result: BaseMessage
    ) -> tuple[bool, BaseMessage]:
        """The memory tools' traffic is never observed, so it is checked by the ids that it names.

        Returns whether the call is out of date, and what is left of its result.
        """
        text = chat.text_of(result)
        if tool == "read_tool_result":
            gone = not self.is_kept(str(arguments.get("id")))
            return gone, with_text(result, _STALE) if gone else result
        if tool != "search_memory":
            saved = _SAVED.match(text)
            record_id = saved[1] if saved else str(arguments.get("id") or "")
            entry = self.records([record_id]).get(record_id) if record_id else None
            return bool(record_id) and (entry is None or entry.status == "quarantined"), result
        hits = list(rendering.LISTED.finditer(text))
        now = self.records([hit["id"] for hit in hits])
        lines = [hit[0] if _still_says(now.get(hit["id"]), hit["text"]) else _STALE for hit in hits]
        return _STALE in lines, with_text(result, "\n".join(lines)) if _STALE in lines else result


def _still_says(entry: Entry | None, listed: str) -> bool:
    if entry is None or entry.status == "quarantined":
        return False
    whole = " ".join(rendering.quoted(entry.text).split())
    return all(" ".join(part.split()) in whole for part in listed.split(WITHHELD))


def _blanked(value: object) -> object:
    return _STALE if isinstance(value, str | list) else value
