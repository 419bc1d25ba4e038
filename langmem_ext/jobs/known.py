"""Which of a space's memories an extractor is shown, so that it can say what a turn changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from langmem_ext.recall import likeness, query
from langmem_ext.recall.search import Searcher
from langmem_ext.recall.visibility import visible
from langmem_ext.records import Entry, Kind
from langmem_ext.storage import entries, spaces
from langmem_ext.text.sentences import sentences
from langmem_ext.text.terms import terms
from langmem_ext.writing.writer import Writer

_KINDS: tuple[Kind, ...] = ("fact", "preference", "task", "lesson", "procedure")
_FEWEST, _MOST, _MOST_PINNED, _MOST_SEARCHES = 6, 12, 12, 40
_RELATED = 0.4
_SHORT_ANSWER, _QUESTION_CHARS = 8, 200
_READ_CHARS = 6_000
_NEAR, _PER_PROPOSAL = 0.6, 3


@dataclass(frozen=True)
class Known:
    writer: Writer
    searcher: Searcher
    space_id: int

    def about(self, turn: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry]:
        """The best matches of each sentence, and the pins and profile, which a search can miss."""
        texts = list(dict.fromkeys(islice(_subjects(turn, earlier), _MOST_SEARCHES)))
        most = _MOST + 4 * sum(episode.source == "user" for episode in turn[1:])
        ranked = enumerate(self._closest(texts, most))
        found = [entry for place, (entry, alike) in ranked if place < _FEWEST or alike >= _RELATED]
        now = self.writer.clock()
        with self.writer.db.read() as conn:
            if space := spaces.by_id(conn, self.space_id):
                found += [e for e in entries.pinned(space, now)[-_MOST_PINNED:] if e.kind in _KINDS]
                found += entries.holding(space, self.writer.profile_keys, now)
        return list({entry.id: entry for entry in found}.values())

    def near(self, texts: Sequence[str], shown: Sequence[Entry]) -> list[Entry]:
        """Those that were not shown, although they are very like what is now proposed as new."""
        ids = {entry.id for entry in shown}
        found = {
            entry.id: entry
            for text in texts[:_MOST_SEARCHES]
            for entry, alike in self._closest([text], _PER_PROPOSAL)
            if entry.id not in ids and alike >= _NEAR
        }
        return list(found.values())

    def _closest(self, texts: Sequence[str], most: int) -> list[tuple[Entry, float]]:
        now = self.writer.clock()
        queries = [query.parse(text, now, self.writer.encoder) for text in texts]
        with self.writer.db.read() as conn:
            if (space := spaces.by_id(conn, self.space_id)) is None:
                return []
            with self.searcher.indexes.use(space) as index:
                allowed = visible(space, index, query.Scope(now=now, kinds=_KINDS))
                found = likeness.closest(index, allowed, queries, most)
            stored = {entry.seq: entry for entry in entries.by_seqs(space, found)}
        return [(stored[seq], alike) for seq, alike in found.items() if seq in stored]


def _subjects(turn: Sequence[Entry], earlier: Sequence[Entry]) -> Iterator[str]:
    """Each thing that the user said, a short answer with its question, and how a tool run ended."""
    for before, episode in zip([earlier[-1] if earlier else None, *turn], turn, strict=False):
        if episode.source == "user":
            parts = [episode.text[a:b] for a, b in sentences(episode.text[:_READ_CHARS])] or [
                episode.text
            ]
            if before and before.source == "agent" and len(terms(parts[0])) <= _SHORT_ANSWER:
                asked, mark, _ = before.text.rpartition("?")
                yield f"{(asked + mark or before.text)[-_QUESTION_CHARS:]} {parts[0]}"
            yield episode.text
            yield from (part for part in parts if terms(part))
    if turn[-1].source != "user" and any(episode.source == "tool" for episode in turn):
        yield turn[-1].text
