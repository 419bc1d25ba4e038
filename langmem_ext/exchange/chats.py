"""Conversations: OpenAI-style messages, LangChain's, and ShareGPT's."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict

from langmem_ext.errors import InputError
from langmem_ext.exchange.jsonfiles import Located, at
from langmem_ext.exchange.parcels import Chat, Owner, Parcels, Reading, SkippedError
from langmem_ext.storage.migrations import format1_masking
from langmem_ext.support import inputs
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import Said

_READ = {
    "role",
    "type",
    "content",
    "id",
    "name",
    "created_at",
    "timestamp",
    "tool_calls",
    "tool_call_id",
}
_PLACING = {"user_id", "thread_id", "conversation_id"}
_SHAREGPT_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(
        ("gpt", "chatgpt", "assistant", "bard", "bing", "model", "function_call"), "assistant"
    ),
    **dict.fromkeys(("observation", "tool", "function"), "tool"),
    "system": "system",
}


def listed(located: Located, default_thread: str, reading: Reading) -> Parcels:
    """Each item is a message, a list of them, or an object with `messages`.

    Such a file is the host's own making, so a malformed item is an error for it to mend.
    """
    threads: dict[tuple[Owner | None, str], list[Said]] = defaultdict(list)
    details: dict[tuple[Owner | None, str], dict[str, Any]] = {}
    speaking: dict[str, Owner | None] = {}
    unnamed = set()
    for number, (place, item) in enumerate(located, 1):
        with at(place):
            if not isinstance(item, dict | list):
                raise InputError(f"expected a message, not {item!r:.40}.")
            whole = {"messages": item} if isinstance(item, list) else item
            is_chat = "messages" in whole
            alone = not is_chat or len(located) == 1
            default = default_thread if alone else f"{default_thread}-{number}"
            owner, name = _key(whole, (is_chat and whole.get("id")) or default)
            unnamed |= {name} & {default}
            if is_chat:
                speaking[name] = owner
                used = {"messages", "id", "created_at", "timestamp", *_PLACING}
                details[owner, name] = _details(whole, used, reading)
            # A reply, which names no user, is for whoever spoke last.
            runs: dict[Owner | None, list[Any]] = defaultdict(list)
            for message in whole["messages"] if is_chat else [whole]:
                speaking[name] = _speaker(message) or speaking.get(name)
                runs[speaking[name]].append(message)
            for speaker, messages in runs.items():
                threads[speaker, name] += _read(messages, whole if is_chat else {}, reading)
                details.setdefault((speaker, name), details.get((owner, name), {}))
    return [
        (owner, thread(name, said, details.get((owner, name), {}), named=name not in unnamed))
        for (owner, name), said in threads.items()
    ]


def _speaker(message: Any) -> Owner | None:
    """The user that a message names, itself or among its details."""
    fields = message.get("data", message) if isinstance(message, Mapping) else None
    holders = [message, fields]
    if isinstance(fields, Mapping):
        holders += [fields.get("metadata"), fields.get("additional_kwargs")]
    named = (each.get("user_id") for each in holders if isinstance(each, Mapping))
    user = next((user for user in named if user is not None), None)
    return None if user is None else Owner(inputs.name(str(user), "user_id"))


def sharegpt(item: Mapping[str, Any], reading: Reading) -> Parcels:
    messages = [
        {
            "role": _SHAREGPT_ROLES.get(turn["from"].lower(), turn["from"]),
            "content": turn["value"] or "",
        }
        for turn in item["conversations"] or ()
    ]
    if not (said := _read(messages, item, reading)):
        raise SkippedError("chats with no messages")
    words = "\n".join(format1_masking.mask(message.text) for message in said)
    name = item.get("id") or hashlib.blake2b(words.encode(), digest_size=6).hexdigest()
    owner, name = _key(item, f"sharegpt-{name}")
    return [
        (owner, thread(name, said, _details(item, {"conversations", "id", *_PLACING}, reading)))
    ]


def _read(messages: Sequence[Any], conversation: Mapping[str, Any], reading: Reading) -> list[Said]:
    given = [_message(message, conversation, reading) for message in messages]
    said = chat.read(given)
    reading.skip("system or empty messages", len(given) - len(said))
    blocks = (b for m in given if not isinstance(m.content, str) for b in m.content)
    reading.skip(
        "attachments and other blocks", sum(isinstance(b, dict) and "text" not in b for b in blocks)
    )
    return said


def _details(item: Mapping[str, Any], used: Collection[str], reading: Reading) -> dict[str, Any]:
    """A conversation's other fields, as its messages' metadata. Each holds a copy, so few fit."""
    rest = {k: v for k, v in item.items() if k not in used and v is not None}
    rest |= rest.pop("metadata") if isinstance(rest.get("metadata"), dict) else {}
    kept = dict(islice(((k, v) for k, v in rest.items() if len(str(v)) <= 1_000), 20))
    for name in rest.keys() - kept.keys():
        reading.skip(f"values of the field {name!r:.40}")
    return inputs.json_object(kept, "Its metadata")


def _key(item: Mapping[str, Any], default: object) -> tuple[Owner | None, str]:
    user = item.get("user_id")
    owner = None if user is None else Owner(inputs.name(str(user), "user_id"))
    return owner, inputs.thread_name(
        item.get("thread_id") or item.get("conversation_id") or default
    )


def _message(message: Any, conversation: Mapping[str, Any], reading: Reading) -> BaseMessage:
    if not isinstance(message, Mapping):
        raise InputError(f"expected a message, not {message!r:.40}.")
    times = (h.get(name) for h in (message, conversation) for name in ("created_at", "timestamp"))
    fields = {"created_at": next(filter(None, times), None)}
    if "type" in message and isinstance(message.get("data"), Mapping):  # From `messages_to_dict`.
        (built,) = messages_from_dict([dict(message)])
        extras = built.additional_kwargs
        others = [
            name for name in extras if extras[name] and name not in ("created_at", "tool_calls")
        ]
        built.additional_kwargs = fields | extras
    else:
        if isinstance(role := message.get("role"), str):
            fields["role"] = role.strip().lower()
        if fields.get("role") == "tool":
            fields["tool_call_id"] = message.get("tool_call_id", "")
        others = [name for name in message.keys() - _READ - _PLACING if message[name]]
        built = chat.convert({**message, **fields})
    for name in others:
        reading.skip(f"values of the field {name!r:.40}")
    return built


def thread(
    name: str, said: Sequence[Said], metadata: dict[str, Any], *, named: bool = True
) -> Chat:
    """Give each message an id that a second import, even of a longer file, gives it again."""
    seen: Counter[str] = Counter()
    with_ids = []
    for message in said:
        # These ids are stored, so the masking behind them cannot follow today's rules.
        words = hashlib.blake2b(
            f"{message.source}{message.at}{format1_masking.mask(message.text)}".encode(),
            digest_size=4,
        ).hexdigest()
        base = message.id or f"import-{words}"
        seen[base] += 1
        with_ids.append(message._replace(id=base if seen[base] == 1 else f"{base}-{seen[base]}"))
    return Chat(id=name, said=with_ids, metadata=metadata, named=named)
