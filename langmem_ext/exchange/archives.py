"""The files of an export: one file, a zip of them, or the folder that it unpacks to."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

from langmem_ext.errors import InputError
from langmem_ext.exchange import coding_logs
from langmem_ext.support import inputs
from langmem_ext.text import textfiles

_CONVERSATIONS = re.compile(
    r"conversations(?:-\d+)?\.json|memories\.json|Conversations__.*\.zip", re.IGNORECASE
)
"""The last is what OpenAI's Privacy Portal puts inside its zip."""
_INDEX_ENTRY = re.compile(
    r"^[ \t]*(?:[-*+•]|\d+[.)])[ \t\xa0]+\**\[[^]\n]*\]"
    r"\(<?(?P<note>[^():<\n]+\.md)(?:#[^()\n]*)?>?\).*\n?",
    re.MULTILINE | re.IGNORECASE,
)
_LOG = re.compile(r"[^.].*\.jsonl", re.IGNORECASE)
_COMPRESSED = "compressed logs, which `zstd -d` unpacks"
"""Codex can compress the logs that are more than a week old."""
T = TypeVar("T")


def read(path: Path) -> tuple[list[tuple[str, str]], Counter[str]]:
    """Return the name and text of each file to import, and count the others by their kind."""
    if path.is_dir():
        sizes = {file: file.stat().st_size for file in sorted(path.rglob("*")) if file.is_file()}
        wanted = _wanted(path, {file: (file.name, size) for file, size in sizes.items()})
        texts = [text for file in wanted for text in read(file)[0]]
        return _readable(path, texts, [file.name for file in sizes])
    if path.name.endswith(".jsonl.zst"):
        raise InputError(f"{path} is compressed. Unpack it with `zstd -d`, and import that.")
    if path.suffix.lower() != ".zip" and not _is_zip(path):
        return _with_notes(path), Counter()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            texts = []
            for text in _unpacked(path, archive, members):
                texts.append(text)
                _check_size(path, sum(len(each) for _, each in texts))
            texts.sort()
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InputError(f"{path} is not a readable zip: {error}. Nothing was imported.") from error
    return _readable(path, texts, [member.filename for member in members])


def _with_notes(path: Path) -> list[tuple[str, str]]:
    """A `MEMORY.md` may be an index. A note in its folder then replaces the line that links it."""
    text, index = textfiles.read_text(path, inputs.MAX_IMPORT_BYTES), path.resolve()
    notes: dict[Path, None] = {}

    def taken(entry: re.Match[str]) -> str:
        with suppress(OSError, ValueError, RuntimeError):  # It may be no path at all.
            note = (index.parent / unquote(entry["note"]).replace("\\", "/")).resolve()
            if note.is_relative_to(index.parent) and note.is_file() and note != index:
                notes[note] = None
                return "" if note.stat().st_size else entry[0]
        return entry[0]

    if path.suffix.lower() == ".md":
        text = _INDEX_ENTRY.sub(taken, text)
    _check_size(path, sum(note.stat().st_size for note in notes))
    found = [(note.name, textfiles.read_text(note, inputs.MAX_IMPORT_BYTES)) for note in notes]
    return [each for each in [(path.name, text), *found] if each[1].strip() or not notes]


def _is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4"


def _unpacked(
    path: Path, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], *, nested: bool = False
) -> Iterator[tuple[str, str]]:
    named = {member: (PurePosixPath(member.filename).name, member.file_size) for member in members}
    for member in _wanted(path, named):
        with archive.open(member) as file:  # No more than it claims to hold is unpacked.
            name, size = named[member]
            if not name.lower().endswith(".zip"):
                yield name, textfiles.decode(file.read(size + 1), name)
            elif not nested:
                with zipfile.ZipFile(BytesIO(file.read(size + 1))) as inner:
                    yield from _unpacked(path, inner, inner.infolist(), nested=True)


def _wanted(path: Path, files: Mapping[T, tuple[str, int]]) -> list[T]:
    """An export's conversations or, failing those, what may be logs. Each has a name and a size."""
    exported, logs = (
        [file for file, (name, _) in files.items() if form.fullmatch(name)]
        for form in (_CONVERSATIONS, _LOG)
    )
    _check_size(path, sum(files[file][1] for file in exported or logs))
    return exported or logs


def _check_size(path: Path, size: int) -> None:
    if size > inputs.MAX_IMPORT_BYTES:
        raise InputError(f"{path} holds {size:,} bytes; the limit is {inputs.MAX_IMPORT_BYTES:,}.")


def _readable(
    path: Path, texts: list[tuple[str, str]], files: list[str]
) -> tuple[list[tuple[str, str]], Counter[str]]:
    kept = [(n, text) for n, text in texts if not _LOG.fullmatch(n) or coding_logs.reader_of(text)]
    compressed = sum(name.endswith(".jsonl.zst") for name in files)
    if compressed and not kept:
        raise InputError(f"{path} has only {_COMPRESSED}.")
    if not kept:
        raise InputError(
            f"{path} has no conversations.json, which an export would, and no log of Claude Code "
            "or Codex."
        )
    others = max(len(files) - len(kept) - compressed, 0)  # A zip inside may give several.
    return kept, Counter({"other files": others, _COMPRESSED: compressed})
