"""Turning a path or a URL into a SQLAlchemy engine."""

import os
import re
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, NullPool, QueuePool, create_engine

from langmem_ext.errors import InputError, StorageError

BUSY_SECONDS = 60
_URL = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?://")
_KEYWORDS = re.compile(
    r"(?:\s*\w+\s*=.*?\s)??\s*(?:host|hostaddr|dbname|user|password|service)\s*=", re.DOTALL
)
_POOLING: Any = {"poolclass": QueuePool, "pool_use_lifo": True, "hide_parameters": True}


def is_postgres(url: str) -> bool:
    return bool(_URL.match(url) or _KEYWORDS.match(url))


def sqlite_path(url: str) -> Path:
    path = url.removeprefix("sqlite:///")
    if not path or "://" in path or "\0" in path or re.search(r"(?i)\b(?:password|pwd) *=", path):
        raise InputError("The database must be a file's path or a postgresql:// URL.")
    return Path(path).expanduser().absolute()


def create_private(path: Path) -> None:
    """Make a new file readable by its owner alone. SQLite gives its log the same mode."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        if not path.is_file():
            raise StorageError(f"{path} is not a file. Give the database a file's path.") from None
    except OSError as error:
        raise StorageError(f"Cannot create {path}: {error.strerror}.") from error


def sqlite_probe(path: Path) -> Engine:
    """An engine that leaves the file as it is, for finding out whose it is."""
    # Closing a writable connection folds a log into the file; a read-only one leaves a log behind.
    mode = "ro" if Path(f"{path}-wal").exists() else "rw"
    uri = f"{path.as_uri()}?mode={mode}"
    return create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS),
        poolclass=NullPool,
    )


def sqlite_engine(path: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw",
            uri=True,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.executescript(
            "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA journal_size_limit=16000000"
        )
        return connection

    return create_engine("sqlite://", creator=connect, pool_size=8, max_overflow=-1, **_POOLING)


def postgres_engine(url: str) -> tuple[Engine, str]:
    """Takes any form that libpq does, and ignores a driver's name. Also gives a name to show."""
    try:
        import psycopg

        from langmem_ext.storage import postgres
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs psycopg: install langmem-ext with its `postgres` extra."
        ) from error
    try:
        named = psycopg.conninfo.conninfo_to_dict(_URL.sub("postgresql://", url.strip(), count=1))
        given = {"connect_timeout": "10"} | {key: str(value) for key, value in named.items()}
        settings = psycopg.conninfo.make_conninfo("", **given)
    except (ValueError, psycopg.ProgrammingError):
        raise InputError(
            "Give PostgreSQL as postgresql://user@host:port/name or as 'host=… dbname=…', with "
            "only the options that libpq knows."
        ) from None
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: postgres.connect(settings),
        pool_size=5,
        max_overflow=10,
        pool_timeout=BUSY_SECONDS,
        **_POOLING,
    )
    postgres.install(engine)
    user, host, port, name = (given.get(key, "") for key in ("user", "host", "port", "dbname"))
    return engine, f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{name}"
