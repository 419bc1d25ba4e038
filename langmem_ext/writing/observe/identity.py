"""The digests by which a space knows a message that a host sends again."""

from collections.abc import Iterator
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from langmem_ext.records import Source
from langmem_ext.text import messages as chat
from langmem_ext.text.secrets.masker import Masker


@dataclass(frozen=True)
class Identities:
    """A digest is of the masked text, so that it cannot be used to guess a secret."""

    secret: bytes
    masker: Masker

    def stored(self, source: Source, text: str, answering: str = "") -> int:
        """The digest that a message gets if it is stored now."""
        return self.of_masked(source, self.masker.text(text, answering=answering))

    def of_masked(self, source: Source, text: str) -> int:
        return chat.digest(self.secret, source, text)

    def possible(self, source: Source, text: str, answering: str | None = None) -> Iterator[int]:
        """Each digest that it may have been stored under, the likeliest first."""
        forms = self.masker.stored_forms(text, answering if source == "user" else "")
        return (self.of_masked(source, form) for form in forms)

    def of_message(self, message: BaseMessage) -> Iterator[int]:
        said = chat.read([message], cut=True)
        return self.possible(said[0].source, said[0].text) if said else iter(())
