"""Judging what a sentence takes back, surely enough to hide it or to lift its pin.

`training/retracting.py` writes `retracting.npz`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from langmem_ext.reader import relating
from langmem_ext.reader.context import OWN
from langmem_ext.reader.heads import Analysis
from langmem_ext.reader.labels import Labels
from langmem_ext.reader.model import Model
from langmem_ext.reader.small_network import SmallNetwork
from langmem_ext.support.arrays import Floats, dots, unit
from langmem_ext.text.terms import terms

_ANSWERED_CHARS, _STEM = 300, 5
_OF_THE_LATER = ("deny", "forget", "safety", "always", "state", "own")
_MOST_JUDGED, _COMPARED = 12, 8
"""A pair's first so many features are also compared with those of its rivals."""
_SWAPPED = 0.3
"""Two words whose tokens are this alike stand in the same place."""
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


@dataclass(frozen=True)
class Statement:
    """A sentence, with the vector and the labels that it was given in its message."""

    text: str
    vector: Floats
    labels: Labels


@dataclass(frozen=True, eq=False)
class Pair:
    later: Statement
    earlier: Statement
    answering: str
    """What the agent had just said, to which a bare "that's wrong" refers."""
    just_said: bool
    """Whether the earlier one is in the user's previous message."""


def likeliest(pairs: Iterable[Pair]) -> list[Pair]:
    """Of one later sentence's pairs, those that are worth judging."""
    ordered = sorted(pairs, key=lambda pair: -(pair.earlier.vector @ pair.later.vector))
    just_said = [pair for pair in ordered if pair.just_said][: _MOST_JUDGED // 3]
    return list(dict.fromkeys([*just_said, *ordered]))[:_MOST_JUDGED]


def chances(model: Model, rivals: Sequence[Pair]) -> Floats:
    """For the pairs of one later sentence, the chance that it ends each earlier one."""
    return SmallNetwork.shipped("retracting.npz")(features(model, rivals))[:, 0]


def features(model: Model, rivals: Sequence[Pair]) -> Floats:
    """Who asks to forget something has mostly said it, so the best of the rivals is suspect."""
    later = rivals[0].later
    # In a chat, a sentence's vector takes on what came before it, so it is also read alone.
    alone = unit(model.heads.sentences([(OWN, model.analyse(later.text))])[0].sum(axis=0))
    readings = np.stack([later.vector, alone])
    rows = np.array([_of_a_pair(model, pair, readings) for pair in rivals], np.float32)
    compared = rows[:, :_COMPARED]
    leads = compared - np.sort(compared, axis=0)[-2:].mean(axis=0)
    retracts = later.labels.retracting[0]
    return np.hstack([rows, retracts * leads, retracts * (compared - compared.max(axis=0))])


def _of_a_pair(model: Model, pair: Pair, readings: Floats) -> list[float]:
    """`readings` are the later sentence's vectors."""
    new, old = pair.later.labels, pair.earlier.labels
    ends, leans = float(new.of("change", "deny", "forget")[0]), float(new.of("leaning")[0])
    answered = pair.answering[:_ANSWERED_CHARS].strip() if leans > 0.2 else ""
    echoed = _likeness(model, answered, pair.earlier.text) if answered else (0.0, 0.0)
    earlier = pair.earlier.vector[None]
    replaces, *others = relating.logits(readings, earlier.repeat(2, axis=0)).max(axis=0) / 4
    forgets = float(new.of("forget")[0])
    return [
        *(replaces, float(dots(readings, earlier[0]).max())),
        *_likeness(model, pair.later.text, pair.earlier.text),
        *(float(np.sqrt(new.topics * old.topics).sum()), ends * leans * echoed[0]),
        *(forgets * pair.just_said, forgets * float(np.sqrt(old.private[0]))),
        *(ends * leans * echoed[1], pair.just_said * leans * float(new.retracting[0]), *others),
        abs(float(new.of("other")[0] - old.of("other")[0])) * (1 - leans),
        *(ends, leans, *(float(new.of(name)[0]) for name in _OF_THE_LATER)),
        *(float(old.of(name)[0]) for name in ("safety", "always")),
    ]


def names_another(model: Model, pair: Pair) -> bool:
    """Whether one word is swapped for another, as in "allergic to eggs" and "to peanuts"."""
    texts = pair.later.text, pair.earlier.text
    shared = _stems(texts[0]) & _stems(texts[1])
    new, old = (_tokens_beside(shared, text, model.analyse(text)) for text in texts)
    return bool(shared and len(new) and len(old) and dots(unit(new), unit(old)).max() > _SWAPPED)


def _likeness(model: Model, text: str, earlier: str) -> tuple[float, float]:
    """Their cosine, and the share of the earlier one's words that recur."""
    known, cosine = _stems(earlier), model.analyse(text).vector @ model.analyse(earlier).vector
    return float(cosine), len(known & _stems(text)) / max(len(known), 1)


def _tokens_beside(shared: set[str], text: str, analysis: Analysis) -> Floats:
    """The tokens of the words that have a term, and not one of these."""
    words = (word for word in _WORD.finditer(text) if (own := _stems(word[0])) and not own & shared)
    places = {place for word in words for place in range(*word.span())}
    return analysis.tokens[[start in places for start in analysis.starts]]


def _stems(text: str) -> set[str]:
    return {term[:_STEM] for term in terms(text)}
