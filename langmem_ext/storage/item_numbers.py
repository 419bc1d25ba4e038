"""Numbering each write of a store item, so that an index can read only what is new.

A writer holds its counter until it commits, so a counter's numbers become visible in order.
Namespaces are spread over several counters, so that writers seldom wait for each other.
"""

import zlib
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select, update

from langmem_ext.storage import keys
from langmem_ext.storage.keys import Key
from langmem_ext.storage.schema import item_counters
from langmem_ext.storage.statements import insert_new

_COUNTERS, _BITS = 32, 48
_c = item_counters.c
_LATEST = select(_c.id, _c.last).order_by(_c.id)
_TAKE = (
    update(item_counters)
    .where(_c.id == bindparam("counter"))
    .values(last=_c.last + bindparam("count"))
    .returning(_c.last)
)


def take(conn: Connection, namespaces: Sequence[Key]) -> list[int]:
    """A new number for each. Take all of a transaction's at once, or after `hold_all`."""
    counters = [zlib.crc32(keys.stored(name).encode()) % _COUNTERS for name in namespaces]
    wanted = sorted(Counter(counters).items())
    taken = {counter: iter(reserve(conn, count, counter)) for counter, count in wanted}
    return [next(taken[counter]) for counter in counters]


def reserve(conn: Connection, count: int, counter: int = 0) -> range:
    """So many new numbers from one counter. An index follows an item on any of them."""
    while (last := conn.scalar(_TAKE, {"counter": counter, "count": count})) is None:
        insert_new(conn, item_counters, [{"id": counter, "last": before_first(counter)}])
    return range(last - count + 1, last + 1)


def hold_all(conn: Connection) -> None:
    conn.execute(_LATEST.with_for_update())


def latest(conn: Connection) -> dict[int, int]:
    """Each counter's last number."""
    return dict(conn.execute(_LATEST).all())


def before_first(counter: int) -> int:
    return counter << _BITS
