"""The exports of ChatGPT and Claude. Of each conversation, the branch that the user last saw."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from langmem_ext.exchange import markdown
from langmem_ext.exchange.chats import thread
from langmem_ext.exchange.parcels import Parcels, Reading, SkippedError
from langmem_ext.support import inputs
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import Said

# ChatGPT marks citations and widgets with private-use characters, and once did with brackets.
_MARKUP = re.compile(
    r" ?\ue200([^\ue200\ue201]{0,2000})\ue201| ?【[^【】†]{0,20}†[^【】]{0,200}】|[\ue200-\ue206]"
)
_BOLD_LINE = re.compile(r"^ {0,3}\*\*([^*\n]+)\*\*[^\S\n]*$", re.MULTILINE)
_SPOKEN = ("text", "multimodal_text", None)


def chatgpt(conversation: Mapping[str, Any], reading: Reading) -> Parcels:
    if conversation.get("is_do_not_remember"):
        raise SkippedError("chats marked do not remember")
    if not conversation.get("mapping"):
        raise SkippedError("chats with no messages")
    name = conversation.get("conversation_id") or conversation["id"]
    nodes, said = dict(conversation["mapping"]), []
    node_id = conversation.get("current_node")
    node_id = node_id if node_id in nodes else next(reversed(nodes))
    while node := nodes.pop(node_id, None):
        if (message := node.get("message")) and (text := _chatgpt_text(message, reading)):
            role = message["author"]["role"].strip().lower()
            at = message.get("create_time") or conversation.get("create_time")
            said.append(
                {
                    "role": role,
                    "content": text,
                    "id": message.get("id") or node_id,
                    "created_at": at,
                }
            )
        node_id = node.get("parent")
    reading.skip(
        "messages on other branches", sum(bool(n and n.get("message")) for n in nodes.values())
    )
    return _parcel(f"chatgpt-{name}", said[::-1], conversation.get("title"), reading)


def _chatgpt_text(message: Mapping[str, Any], reading: Reading) -> str:
    role = str((message.get("author") or {}).get("role")).strip().lower()
    content = message.get("content") or {}
    parts = content.get("parts") or ()
    if not any(parts) and content.get("content_type") in _SPOKEN:
        return ""
    if role not in ("user", "assistant", "system", "tool"):
        reading.skip(f"messages of the unknown role {role!r:.40}")
        return ""
    hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
    spoken = content.get("content_type") in _SPOKEN and (message.get("recipient") or "all") == "all"
    if hidden or role not in ("user", "assistant") or not spoken:
        reading.skip("hidden, system, tool or thinking messages")
        return ""
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts if part]
    attached = (message.get("metadata") or {}).get("attachments") or ()
    reading.skip("attachments", max(texts.count(None), len(attached)))
    return _MARKUP.sub(_shown, "\n".join(filter(None, texts)))


def _shown(markup: re.Match[str]) -> str:
    """A named thing or a link shows as its name. A citation shows as nothing."""
    kind, _, rest = (markup[1] or "").partition("\ue202")
    space = " " * markup[0].startswith(" ")
    if kind.endswith("entity"):
        with suppress(ValueError, LookupError, TypeError):
            return f"{space}{json.loads(rest)[1]}"
    return space + rest.partition("\ue202")[0] if kind in ("url", "link_title") else ""


def claude(conversation: Mapping[str, Any], reading: Reading) -> Parcels:
    if not (messages := conversation.get("chat_messages")):
        raise SkippedError("chats with no messages")
    branch = list(_claude_branch(messages))[::-1]
    reading.skip("messages on other branches", len(messages) - len(branch))
    said = [
        {
            "role": message["sender"],
            "content": _claude_text(message, reading),
            "id": message.get("uuid"),
            "created_at": message.get("created_at") or conversation.get("created_at"),
        }
        for message in branch
    ]
    return _parcel(f"claude-{conversation['uuid']}", said, conversation.get("name"), reading)


def _claude_branch(messages: list[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """From its end. Only newer exports say which message each one follows."""
    if not all(message.get("parent_message_uuid") for message in messages[1:]):
        yield from reversed(messages)
        return
    left, wanted = {message["uuid"]: message for message in messages}, messages[-1]["uuid"]
    while message := left.pop(wanted, None):
        yield message
        wanted = message.get("parent_message_uuid")


def _claude_text(message: Mapping[str, Any], reading: Reading) -> str:
    blocks = message.get("content") or ()
    texts = spoken_texts(blocks, reading)
    reading.skip("hidden, system, tool or thinking messages", sum("text" not in b for b in blocks))
    reading.skip(
        "attachments", max(len(message.get(key) or ()) for key in ("attachments", "files"))
    )
    return "\n".join(texts) if blocks else message.get("text") or ""


def spoken_texts(blocks: Iterable[Mapping[str, Any]], reading: Reading) -> list[str]:
    """Return the words of a message's text blocks. Other blocks that have words are counted."""
    texts = []
    for block in (block for block in blocks if "text" in block):
        if (kind := str(block.get("type"))).strip().lower() == "text":
            texts.append(block["text"] or "")
        else:
            reading.skip(f"blocks of the unknown type {kind!r:.40}")
    return texts


def claude_memories(account: Mapping[str, Any], reading: Reading) -> Parcels:
    """Claude's own notes on its user, and on each project. A line in bold is a heading there."""
    projects, files = account.get("project_memories") or {}, account.get("memory_files") or ()
    pages = [
        account.get("conversations_memory"),
        *projects.values(),
        *(f["content"] for f in files),
    ]
    headed = (_BOLD_LINE.sub(r"## \1", page) for page in pages if page)
    return [each for page in headed for each in markdown.read(page, reading.writer, source="agent")]


def _in_order(said: list[Said]) -> list[Said]:
    """The tree gives the order. A reply may be stamped a moment before its question."""
    latest = None
    for place, message in enumerate(said):
        if latest and message.at and message.at < latest:
            said[place] = message._replace(at=latest)
        latest = said[place].at or latest
    return said


def _parcel(name: str, said: list[dict[str, Any]], title: object, reading: Reading) -> Parcels:
    if not (kept := _in_order(chat.read(said, cut=True))):
        raise SkippedError("chats with no messages")
    reading.skip(
        "middles of very long messages",
        sum(len(m["content"]) > inputs.MAX_MESSAGE_CHARS for m in said),
    )
    return [
        (
            None,
            thread(inputs.thread_name(name), kept, {"title": str(title)[:1_000]} if title else {}),
        )
    ]
