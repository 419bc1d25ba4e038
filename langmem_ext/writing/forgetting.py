"""Removing a record, and every place in the space where its words were repeated."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from langmem_ext.recall.terms import fold, terms
from langmem_ext.records import Entry
from langmem_ext.storage import entries, sightings, traces
from langmem_ext.writing.writer import Change

GAP = "[forgotten]"
COUNTED = ("records", "episodes", "summaries", "redacted", "tool_results")
_SENTENCE = re.compile(r"\S.*?(?:[.!?]+(?=\s|$)|[。！？]|$)", re.MULTILINE)
_ECHO_SHARE = 0.6
_DISTINCTIVE_TERMS = 2


def forget(change: Change, entry: Entry) -> Counter[str]:
    if entry.status == "quarantined" and (entry.target or change.tx.shared):
        # Turning a request down must not take the words out of the records it resembles.
        change.remove([entry], "reject", "by request")
        return Counter(records=1)
    everything = list(entries.every(change.tx))
    doomed = _doomed(entry, everything)
    words = _Words(list(doomed.values()), _replies(doomed, everything))

    rewritten = {}
    for other in everything:
        if other.id not in doomed and (scrubbed := words.scrub(other)) != other:
            if any(char.isalnum() for char in scrubbed.text.replace(GAP, "")):
                rewritten[other.id] = scrubbed
            else:
                doomed[other.id] = other
    touched = [
        e for e in (*doomed.values(), *rewritten.values()) if e.kind in ("episode", "summary")
    ]
    threads = {e.thread_id for e in (*touched, entry)} - {None}
    doomed |= {e.id: e for e in everything if e.kind == "summary" and e.thread_id in threads}

    for scrubbed in rewritten.values():
        change.rewrite(scrubbed)
        change.log("redact", scrubbed.id, f"it repeated {entry.id}")
    change.remove(list(doomed.values()), "forget", f"by request, with {entry.id}")
    sightings.redact(change.tx, [e.seq for e in touched] + _unkept(change, doomed, everything))
    counts = Counter(
        {"episode": "episodes", "summary": "summaries"}.get(e.kind, "records")
        for e in doomed.values()
    )
    counts["redacted"] = len(rewritten.keys() - doomed.keys())
    # These are a cache, and JSON escapes would hide the words from a search.
    counts["tool_results"] = traces.drop_results(change.tx)
    return counts


def _doomed(entry: Entry, everything: Sequence[Entry]) -> dict[str, Entry]:
    """The record, its other wordings, requests about it, and what was learned from it."""
    doomed = {entry.id: entry}
    while more := {e.id: e for e in everything if e.id not in doomed and _goes_with(e, doomed)}:
        doomed |= more
    return doomed


def _goes_with(other: Entry, doomed: dict[str, Entry]) -> bool:
    if successor := doomed.get(other.superseded_by or ""):
        reworded = other.verdict == "version" or other.kind == "episode"
        if reworded or (successor.verdict == "refines" and successor.target == other.id):
            return True
    if other.target in doomed and other.verdict in ("forget", "ends"):
        return True
    return bool(other.derived_from) and other.derived_from[0] in doomed


def _unkept(change: Change, doomed: dict[str, Entry], everything: Sequence[Entry]) -> list[int]:
    """Where the transcript is gone, the whole message and its reply are masked in prompts."""
    ids, seqs = {e.id for e in everything}, {e.seq for e in everything}
    found = []
    for entry in doomed.values():
        if entry.quote and entry.thread_id and not ids.issuperset(entry.derived_from):
            log = sightings.of_thread(change.tx, entry.thread_id)
            for position, seen in enumerate(log):
                if seen.message_id == entry.message_id and seen.seq < entry.seq:
                    found += [near.seq for near in log[position : position + 2]]
    return [seq for seq in found if seq not in seqs]


def _replies(doomed: dict[str, Entry], everything: Sequence[Entry]) -> set[str]:
    """The ids of what the agent and its tools said in direct answer to the words."""
    origins = {*doomed, *(source for entry in doomed.values() for source in entry.derived_from)}
    answering: set[str | None] = set()
    replies = set()
    for episode in (e for e in everything if e.kind == "episode"):
        if episode.id in origins:
            answering.add(episode.thread_id)
        elif episode.source == "user":
            answering.discard(episode.thread_id)
        elif episode.thread_id in answering:
            replies.add(episode.id)
    return replies


class _Words:
    """The words to forget."""

    def __init__(self, doomed: Sequence[Entry], replies: set[str]) -> None:
        # A request that was turned down, or a summary, only repeats other records.
        doomed = [e for e in doomed if e.verdict != "forget" and e.kind != "summary"]
        texts = {text for entry in doomed for text in (entry.text, *entry.quotes)}
        self._terms = {text: set(terms(text)) - {"user"} for text in texts}
        self._all_terms = set().union(*self._terms.values())
        self._origins = {source for entry in doomed for source in entry.derived_from}
        self._replies = replies
        self._anywhere = _pattern([t for t in texts if len(self._terms[t]) >= _DISTINCTIVE_TERMS])
        self._at_origin = _pattern(list(texts))

    def scrub(self, entry: Entry) -> Entry:
        shares_origin = entry.id in self._origins or self._origins.intersection(entry.derived_from)
        exact = self._at_origin if shares_origin else self._anywhere
        text = exact.sub(GAP, entry.text)
        if entry.source in ("agent", "tool") and entry.kind in ("episode", "summary"):
            text = self._without_echoes(text, direct=entry.id in self._replies)
        quotes = tuple(exact.sub(GAP, quote) for quote in entry.quotes)
        quote = entry.quote and exact.sub(GAP, entry.quote)
        cues = tuple(cue for cue in entry.cues if not exact.search(cue))
        if (text, quotes, quote, cues) == (entry.text, entry.quotes, entry.quote, entry.cues):
            return entry
        triple = entry.triple if text == entry.text else None
        return replace(entry, text=text, quotes=quotes, quote=quote, cues=cues, triple=triple)

    def _without_echoes(self, text: str, *, direct: bool) -> str:
        """In a direct reply any shared word is an echo. Elsewhere it takes most of them."""
        folded = fold(text)
        if not any(term[:-1] in folded for term in self._all_terms):
            return text

        def scrub(match: re.Match[str]) -> str:
            said = set(terms(match[0].replace(GAP, "")))
            echoes = any(
                len(said & wanted) >= max(_ECHO_SHARE * len(wanted), _DISTINCTIVE_TERMS)
                for wanted in self._terms.values()
            )
            return GAP if echoes or (direct and said & self._all_terms) else match[0]

        return _SENTENCE.sub(scrub, text)


def _pattern(texts: Sequence[str]) -> re.Pattern[str]:
    longest_first = sorted((text.rstrip(".!") or text for text in texts), key=len, reverse=True)
    # "Locker 41" must not match inside "locker 417".
    ends = (re.escape(t) + (r"(?![a-z0-9])" if t[-1].isascii() else "") for t in longest_first)
    return re.compile("|".join(ends) or r"(?!)", re.IGNORECASE)
