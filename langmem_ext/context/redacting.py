"""Keeping forgotten words out of a prompt, although the host's history still has them."""

from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langmem_ext import messages as chat
from langmem_ext.context.conversation import with_arguments, with_text
from langmem_ext.writing.forgetting import GAP
from langmem_ext.writing.masking import mask

_STALE = "[Left out, as memory has changed since.]"


def digest_of(secret: bytes, message: BaseMessage) -> int | None:
    """The digest under which `observe` knows a message."""
    said = chat.read([message], cut=True)
    return chat.digest(secret, said[0].source, mask(said[0].text)) if said else None


@dataclass(frozen=True)
class Redactor:
    """For a space from which something has been removed."""

    secret: bytes
    remains: Mapping[int, str | None]

    def __call__(self, message: BaseMessage) -> BaseMessage:
        # The memory tools' own traffic is never observed, so nothing says what it quoted.
        if message.type == "tool" and message.name in chat.OWN_TOOLS:
            return with_text(message, _STALE)
        calls = getattr(message, "tool_calls", ())
        hashed = digest_of(self.secret, message) if self.remains else None
        if hashed is not None and hashed in self.remains:
            if calls:
                return with_text(with_arguments(message, lambda _: GAP), GAP)
            return with_text(message, self.remains[hashed] or GAP)
        if calls and all(call["name"] in chat.OWN_TOOLS for call in calls):
            return with_arguments(
                message, lambda value: _STALE if isinstance(value, str | list) else value
            )
        return message
