"""What an extractor is given, and the extractor that asks a chat model."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, StrictBool, ValidationError, WrapValidator

from langmem_ext.errors import WriteError
from langmem_ext.records import Proposal, Record, Verdict
from langmem_ext.text.english.dates import annotate
from langmem_ext.text.messages import shorten, text_of
from langmem_ext.writing.extraction import prompts
from langmem_ext.writing.extraction.proposals import locate

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import Runnable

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


def _or_else(default: object) -> WrapValidator:
    """A bad date or a made-up kind should not cost the memory."""

    def validate(value: object, handler: Callable[[object], object]) -> object:
        try:
            return handler(value)
        except ValidationError:
            return default

    return WrapValidator(validate)


class _Triple(BaseModel, str_strip_whitespace=True, str_min_length=1, coerce_numbers_to_str=True):
    subject: str
    relation: str
    object: str


class _Memory(BaseModel):
    quote: str
    text: str
    kind: Annotated[
        Literal["fact", "preference", "task", "lesson", "procedure"], _or_else("fact")
    ] = "fact"
    verdict: Annotated[Verdict, _or_else("new")] = "new"
    target: Annotated[str | None, _or_else(None)] = None
    key: Annotated[str | None, _or_else(None)] = None
    at: Annotated[str | None, _or_else(None)] = None
    pinned: Annotated[StrictBool, _or_else(False)] = False
    cues: Annotated[list[Annotated[str, _or_else("")]], _or_else([])] = []
    triple: Annotated[_Triple | None, _or_else(None)] = None


class _Answer(BaseModel, title="memories"):
    """The memories that a turn adds."""

    memories: list[_Memory]


def _strict(schema: Any) -> Any:
    """Strict mode wants every property required, no others allowed, and no defaults."""
    if not isinstance(schema, dict):
        return list(map(_strict, schema)) if isinstance(schema, list) else schema
    kept = {k: _strict(v) for k, v in schema.items() if k not in ("default", "minLength")}
    closed = {"required": list(schema.get("properties", ())), "additionalProperties": False}
    return kept | closed if "properties" in schema else kept


_FUNCTION = convert_to_openai_function(_Answer)
SCHEMA = {"title": "memories", "description": _Answer.__doc__, **_strict(_FUNCTION["parameters"])}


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


def _items(result: Any) -> list[_Memory]:
    reply, parsed = (
        (result["raw"], result["parsed"]) if isinstance(result, dict) else (result, None)
    )
    check_complete(reply)
    text = text_of(reply)
    try:
        return _Answer.model_validate(
            json.loads(text[text.find("{") : text.rfind("}") + 1]) if parsed is None else parsed
        ).memories
    except ValueError as error:
        invalid = isinstance(error, ValidationError)
        fault = "does not follow the schema" if invalid else "is not valid JSON"
        raise WriteError(f"The model's output {fault}.") from None


def _proposal(item: _Memory, aliases: Mapping[str, Record], turn: Turn) -> Proposal | None:
    quoted = [m for m in turn.messages if locate(item.quote, text_of(m))]
    if item.kind in ("fact", "preference") and {message.type for message in quoted} == {"ai"}:
        return None  # What the assistant says about the user is a guess or an echo.
    text, at, target = item.text, None, aliases.get(item.target or "")
    if quoted:
        said_on = date.fromisoformat(quoted[0].additional_kwargs["created_at"][:10])
        text = annotate(text, said_on) if "(" not in text else text
        with suppress(ValueError):
            day = date.fromisoformat((item.at or "")[:10])
            at = day.isoformat() if day < said_on else None
    return Proposal(
        **item.model_dump(include={"quote", "kind", "verdict", "pinned"}),
        text=text,
        key=item.key and item.key.strip().lower(),
        target=target.id if target else None,
        at=at,
        cues=[cue[:200] for cue in item.cues if cue.strip()][:5],
        triple=(parts.subject, parts.relation, parts.object) if (parts := item.triple) else None,
    )
