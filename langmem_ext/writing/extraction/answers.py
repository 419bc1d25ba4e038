"""The form of a model's answer, and getting one out of any chat model."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, StrictBool, ValidationError, WrapValidator

from langmem_ext.errors import WriteError
from langmem_ext.records import Verdict
from langmem_ext.support.outages import status_of
from langmem_ext.text.messages import text_of

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import Runnable

_THOUGHT = re.compile(r"\A.*</(?:think|thinking|reasoning)>|\A\s*<think.*", re.DOTALL)
_ENDINGS = (
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
)
"""The first is LangChain's, which older clients do not set."""
_TOO_LONG = ("length", "max_tokens", "incomplete", "model_length", "model_context_window_exceeded")
_STOPPED = (
    *("content_filter", "content_filtered", "guardrail_intervened", "refusal", "error"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
)
_REFUSED = (400, 404, 422, 501)
"""How servers say that they do not support a request's options."""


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


_Optional = Annotated[str | None, _or_else(None)]


class Proposed(BaseModel, coerce_numbers_to_str=True):
    quote: str
    text: str
    kind: Annotated[
        Literal["fact", "preference", "task", "lesson", "procedure"], _or_else("fact")
    ] = "fact"
    verdict: Annotated[Verdict, _or_else("new")] = "new"
    target: _Optional = None
    key: _Optional = None
    at: _Optional = None
    until: _Optional = None
    pinned: Annotated[StrictBool, _or_else(False)] = False
    cues: Annotated[list[Annotated[str, _or_else("")]], _or_else([])] = []
    triple: Annotated[_Triple | None, _or_else(None)] = None


class _Answer(BaseModel, title="memories"):
    """What to remember."""

    memories: list[Proposed]


def _strict(schema: Any) -> Any:
    """Strict mode wants every property required, no others allowed, and no defaults."""
    if not isinstance(schema, dict):
        return list(map(_strict, schema)) if isinstance(schema, list) else schema
    kept = {k: _strict(v) for k, v in schema.items() if k not in ("default", "minLength")}
    closed = {"required": list(schema.get("properties", ())), "additionalProperties": False}
    return kept | closed if "properties" in schema else kept


_FUNCTION = convert_to_openai_function(_Answer)
SCHEMA = {"title": "memories", "description": _Answer.__doc__, **_strict(_FUNCTION["parameters"])}


class _MalformedError(WriteError):
    """The model answered, but not in the form that was asked for."""


class Asker:
    """Asks for an answer in each way that a model may support, and remembers which one worked.

    Plain JSON goes first: it costs no schema, and every model and server takes the request.
    """

    def __init__(self, model: "BaseChatModel") -> None:
        self._ways = list(_ways(model))

    def __call__(self, instructions: str, data: Mapping[str, Any]) -> list[Proposed]:
        ways, failures = self._ways, []
        for way in ways:
            try:
                found = _parsed(ask(way, instructions, data))
            except Exception as error:
                unsuited = isinstance(
                    error, _MalformedError | OutputParserException | NotImplementedError
                )
                if not unsuited and status_of(error) not in _REFUSED:
                    raise
                failures.append(error)
            else:
                self._ways = [way, *(other for other in ways if other is not way)]
                return found
        raise failures[0]


def ask(model: "Runnable[Any, Any]", instructions: str, data: Mapping[str, Any]) -> Any:
    given = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    prompt = [SystemMessage(instructions), HumanMessage(given)]
    return model.invoke(prompt)


def answer_of(reply: BaseMessage) -> str:
    """Its text, without the thinking that some models put first."""
    # A parser can make valid JSON of half an answer, so ask the provider whether it finished.
    for reason in (str(reply.response_metadata.get(name)).lower() for name in _ENDINGS):
        if reason in _TOO_LONG:
            raise WriteError(f"The model's output was cut off ({reason}). Raise its max_tokens.")
        if reason in _STOPPED:
            raise WriteError(f"The model's output was cut off by its provider ({reason}).")
    return _THOUGHT.sub("", text_of(reply), count=1)


def _ways(model: "BaseChatModel") -> Iterator["Runnable[Any, Any]"]:
    yield model
    openai = "openai" in model._llm_type
    for options in [{"strict": True}, {"method": "function_calling"}] if openai else [{}]:
        with suppress(NotImplementedError):
            yield model.with_structured_output(SCHEMA, include_raw=True, **options)  # type: ignore[arg-type]


def _parsed(result: Any) -> list[Proposed]:
    reply, parsed = (
        (result["raw"], result["parsed"]) if isinstance(result, dict) else (result, None)
    )
    text = answer_of(reply)
    try:
        return _Answer.model_validate(_object_in(text) if parsed is None else parsed).memories
    except ValueError as error:
        invalid = isinstance(error, ValidationError)
        fault = "does not follow the schema" if invalid else "is not valid JSON"
        raise _MalformedError(f"The model's output {fault}.") from None


def _object_in(text: str) -> object:
    """A model may put prose or a code fence around it."""
    opening = re.search(r'\{\s*"memories"', text)
    return json.JSONDecoder().raw_decode(text, opening.start() if opening else text.index("{"))[0]
