"""Reading text files as editors and other systems really save them."""

import re
import stat
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from langmem_ext.errors import InputError

if TYPE_CHECKING:
    from markdown_it.token import Token

_TYPED_BULLET = re.compile(r"^( *)•", re.MULTILINE)
_SAMPLE = 10_000_000
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        info = path.stat()
        if not stat.S_ISREG(info.st_mode):
            raise InputError(f"{path} is not a file.")
        if info.st_size > limit:
            raise InputError(f"{path} has {info.st_size:,} bytes; the limit is {limit:,}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), str(path))


def decode(data: bytes, name: str, *, declares_charset: bool = False) -> str:
    """Text with Unix line ends, from any encoding."""
    text = data.decode(errors="replace")
    # Detectors take UTF-8 with one stray byte for another encoding, and garble all of it.
    strays, letters = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    if 2 * strays > letters or "\0" in text[:2_000]:
        import chardet

        era = chardet.EncodingEra.ALL if declares_charset else chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(data, encoding_era=era, prefer_superset=True, max_bytes=_SAMPLE)
        if found["encoding"] is None:
            raise InputError(f"{name} is not a text file.")
        text = data.decode(found["encoding"], errors="replace")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Data copied from a chat comes in a Markdown code fence. Line numbers stay as they are."""
    opening, bare = re.match(r"(\s*+)```\w*+(?=\n)", text), text.rstrip()
    return opening[1] + bare[opening.end() : -3] if opening and bare.endswith("```") else text


def without_front_matter(text: str) -> str:
    """Blank a Markdown file's front matter. Line numbers stay as they are."""
    return _FRONT_MATTER.sub(lambda matter: "\n" * matter[0].count("\n"), text)


def markdown_blocks(text: str) -> "list[Token]":
    """Its structure. Each token's `map` is of the text's own lines."""
    from markdown_it import MarkdownIt

    plain = without_front_matter(text)
    parser = MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference", "code"])
    return parser.parse(_TYPED_BULLET.sub(r"\1-", plain).replace("\xa0", " ").replace("\r", " "))


def markdown_sections(text: str) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Yield (the headings above it, its heading as written, its body) for each section."""
    lines, path, heading, start = text.split("\n"), dict[str, str](), "", 0
    for opening, title in pairwise(markdown_blocks(text)):
        if opening.type == "heading_open" and not opening.level and opening.map and title.content:
            first, stop = opening.map
            yield tuple(path.values()), heading, "\n".join(lines[start:first]).strip("\n")
            above = {tag: name for tag, name in path.items() if tag < opening.tag}
            path, heading = above | {opening.tag: title.content}, "\n".join(lines[first:stop])
            start = stop
    yield tuple(path.values()), heading, "\n".join(lines[start:]).strip("\n")
