"""What an extractor is given, and the extractor that asks a chat model."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from langmem_ext.records import Entry, Proposal, Record
from langmem_ext.text.english.dates import annotate
from langmem_ext.text.english.failures import failure
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.text.quotes import locate
from langmem_ext.writing.extraction import prompts
from langmem_ext.writing.extraction.answers import Asker, Proposed
from langmem_ext.writing.profile import Profile

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

logger = logging.getLogger("langmem_ext")
_USER_CHARS, _REPLY_CHARS, _EARLIER_CHARS = 12_000, 300, 200
_STEP_CHARS, _LEAST_STEP_CHARS, _RUN_CHARS = 1_000, 120, 16_000
_PAGE_CHARS = 60_000


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What was just said. Each message has its local time in `additional_kwargs["created_at"]`."""

    messages: Sequence[BaseMessage]
    known: Sequence[Record] = ()
    earlier: Sequence[BaseMessage] = ()
    """The few messages before, for context. They cannot be quoted."""


Extractor = Callable[[Turn], Sequence[Proposal]]


def as_message(episode: Entry) -> BaseMessage:
    said_at = episode.valid_from.astimezone(episode.zone or UTC)
    fields: dict[str, Any] = {
        "content": episode.text,
        "id": episode.message_id,
        "name": episode.metadata.get("tool") if episode.source == "tool" else episode.author,
        "additional_kwargs": {"created_at": said_at.isoformat()},
    }
    if episode.source == "tool":
        failed = episode.metadata.get("failed")
        return ToolMessage(tool_call_id="", status="error" if failed else "success", **fields)
    return AIMessage(**fields) if episode.source == "agent" else HumanMessage(**fields)


def describe(message: BaseMessage, limit: int) -> dict[str, str]:
    """A message as a model is shown it."""
    role = {"human": "user", "ai": "assistant"}.get(message.type, "tool")
    return {
        "role": "tool error" if _failed(message) else role,
        **({"name": message.name} if message.name else {}),
        "date": f"{_day(message):%F (%A)}",
        "text": shorten(text_of(message), limit),
    }


class ModelExtractor:
    """One call to a chat model, or one for each page of a very long run."""

    def __init__(self, model: "BaseChatModel", instructions: str, profile: Profile | None) -> None:
        self._ask, self._profile = Asker(model), profile
        self._instructions = prompts.extraction(
            instructions, profile.describe() if profile else None
        )

    def __call__(self, turn: Turn) -> list[Proposal]:
        # Short aliases are copied more reliably than ids.
        aliases = {f"m{number}": record for number, record in enumerate(turn.known, 1)}
        data = {
            "known": [
                {"id": alias, "text": shorten(record.text, 500)}
                | ({"key": record.key} if record.key else {})
                for alias, record in aliases.items()
            ],
            "earlier": _dated_once([describe(m, _EARLIER_CHARS) for m in turn.earlier[-2:]]),
        }
        found = (
            _proposal(item, aliases, turn)
            for page in _pages(turn.messages)
            for item in self._ask(self._instructions, data | {"turn": page})
        )
        return [proposal for proposal in found if proposal]


def _pages(messages: Sequence[BaseMessage]) -> Iterator[list[dict[str, str]]]:
    """Every step is shown: the longer the run, the less of each. A page opens with the request."""
    results = sum(message.type == "tool" for message in messages)
    step = max(min(_STEP_CHARS, _RUN_CHARS // max(2 * results, 1)), _LEAST_STEP_CHARS)

    def limit(message: BaseMessage) -> int:
        if message.type == "human":
            return _USER_CHARS
        if message.type == "tool" and not _failed(message):
            return step
        return min(3 * step, _STEP_CHARS) if results else _REPLY_CHARS

    first, *rest = (describe(message, limit(message)) for message in messages)
    page, size = [first], 0
    for shown in rest:
        if size > _PAGE_CHARS and shown["role"] in ("user", "assistant"):
            yield _dated_once(page)
            page, size = [first], 0
        page.append(shown)
        size += len(shown["text"])
    yield _dated_once(page)


def _dated_once(shown: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    return [
        {k: v for k, v in each.items() if k != "date" or not i or v != shown[i - 1]["date"]}
        for i, each in enumerate(shown)
    ]


def _failed(message: BaseMessage) -> bool:
    flagged = getattr(message, "status", "") == "error"
    return message.type == "tool" and failure(text_of(message), flagged=flagged) is not None


def _day(message: BaseMessage) -> date:
    return date.fromisoformat(message.additional_kwargs["created_at"][:10])


def _proposal(item: Proposed, aliases: Mapping[str, Record], turn: Turn) -> Proposal | None:
    quoted = [m for m in turn.messages if locate(item.quote, text_of(m))]
    text, target = item.text, aliases.get(item.target or "")
    outcome = (target and target.kind == "task") or any(m.type == "tool" for m in turn.messages)
    if item.kind == "fact" and {message.type for message in quoted} == {"ai"} and not outcome:
        logger.info("Dropped a proposal: with no tool behind it, the assistant's word is a guess.")
        return None
    said_on = _day(quoted[0] if quoted else turn.messages[0])
    if "(" not in text and " " in text:
        text = annotate(text, said_on)
    at, until = _date(item.at), _date(item.until)
    return Proposal(
        **item.model_dump(include={"quote", "kind", "verdict", "pinned"}),
        text=text,
        key=item.key and item.key.strip().lower(),
        target=target.id if target else None,
        at=at.isoformat() if at and at != said_on else None,
        until=until.isoformat() if until else None,
        cues=[cue[:200] for cue in item.cues if cue.strip()][:5],
        triple=(parts.subject, parts.relation, parts.object) if (parts := item.triple) else None,
    )


def _date(text: str | None) -> date | None:
    """A model may give only a year, or a month."""
    with suppress(ValueError):
        return date.fromisoformat(f"{(text or '')[:10]}-01-01"[:10])
    return None
