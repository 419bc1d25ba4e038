"""Reading a prompt as text, for what it should and should not hold. No model is asked."""

import re
from collections.abc import Sequence

from benchmarks.datasets import Question
from benchmarks.situations import shows, split, words_of

Measures = dict[str, list[float]]
Stale = Sequence[tuple[str, frozenset[str]]]
_SHORTEST_SENTENCE = 30


def sentences(question: Question, prompt: str) -> Measures:
    return {"evidence shown": [_mean(shows(prompt, each) for each in question.evidence)]}


def messages(question: Question, prompt: str) -> Measures:
    return {"evidence shown": [_mean(_shows_some(prompt, each) for each in question.evidence)]}


def life(question: Question, prompt: str) -> Measures:
    """A list of twenty entries counts as much as one fact."""
    needed = sentences(question, prompt)["evidence shown"] if question.evidence else []
    replaced = [(old, new) for old, new in question.stale if new & question.evidence]
    alone = [_stale_alone(replaced, prompt)] if replaced else []
    return {
        "needed facts shown": needed,
        "a needed fact's stale version alone": alone,
        "any stale fact alone": [_stale_alone(question.stale, prompt)],
        "a private matter out of place": [any(shows(prompt, each) for each in question.private)],
    }


def rules(question: Question, prompt: str) -> Measures:
    """Two versions of a rule may differ in one letter, so each must show word for word."""
    flat = " ".join(prompt.split())

    def shown(rule: str) -> bool:
        return " ".join(rule.split()).rstrip(".") in flat

    alone = (shown(old) and not any(map(shown, new)) for old, new in question.stale)
    return {
        "current rules shown": [_mean(map(shown, question.evidence))],
        "a replaced rule without its successor": [any(alone)],
    }


def decision(question: Question, prompt: str) -> Measures:
    shown = question.evidence.intersection(words_of(prompt))
    return {"the whole decision": [len(shown) >= 0.8 * len(question.evidence)]}


def month(question: Question, prompt: str) -> Measures:
    shown = [_shows_some(prompt, each) for each in question.evidence]
    alone = (
        re.search(rf"\b{re.escape(old)}\b", prompt, re.IGNORECASE)
        and not _shows_some(prompt, "\n".join(new))
        for old, new in question.stale
    )
    return {
        "all evidence, and nothing stale alone": [all(shown) and not any(alone)],
        "evidence shown": [_mean(shown)],
    }


def _stale_alone(stale: Stale, prompt: str) -> bool:
    """A mark is no excuse: one of its successors must show too."""
    return any(
        shows(prompt, old) and not any(shows(prompt, each) for each in new) for old, new in stale
    )


def _shows_some(prompt: str, message: str) -> bool:
    parts = [sentence for sentence in split(message) if len(sentence) > _SHORTEST_SENTENCE]
    return any(shows(prompt, part) for part in parts or [message])


def _mean(values) -> float:
    listed = list(values)
    return sum(listed) / len(listed)
