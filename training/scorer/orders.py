"""Bare orders for work, such as "fix ticket 412". Their likeness to each other means nothing."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.datasets import Chat
from training.reader import sources

_TICKET = re.compile(r"(?:[A-Z]+-)?[0-9]{3,}")
_SHORT, _REWORDED = 70, 0.6


def among(chats: Sequence[Chat], rng: random.Random) -> tuple[list[Chat], list[str]]:
    """The chats, with bare orders in place of some short openings, and those orders."""
    reworded, given = [], []
    for chat in chats:
        first, *rest = chat.messages
        if len(first["content"]) < _SHORT and rng.random() < _REWORDED:
            given.append(rng.choice(sources.needless("work-orders")))
            first = first | {"content": given[-1]}
        reworded.append(replace(chat, messages=[first, *rest]))
    return reworded, given


def ticket_in(text: str) -> str | None:
    found = _TICKET.search(text)
    return found and found[0]


def for_ticket(ticket: str, rng: random.Random) -> str:
    numbered = [text for text in sources.needless("work-orders") if len(_TICKET.findall(text)) == 1]
    return _TICKET.sub(ticket, rng.choice(numbered))


def renumbered(order: str, rng: random.Random) -> str:
    """The same words, for another ticket."""
    return re.sub(r"[0-9]+", lambda number: str(int(number[0]) + rng.randrange(1, 90)), order)
