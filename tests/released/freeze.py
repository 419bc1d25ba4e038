"""Freeze a release: `python -m tests.released.freeze FOLDER`, in a checkout of that release.

The folder gets one life as a SQLite dump, a PostgreSQL dump and an export, with what each database
read back. Never freeze a release again.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from langmem_ext import Memory
from tests.helpers import ANA
from tests.released import contents
from tests.servers import Postgres, find_program


def freeze(folder):
    def write(name, text):
        (folder / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    def output(*command):
        return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout

    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        path = f"{scratch}/life.db"
        for name, url in (("sqlite", path), ("postgres", server.url)):
            contents.live(url)
            with Memory(url, clock=lambda: contents.END) as memory:
                write(f"{name}.json", json.dumps(contents.read(memory)))
        with closing(sqlite3.connect(path)) as conn:
            write("sqlite.sql", "\n".join(conn.iterdump()))
        dump = output(find_program("pg_dump"), "--inserts", "--no-owner", server.url)
        # Without its settings and its schema's name, the dump loads into any schema.
        skipped = ("SET ", "SELECT pg_catalog.set_config", "\\", "--")
        statements = (line for line in dump.split("\n") if not line.startswith(skipped))
        write("postgres.sql", "\n".join(statements).replace("public.", ""))
        command = (sys.executable, "-m", "langmem_ext.cli", "export", "--db", path, "--user", ANA)
        write("export.jsonl", output(*command))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
