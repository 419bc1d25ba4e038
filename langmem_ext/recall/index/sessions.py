"""Which passage follows which: each thread's are chained, with a new session after a long pause."""

import numpy as np
from numpy.typing import NDArray

from langmem_ext.recall.index.columns import Columns, Rows

DAY = 86_400_000_000
_GAP = DAY // 4


class Sessions(Columns):
    """Has a row for each session, and keeps `previous`, `next`, `session` and `turn` of passages.

    A passage with nothing before or after it points at itself.
    """

    def __init__(self, passages: Columns) -> None:
        super().__init__(length="f4", rows="i4", last="i4")
        self._passages = passages
        self._latest: dict[int, tuple[int, int]] = {}
        """For each thread, its latest session and the time of its last message."""

    @property
    def nbytes(self) -> int:
        return super().nbytes + 200 * len(self._latest)

    def extend(self, rows: Rows, threads: NDArray[np.int32], times: NDArray[np.int64]) -> None:
        """Put new passages at the ends of their threads. One of thread 0 stands alone."""
        ends: dict[int, tuple[int, int]] = {}
        links, count = [], len(self)
        for row, thread, at in zip(rows.tolist(), threads.tolist(), times.tolist(), strict=True):
            session, then = self._latest.get(thread, (None, at))
            if session is None or not thread or abs(at - then) > _GAP:
                session, previous, turn = count, row, 0
                count += 1
            else:
                previous, turn = ends.get(session) or (self["last"][session], self["rows"][session])
            links.append((previous if turn else row, session, turn))
            self._latest[thread], ends[session] = (session, at), (row, turn + 1)
        passages = self._passages
        previous, sessions, passages["turn"][rows] = np.array(links).T
        passages["previous"][rows], passages["session"][rows] = previous, sessions
        passages["next"][rows] = rows
        passages["next"][previous[previous != rows]] = rows[previous != rows]
        self.grow(count)
        self["last"][list(ends)], self["rows"][list(ends)] = np.array(list(ends.values())).T
        np.add.at(self["length"], sessions, passages["length"][rows].astype(np.float32))

    def rechain(self, sessions: NDArray[np.int32]) -> None:
        """After passages were removed from these sessions, or put into them."""
        passages = self._passages
        rows = np.flatnonzero(np.isin(passages["session"], sessions) & passages["live"])
        rows = rows[np.lexsort((passages["id"][rows], passages["session"][rows]))]
        owners = passages["session"][rows]
        opens, closes = owners != np.append(-1, owners[:-1]), owners != np.append(owners[1:], -1)
        passages["previous"][rows] = np.where(opens, rows, np.roll(rows, 1))
        passages["next"][rows] = np.where(closes, rows, np.roll(rows, -1))
        places = np.arange(len(rows))
        passages["turn"][rows] = places - np.maximum.accumulate(places * opens)
        self["length"][sessions] = self["rows"][sessions] = 0
        np.add.at(self["length"], owners, passages["length"][rows].astype(np.float32))
        self["last"][owners[closes]] = rows[closes]
        self["rows"][owners[closes]] = passages["turn"][rows[closes]] + 1
