import sqlite3
from contextlib import closing

import pytest

from langmem_ext import Memory
from tests.helpers import finish, python, texts

pytestmark = pytest.mark.extended

WRITER = """
import itertools, sys
from langmem_ext import Memory
ana = Memory(sys.argv[1]).user("ana")
for n in itertools.count():
    ana.remember(f"note {sys.argv[2]}.{n}")
    print(f"note {sys.argv[2]}.{n}", flush=True)
"""

FILLS_THE_DISK = """
import itertools, resource, signal, sys
from langmem_ext import Memory, StorageError
ana = Memory(sys.argv[1]).user("ana")
ana.recall("load the encoder")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
try:
    for n in itertools.count():
        print(ana.remember(f"note {n}").text)
except StorageError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    print(ana.remember("room again").text)
"""


def survivors(path):
    with closing(sqlite3.connect(path)) as conn:
        assert conn.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with Memory(path) as memory:
        return set(texts(memory.user("ana").records()))


def test_no_acknowledged_write_is_lost_to_a_kill(tmp_path):
    acknowledged = set()
    for round_ in range(3):
        with python(WRITER, tmp_path / "a.db", round_) as writer:
            acknowledged |= {writer.stdout.readline().strip() for _ in range(5 + 7 * round_)}
            writer.kill()

    assert len(acknowledged) == 36
    assert acknowledged <= survivors(tmp_path / "a.db")


def test_a_full_disk_is_an_error_that_loses_nothing_and_passes(tmp_path):
    acknowledged = finish(python(FILLS_THE_DISK, tmp_path / "a.db")).splitlines()

    assert len(acknowledged) > 2
    assert acknowledged[-1] == "room again"
    assert set(acknowledged) == survivors(tmp_path / "a.db")
