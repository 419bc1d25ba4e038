"""`MEMORY.md`: a space as a page to read, and any such page as memories."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

from langmem_ext.exchange.jsonfiles import at
from langmem_ext.exchange.parcels import Memo, Parcels
from langmem_ext.records import MEMORY_KINDS, SOURCES, Kind, Record, Source
from langmem_ext.support import inputs
from langmem_ext.text import textfiles
from langmem_ext.text.terms import terms
from langmem_ext.writing import pins, remembering
from langmem_ext.writing.writer import Writer

_MARK = "<!-- langmem-ext MEMORY.md 1 -->"
_HEADINGS: dict[Kind, str] = {
    kind: f"{kind.title()}s".replace("ys", "ies") for kind in MEMORY_KINDS
}
_NOTES = re.compile(
    r"(.*?) _\((\d{4}-\d\d-\d\d), from (\w+)((?:, \w+)*)(?:, scope ([\w%.~-]+))?\)_\s*", re.DOTALL
)
_TOPIC_CHARS, _TERMS_OF_A_NOTE = 200, 3
_SECTION_SIGN = re.compile(r"^[^\S\n]*§[^\S\n]*$", re.MULTILINE)
_STARTS_A_MEMORY = {("list_item_open", 1), ("paragraph_open", 0), ("blockquote_open", 0), ("hr", 0)}
_BULLET = re.compile(r"(?:[-*+•]|\d{1,3}[.)])[ \t\xa0]+")
_SPECIAL = re.compile(r"[\\<>\[\]`#*_~]")


def write(name: str, records: Sequence[Record]) -> str:
    lines = [_MARK, f"# Memory of {_escaped(' '.join(name.split()))}"]
    for kind, heading in _HEADINGS.items():
        if mine := sorted((r for r in records if r.kind == kind), key=lambda r: r.valid_from):
            lines += ["", f"## {heading}", ""]
        for record in mine:
            notes = [f"{record.valid_from:%Y-%m-%d}", f"from {record.source}"]
            notes += ["pinned"] * record.pinned + ["disputed"] * (record.status == "disputed")
            notes += [f"scope {quote(record.scope, safe='')}"] if record.scope else []
            lines.append(f"- {_escaped(record.text)} _({', '.join(notes)})_")
    return "\n".join(lines) + "\n"


def read(text: str, writer: Writer, *, source: Source = "user") -> Parcels:
    """Each top-level bullet or paragraph is a memory, and keeps its heading."""
    ours = _MARK in text[:200]
    text = text.replace(_MARK, "") if ours else _without_asides(text)
    parcels: Parcels = []
    for headings, body in _sections(text if ours else _SECTION_SIGN.sub("\n***\n", text)):
        kind = next((k for k, heading in _HEADINGS.items() if heading in headings[-1:]), "fact")
        for block in _blocks(body):
            scope = None
            with at(f"the entry {block[:40]!r}"):
                if ours and (match := _NOTES.fullmatch(block)):
                    by: Source = next((s for s in SOURCES if s == match[3]), "user")
                    notes: Any = {"at": match[2], "kind": kind, "pinned": "pinned" in match[4]}
                    entry = remembering.memory(_unescaped(match[1]), writer, source=by, **notes)
                    scope = match[5] and inputs.label(unquote(match[5]), "scope")
                else:
                    topic = " > ".join(h[:_TOPIC_CHARS] for h in headings[1:] or headings)
                    said = f"{topic}: {block}" if topic and not ours else block
                    entry = remembering.memory(said, writer, kind=kind, source=source)
                    entry = pins.imported(entry, writer)
            parcels.append((None, Memo(origin=entry.text, entry=entry, scope=scope)))
    return parcels


def _sections(text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """A heading with nothing under it is itself a note, if it says more than a label does."""
    sections = [(headings, body) for headings, _, body in textfiles.markdown_sections(text)]
    for (headings, body), (following, _) in pairwise([*sections, ((), "")]):
        is_bare = headings and not body.strip() and len(following) <= len(headings)
        if is_bare and len(terms(headings[-1])) >= _TERMS_OF_A_NOTE:
            yield headings[:-1], headings[-1]
        else:
            yield headings, body


def _without_asides(text: str) -> str:
    """Front matter and comments. A comment that is never closed is text."""
    body, closer, rest = textfiles.without_front_matter(text).rpartition("-->")
    return re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", body + closer) + rest


def _blocks(body: str) -> Iterator[str]:
    """Nested bullets, and the code under a line, stay with it."""
    starts = [
        token.map[0]
        for token in textfiles.markdown_blocks(body)
        if token.map and (token.type, token.level) in _STARTS_A_MEMORY
    ]
    lines = body.split("\n")
    for start, stop in pairwise(sorted({0, *starts, len(lines)})):
        text = "\n".join(line.rstrip() for line in lines[start:stop]).strip()
        if any(map(str.isalnum, text)):
            yield text[bullet.end() :] if (bullet := _BULLET.match(text)) else text


def _escaped(text: str) -> str:
    """What a user said must not become a heading, a link, a tag or another entry."""
    visible = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
    return "\\\n  ".join(_SPECIAL.sub(r"\\\g<0>", visible).split("\n"))


def _unescaped(text: str) -> str:
    return re.sub(r"\\\n {0,2}|\\(.)", lambda match: match[1] or "\n", text)
