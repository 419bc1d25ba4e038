"""Keeping what a user has denied, or asked to have forgotten, out of every prompt.

Nothing is deleted. The memory waits for review, where `approve` shows it again and `reject`
forgets it for good. Meanwhile its words are withheld from the messages that hold them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry, Proposal
from langmem_ext.storage import entries, passages, withheld
from langmem_ext.text.quotes import overlap
from langmem_ext.text.sentences import Span, around, sentences
from langmem_ext.writing import corrections
from langmem_ext.writing.extraction.proposals import to_draft
from langmem_ext.writing.forget.wordings import Wordings
from langmem_ext.writing.writer import Change


def hide(change: Change, record: Entry, span: Span, by: Entry, request: str) -> None:
    """Hide a memory, or one sentence of a message. `request` is the user's, if it was to forget."""
    space = change.space
    reason = f"hidden: the user {'asked to forget' if request else 'denied'} it, in {by.id}"
    for memory in _memories(change, record, span):
        hidden = replace(memory, status="quarantined", withdrawn=True, superseded_by=by.id)
        change.update([hidden], reason, [memory])
        # Indexing it afresh raises the space's epoch, which tells `follow` to look.
        change.rewrite(hidden, passages.of_records(space, [memory.seq])[memory.seq])
        sources = entries.by_ids(space, memory.derived_from)
        said = (s for source in sources for q in memory.quotes for s in around(q, source.text))
        withheld.add(space, memory.id, said, "user")
        if request and Wordings([memory.text]).shared_with(request):
            withheld.add(space, by.id, around(request, by.text), "user")
        replies = [
            *entries.episodes_beside(
                space, [source.seq for source in sources], after=True
            ).values(),
            *entries.episodes_beside(space, [by.seq], after=False).values(),
            *entries.repeating(space, [memory.id, *memory.derived_from]),
        ]
        _withhold_echoes(change, memory, replies)
        _drop_summaries(change, sources)
    change.hid = True
    change.calm()


def follow(change: Change, episodes: Sequence[Entry]) -> None:
    """Show again what the user now repeats, and withhold the agent's echoes of the rest."""
    if not ((change.space.epoch or change.hid) and (hidden := entries.hidden(change.space))):
        return
    denials = {
        e.id: e for e in entries.by_ids(change.space, {m.superseded_by or "" for m in hidden})
    }
    for memory in hidden:
        if denial := denials.get(memory.superseded_by or ""):
            later = [
                e for e in episodes if e.seq > denial.seq and e.valid_from >= denial.valid_from
            ]
            if any(_says_again(episode, memory) for episode in later):
                corrections.show_again(change, memory, "the user has said it again")
            else:
                _withhold_echoes(
                    change, memory, (e for e in later if e.thread_id == denial.thread_id)
                )


def _says_again(episode: Entry, memory: Entry) -> bool:
    same_speaker = episode.source == "user" and episode.author == memory.author
    said = {episode.text[a:b].casefold() for a, b in sentences(episode.text)}
    return same_speaker and any(quote.casefold() in said for quote in memory.quotes)


def _memories(change: Change, record: Entry, span: Span) -> list[Entry]:
    """For a message, those that were made of the sentence. If there is none, one is made."""
    found = [record]
    if record.kind == "episode":
        said = record.text[slice(*span)]
        derived = entries.derived_from(change.space, [record.id])
        found = [m for m in derived if any(overlap(quote, said) for quote in m.quotes)]
        if not found:
            draft = to_draft(Proposal(text=said, quote=said), record, "user", change.now)
            found = [change.learn(draft, indexing.passages_of(draft))]
    return [m for m in found if m.is_current(change.now) and change.permits(m, None)]


def _drop_summaries(change: Change, sources: Sequence[Entry]) -> None:
    """One may retell the words in any way. The next is made without them."""
    for source in sources:
        summary = entries.summary_of(change.space, source.thread_id or "")
        if summary and summary.metadata.get("through", 0) >= source.seq:
            dropped = replace(summary, status="expired")
            change.update([dropped], "it may retell what is now hidden", [summary])


def _withhold_echoes(change: Change, memory: Entry, replies: Iterable[Entry]) -> None:
    repeats = Wordings([memory.text, memory.quote]).echo_test("", [], direct=True)
    echoes = [
        reply.text[a:b]
        for reply in replies
        if reply.source == "agent"
        for a, b in sentences(reply.text)
        if repeats(reply.text[a:b])
    ]
    withheld.add(change.space, memory.id, echoes, "agent")
