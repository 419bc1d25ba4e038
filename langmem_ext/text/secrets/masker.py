"""Masking text and metadata, by our rules or by the host's."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from langmem_ext.errors import InputError, hosts_code
from langmem_ext.records import Triple
from langmem_ext.support.inputs import clean
from langmem_ext.text.secrets import judge, labelled
from langmem_ext.text.sentences import replaced

MASK = "[secret]"
_SOME_REQUEST = "Password?"
_MAY_BE_AN_ANSWER = re.compile(r"(?=.{0,60}[\d!@#$%^&*]).{3,60}")


def mask(text: str, question: str = "") -> str:
    return replaced(text, judge.find(text, labelled.if_about_one(question)), MASK)


@dataclass(frozen=True)
class Masker:
    """`choice` is True for our rules, False for none, or the host's own function."""

    choice: bool | Callable[[str], str] = True
    earlier: Callable[[str, str], Iterable[str]] = lambda text, question: ()
    """What earlier stored formats made of a text, as a reply to a question."""

    def __post_init__(self) -> None:
        if not isinstance(self.choice, bool) and not callable(self.choice):
            raise InputError("masker must be True, False, or a function from a text to a text.")

    def text(self, text: str, *, answering: str = "") -> str:
        """`answering` is the message that this one replies to."""
        if self.choice is True:
            return mask(text, answering)
        if self.choice is False:
            return text
        with hosts_code():
            masked = self.choice(text)
        if not isinstance(masked, str):
            raise InputError(f"masker must return a string, not {type(masked).__name__}.")
        return clean(masked).strip() or (MASK if text.strip() else text)

    def holds_secret(self, text: str) -> bool:
        return MASK in text or self.text(text) != text

    def value(self, value: Any, name: str = "") -> Any:
        """Mask JSON data. A field's name says what its value is, as a label in a text does."""
        if isinstance(value, dict):
            return {key: self.value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        masked = self.text(value) if isinstance(value, str) and value.strip() else value
        if self.choice is True and type(value) in (str, int) and len(f"{name}{value}") < 500:
            field = mask(f'"{name}": "{value}"')
            return MASK if field == f'"{name}": "{MASK}"' else masked
        return masked

    def triple(self, triple: Triple | None) -> Triple | None:
        """Its relation says what its object is."""
        if triple is None:
            return None
        subject, relation, obj = triple
        return self.text(subject), self.text(relation), self.value(obj, relation)

    def stored_forms(self, text: str, answering: str | None) -> Iterator[str]:
        """Each text under which a message may have been stored, the likeliest first.

        `answering` is None if the message before it is unknown.
        """
        yield text
        unknown = answering is None and _MAY_BE_AN_ANSWER.fullmatch(text)
        seen = {text}
        for question in ("", _SOME_REQUEST) if unknown else (answering or "",):
            for form in chain([self.text(text, answering=question)], self.earlier(text, question)):
                yield from {form} - seen
                seen.add(form)
