"""The extraction job: show an extractor one turn, and store what survives the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langmem_ext.errors import WriteError
from langmem_ext.recall import query
from langmem_ext.recall.index import indexing
from langmem_ext.recall.search import Searcher
from langmem_ext.records import Entry, Kind, Proposal
from langmem_ext.storage import entries, jobs, sightings, spaces
from langmem_ext.storage.jobs import Job
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing import pins
from langmem_ext.writing.extraction import proposals
from langmem_ext.writing.extraction.extractor import Extractor, Turn, as_message
from langmem_ext.writing.writer import Target, Writer

_KNOWN = 12
_KNOWN_KINDS: tuple[Kind, ...] = ("fact", "preference", "task", "lesson", "procedure")
_EARLIER = 3


@dataclass(frozen=True)
class Learner:
    writer: Writer
    searcher: Searcher
    extractor: Extractor

    def __call__(self, job: Job) -> None:
        writer = self.writer
        with writer.db.read() as conn:
            if (space := spaces.by_id(conn, job.space_id)) is None:
                return
            turn = entries.episodes(space, job.thread_id, job.first_seq, job.last_seq)
            earlier = _earlier(space, job)
        drafts = self._extract(job, turn, earlier) if turn else []
        prepared = indexing.prepare(drafts, writer.encoder)
        missed = self._missed(turn, drafts) if writer.auto_pin else []

        with writer.change(
            Target(space_id=job.space_id, member=job.writer), "extraction"
        ) as change:
            if not jobs.finish(change.space.conn, job):
                return
            now = entries.episodes(change.space, job.thread_id, job.first_seq, job.last_seq)
            # A message may have been edited or forgotten while the model was reading it.
            texts = {episode.id: episode.text for episode in now}
            outside = [episode.text for episode in now if episode.source == "tool"]
            for entry, found in zip(drafts, prepared, strict=True):
                still_said = (entry.quote or "") in texts.get(entry.derived_from[0], "")
                if still_said and (not entry.target or entries.get(change.space, entry.target)):
                    change.learn(entry, found, outside)
                elif still_said and entry.verdict in ("changes", "conflicts"):
                    change.learn(replace(entry, verdict="new", target=None), found, outside)
            pins.apply(
                change,
                [n for n in missed if n.draft.text in texts.get(n.draft.derived_from[0], "")],
            )
            if not writer.keep_transcript:
                entries.remove(change.space, now)

    def _missed(self, turn: Sequence[Entry], drafts: Sequence[Entry]) -> list[pins.Noticed]:
        """The constraints that the extractor left out. It may be weak, or have another job."""
        said = [
            episode for episode in turn if episode.source == "user" and episode.status == "active"
        ]
        prepared = indexing.prepare(said, self.writer.encoder)
        found = (
            n for pair in zip(said, prepared, strict=True) for n in pins.notice(self.writer, *pair)
        )
        quotes = [draft.quote for draft in drafts if draft.quote]
        return [n for n in found if not any(q in n.draft.text or n.draft.text in q for q in quotes)]

    def _extract(self, job: Job, turn: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry]:
        known = self._known(job, turn)
        proposed = self.extractor(
            Turn(
                messages=[as_message(episode) for episode in turn],
                known=[entry.public() for entry in known],
                earlier=[as_message(episode) for episode in earlier],
            )
        )
        if not isinstance(proposed, list | tuple) or not all(
            isinstance(p, Proposal) for p in proposed
        ):
            raise WriteError("An extractor must return a list of Proposal.")
        with self.writer.db.read() as conn:
            if space := spaces.by_id(conn, job.space_id):  # An extractor may know of other records.
                named = entries.by_ids(
                    space, {p.target for p in proposed if isinstance(p.target, str)}
                )
                known += [entry for entry in named if entry.kind != "episode"]
        drafts = proposals.vet(proposed, turn, known, self.writer.clock(), self.writer.masker)
        if self.writer.auto_pin:
            return drafts
        return [replace(entry, pinned=False, auto_pinned=False) for entry in drafts]

    def _known(self, job: Job, turn: Sequence[Entry]) -> list[Entry]:
        """The memories most like the turn, and the pinned ones, which similarity can miss."""
        now = self.writer.clock()
        said = [episode for episode in turn if episode.source == "user"] or turn
        parsed = query.parse(
            " ".join(e.text for e in said), turn[0].valid_from, self.writer.encoder
        )
        with self.writer.db.read() as conn:
            if (space := spaces.by_id(conn, job.space_id)) is None:
                return []
            scope = query.Scope(now=now, kinds=_KNOWN_KINDS)
            found = [hit.entry for hit in self.searcher.search([space], parsed, scope, _KNOWN)]
            found += [e for e in entries.pinned(space, now)[-_KNOWN:] if e.kind in _KNOWN_KINDS]
        return list({entry.id: entry for entry in found}.values())


def _earlier(space: StoredSpace, job: Job) -> list[Entry]:
    seqs = [
        seen.seq for seen in sightings.of_thread(space, job.thread_id) if seen.seq < job.first_seq
    ]
    return entries.episodes(space, job.thread_id, seqs[-_EARLIER:][0], seqs[-1]) if seqs else []
