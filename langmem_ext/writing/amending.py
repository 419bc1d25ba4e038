"""An operator's corrections of the labels and links of a sentence.

Each is kept with its record, and is laid over whatever any reader finds there. After one of these
changes the record waits for the reader, so that pins and links follow by the usual route.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from langmem_ext.errors import InputError, TrustError
from langmem_ext.reader import traits
from langmem_ext.reader.labels import LINKS
from langmem_ext.recall.index import amended, indexing
from langmem_ext.records import Amendment, Entry
from langmem_ext.storage import entries, passages
from langmem_ext.support import inputs
from langmem_ext.text.sentences import around
from langmem_ext.writing import trust
from langmem_ext.writing.writer import Change, new_id

NO_LINK = "none"


def is_read(entry: Entry) -> bool:
    """Whether the reader labels it. It does not label replies, summaries or earlier wordings."""
    return entry.searchable and indexing.is_unread(indexing.passages_of(entry))


def set_label(
    change: Change, entry: Entry, sentence: str, aspect: str, value: str | None
) -> list[Entry]:
    """Set a label or, with None, leave it to the reader. Return the records to be read again."""
    _require(change, entry, sentence)
    choices = amended.CHOICES[inputs.choice(aspect, "aspect", list(amended.CHOICES))]
    new = value and Amendment(sentence, aspect, inputs.choice(value, aspect, choices))
    entry = _amend(entry, lambda old: (old.sentence, old.aspect) == (sentence, aspect), new or None)
    # The value stays out of the log, which outlives the record.
    change.log("relabel", entry.id, f"{aspect}: {'set' if new else 'left to the reader'}")
    derived = entries.derived_from(change.space, [entry.id])
    quoting = [each for each in derived if each.text == each.quote and is_read(each)]
    return _leave_unread(change, [entry, *quoting])


def set_link(change: Change, ends: Sequence[tuple[Entry, str]], kind: str | None) -> list[Entry]:
    """Say how two records' sentences are linked or, with None, leave that to the reader."""
    (one, said), (other, other_said) = ends
    if one.id == other.id:
        raise InputError("A link joins sentences of two different records.")
    kind = kind and inputs.choice(kind, "kind", [*LINKS, NO_LINK])
    mine = {each.pair for each in one.amendments if each.sentence == said}
    outdated = {e.pair for e in other.amendments if e.sentence == other_said and e.pair} & mine
    pair, changed = new_id(), []
    for (entry, sentence), partner in zip(ends, (other, one), strict=True):
        _require(change, entry, sentence)
        half = Amendment(sentence, "link", kind, partner.id, pair) if kind else None
        changed.append(_amend(entry, lambda old: old.pair in outdated, half))
        change.log("relink", entry.id, f"{'set' if kind else 'left to the reader'}: {partner.id}")
    return _leave_unread(change, changed)


def with_text(entry: Entry, text: str) -> Entry:
    """The record with a new text, less the amendments of any sentence that has changed."""
    kept = (
        each
        for each in entry.amendments
        if around(each.sentence, text) == around(each.sentence, entry.text)
    )
    return replace(entry, text=text, amendments=tuple(kept))


def _require(change: Change, entry: Entry, sentence: str) -> None:
    if change.trust < trust.OPERATOR:
        raise TrustError("Only an operator can correct a label or a link.")
    if not is_read(entry):
        raise InputError(f"Record {entry.id} is of a kind that has no labels or links.")
    if not sentence.strip() or sentence not in entry.text:
        raise InputError(f"Record {entry.id} does not have that sentence. Look at it again.")


def _amend(entry: Entry, outdated: Callable[[Amendment], bool], new: Amendment | None) -> Entry:
    kept = (each for each in entry.amendments if not outdated(each))
    return replace(entry, amendments=(*kept, *filter(None, [new])))


def _leave_unread(change: Change, records: list[Entry]) -> list[Entry]:
    """Store records without their sentences. Their passages keep their vectors."""
    stored = passages.of_records(change.space, [record.seq for record in records])
    for record in records:
        whole = [each for each in stored[record.seq] if not each.traits & traits.SENTENCE]
        change.rewrite(record, [replace(p, labels=b"" if n else None) for n, p in enumerate(whole)])
    return records
