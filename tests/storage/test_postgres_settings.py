"""Servers that are set up otherwise than by default."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote
from uuid import uuid4

import psycopg
import pytest

from langmem_ext import Memory, StorageError
from langmem_ext.storage import engines, schema


def database(postgres, options=""):
    postgres.execute(f"CREATE DATABASE {(name := f'test_{uuid4().hex}')} {options}")
    return name, postgres.url.removesuffix("postgres") + name


def test_writers_do_not_inherit_a_stricter_isolation_level(postgres):
    name, url = database(postgres)
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")

    with Memory(url) as memory, ThreadPoolExecutor(6) as pool:
        list(pool.map(memory.user("ana").remember, [f"Fact {n}" for n in range(24)]))

        assert len(memory.user("ana").records()) == 24


def test_a_sockets_folder_may_be_percent_encoded(postgres):
    socket = f"{quote(str(postgres._folder), safe='')}:{postgres.port}"

    with Memory(f"postgresql://tester@{socket}/{database(postgres)[0]}") as memory:
        assert memory.user("ana").remember("Likes tea").text == "Likes tea"


def test_an_encoding_that_cannot_hold_every_language_is_named(postgres):
    _, url = database(postgres, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")

    with pytest.raises(StorageError, match="encoding is LATIN1"):
        Memory(url)


def test_a_lock_that_is_never_released_ends_in_an_error(postgres, monkeypatch):
    _, url = database(postgres)
    with Memory(url) as memory, psycopg.connect(url) as other:
        memory.user("ana").remember("Likes tea")
        monkeypatch.setattr(engines, "BUSY_SECONDS", 1)
        other.execute(f"SELECT * FROM {schema.spaces.name} FOR UPDATE")

        with pytest.raises(StorageError, match="lock timeout"):
            memory.user("ana").remember("Likes coffee")
