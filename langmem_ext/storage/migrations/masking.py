"""How earlier formats masked a message, by which its stored digest is still recognised."""

from collections.abc import Iterator

from langmem_ext.storage.migrations import format1_masking
from langmem_ext.text.secrets import judge
from langmem_ext.text.secrets.masker import MASK
from langmem_ext.text.sentences import replaced


def earlier_forms(text: str, question: str) -> Iterator[str]:
    # In format 2, all that the rules propose was masked.
    yield replaced(text, [*judge.sure(text), *judge.proposed(text, question)], MASK)
    yield format1_masking.mask(text)
