"""The files of an export: one file, a zip of them, or the folder that it unpacks to."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from langmem_ext.errors import InputError
from langmem_ext.support import inputs
from langmem_ext.text import textfiles

_CONVERSATIONS = re.compile(r"conversations(?:-\d+)?\.json")


def read(path: Path) -> tuple[list[tuple[str, str]], int]:
    """The name and text of each file to import, and how many others there are."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        wanted = [file for file in files if _CONVERSATIONS.fullmatch(file.name)]
        _check(path, [file.stat().st_size for file in wanted])
        texts = [(f.name, textfiles.read_text(f, inputs.MAX_IMPORT_BYTES)) for f in wanted]
        return texts, len(files) - len(wanted)
    if path.suffix.lower() != ".zip" and not _is_zip(path):
        return [(path.name, textfiles.read_text(path, inputs.MAX_IMPORT_BYTES))], 0
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            texts = sorted(_unpacked(path, archive, members))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
        raise InputError(f"{path} is not a readable zip: {error}. Nothing was imported.") from error
    return texts, len(members) - len(texts)


def _is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4"


def _unpacked(
    path: Path, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]
) -> Iterator[tuple[str, str]]:
    wanted = [m for m in members if _CONVERSATIONS.fullmatch(PurePosixPath(m.filename).name)]
    _check(path, [member.file_size for member in wanted])
    for member in wanted:
        with archive.open(member) as file:  # No more than it claims to hold is unpacked.
            name = PurePosixPath(member.filename).name
            yield name, textfiles.decode(file.read(member.file_size + 1), name)


def _check(path: Path, sizes: list[int]) -> None:
    if not sizes:
        raise InputError(f"{path} has no conversations.json, which an export would.")
    if sum(sizes) > inputs.MAX_IMPORT_BYTES:
        raise InputError(
            f"{path} holds {sum(sizes):,} bytes; the limit is {inputs.MAX_IMPORT_BYTES:,}."
        )
