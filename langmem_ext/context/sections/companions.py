"""What a recalled line comes with, so that it makes sense alone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from langmem_ext.context.compaction.excerpts import relevance
from langmem_ext.context.sections.memories import note_of
from langmem_ext.context.sections.rendering import Note
from langmem_ext.reader import traits
from langmem_ext.records import Entry
from langmem_ext.storage import entries
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.text import answers as short_answers
from langmem_ext.text.sentences import sentences
from langmem_ext.text.splitting import split

_NEIGHBOUR_WEIGHT, _REST_WEIGHT = 0.6, 0.4
_LONG_PASSAGE, _SHORTEST_GIST, _SHORT_ANSWER = 250, 30, 320


def neighbours(space: StoredSpace, note: Note) -> Iterator[Note]:
    """The passages on either side of a good hit, in a long message."""
    spans = split(note.entry.text) if len(note.entry.text) > note.span[1] - note.span[0] else []
    if note.span in spans:
        place = spans.index(note.span)
        for step in (1, -1, 2, 3):
            if 0 <= place + step < len(spans):
                score = note.score * _NEIGHBOUR_WEIGHT ** abs(step)
                yield note_of(space, note.entry, "beside a good hit", spans[place + step], score)


def gist_first(space: StoredSpace, note: Note, asked: str) -> list[Note]:
    """A long passage's best sentence, and then all of it with a weaker claim to room."""
    start, text = note.span[0], note.entry.text[slice(*note.span)]
    if len(text) < _LONG_PASSAGE or note.entry.kind != "episode":
        return [note]
    spans = [(a, b) for a, b in sentences(text) if b - a > _SHORTEST_GIST]
    if len(spans) < 2:
        return [note]
    scores = relevance([text[a:b] for a, b in spans], asked)
    a, b = spans[scores.index(max(scores))]
    gist = note_of(space, note.entry, note.why, (start + a, start + b), note.score)
    return [gist, replace(note, score=note.score * _REST_WEIGHT)]


def with_choices(spaces: Mapping[int, StoredSpace], notes: Sequence[Note]) -> Iterator[Note]:
    """An offer of options comes with the user's choice, which shares no word with a question."""
    offers = [n for n in notes if (n.entry.kind, n.entry.source) == ("episode", "agent")]
    answers = _beside(spaces, offers, after=True)
    for note in notes:
        answer = answers.get((note.space_id, note.entry.seq))
        if answer and answer.source == "user" and answer.traits & traits.PICKS:
            chosen = note_of(spaces[note.space_id], answer, f"answers {note.entry.id}")
            note = replace(note, companions=[*note.companions, chosen])
        yield note


def with_antecedents(spaces: Mapping[int, StoredSpace], notes: Sequence[Note]) -> Iterator[Note]:
    """A "yes" or "the second one" comes whole, and with what it answers."""
    said = (n for n in notes if (n.entry.kind, n.entry.source) == ("episode", "user"))
    leaning = {(n.space_id, n.entry.seq): n for n in said if _leans(n.entry)}
    questions = _beside(spaces, leaning.values(), after=False)
    for note in notes:
        key = (note.space_id, note.entry.seq)
        yield _whole(spaces[note.space_id], note, questions.get(key)) if key in leaning else note


def with_questions(spaces: Mapping[int, StoredSpace], pins: Sequence[Note]) -> Iterator[Note]:
    """A pinned "yes" or "shellfish" comes with the question that it answers."""
    for pin in pins:
        entry, space = pin.entry, spaces[pin.space_id]
        if entry.traits & traits.LEANS and entry.text == entry.quote:
            said = {e.seq: e for e in entries.by_ids(space, entry.derived_from[:1])}
            for seq, asked in entries.episodes_beside(space, said, after=False).items():
                if asked.source == "agent" and (span := short_answers.last_question(asked.text)):
                    question = note_of(space, asked, f"answered by {entry.id}", span)
                    start = max(said[seq].text.find(entry.text), 0)
                    answer = note_of(space, said[seq], pin.why, (start, start + len(entry.text)))
                    pin = replace(pin, companions=[*pin.companions, question, answer])
        yield pin


def _leans(answer: Entry) -> bool:
    return len(answer.text) <= _SHORT_ANSWER and bool(answer.traits & (traits.LEANS | traits.PICKS))


def _whole(space: StoredSpace, note: Note, asked: Entry | None) -> Note:
    entry = note.entry
    whole = replace(
        note_of(space, entry, note.why, None, note.score),
        loose=note.loose,
        companions=note.companions,
    )
    picks = bool(entry.traits & traits.PICKS)
    span = asked and short_answers.antecedent(entry.text, asked.text, picks=picks)
    if asked and asked.source == "agent" and span:
        answered = replace(note_of(space, asked, f"answered by {entry.id}", span), loose=note.loose)
        return replace(whole, companions=[*whole.companions, answered])
    return whole


def _beside(
    spaces: Mapping[int, StoredSpace], notes: Collection[Note], *, after: bool
) -> dict[tuple[int, int], Entry]:
    found: dict[tuple[int, int], Entry] = {}
    for space_id in {note.space_id for note in notes}:
        seqs = {note.entry.seq for note in notes if note.space_id == space_id}
        beside = entries.episodes_beside(spaces[space_id], seqs, after=after)
        found |= {(space_id, seq): entry for seq, entry in beside.items()}
    return found
