"""Whose word an agent's tool call is. It is the user's only if they said it about that record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from langmem_ext.reader.context import Context
from langmem_ext.reader.labels import Labels
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.reader.reader import Reader
from langmem_ext.records import Source
from langmem_ext.text.english.words import FORGET_EVERYTHING
from langmem_ext.text.quotes import locate
from langmem_ext.text.sentences import around
from langmem_ext.text.terms import terms
from langmem_ext.writing.trust import borrows

_ALIKE, _SAME_REQUEST = 0.25, 0.7
_LONGEST_REQUEST = 1_000


@dataclass(frozen=True)
class _Quote:
    """The user's words that a call quotes, and the reader's opinion of the sentence they are in."""

    words: str | None
    sentence: str
    leans: bool = False
    """Whether its subject is in the exchange before it, as that of "yes" or "forget that" is."""
    forgets: bool = False
    retracts: bool = False


@dataclass(frozen=True, kw_only=True)
class Witness:
    """What the agent could see when it called a tool."""

    said: str
    """The user's current message."""
    context: Context
    outside: Sequence[str]
    tainted: bool
    """Whether text from a tool or a document was in the prompt."""
    reader: Reader

    @property
    def own(self) -> Source:
        """The trust of whatever the user's words do not back."""
        return "tool" if self.tainted else "agent"

    def states(self, quote: str, text: str) -> str | None:
        """The user's words, if they say `text`."""
        found = self._find(quote)
        if not self._about(found, text) or borrows(text, self.said, self.outside):
            return None
        # A bare "yes" backs what the agent offered, but not if a tool may have written that.
        return found.words if self._names(found.sentence, text) or not self.tainted else None

    def corrects(self, quote: str, old: str, new: str) -> str | None:
        """The user's words, if they say `new`, and that is on the subject of `old`."""
        found = self._find(quote)
        # The agent wrote `new`, so it shows the subject only where it adds nothing of its own.
        faithful = len(_subject(new) & _subject(found.sentence)) * 2 >= len(_subject(new))
        on_it = self._about(found, old) or (faithful and self._names(new, old))
        return self.states(quote, new) if on_it else None

    def mentions(self, quote: str, text: str) -> str | None:
        found = self._find(quote)
        return found.words if self._about(found, text) else None

    def withdraws(self, quote: str, text: str) -> str | None:
        """The user's words, if they ask to forget `text` or say that it is untrue."""
        found = self._find(quote)
        if found.forgets and self._asks_to_forget_everything(found.sentence):
            return found.words
        return found.words if found.retracts and self._about(found, text) else None

    def _find(self, quote: str) -> _Quote:
        if not (words := locate(quote, self.said)):
            return _Quote(None, "")
        sentence = " ".join(around(words, self.said))[:_LONGEST_REQUEST]
        with suppress(NoReaderError):
            reading, start = (
                self.reader.read(self.said, self.context),
                self.said.index(words),
            )
            rows = [
                n for n, (a, b) in enumerate(reading.spans) if a < start + len(words) and start < b
            ]
            labels, aim = reading.labels[rows], self.reader.aim(sentence)
            return _Quote(
                words,
                sentence,
                leans=_likely(labels, "leaning") or bool(aim and aim.of("leaning") > 0.5),
                forgets=_likely(labels, "forget"),
                retracts=_likely(labels, "forget", "deny", "change"),
            )
        return _Quote(words, sentence)

    def _about(self, quote: _Quote, text: str) -> bool:
        # "Forget it" is a little like everything, so only its words can name a subject.
        if _subject(quote.sentence) & _subject(text):
            return True
        if not quote.leans:
            return self._names(quote.sentence, text)
        before = " ".join([*self.context.earlier[:1], self.context.answering])
        return self._names(before[-_LONGEST_REQUEST:].strip(), text)

    def _names(self, words: str, text: str) -> bool:
        if _subject(words) & _subject(text):
            return True
        with suppress(NoReaderError):
            said, known = (self.reader.read(each).vectors for each in (words, text))
            return bool((said @ known.T >= _ALIKE).any())
        return False

    def _asks_to_forget_everything(self, sentence: str) -> bool:
        model = self.reader.load()
        asked, plainly = (model.analyse(text).vector for text in (sentence, FORGET_EVERYTHING))
        return bool(asked @ plainly >= _SAME_REQUEST)


def _likely(labels: Labels, *names: str) -> bool:
    return bool((labels.of("own") * labels.of(*names) > 0.5).any())


def _subject(text: str) -> set[str]:
    """Stems are cut short, so that "allergy" meets "allergic"."""
    return {term[:6] for term in terms(text)} - {"user"}
