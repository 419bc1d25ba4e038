"""The copies that other memories hold of forgotten words: in quotes, cues and lessons. Pure."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from langmem_ext.records import Entry
from langmem_ext.text.terms import terms

GAP = "[forgotten]"
_WORD = re.compile(r"\w+")
_CUE_OPENING = 100


def without_copies(
    memory: Entry, forgotten: Sequence[Entry], messages: Mapping[str, tuple[Entry, str]]
) -> Entry | None:
    """What is left of a memory that stays, or None if it was nothing but such a copy.

    `messages` has each message that lost text, by id: as it was, and the text that is left.
    """
    if _is_a_transcript(memory) and any(
        messages[source][0].source != "user" for source in memory.derived_from if source in messages
    ):
        return None
    cues = (cue for cue in memory.cues if not any(_copies(cue, m) for m, _ in messages.values()))
    memory = replace(memory, cues=tuple(cues))
    siblings = [other for other in forgotten if other.quote and _same_message(memory, other)]
    if not (siblings and memory.quote):
        return memory
    left = [messages[source][1] for source in memory.derived_from if source in messages]
    gone = {quote for other in siblings for quote in (other.quote, *other.quotes) if quote}

    def trimmed(quote: str) -> str:
        return quote if any(quote in text for text in left) else _without(quote, gone)

    text, quote = memory.text, trimmed(memory.quote)
    if text == memory.quote and quote != text:  # A pin that is the user's sentence, word for word.
        text = quote = quote if says_something(quote) else _less_terms(text, siblings)
    quotes = dict.fromkeys(quote if q == memory.quote else trimmed(q) for q in memory.quotes)
    kept = replace(
        memory,
        text=text,
        quote=quote if says_something(quote) else None,
        quotes=tuple(filter(says_something, quotes)),
    )
    return kept if says_something(text) else None


def says_something(text: str) -> bool:
    return any(char.isalnum() for char in text.replace(GAP, ""))


def _is_a_transcript(memory: Entry) -> bool:
    """A lesson that no model wrote is its calls and their error, as they were."""
    return (memory.kind, memory.source, memory.quote) == ("lesson", "tool", None)


def _copies(cue: str, message: Entry) -> bool:
    opening = cue[:_CUE_OPENING]
    return cue == message.text or (cue != opening and message.text.startswith(opening))


def _same_message(one: Entry, other: Entry) -> bool:
    if one.derived_from and other.derived_from:
        return not set(one.derived_from).isdisjoint(other.derived_from)
    return bool(one.thread_id) and (one.thread_id, one.message_id) == (
        other.thread_id,
        other.message_id,
    )


def _without(quote: str, gone: Collection[str]) -> str:
    for other in sorted(gone, key=len, reverse=True):
        if quote in other:
            return GAP
        quote = quote.replace(other, GAP)
        if shared := next(_overlaps(other, quote), ""):
            quote = GAP + quote.removeprefix(shared)
        if shared := next(_overlaps(quote, other), ""):
            quote = quote.removesuffix(shared) + GAP
    return quote


def _overlaps(first: str, second: str) -> Iterator[str]:
    """The words with which `first` ends and `second` begins, the most first."""
    endings = (first[word.start() :] for word in _WORD.finditer(first))
    return (
        end
        for end in endings
        if second.startswith(end) and not second[len(end) : len(end) + 1].isalnum()
    )


def _less_terms(sentence: str, forgotten: Sequence[Entry]) -> str:
    """Cut from the first to the last word that the forgotten memories have too."""
    theirs = {term for other in forgotten for term in terms(other.text)}
    found = [w for w in _WORD.finditer(sentence) if not theirs.isdisjoint(terms(w[0]))]
    return sentence[: found[0].start()] + GAP + sentence[found[-1].end() :] if found else GAP
