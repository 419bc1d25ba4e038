"""Removing the files that earlier formats kept outside the database."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def remove_embedded_chroma(database: Path | None, identity: str) -> None:
    """Its files could hold any text that had been in the process, and the database has its vectors.

    This is done on every machine that opens the database, as each had a copy.
    """
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    folder = Path(f"{database}.chroma") if database else caches / "langmem-ext" / identity
    with suppress(OSError):
        if (folder / "last-write").exists() or (folder / "lock").exists():
            shutil.rmtree(folder)
