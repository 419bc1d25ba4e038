import gc
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

import pytest
import tiktoken
from hypothesis import HealthCheck, settings

from langmem_ext import Memory
from langmem_ext.reader.reader import Reader
from langmem_ext.text.tokens import default_counter
from tests.servers import Postgres, find_program

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What starts a PostgreSQL server is left to `make test-extended`."""
    for item in items:
        parameters = getattr(item, "callspec", None) and item.callspec.params
        if "postgres" in item.fixturenames or (parameters and parameters.get("url") == "postgres"):
            item.add_marker("extended")


def pytest_collection_finish():
    """Otherwise each full collection walks every library that the tests have imported."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def reader_is_downloaded():
    """A turn waits only a few seconds for that, and then goes by keyword."""
    Reader().load(patience=300)


class Clock:
    def __init__(self):
        self.now = datetime(2026, 7, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture(scope="session")
def require():
    """Find a program. Without it a test is skipped, but CI installs them all and must run it."""

    def found(name):
        if path := find_program(name):
            return path
        stop = pytest.fail if os.environ.get("LANGMEM_EXT_REQUIRE_SERVERS") else pytest.skip
        return stop(f"{name} is not installed")

    return found


@pytest.fixture(scope="session")
def postgres(require):
    require("pg_ctl")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "agent.db")
    return request.getfixturevalue("postgres").new_url()


@pytest.fixture
def new_url(url, request, tmp_path):
    """Makes the URL of another empty database, of the same kind as the test's."""
    if url.endswith(".db"):
        return lambda: str(tmp_path / f"{uuid4()}.db")
    return request.getfixturevalue("postgres").new_url


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def lay_out(tmp_path_factory):
    """Makes an empty SQLite database by copying one, which is quicker than creating its tables."""
    Memory(template := tmp_path_factory.mktemp("template") / "empty.db").close()

    def copy(path):
        if str(path).endswith(".db") and not Path(path).exists():
            shutil.copy(template, path)
            with closing(sqlite3.connect(path)) as connection, connection:
                renew = "UPDATE lm_settings SET value = ? WHERE name = 'identity'"
                connection.execute(renew, [uuid4().hex])
        return path

    return copy


@pytest.fixture
def open_memory(url, clock, lay_out):
    """Open the test's database, as often as needed and with any options."""
    opened = []

    def open_one(**options):
        opened.append(Memory(lay_out(url), **{"clock": clock, **options}))
        return opened[-1]

    yield open_one
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def ana(memory):
    return memory.user("ana@example.com")


@pytest.fixture
def local(tmp_path, clock, lay_out):
    """A memory on SQLite alone, for behaviour in which the database plays no part."""
    with Memory(lay_out(tmp_path / "local.db"), clock=clock) as memory:
        yield memory


@pytest.fixture
def exact(request):
    """tiktoken's own count, for the tests that are marked `vocabulary`."""
    assert request.node.get_closest_marker("vocabulary")
    if isinstance(default_counter(), partial):
        stop = pytest.fail if os.environ.get("LANGMEM_EXT_REQUIRE_VOCABULARY") else pytest.skip
        stop("tiktoken's vocabulary is unavailable")
    encoding = tiktoken.get_encoding("o200k_base")
    return lambda text: len(encoding.encode(text, disallowed_special=()))
