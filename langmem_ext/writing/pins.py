"""Choosing what to pin with no model: only what must always hold, for as long as it does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from langmem_ext.encoders.encoder import Encoder, Floats, to_matrix
from langmem_ext.errors import EncoderError
from langmem_ext.recall.index import indexing
from langmem_ext.recall.statements import detector
from langmem_ext.recall.statements.detector import CHANGE, CONSTRAINT
from langmem_ext.records import Entry, Kind, Proposal
from langmem_ext.storage import entries, passages
from langmem_ext.storage.passages import Passage
from langmem_ext.text.english.own_words import (
    is_about_health,
    is_medical,
    is_pasted,
    names_its_subject,
)
from langmem_ext.text.terms import terms
from langmem_ext.writing.extraction.proposals import to_draft
from langmem_ext.writing.writer import Change, Writer

_SURE, _SURE_IF_VITAL = 0.8, 0.55
"""A constraint that is not pinned can still be recalled, but a wrong pin is in every prompt."""
_UNFOUNDED, _CONCEIVABLE = 0.2, 0.05
_ONE_SENTENCE = 300
_CHANGED, _SAME_MATTER = 0.5, 0.45


@dataclass(frozen=True)
class Noticed:
    """A sentence that states a constraint, or says that something has changed."""

    draft: Entry
    passages: list[Passage]
    is_change: bool


def notice(writer: Writer, episode: Entry, prepared: Sequence[Passage]) -> list[Noticed]:
    """Done before the transaction, because it may encode. `prepared` are the episode's passages."""
    if not writer.auto_pin:
        return []
    found = []
    for text, kinds in _judged(episode, prepared, writer.encoder):
        is_change = kinds[CHANGE] >= _CHANGED
        if (is_change or must_hold(text, kinds)) and not writer.masker.holds_secret(text):
            kind: Kind = "fact" if is_about_health(text) else "preference"
            proposal = Proposal(text=text, quote=text, kind=kind, pinned=True)
            draft = to_draft(proposal, episode, "user", episode.recorded_at)
            found.append(Noticed(draft, indexing.prepare([draft], writer.encoder)[0], is_change))
    return found


def imported(memory: Entry, writer: Writer) -> Entry:
    """Another product's memory, pinned if it is the user's word on their health or diet.

    Those are written in the third person, which the detector cannot judge.
    """
    vital = len(memory.text) <= _ONE_SENTENCE and is_about_health(memory.text)
    wanted = vital and writer.auto_pin and memory.source == "user" and not memory.pinned
    return replace(memory, pinned=True, auto_pinned=True) if wanted else memory


def may_matter(passage: Passage) -> bool:
    """Whether `notice` needs its vector, because its words alone leave room for doubt."""
    if not passage.traits & indexing.STATEMENT:
        return False
    kinds = detector.shipped().kinds.given(passage.traits >> indexing.GUESS_SHIFT, None)
    return bool(kinds[CONSTRAINT] + kinds[CHANGE] >= _CONCEIVABLE)


def must_hold(text: str, kinds: Floats) -> bool:
    sure = _SURE_IF_VITAL if is_about_health(text) else _SURE
    return bool(kinds[CONSTRAINT] >= sure) and names_its_subject(text)


def unfounded(pinned: Iterable[Entry], encoder: Encoder) -> list[Entry]:
    """The automatic word-for-word pins that the detector is sure are no constraint."""
    pins = [p for p in pinned if p.auto_pinned and p.text == p.quote and p.source == "user"]
    try:
        encoded = encoder.passages([pin.text for pin in pins]) if encoder.is_default else []
    except EncoderError:
        return []
    judged = (
        (pin, detector.shipped().kinds.of(pin.text, to_matrix([each.vector])[0]))
        for pin, each in zip(pins, encoded, strict=False)
    )
    return [pin for pin, kinds in judged if kinds[CONSTRAINT] + kinds[CHANGE] < _UNFOUNDED]


def _judged(
    episode: Entry, prepared: Sequence[Passage], encoder: Encoder
) -> Iterator[tuple[str, Floats]]:
    """The statements that are surely the user's own, each with the chance of each kind."""
    for passage in indexing.all_statements(episode, prepared, encoder, may_matter):
        if not is_pasted(episode.text, passage.start):
            text, readable = episode.text[passage.start : passage.stop], encoder.is_default
            vector = to_matrix([passage.vector])[0] if passage.vector and readable else None
            yield (
                text,
                detector.shipped().kinds.given(passage.traits >> indexing.GUESS_SHIFT, vector),
            )


def apply(change: Change, noticed: Sequence[Noticed]) -> None:
    for each in noticed:
        if not each.is_change or _lift_pins(change, each):
            change.learn(each.draft, each.passages)


def _lift_pins(change: Change, said: Noticed) -> bool:
    """Unpin what a change has ended. Return whether the change must be pinned beside one instead.

    Likeness is no reason to drop an allergy: it takes all of the pin's own words.
    """
    pins = [
        pin
        for pin in entries.pinned(change.space, change.now)
        if pin.auto_pinned
        and pin.text == pin.quote
        and pin.author == said.draft.author
        and pin.valid_from <= said.draft.valid_from
        and change.permits(pin, None)
    ]
    first = {pin.seq << passages.NUMBER_BITS: pin for pin in pins}
    vectors, own = passages.vectors(change.space, first), said.passages[0].vector
    ended, doubtful = [], False
    for passage_id, pin in first.items():
        pair = to_matrix([own, vectors[passage_id]]) if own and passage_id in vectors else None
        alike = (
            pair is not None
            and change.writer.encoder.rescale(pair[:1] @ pair[1])[0] >= _SAME_MATTER
        )
        named = set(terms(pin.text)) <= set(terms(said.draft.text))
        if named or (alike and not is_medical(pin.text)):
            ended.append(pin)
        doubtful |= alike and pin not in ended
    by = said.draft.derived_from[0]  # Noted, in case that message's branch is left.
    unpinned = [
        replace(pin, pinned=False, auto_pinned=False, target=pin.target or by) for pin in ended
    ]
    change.update(unpinned, "unpinned: the user has said that it changed", ended)
    return doubtful
