"""The files of an export: one file, a zip of them, or the folder that it unpacks to."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeVar

from langmem_ext.errors import InputError
from langmem_ext.exchange import coding_logs
from langmem_ext.support import inputs
from langmem_ext.text import textfiles

_CONVERSATIONS = re.compile(r"conversations(?:-\d+)?\.json")
_LOG = re.compile(r"[^.].*\.jsonl")
T = TypeVar("T")


def read(path: Path) -> tuple[list[tuple[str, str]], int]:
    """The name and text of each file to import, and how many others there are."""
    if path.is_dir():
        sizes = {file: file.stat().st_size for file in sorted(path.rglob("*")) if file.is_file()}
        wanted = _wanted(path, {file: (file.name, size) for file, size in sizes.items()})
        texts = [(f.name, textfiles.read_text(f, inputs.MAX_IMPORT_BYTES)) for f in wanted]
        return _readable(path, texts, len(sizes))
    if path.suffix.lower() != ".zip" and not _is_zip(path):
        return [(path.name, textfiles.read_text(path, inputs.MAX_IMPORT_BYTES))], 0
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            texts = sorted(_unpacked(path, archive, members))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InputError(f"{path} is not a readable zip: {error}. Nothing was imported.") from error
    return _readable(path, texts, len(members))


def _is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4"


def _unpacked(
    path: Path, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> Iterator[tuple[str, str]]:
    named = {member: (PurePosixPath(member.filename).name, member.file_size) for member in members}
    for member in _wanted(path, named):
        with archive.open(member) as file:  # No more than it claims to hold is unpacked.
            name, size = named[member]
            yield name, textfiles.decode(file.read(size + 1), name)


def _wanted(path: Path, files: Mapping[T, tuple[str, int]]) -> list[T]:
    """An export's conversations or, failing those, what may be logs. Each has a name and a size."""
    exported, logs = (
        [file for file, (name, _) in files.items() if form.fullmatch(name)]
        for form in (_CONVERSATIONS, _LOG)
    )
    if (size := sum(files[file][1] for file in exported or logs)) > inputs.MAX_IMPORT_BYTES:
        raise InputError(f"{path} holds {size:,} bytes; the limit is {inputs.MAX_IMPORT_BYTES:,}.")
    return exported or logs


def _readable(
    path: Path, texts: list[tuple[str, str]], files: int
) -> tuple[list[tuple[str, str]], int]:
    kept = [(n, text) for n, text in texts if not _LOG.fullmatch(n) or coding_logs.reader_of(text)]
    if not kept:
        raise InputError(
            f"{path} has no conversations.json, which an export would, and no log of Claude Code "
            "or Codex."
        )
    return kept, files - len(kept)
