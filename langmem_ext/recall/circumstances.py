"""What sort of request it is, and what sort of line each candidate is.

The scorer learns from these how much each piece of evidence counts.
"""

import numpy as np

from langmem_ext.reader import traits
from langmem_ext.reader.labels import AIMS
from langmem_ext.reader.labels import KINDS as SENTENCE_KINDS
from langmem_ext.recall.evidence import Features
from langmem_ext.recall.gathering import Pool
from langmem_ext.recall.index.columns import Rows
from langmem_ext.recall.index.sessions import DAY
from langmem_ext.recall.index.space_index import SpaceIndex
from langmem_ext.recall.matching import Matches
from langmem_ext.recall.visibility import EPISODE, USER
from langmem_ext.records import KINDS
from langmem_ext.storage.passages import CUE
from langmem_ext.support.arrays import Floats
from langmem_ext.text.terms import has_a_digit

_TRAITS = {
    "asks": traits.ASKS,
    "ends_asking": traits.ENDS_ASKING,
    "asks_back": traits.ASKS_BACK,
    "number": traits.HAS_NUMBER,
    "name": traits.HAS_NAME,
    "picks": traits.PICKS,
}
_PEAKS = ("meaning.dense", "keywords.coverage", "tokens.late", "need.specific")
_LONGEST_REPLY, _PASSING_DAYS = 12, 10
_LARGEST, _LATEST_TURN, _MANY_PASSAGES = 150, 6, 5
"""Past these, size would only tell the scorer which of its data sets a space is like."""


def of(pool: Pool, matches: Matches, evidence: Features, now: int) -> Features:
    query, aim = matches.query, matches.query.aim
    request = {
        **{f"request.{name}": query.chance_of(name) for name in (*AIMS, "leaning")},
        "request.surely_general": np.log(1.001 - query.chance_of("general")),
        "request.topics": np.log1p(aim.topics.sum()) if aim else 0,
        "request.length": np.log1p(min(len(matches.terms), 40)),
        "request.numbered": any(map(has_a_digit, matches.terms)),
        "request.dated": bool(query.periods),
        "request.names_speaker": bool(matches.named),
        "request.read": bool(aim),
        "request.encoded": bool(query.encoded),
        "request.has_tokens": "tokens.late" in evidence,
        "space.passages": np.log(min(int(matches.visible.sum()), _LARGEST) + 2),
        **{f"best.{name}": np.nanmax(evidence[name]) for name in _PEAKS if name in evidence},
    }
    return {name: np.full(len(pool), value) for name, value in request.items()} | _of_lines(
        pool, now
    )


def _of_lines(pool: Pool, now: int) -> Features:
    index, has = pool.index, pool.sentences >= 0
    here, owners = index.passages.at(pool.passages), index.records.at(pool.seqs)
    labels = index.labels(pool.sentences[has])
    is_memory = (owners["kind"] != EPISODE) & (owners["kind"] != KINDS.index("summary"))
    age = np.abs(now - owners["valid_from"][has]) / DAY
    read = {name: labels.of(name) for name in (*SENTENCE_KINDS, "own", "other", "leaning")}
    read["lapsed"] = labels.of("state") * (1 - np.exp(-age / _PASSING_DAYS))
    columns = np.zeros((len(read), len(pool)), np.float32)
    columns[:, has] = list(read.values())
    passages = index.passages.count_of(pool.seqs)
    asked = index.passages["traits"][askers(index, pool.passages)]
    return {
        **{f"sentence.{name}": column for name, column in zip(read, columns, strict=True)},
        **{f"form.{name}": here["traits"] & bit > 0 for name, bit in _TRAITS.items()},
        "line.has_sentence": has,
        "line.is_part": pool.is_part,
        "line.private": private(pool),
        "line.cue": here["start"] == CUE,
        "line.memory": is_memory,
        "line.reply": (owners["source"] > USER) & ~is_memory,
        "line.echo": (owners["source"] > USER) & (asked & traits.ASKS_BACK > 0),
        "line.among_people": (owners["author"] > 0) & index.among_people,
        "line.long_reply": (owners["source"] > USER) * np.log(passages.clip(1, _MANY_PASSAGES)),
        "line.length": np.log1p(here["length"]),
        "line.continues": here["start"] > 0,
        "line.turn": np.log1p(np.minimum(here["turn"], _LATEST_TURN)),
        "line.closes": (here["next"] == pool.passages) & (here["turn"] > 0),
    }


def private(pool: Pool) -> Floats:
    """The chance that each line should not come up unasked. A reply is as its question was."""
    index = pool.index
    chances = traits.private(index.passages["traits"][askers(index, pool.passages)])
    chances[pool.is_part] = index.labels(pool.sentences[pool.is_part]).private
    return np.asarray(chances, np.float32)


def askers(index: SpaceIndex, rows: Rows) -> Rows:
    """For a passage of a reply or of a tool's result, the user's last one before it."""
    for _ in range(_LONGEST_REPLY):
        by_user = index.records["source"][index.passages["seq"][rows]] <= USER
        if by_user.all():
            break
        rows = np.where(by_user, rows, index.passages["previous"][rows])
    return rows
