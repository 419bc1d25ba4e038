"""Getting erased bytes out of a SQLite file: at once, or when it is next left alone.

The file counts the deletions that call for it, and how many of them a rewrite has covered.
PostgreSQL's files are its own business, so there none of this does anything.
"""

import math
import time
from pathlib import Path

from langmem_ext.errors import WriteError
from langmem_ext.storage import settings
from langmem_ext.storage.database import Connection, Database
from langmem_ext.support.patience import until_true

QUIET_SECONDS = 5.0
LONGEST_DELAY = 600.0
_CLAIM_SECONDS = 120


def now(db: Database) -> None:
    """Unless nothing has been deleted since the last time."""
    with db.read() as conn:
        deletions, scrubbed = _count(conn, "deletions"), _count(conn, "scrubbed")
    if db.path and deletions > scrubbed:
        db.rewrite()
        with db.write() as conn:
            settings.put(conn, "scrubbed", str(max(deletions, _count(conn, "scrubbed"))))
            settings.put(conn, "scrub_claimed", "")
            if _count(conn, "scrub_through") <= deletions:
                settings.put(conn, "scrub_by", "")
        db.truncate_log()


def later(conn: Connection, longest_delay: float | None = None) -> int:
    """Owe a rewrite for the deletions so far, and return their count, for `wait`."""
    deletions = _count(conn, "deletions")
    if conn.dialect.name != "sqlite" or deletions <= _count(conn, "scrubbed"):
        return 0
    settings.put(conn, "scrub_through", str(deletions))
    owed_by = float(settings.get(conn, "scrub_by") or math.inf)
    settings.put(
        conn, "scrub_by", str(min(owed_by, time.time() + (longest_delay or LONGEST_DELAY)))
    )
    return deletions


def when_quiet(conn: Connection) -> None:
    """Owe a rewrite that never holds up a busy file. SQLite has zeroed the rows themselves."""
    settings.note_deletion(conn)
    later(conn, math.inf)


def is_owed(conn: Connection) -> bool:
    return bool(settings.get(conn, "scrub_by"))


def if_due(db: Database) -> float | None:
    """Do the rewrite that is owed, or else return the seconds after which to ask again."""
    with db.read() as conn:
        deadline = db.path and settings.get(conn, "scrub_by")
    if not deadline:
        return None
    log = Path(f"{db.path}-wal")
    written = log.stat().st_mtime if log.exists() else 0
    if (left := min(written + QUIET_SECONDS, float(deadline)) - time.time()) > 0:
        return min(left, QUIET_SECONDS)
    with db.write() as conn:  # Several processes may find the file quiet at once.
        if not is_owed(conn) or _count(conn, "scrub_claimed") > time.time() - _CLAIM_SECONDS:
            return QUIET_SECONDS
        settings.put(conn, "scrub_claimed", str(int(time.time())))
    now(db)
    return 0


def wait(db: Database, deletions: int, timeout: float | None) -> None:
    def is_done() -> bool:
        with db.read() as conn:
            return _count(conn, "scrubbed") >= deletions

    if deletions and not until_true(is_done, math.inf if timeout is None else timeout, 0.05):
        raise WriteError(
            f"The rows are deleted, but {db.name} has not been rewritten yet. Wait longer, or "
            "call flush() to do it now."
        )


def _count(conn: Connection, name: str) -> int:
    return int(settings.get(conn, name) or 0)
