"""Which tool calls came before a message. For a user's correction, they are its cues."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langmem_ext.recall.index.columns import Columns, Rows


class CallTrail(Columns):
    """By seq, the last message with calls since the user had last spoken in that thread, or 0."""

    def __init__(self) -> None:
        super().__init__(call="i4")
        self._latest: dict[int, int] = {}

    def extend(
        self, seqs: Rows, threads: Rows, calling: NDArray[np.bool_], by_user: NDArray[np.bool_]
    ) -> None:
        """Take note of new messages, oldest first."""
        self.grow(int(seqs.max(initial=0)) + 1)
        columns = (each.tolist() for each in (seqs, threads, calling, by_user))
        for seq, thread, calls, ends_the_trail in zip(*columns, strict=True):
            if (latest := self._latest.get(thread, seq)) < seq:
                self["call"][seq] = latest
            if ends_the_trail:
                self._latest.pop(thread, None)
            elif calls:
                self._latest[thread] = seq

    def before(self, seqs: ArrayLike, most: int) -> Rows:
        """A row for each message: the seqs of the calls before it, latest first, then zeros."""
        found = [np.asarray(seqs, np.intp)]
        self.grow(int(found[0].max(initial=0)) + 1)
        while len(found) <= most:
            found.append(self["call"][found[-1]].astype(np.intp))
        return np.column_stack(found[1:])
