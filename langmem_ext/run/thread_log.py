"""What the database has logged of one thread, and which of its rows is which message."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from langmem_ext.run.lines import Line
from langmem_ext.run.places import Place
from langmem_ext.storage import entries, origins, spaces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.origins import Origin
from langmem_ext.storage.sightings import Sighting
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text.secrets.labelled import if_about_one


class ThreadLog:
    """The rows of each space where the user has written, and others' once searched for."""

    def __init__(self, place: Place, thread_id: str) -> None:
        self.place, self.thread_id = place, thread_id
        self.spaces = {s.id: s for s in (place.user, place.own, place.space) if s}
        self.version = place.space.version
        """That of the place's space, up to which its rows are known."""
        self.after = 0
        """The place's own rows up to this seq have not been read."""
        self._clear()

    def load(self, conn: Connection, after: int = 0) -> None:
        place, self.after = self.place, after
        self._clear()
        self._add(conn, origins.of_thread(conn, place.space.id, place.user, self.thread_id, after))

    def add(self, rows: Iterable[Origin]) -> None:
        for row in rows:
            if (row.space_id, row.seq) not in self._rows:
                self._rows[row.space_id, row.seq] = row
                self._by_id[row.message_id].append(row)
                self._by_words[row.space_id][row.digest].append(row)

    def drop(self, rows: Collection[Origin]) -> None:
        for row in rows:
            if self._rows.pop((row.space_id, row.seq), None):
                self._by_id[row.message_id].remove(row)
                self._by_words[row.space_id][row.digest].remove(row)

    @property
    def rows(self) -> list[Origin]:
        """Of this thread."""
        return [row for row in self._rows.values() if row.thread_id == self.thread_id]

    @property
    def is_plain(self) -> bool:
        """Whether all that is logged was stored, whole, in the place's space."""
        here = self.place.space.id
        return not any(r.space_id != here or r.fate or r.borrowed for r in self._rows.values())

    @property
    def last_seq(self) -> int:
        here = (row.seq for row in self.rows if row.space_id == self.place.space.id)
        return max(here, default=self.after)

    @property
    def stored(self) -> list[Sighting]:
        """The thread's current branch, as the place's space has it."""
        here = (r for r in self.rows if r.space_id == self.place.space.id)
        return sorted(sighting(row) for row in here if not row.fate and not row.abandoned)

    def last_question(self, conn: Connection) -> str | None:
        """What the agent said last if it asked for a secret, for a host that sends only news."""
        space = spaces.on(conn, self.place.space)
        last = entries.by_seqs(space, [seen.seq for seen in self.stored[-1:]])
        asked = last and last[0].source == "agent" and if_about_one(last[0].text)
        return last[0].text if asked else None

    def by_id(self, line: Line) -> list[Origin]:
        """The rows of its id: those of its present text, or else those of its earlier ones."""
        rows = self._by_id.get(line.said.id, []) if line.said and line.said.id else []
        return [row for row in rows if self.says(row, line)] or list(rows)

    def by_words(self, line: Line) -> list[Origin]:
        found: list[Origin] = []
        for space_id, logged in self._by_words.items():
            digests = line.digests(self.spaces[space_id].secret)
            found += next((logged[digest] for digest in digests if logged.get(digest)), ())
        return found

    def says(self, row: Origin, line: Line) -> bool:
        return row.digest in line.digests(self.spaces[row.space_id].secret)

    def search_others(self, conn: Connection) -> None:
        """Add what other users have logged of the thread."""
        self._add(conn, origins.of_anyone(conn, self.place.space.key.tenant, self.thread_id))

    def search_other_threads(
        self, conn: Connection, unknown: Sequence[Line], *, named: bool
    ) -> None:
        """Add the rows that these messages have under another thread's id, as copied ones do.

        In a `named` thread, words alone tell only what must stay out of here, unless all that the
        user says in these messages is known.
        """
        place = self.place
        copied = by_id_anywhere(conn, unknown, self.thread_id, self.spaces)
        self.add(r for r in copied if self.spaces[r.space_id].key.tenant == place.space.key.tenant)
        spoken = [line for line in unknown if line.is_human and not self.by_id(line)]
        rows, unheard = [], spoken
        for space in spaces.of_user(conn, place.user.key) if place.user and spoken else ():
            digests = {digest for line in spoken for digest in line.digests(space.secret)}
            self.spaces.setdefault(space.id, space)
            rows += origins.with_digests(space, digests)
            found = {row.digest for row in rows}
            unheard = [line for line in unheard if found.isdisjoint(line.digests(space.secret))]
        self.add(row for row in rows if not (named and unheard and place.admits(row)))

    def _clear(self) -> None:
        self._rows: dict[tuple[int, int], Origin] = {}
        self._by_id: dict[str | None, list[Origin]] = defaultdict(list)
        self._by_words: dict[int, dict[int, list[Origin]]] = defaultdict(lambda: defaultdict(list))

    def _add(self, conn: Connection, rows: Sequence[Origin]) -> None:
        self.spaces |= spaces.by_ids(conn, {row.space_id for row in rows} - self.spaces.keys())
        self.add(rows)


def sighting(row: Origin) -> Sighting:
    return Sighting(row.seq, row.message_id, row.digest, row.at)


def by_id_anywhere(
    conn: Connection, lines: Sequence[Line], thread_id: str | None, known: dict[int, StoredSpace]
) -> list[Origin]:
    """In any tenant. A host may reuse ids, so in another thread the words must agree too.

    The rows' spaces are added to `known`.
    """
    named = {line.said.id: line for line in lines if line.said and line.said.id}
    rows = origins.with_ids(conn, named.keys())
    known |= spaces.by_ids(conn, {row.space_id for row in rows} - known.keys())
    here = [row for row in rows if row.thread_id == thread_id]
    elsewhere = named.keys() - {row.message_id for row in here}
    return here + [
        row
        for row in rows
        if row.message_id in elsewhere
        and row.digest in named[row.message_id].digests(known[row.space_id].secret)
    ]
