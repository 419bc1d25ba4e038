"""Taking people's names out of a question, so that it is matched by what it asks of them."""

import re
from collections.abc import Collection

from langmem_ext.text.terms import terms

_NAME = re.compile(
    r"(?<=[^.!?\s] )(?<!about )[A-Z][a-z]+(?:['\u2019]s)?\b|\b[A-Z][a-z]+['\u2019]s\b"
)


def without_names(text: str, among: Collection[str]) -> str:
    """With a pronoun for each name whose term is `among` these, unless the text is "about" it."""

    def pronoun(name: re.Match[str]) -> str:
        found = terms(name[0])
        if not found or found[0] not in among:
            return name[0]
        return "they" if name[0].isalpha() else "their"

    return _NAME.sub(pronoun, text)
