"""Which turns are not worth a model's call. In doubt, a turn is worth one."""

from collections.abc import Mapping, Sequence

from langmem_ext.reader import traits
from langmem_ext.reader.reader import Reader
from langmem_ext.recall.index import indexing
from langmem_ext.records import Entry
from langmem_ext.storage.passages import Passage
from langmem_ext.text.answers import last_question

_CONCEIVABLE = 0.15


def is_idle(
    turn: Sequence[Entry],
    earlier: Sequence[Entry],
    prepared: Mapping[int, Sequence[Passage]],
    reader: Reader,
) -> bool:
    """Whether the user only greets, thanks or asks a question, and no tool ran."""
    asked = all(e.source == "agent" and last_question(e.text) for e in earlier[-1:])
    said = (episode for episode in turn if episode.source != "agent")
    return all(
        e.source == "user" and _tells_nothing(prepared[e.seq], asked) and not _is_errand(e, reader)
        for e in said
    )


def _is_errand(message: Entry, reader: Reader) -> bool:
    """A request to do something for the user may name their things, or leave a task behind."""
    aim = reader.aim(message.text)
    return aim is None or aim.of("task") > 0.5


def _tells_nothing(message: Sequence[Passage], asked: bool) -> bool:
    """A bare yes or no tells something if it answers a question, or may do so."""
    said = indexing.sentences_in(message)
    if len(message) - len(said) != 1 or indexing.is_unread(message):
        return False
    if (indexing.labels_of(said).telling > _CONCEIVABLE).any():
        return False
    return not (asked and message[0].traits & traits.LEANS)
