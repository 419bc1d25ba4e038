"""Conversations: OpenAI-style messages, and ChatGPT's export."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langmem_ext.errors import InputError
from langmem_ext.exchange.jsonfiles import Located, at
from langmem_ext.exchange.parcels import Chat, Owner, Parcels
from langmem_ext.support import inputs
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import Said
from langmem_ext.text.secrets import format1


def openai(located: Located, default_thread: str) -> Parcels:
    """Each item is a message, a list of them, or an object with `messages`."""
    threads: dict[tuple[Owner | None, str], list[Said]] = defaultdict(list)
    for number, (place, item) in enumerate(located, 1):
        with at(place):
            if not isinstance(item, dict | list):
                raise InputError(f"expected a message, not {item!r:.40}.")
            whole = {"messages": item} if isinstance(item, list) else item
            if "messages" in whole:
                own_name = default_thread if len(located) == 1 else f"{default_thread}-{number}"
                key = _key(whole, whole.get("id") or own_name)
                threads[key] += chat.read([_dated(message, whole) for message in whole["messages"]])
            else:
                threads[_key(whole, default_thread)] += chat.read([_dated(whole, {})])
    return [(owner, _thread(name, said)) for (owner, name), said in threads.items()]


def chatgpt(located: Located) -> Parcels:
    parcels: Parcels = []
    for place, conversation in located:
        with at(place):
            name = conversation.get("conversation_id") or conversation["id"]
            said = chat.read(list(_last_branch(conversation))[::-1], cut=True)
            parcels.append((None, _thread(inputs.thread_name(f"chatgpt-{name}"), said)))
    return parcels


def _last_branch(conversation: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Edits and regenerations make a tree. Yield what the user last saw, from its end."""
    nodes = dict(conversation["mapping"])
    node_id = conversation.get("current_node") or next(reversed(nodes), None)
    while node := nodes.pop(node_id, None):
        message = node.get("message") or {}
        role = message["author"]["role"].strip().lower() if message else None
        content = message.get("content", {})
        hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        if (
            role in ("user", "assistant")
            and not hidden
            and message.get("recipient", "all") == "all"
        ):
            parts = (
                p.get("text", "") if isinstance(p, dict) else p for p in content.get("parts") or ()
            )
            yield {
                "role": role,
                "content": "\n".join(filter(None, parts)),
                "id": message.get("id") or node_id,
                "created_at": message.get("create_time") or conversation.get("create_time"),
            }
        node_id = node.get("parent")


def _key(item: Mapping[str, Any], default: object) -> tuple[Owner | None, str]:
    user = item.get("user_id")
    owner = None if user is None else Owner(inputs.name(str(user), "user_id"))
    return owner, inputs.thread_name(
        item.get("thread_id") or item.get("conversation_id") or default
    )


def _dated(message: Mapping[str, Any], conversation: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(message, Mapping):
        raise InputError(f"expected a message, not {message!r:.40}.")
    names = ("created_at", "timestamp")
    times = (holder.get(name) for holder in (message, conversation) for name in names)
    fields = {"created_at": next(filter(None, times), None)}
    if isinstance(role := message.get("role"), str):
        fields["role"] = role.strip().lower()
    if fields.get("role") == "tool":
        fields["tool_call_id"] = message.get("tool_call_id", "")
    return {**message, **fields}


def _thread(name: str, said: Sequence[Said]) -> Chat:
    """Give each message an id that a second import, even of a longer file, gives it again."""
    seen: Counter[str] = Counter()
    named = []
    for message in said:
        # These ids are stored, so the masking behind them cannot follow today's rules.
        words = hashlib.blake2b(
            f"{message.source}{message.at}{format1.mask(message.text)}".encode(), digest_size=4
        ).hexdigest()
        base = message.id or f"import-{words}"
        seen[base] += 1
        named.append(message._replace(id=base if seen[base] == 1 else f"{base}-{seen[base]}"))
    return Chat(id=name, said=named)
