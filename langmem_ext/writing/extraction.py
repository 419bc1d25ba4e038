"""What an extractor is given, and the extractor that asks a chat model."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from langmem_ext.errors import WriteError
from langmem_ext.messages import shorten, text_of
from langmem_ext.recall.dates import annotate
from langmem_ext.records import VERDICTS, Proposal, Record
from langmem_ext.writing import prompts
from langmem_ext.writing.proposals import locate

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import Runnable

_KINDS = ("fact", "preference", "task", "lesson", "procedure")
_CHARS = {"human": 12_000, "ai": 3_000, "tool": 1_500}
_MAX_MESSAGES = 30


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What was just said. Each message has its time in `additional_kwargs["created_at"]`."""

    messages: Sequence[BaseMessage]
    known: Sequence[Record] = ()
    earlier: Sequence[BaseMessage] = ()
    """The few messages before, for context. They cannot be quoted."""


Extractor = Callable[[Turn], Sequence[Proposal]]


def as_message(episode: Record) -> BaseMessage:
    fields: dict[str, Any] = {
        "content": episode.text,
        "id": episode.message_id,
        "name": episode.metadata.get("tool") if episode.source == "tool" else episode.author,
        "additional_kwargs": {"created_at": episode.valid_from.isoformat()},
    }
    if episode.source == "tool":
        failed = episode.metadata.get("failed")
        return ToolMessage(tool_call_id="", status="error" if failed else "success", **fields)
    return AIMessage(**fields) if episode.source == "agent" else HumanMessage(**fields)


def describe(message: BaseMessage, limit: int | None = None) -> dict[str, str]:
    """A message as a model is shown it."""
    role = {"human": "user", "ai": "assistant"}.get(message.type, "tool")
    day = date.fromisoformat(message.additional_kwargs["created_at"][:10])
    return {
        "role": "tool error" if getattr(message, "status", "") == "error" else role,
        **({"name": message.name} if message.name else {}),
        "date": f"{day} ({day:%A})",
        "text": shorten(text_of(message), limit or _CHARS[message.type]),
    }


def ask(model: "Runnable[Any, Any]", instructions: str, data: Mapping[str, Any]) -> Any:
    prompt = [SystemMessage(instructions), HumanMessage(json.dumps(data, ensure_ascii=False))]
    return model.invoke(prompt, {"tags": ["nostream", "langmem_ext"]})


def check_complete(reply: BaseMessage) -> None:
    """A parser can make valid JSON of half an answer, so ask the provider whether it finished."""
    names = ("finish_reason", "stop_reason", "done_reason", "status")
    for reason in (str(reply.response_metadata.get(name)).lower() for name in names):
        if reason in ("length", "max_tokens", "incomplete", "content_filter", "refusal"):
            raise WriteError(f"The model's output was cut off ({reason}). Raise its max_tokens.")


def _object(**properties: Any) -> dict[str, Any]:
    """Strict mode wants every property required and no others allowed."""
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _or_null(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}


_TEXT = {"type": "string"}
SCHEMA = {
    "title": "memories",
    "description": "The memories that a turn adds.",
    **_object(
        memories={
            "type": "array",
            "items": _object(
                quote=_TEXT,
                text=_TEXT,
                kind=_TEXT | {"enum": list(_KINDS)},
                verdict=_TEXT | {"enum": list(VERDICTS)},
                target=_or_null(_TEXT),
                key=_or_null(_TEXT),
                at=_or_null(_TEXT),
                pinned={"type": "boolean"},
                cues={"type": "array", "items": _TEXT},
                triple=_or_null(_object(subject=_TEXT, relation=_TEXT, object=_TEXT)),
            ),
        }
    ),
}


class ModelExtractor:
    """One call to a chat model for each turn."""

    def __init__(self, model: "BaseChatModel") -> None:
        self._model: Runnable[Any, Any]
        try:
            strict: dict[str, Any] = {"strict": True} if "openai" in model._llm_type else {}
            self._model = model.with_structured_output(SCHEMA, include_raw=True, **strict)
        except NotImplementedError:  # The instructions alone ask for the same JSON.
            self._model = model

    def __call__(self, turn: Turn) -> list[Proposal]:
        # Short aliases are copied more reliably than ids.
        aliases = {f"m{number}": record for number, record in enumerate(turn.known, 1)}
        said = [*turn.messages[:1], *turn.messages[1:][-_MAX_MESSAGES:]]
        data = {
            "known": [
                {"id": alias, "text": shorten(record.text, 500), "since": f"{record.valid_from:%F}"}
                | ({"key": record.key} if record.key else {})
                for alias, record in aliases.items()
            ],
            "earlier": [describe(message, 500) for message in turn.earlier],
            "turn": [describe(message) for message in said],
        }
        found = (
            _proposal(item, aliases, turn)
            for item in _items(ask(self._model, prompts.EXTRACT, data))
        )
        return [proposal for proposal in found if proposal]


def _items(result: Any) -> list[dict[str, Any]]:
    reply = result["raw"] if isinstance(result, dict) else result
    check_complete(reply)
    parsed = result["parsed"] if isinstance(result, dict) else None
    if parsed is None:
        text = text_of(reply)
        try:
            parsed = json.loads(text[text.find("{") : text.rfind("}") + 1])
        except ValueError:
            raise WriteError("The model's output is not valid JSON.") from None
    items = parsed.get("memories") if isinstance(parsed, dict) else None
    if not isinstance(items, list) or not all(
        isinstance(item, dict)
        and all(isinstance(item.get(name), str) for name in ("text", "quote"))
        for item in items
    ):
        raise WriteError("The model's output does not follow the schema.")
    return items


def _proposal(item: dict[str, Any], aliases: Mapping[str, Record], turn: Turn) -> Proposal | None:
    """Be lenient about the optional fields: a bad date should not cost the memory."""
    kind: Any = item["kind"] if item.get("kind") in _KINDS else "fact"
    quoted = [m for m in turn.messages if locate(item["quote"], text_of(m))]
    if kind in ("fact", "preference") and {message.type for message in quoted} == {"ai"}:
        return None  # What the assistant says about the user is a guess or an echo.
    text, at = item["text"], None
    if quoted:
        said_on = date.fromisoformat(quoted[0].additional_kwargs["created_at"][:10])
        text = annotate(text, said_on) if "(" not in text else text
        try:
            day = date.fromisoformat(str(item.get("at"))[:10])
            at = day.isoformat() if day < said_on else None
        except ValueError:
            pass
    target = aliases.get(str(item.get("target")))
    parts = item["triple"] if isinstance(item.get("triple"), dict) else {}
    subject, relation, obj = (
        str(parts.get(n) or "").strip() for n in ("subject", "relation", "object")
    )
    cues = item["cues"] if isinstance(item.get("cues"), list) else []
    return Proposal(
        text=text,
        quote=item["quote"],
        kind=kind,
        key=item["key"].strip().lower() if isinstance(item.get("key"), str) else None,
        verdict=item["verdict"] if item.get("verdict") in VERDICTS else "new",
        target=target.id if target else None,
        at=at,
        pinned=item.get("pinned") is True,
        cues=[cue[:200] for cue in cues if isinstance(cue, str) and cue.strip()][:5],
        triple=(subject, relation, obj) if subject and relation and obj else None,
    )
