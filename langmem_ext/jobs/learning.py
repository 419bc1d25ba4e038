"""The extraction job: show an extractor one turn, and store what survives the checks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from langmem_ext.errors import WriteError
from langmem_ext.jobs.known import Known
from langmem_ext.reader.context import Context
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.recall.index import indexing
from langmem_ext.recall.search import Searcher
from langmem_ext.records import Entry, Proposal
from langmem_ext.storage import entries, jobs, passages, sightings, spaces, withheld
from langmem_ext.storage.jobs import Job
from langmem_ext.storage.passages import Passage
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.writing import pins, retractions
from langmem_ext.writing.extraction import proposals, screening
from langmem_ext.writing.extraction.extractor import Extractor, ModelExtractor, Turn, as_message
from langmem_ext.writing.writer import Target, Writer

_EARLIER = 3
_BATCH_MESSAGES = 20


@dataclass(frozen=True)
class Learner:
    writer: Writer
    searcher: Searcher
    extractor: Extractor

    @property
    def costs(self) -> bool:
        """A model's calls are spared. A host's own extractor sees every turn, one at a time."""
        return isinstance(self.extractor, ModelExtractor)

    def __call__(self, job: Job) -> None:
        writer = self.writer
        if self.costs:
            with writer.db.write() as conn:
                job = jobs.absorb(conn, job, _BATCH_MESSAGES)
        with writer.db.read() as conn:
            if (space := spaces.by_id(conn, job.space_id)) is None:
                return
            turn = entries.episodes(space, job.thread_id, job.first_seq, job.last_seq)
            earlier = _earlier(space, job)
            stored = passages.of_records(space, [episode.seq for episode in turn])
        said = self._read(turn, earlier, stored)
        idle = self.costs and screening.is_idle(turn, earlier, said, writer.encoder.reader)
        drafts = self._extract(job, turn, earlier) if turn and not idle else []
        prepared = indexing.prepare(drafts, writer.encoder)
        heard = [e for e in turn if e.source == "user" and e.status == "active"]
        noticed = {e.id: pins.notice(writer, e, said[e.seq]) for e in heard}

        with writer.change(
            Target(space_id=job.space_id, member=job.writer), "extraction"
        ) as change:
            if not jobs.finish(change.space.conn, job):
                return
            now = entries.episodes(change.space, job.thread_id, job.first_seq, job.last_seq)
            # A message may have been edited or forgotten while the model was reading it.
            hide = withheld.of_space(change.space).hide
            texts = {e.id: hide(e.text, e.source) if e.source == "user" else e.text for e in now}
            outside = [episode.text for episode in now if episode.source == "tool"]
            for entry, found in zip(drafts, prepared, strict=True):
                still_said = (entry.quote or "") in texts.get(entry.derived_from[0], "")
                if still_said and (not entry.target or entries.get(change.space, entry.target)):
                    change.learn(entry, found, outside)
                elif still_said and entry.verdict in ("changes", "conflicts"):
                    change.learn(replace(entry, verdict="new", target=None), found, outside)
            for episode in (episode for episode in heard if episode.id in texts):
                with suppress(NoReaderError):  # Its pin may be younger than the message.
                    retractions.lift_pins(change, episode, said[episode.seq])
                # The extractor may be weak, or have another job, so constraints are pinned anyway.
                still = (pin for pin in noticed[episode.id] if pin.draft.text in texts[episode.id])
                pins.apply(change, still, besides=drafts)
            if not writer.keep_transcript:
                entries.discard(change.space, now)

    def _read(
        self, turn: Sequence[Entry], earlier: Sequence[Entry], stored: Mapping[int, list[Passage]]
    ) -> dict[int, list[Passage]]:
        """By seq, each message's passages. Those of an import may not have been read yet."""
        context, found = Context.of((e.source, e.text) for e in earlier), {}
        for episode in turn:
            found[episode.seq] = own = stored[episode.seq] or indexing.passages_of(episode)
            with suppress(NoReaderError):
                found[episode.seq] = indexing.read(
                    episode, own, self.writer.encoder.reader, context
                )
            context = context.after(episode.source, episode.text)
        return found

    def _extract(self, job: Job, turn: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry]:
        finder = Known(self.writer, self.searcher, job.space_id)
        known = finder.about(turn, earlier)
        proposed = self._ask(turn, earlier, known)
        new = [p.text for p in proposed if not p.target and isinstance(p.text, str)]
        if near := finder.near(new, known):
            aimed = {p.target for p in proposed if isinstance(p.target, str)}
            again = [e for e in known if e.id in aimed or e.key in self.writer.profile_keys]
            proposed, known = self._ask(turn, earlier, [*again, *near]), [*known, *near]
        with self.writer.db.read() as conn:
            if space := spaces.by_id(conn, job.space_id):  # An extractor may know of other records.
                named = {p.target for p in proposed if isinstance(p.target, str)}
                known += [e for e in entries.by_ids(space, named) if e.kind != "episode"]
        drafts = proposals.vet(proposed, turn, known, self.writer)
        if self.writer.auto_pin:
            return drafts
        return [replace(entry, pinned=False, auto_pinned=False) for entry in drafts]

    def _ask(
        self, turn: Sequence[Entry], earlier: Sequence[Entry], known: Sequence[Entry]
    ) -> Sequence[Proposal]:
        proposed = self.extractor(
            Turn(
                messages=[as_message(episode) for episode in turn],
                known=[entry.public() for entry in known],
                earlier=[as_message(episode) for episode in earlier],
            )
        )
        if isinstance(proposed, list | tuple) and all(isinstance(p, Proposal) for p in proposed):
            return proposed
        raise WriteError("An extractor must return a list of Proposal.")


def _earlier(space: StoredSpace, job: Job) -> list[Entry]:
    seqs = [
        seen.seq for seen in sightings.of_thread(space, job.thread_id) if seen.seq < job.first_seq
    ]
    return entries.episodes(space, job.thread_id, seqs[-_EARLIER:][0], seqs[-1]) if seqs else []
