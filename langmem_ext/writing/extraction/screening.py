"""Which turns are not worth a model's call. In doubt, a turn is worth one."""

from collections.abc import Sequence

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.errors import EncoderError
from langmem_ext.recall.statements import detector
from langmem_ext.recall.statements.detector import NOTHING, PERSONAL
from langmem_ext.records import Entry
from langmem_ext.text.english import own_words
from langmem_ext.text.english.wording import TRAITS, is_english, is_pleasantry

_SURELY_NOTHING = 0.9
_LONGEST = 600


def is_idle(turn: Sequence[Entry], encoder: Encoder) -> bool:
    """Whether the user only greets, thanks or asks, and no tool ran."""
    said = (episode for episode in turn if episode.source != "agent")
    return all(e.source == "user" and _tells_nothing(e.text, encoder) for e in said)


def _tells_nothing(message: str, encoder: Encoder) -> bool:
    if len(message) > _LONGEST:
        return False
    parts = (message[a:b] for a, b in own_words.clauses(message))
    return all(is_pleasantry(part) or _only_asks(part, encoder) for part in parts)


def _only_asks(sentence: str, encoder: Encoder) -> bool:
    if not (is_english(sentence) and own_words.is_request(sentence)):
        return False
    try:
        vector = encoder.query(sentence).vector if encoder.is_default else None
    except EncoderError:
        vector = None
    heads = detector.shipped()
    # A request about the user's own things may name one, or leave a task behind.
    theirs = TRAITS["first_person"].search(sentence) and own_words.has_details(sentence)
    if theirs and heads.purposes.of(sentence, vector)[PERSONAL] > 0.5:
        return False
    return bool(heads.kinds.of(sentence, vector)[NOTHING] >= _SURELY_NOTHING)
