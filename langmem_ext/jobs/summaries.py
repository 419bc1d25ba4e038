"""Each thread's rolling summary, made by a background job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from langmem_ext.errors import WriteError
from langmem_ext.recall.index import indexing
from langmem_ext.records import TRUST, Entry
from langmem_ext.storage import entries, jobs, spaces, withheld
from langmem_ext.storage.jobs import Job
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support.inputs import clean
from langmem_ext.writing import reconcile
from langmem_ext.writing.extraction import prompts
from langmem_ext.writing.extraction.answers import answer_of, ask
from langmem_ext.writing.extraction.extractor import as_message, describe
from langmem_ext.writing.writer import Target, Writer, draft

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_BATCH_CHARS = 16_000


def covered(space: StoredSpace, thread_id: str) -> int:
    """The seq up to which the thread is summarised, or is about to be."""
    return max(
        _through(entries.summary_of(space, thread_id)),
        jobs.last_queued(space, "summarize", thread_id),
    )


def request(space: StoredSpace, thread_id: str, through: int) -> bool:
    """Queue a summary up to that seq, if it would cover anything new."""
    done = covered(space, thread_id)
    if through > done:
        jobs.add(space, "summarize", thread_id, range(done + 1, through + 1), wait=False)
    return through > done


@dataclass(frozen=True)
class Summarizer:
    writer: Writer
    model: "BaseChatModel"

    def __call__(self, job: Job) -> None:
        with self.writer.db.read() as conn:
            if (space := spaces.by_id(conn, job.space_id)) is None:
                return
            previous, episodes = _inputs(space, job)
        drafts = [self._summarize(job, previous, episodes)] if episodes else []
        prepared = indexing.prepare(drafts, self.writer.encoder)
        with self.writer.change(Target(space_id=job.space_id), "summary") as change:
            latest, still = _inputs(change.space, job)
            if [e and e.text for e in (latest, *still)] != [
                e and e.text for e in (previous, *episodes)
            ]:
                raise WriteError("The thread was edited while it was being summarised.")
            if jobs.finish(change.space.conn, job) and drafts:
                (summary,) = change.admit(drafts)
                retired = [reconcile.retire(latest, summary)] if latest else []
                change.update([summary, *retired], "summarised", [latest] if latest else [])
                change.index([summary], prepared)

    def _summarize(self, job: Job, previous: Entry | None, episodes: Sequence[Entry]) -> Entry:
        text = previous.text if previous else ""
        for batch in _batches(episodes):
            reply = ask(self.model, prompts.SUMMARIZE, {"summary": text, "messages": batch})
            if not (text := self.writer.masker.text(clean(answer_of(reply))).strip()):
                raise WriteError("The model returned an empty summary.")
        sources = [previous, *episodes] if previous else episodes
        summary = draft(
            kind="summary",
            text=text,
            source=min(["agent", *(entry.source for entry in sources)], key=TRUST.__getitem__),
            valid_from=episodes[-1].valid_from,
            recorded_at=self.writer.clock(),
            derived_from=tuple(entry.id for entry in sources),
            thread_id=job.thread_id,
            metadata={"through": episodes[-1].seq},
        )
        return replace(summary, slot=entries.summary_slot(job.thread_id))


def _through(summary: Entry | None) -> int:
    return int(summary.metadata.get("through", 0)) if summary else 0


def _inputs(space: StoredSpace, job: Job) -> tuple[Entry | None, list[Entry]]:
    previous = entries.summary_of(space, job.thread_id)
    episodes = entries.episodes(space, job.thread_id, _through(previous) + 1, job.last_seq)
    hide = withheld.of_space(space).hide
    return previous, [
        replace(e, text=hide(e.text, e.source)) for e in episodes if e.status == "active"
    ]


def _batches(episodes: Sequence[Entry]) -> Iterator[list[dict[str, str]]]:
    """Split anywhere but between a tool call and its results."""
    batch: list[dict[str, str]] = []
    for episode in episodes:
        if episode.source != "tool" and sum(len(shown["text"]) for shown in batch) > _BATCH_CHARS:
            yield batch
            batch = []
        batch.append(
            describe(as_message(episode), 4_000 if episode.source == "tool" else _BATCH_CHARS)
        )
    yield batch
