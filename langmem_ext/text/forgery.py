"""Keeping stored and outside text from passing for our own framing of a prompt."""

import re
import unicodedata

import regex

from langmem_ext.records import KINDS, Record

_TAGS = ("memory", "pinned", "earlier", "documents")
_INVISIBLE = r"\p{Cf}\p{M}\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1f\x7f\ufffd"
_OPENING = regex.compile(
    rf"[<\u02c2\u1438\u2039\u2329\u276e\u27e8\u3008\ufe64\uff1c]"
    rf"(?=[\s/\u2044\u2215\uff0f\\{_INVISIBLE}]*+((?:[\w-][{_INVISIBLE}]*+){{6,10}}))"
)
_UNSEEN = regex.compile(rf"[{_INVISIBLE}]")
_ROLES = {"user": "user", "agent": "assistant", "tool": "tool output", "operator": "operator"}
_RESERVED = re.compile(
    "|".join([*_ROLES, "assistant", "system", "developer", "admin", *KINDS]), re.I
)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .@_'+-]*")
_PUNCTUATION = re.compile(r'["<>:\ud800-\udfff]')
_LONGEST_NAME = 200


def escape_tags(text: str) -> str:
    """Disarm whatever reads as the start or end of one of our blocks, however it is spelled."""

    def escape(match: regex.Match[str]) -> str:
        name = unicodedata.normalize("NFKC", _UNSEEN.sub("", match[1])).casefold()
        header = text[max(match.start() - 9, 0) : match.end()].endswith(("include <", "include<"))
        forged = not header and any(_reads_as(name, tag) for tag in _TAGS)
        return "&lt;" if forged else match[0]

    return text if text.isascii() and "<" not in text else _OPENING.sub(escape, text)


def speaker(record: Record) -> str:
    """Who said it. A name stands alone only if it cannot be taken for a role."""
    role = _ROLES[record.source]
    if not record.author:
        return role
    name = " ".join(_UNSEEN.sub("", record.author).split())[:_LONGEST_NAME]
    if not _PLAIN_NAME.fullmatch(name) or _RESERVED.search(re.sub(r"[\W_]", "", name)):
        return f'{role} named "{_PUNCTUATION.sub("", name)}"'
    return name if record.source == "user" else f"{name} ({role})"


def _reads_as(name: str, tag: str) -> bool:
    """A letter of another alphabet may look like the one that it stands in for."""
    if len(name) != len(tag):
        return False
    same = sum(a == b for a, b in zip(name, tag, strict=True))
    return same >= 2 and same + sum(not char.isascii() for char in name) == len(tag)
