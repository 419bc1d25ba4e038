"""Anthropic's cache marks: at most four, the longer-lived first, and none for another provider."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

MAX_MARKS = 4
_KEY = "cache_control"


@dataclass(frozen=True)
class Caching:
    """What a request's model and settings mean for its messages."""

    wanted: bool = False
    """Whether the provider needs a mark."""
    elsewhere: int = 0
    """How many the host has put on its tools, or on the request as a whole."""
    closing_ttl: str | None = None
    """That of the mark on the whole request, which counts as its last."""
    takes_later_system_messages: bool = False
    """If so, one in mid-conversation is left there, and does not change the prompt's front."""

    @classmethod
    def of(
        cls, model: object, tools: Sequence[Mapping[str, Any]], settings: Mapping[str, Any]
    ) -> "Caching":
        for layer in _layers(model):
            for given in (vars(layer).get(name) for name in ("kwargs", "model_kwargs")):
                settings = {**(given or {}), **settings}
        closing = settings.get(_KEY) or {}
        elsewhere = sum(_KEY in tool for tool in tools) + bool(closing)
        profiles = [vars(layer).get("profile") or {} for layer in _layers(model)]
        has_fallbacks = any(vars(layer).get("fallbacks") for layer in _layers(model))
        later = any(each.get("mid_conversation_system_messages") for each in profiles)
        return cls(is_anthropic(model), elsewhere, closing.get("ttl"), later and not has_fallbacks)


def is_anthropic(model: object) -> bool:
    """Of a model with fallbacks, this is about the first."""
    innermost = [None, *_layers(model)][-1]
    return "anthropic" in str(getattr(type(innermost), "_llm_type", "") and innermost._llm_type)  # type: ignore[union-attr]


def marked(messages: Sequence[BaseMessage], front: int, caching: Caching) -> list[BaseMessage]:
    """With a mark that ends the first `front` messages, if one is wanted and there is room."""
    listed = list(messages)
    if caching.wanted and front:
        later = [
            caching.closing_ttl,
            *(b[_KEY].get("ttl") for m in listed[front:] for b in _marks(m)),
        ]
        mark = {"type": "ephemeral"} | ({"ttl": "1h"} if "1h" in later else {})
        listed[front - 1] = _with_mark(listed[front - 1], mark)
    return limited(listed, MAX_MARKS - caching.elsewhere)


def limited(messages: Sequence[BaseMessage], allowed: int) -> list[BaseMessage]:
    """Keep the system prompt's marks and the latest of the others."""
    kept = list(messages)
    order = sorted(range(len(kept)), key=lambda i: (kept[i].type != "system", -i))
    for i in (i for i in order if _marks(kept[i])):
        blocks: list[Any] = []
        for block in kept[i].content:
            if isinstance(block, dict) and _KEY in block and (allowed := allowed - 1) < 0:
                block = {key: value for key, value in block.items() if key != _KEY}
            blocks.append(block)
        if blocks != kept[i].content:
            kept[i] = kept[i].model_copy(update={"content": blocks})
    return kept


def _marks(message: BaseMessage) -> list[dict[str, Any]]:
    blocks = () if isinstance(message.content, str) else message.content
    return [block for block in blocks if isinstance(block, dict) and block.get(_KEY)]


def _with_mark(message: BaseMessage, mark: Mapping[str, str]) -> BaseMessage:
    blocks: list[Any] = [message.content] if isinstance(message.content, str) else message.content
    if not blocks or not blocks[-1]:
        return message
    last = {"type": "text", "text": blocks[-1]} if isinstance(blocks[-1], str) else blocks[-1]
    return message.model_copy(update={"content": [*blocks[:-1], {_KEY: mark, **last}]})


def _layers(model: object) -> Iterator[Any]:
    """Through bindings, retries and fallbacks. A model that is chosen at run time stays unknown."""
    while hasattr(model, "__dict__"):
        yield model
        model = vars(model).get("bound") or vars(model).get("runnable")
