"""Pinning what must always hold: the user's own safety constraints, and rules for every answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from langmem_ext.reader import traits
from langmem_ext.reader.labels import Labels
from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry, Kind, Proposal
from langmem_ext.storage import entries
from langmem_ext.storage.passages import Passage
from langmem_ext.text.quotes import overlap
from langmem_ext.text.sentences import Span
from langmem_ext.writing.extraction.proposals import to_draft
from langmem_ext.writing.writer import Change, Writer

SURE = 0.35
"""The least chance of being binding at which a sentence is pinned."""
_SURER_IF_PRIVATE = 0.6
"""A wrong pin of an illness would put it in every prompt."""
_ONE_NOTE = 300
_JOINERS = " ,;:，、；"


@dataclass(frozen=True)
class Pin:
    """One that is ready to be stored."""

    draft: Entry
    passages: list[Passage]


def deserved(labels: Labels) -> NDArray[np.bool_]:
    bar = np.maximum(SURE + _SURER_IF_PRIVATE * labels.of("private"), labels.retracting)
    return np.asarray(labels.binding >= bar)


def notice(writer: Writer, episode: Entry, prepared: Sequence[Passage]) -> list[Pin]:
    """Done before the transaction, because it encodes. `prepared` are the episode's passages."""
    found = []
    for (start, stop), kind in _binding(prepared) if writer.auto_pin else ():
        text = episode.text[start:stop].rstrip(_JOINERS)
        if text and not writer.masker.holds_secret(text):
            proposal = Proposal(text=text, quote=text, kind=kind, pinned=True)
            draft = to_draft(proposal, episode, "user", episode.recorded_at)
            (own,) = indexing.encoded([draft], writer.encoder)
            found.append(Pin(draft, indexing.as_quoted(own, prepared, (start, start + len(text)))))
    return found


def apply(change: Change, noticed: Iterable[Pin], besides: Iterable[Entry] = ()) -> None:
    """Store pins, except of words that one of the records `besides` already quotes."""
    quotes = [quote for record in besides for quote in record.quotes]
    for pin in noticed:
        quoted = any(overlap(quote, pin.draft.text) for quote in quotes)
        if not quoted and not _is_a_guests(change, pin.draft):
            change.learn(pin.draft, pin.passages)


def _is_a_guests(change: Change, pin: Entry) -> bool:
    """In a user's thread with several speakers, only the one with the user's name is the user."""
    space = change.space
    if space.shared or pin.author is None or pin.thread_id is None:
        return False
    if pin.author.casefold() in (name := space.name.casefold(), name.partition("@")[0]):
        return False
    said = entries.of_thread(space, pin.thread_id)
    return any(e.author != pin.author for e in said if (e.kind, e.source) == ("episode", "user"))


def imported(memory: Entry, writer: Writer) -> Entry:
    """Another product's note of the user's word is marked, to be judged once it has been read."""
    eligible = memory.source == "user" and not memory.pinned and len(memory.text) <= _ONE_NOTE
    return replace(memory, auto_pinned=True) if eligible and writer.auto_pin else memory


def judge(change: Change, record: Entry, prepared: Sequence[Passage]) -> None:
    """Pin or unpin a record that has just been read, unless a person or a model chose for it."""
    binds = any(_binding(prepared))
    if record.auto_pinned and not record.pinned:
        change.save([replace(record, pinned=binds, auto_pinned=binds)])
        if binds:
            change.log("pin", record.id, "it is a standing constraint")
            change.cap_pins()
    elif _is_verbatim(record) and not binds:
        unpin(change, [record])


def unfounded(pinned: Iterable[Entry]) -> list[Entry]:
    """The automatic word-for-word pins that the reader is sure are not binding."""
    doubt = traits.MAY_BIND | traits.UNREAD
    return [pin for pin in pinned if _is_verbatim(pin) and not pin.traits & doubt]


def unpin(change: Change, wrong: Sequence[Entry]) -> None:
    unpinned = [replace(pin, pinned=False, auto_pinned=False) for pin in wrong]
    change.update(unpinned, "unpinned: it is no standing constraint", wrong)


def _is_verbatim(record: Entry) -> bool:
    return record.auto_pinned and record.source == "user" and record.quote == record.text


def _binding(prepared: Sequence[Passage]) -> Iterator[tuple[Span, Kind]]:
    """A sentence that leans on the binding one before it is pinned with it."""
    said = indexing.sentences_in(prepared)
    labels, runs = indexing.labels_of(said), list[list[int]]()
    for number in np.flatnonzero(deserved(labels)).tolist():
        follows = runs and said[number].start - said[runs[-1][-1]].stop <= 1
        if follows and labels.of("leaning")[number] > 0.5:
            runs[-1].append(number)
        else:
            runs.append([number])
    for run in runs:
        is_rule = labels.of("always")[run[0]] > labels.of("safety")[run[0]]
        yield (said[run[0]].start, said[run[-1]].stop), "preference" if is_rule else "fact"
