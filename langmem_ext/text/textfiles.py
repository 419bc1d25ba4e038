"""Reading text files as editors and other systems really save them."""

import codecs
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from langmem_ext.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t\xa0]++(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})[ \t]*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")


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


def decode(data: bytes, name: str) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16 or a legacy encoding."""
    encoding = next((codec for mark, codec in _MARKS if data.startswith(mark)), None)
    head = data[:2000]
    if encoding is None and b"\0" in head:
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) >= len(head) / 4 and min(even, odd) <= max(even, odd) / 10:
            encoding = "utf-16-le" if odd > even else "utf-16-be"
        elif re.search(rb"[\x01-\x08]", head) or even + odd > len(head) / 10:
            raise InputError(f"{name} is not a text file.")
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or not (text := _legacy(data)):
            raise InputError(
                f"{name} is not valid text at byte {error.start}. Save it as UTF-8."
            ) from None
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Data copied from a chat comes in a Markdown code fence. Line numbers stay as they are."""
    opening, bare = re.match(r"(\s*+)```\w*+(?=\n)", text), text.rstrip()
    return opening[1] + bare[opening.end() : -3] if opening and bare.endswith("```") else text


def _legacy(data: bytes) -> str:
    # Western text has its few non-ASCII letters apart, and detectors often misjudge it.
    if not re.search(rb"[\x80-\xff]{4}", data):
        return data.decode("cp1252", errors="replace")
    from charset_normalizer import from_bytes

    return str(from_bytes(data).best() or "")


def markdown_sections(text: str) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Yield (the headings above it, its heading as written, its body) for each section."""
    path: dict[int, str] = {}
    heading, body, fence = "", list[str](), ""
    for line in text.split("\n"):
        title = None
        if (marks := _FENCE.match(line)) and marks[1].startswith(fence):
            fence = "" if fence else marks[1]
        elif not fence and (match := _HEADING.fullmatch(line)):
            level, title = len(match[1]), _without_closing_marks(match[2].rstrip())
        elif not fence and _UNDERLINE.fullmatch(line) and _is_title(body):
            level, title = 1 if "=" in line else 2, body.pop().strip()
            line = f"{title}\n{line}"
        if title is None:
            body.append(line)
            continue
        yield tuple(path.values()), heading, "\n".join(body).strip("\n")
        path = {depth: name for depth, name in path.items() if depth < level} | {level: title}
        heading, body = line, []
    yield tuple(path.values()), heading, "\n".join(body).strip("\n")


def _without_closing_marks(title: str) -> str:
    bare = title.rstrip("#")
    return bare.rstrip() if bare[-1:] in (" ", "\t") else title


def _is_title(lines: list[str]) -> bool:
    """Whether the last line stands alone, as an underlined heading does."""
    return bool(lines and lines[-1][:1].isalnum() and not "".join(lines[-2:-1]).strip())
