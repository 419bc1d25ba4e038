"""Whose word an agent's tool call is. It is the user's only if they said it about that record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langmem_ext.records import Source
from langmem_ext.text.english.requests import (
    ABOUT_REMEMBERING,
    ASKS_TO_FORGET,
    EVERYTHING,
    RETRACTS,
)
from langmem_ext.text.quotes import locate
from langmem_ext.text.sentences import around
from langmem_ext.text.terms import terms
from langmem_ext.writing.trust import borrows

_ALIKE = 0.3
_LONGEST_REQUEST = 1_000


@dataclass(frozen=True, kw_only=True)
class Witness:
    """What the agent could see when it called a tool."""

    said: str
    """The user's current message."""
    before: str
    """The exchange before it, to which a bare "that" refers."""
    outside: Sequence[str]
    tainted: bool
    """Whether text from a tool or a document was in the prompt."""
    similarity: Callable[[str, str], float]

    @property
    def own(self) -> Source:
        """The trust of whatever the user's words do not back."""
        return "tool" if self.tainted else "agent"

    def states(self, quote: str, text: str) -> str | None:
        """The user's words, if they say `text`."""
        found, sentence = self._find(quote)
        if not self._about(sentence, text) or borrows(text, self.said, self.outside):
            return None
        # A bare "yes" backs what the agent offered, but not if a tool may have written that.
        return found if _subject(sentence) or not self.tainted else None

    def corrects(self, quote: str, old: str, new: str) -> str | None:
        """The user's words, if they say `new`, and that is on the subject of `old`."""
        found = self.states(quote, new)
        sentence = self._find(quote)[1]
        # The agent wrote `new`, so it shows the subject only where it adds nothing of its own.
        faithful = len(_subject(new) & _subject(sentence)) * 2 >= len(_subject(new))
        return found if self._about(sentence, old) or (faithful and self._about(new, old)) else None

    def mentions(self, quote: str, text: str) -> str | None:
        found, sentence = self._find(quote)
        return found if self._about(sentence, text) else None

    def withdraws(self, quote: str, text: str) -> str | None:
        """The user's words, if they ask to forget `text` or say that it is untrue."""
        found, sentence = self._find(quote)
        if (
            ASKS_TO_FORGET.search(sentence)
            and EVERYTHING.search(sentence)
            and not _subject(sentence)
        ):
            return found
        asked = ASKS_TO_FORGET.search(sentence) or RETRACTS.search(sentence)
        return found if asked and self._about(sentence, text) else None

    def _find(self, quote: str) -> tuple[str | None, str]:
        found = locate(quote, self.said)
        sentence = " ".join(around(found or "", self.said))[:_LONGEST_REQUEST]
        return found, sentence.replace("\u2019", "'")

    def _about(self, sentence: str, text: str) -> bool:
        if not sentence:
            return False
        if not _subject(sentence):
            sentence = self.before[-_LONGEST_REQUEST:]
        if _subject(sentence) & _subject(text):
            return True
        words = ABOUT_REMEMBERING.sub("", sentence).strip()
        return bool(words) and self.similarity(words, text) >= _ALIKE


def _subject(text: str) -> set[str]:
    """Stems are cut short, so that "allergy" meets "allergic"."""
    return {term[:6] for term in terms(ABOUT_REMEMBERING.sub("", text))}
