"""Finding a user's own statements in a message, and what a short answer refers to."""

import re
from collections.abc import Iterator

from langmem_ext.records import Record
from langmem_ext.support.memo import by_hash
from langmem_ext.text.sentences import Span, sentences

_SHORTEST, _RUN_ON, _LONGEST = 8, 150, 400
_READ_CHARS, _TYPED_CHARS, _TYPED_LINES = 6_000, 1_200, 8
_ANSWER_CHARS, _OPENING = 320, 40

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b(?:Dr|Mr|Ms|St|vs)\.)(?<!\bMrs\.)(?<!\b(?:e\.g|i\.e)\.)\s|(?<=[。！？])|\n"
)
_CLAUSE = re.compile(
    r"(?<=.{30})[,;] (?:and|but|though|although|considering) (?=(?:I|[Mm]y|[Ww]e)\b)"
)
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|"[^"]{25,600}"|“[^”]{25,600}”|^>.*?$', re.DOTALL | re.MULTILINE
)
_PASTED = re.compile(
    r"\b(?:translat|rewrit|rephras|paraphras|proofread|summari[sz]|pretend|role-?play|imagine)\w*"
    r"|\bact as\b|\byou are (?:a|an|now)\b|\bthe following\b|^(?:from|subject|dear)\b"
    r"|\b(?:e-?mail|message|text|letter|review|article|story|essay|post|note|wrote|says|said)\b"
    r"[^.:\n]{0,40}:",
    re.IGNORECASE | re.MULTILINE,
)
_ASKING = re.compile(
    r"(?:[,;:] | [-–—] )(?:(?:so|and|but) )?(?=(?:can|could|would|will|what|which|how|do|does"
    r"|is|are|any|should|where)\b)",
    re.IGNORECASE,
)
_ABOUT_SELF = re.compile(r"\b(?:i|my|we|our)\b", re.IGNORECASE)
_SUPPOSES = re.compile(r"\b(?:if|once|unless|suppose|supposing)\b", re.IGNORECASE)
_SOMEONE = re.compile(r"(?:he|she|they|his|her|their)\b", re.IGNORECASE)
_OPENS_ASKING = re.compile(
    r"\W*(?:can|could|would|will|what|which|how|do|does|did|is|are|am|should|where|when|who|why)\b",
    re.IGNORECASE,
)
_COMMISSIONS = re.compile(
    r"\W*(?:please )?(?:write|explain|translate|convert|define|describe|list|summari[sz]e|tell me"
    r"|give me|show me|what|how|who|why)\b",
    re.IGNORECASE,
)
_DETAILS = re.compile(r"\b(?:[Mm]y|[Oo]ur|[Ww]e|I'[mv]|I am|I have)|\d|(?<=[a-z,] )[A-Z][a-z]")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_PICK = re.compile(
    rf"\b(?:option|number|choice|#) ?(?P<number>\d)\b|\bthe (?P<ordinal>{'|'.join(_ORDINALS)}|last)"
    r"(?: (?:one|option|choice|suggestion)\b|\W*$)",
    re.IGNORECASE,
)
_LEANS = re.compile(
    r"^\W*(?:yes|yeah|yep|no|nope|both|neither)\b(?:\W*$|[,.!])"
    r"|\bthe (?:other (?:options|ones|choices)|others|former|latter)\b|\bthat one\b",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"^ {0,3}(?:\d[.)]|[-*•]) +(\S.*)", re.MULTILINE)
_DIET = re.compile(
    r"\b(?:vegan|vegetarian|pescatarian|teetotal|(?:gluten|dairy)[- ]free|kosher|halal|diet"
    r"|(?:can't|cannot|don't|do not|never) (?:eat|drink))\b",
    re.IGNORECASE,
)
# Medical words are much alike across languages, and an extractor writes in the user's.
_MEDICAL = re.compile(
    r"al+erg|alerj|[аa]л+ерг|αλλεργ|uczul|过敏|過敏|アレルギ|알레르기|حساسي|एलर्जी|intoler[aá]n|intolér"
    r"|intoller|unvertr[äa]g|anaph?[yi]la|anafil|diab[eèé]t|диабет|糖尿|c[oœ]?e?l[ií]a[cq]|zöliak|epile[pst]",
    re.IGNORECASE,
)


def statements(text: str) -> Iterator[Span]:
    """The sentences that tell something, without code, quotations or the question after them.

    A run-on sentence is taken clause by clause.
    """
    own = _QUOTED.sub(lambda quoted: "\n" * len(quoted[0]), text[:_READ_CHARS])
    for start, stop in sentences(own, _SENTENCE_END):
        # "I'm allergic to nuts, can you find a recipe?" opens with a statement.
        if own[stop - 1] == "?" or stop - start > _LONGEST:
            asking = _ASKING.search(own, start, stop)
            told = own[start : asking.start() if asking else start]
            tells = _ABOUT_SELF.search(told) and not _OPENS_ASKING.match(told)
            stop = start + len(told) * bool(tells and not _SUPPOSES.search(told[:_OPENING]))
        for a, b in _clauses(own, start, stop):
            if _SHORTEST <= b - a <= _LONGEST and b < _READ_CHARS:
                yield a, b


def clauses(text: str) -> Iterator[Span]:
    """Every sentence near the start of a message, with a run-on one taken clause by clause."""
    for start, stop in sentences(text[:_READ_CHARS], _SENTENCE_END):
        yield from _clauses(text, start, stop)


def _clauses(text: str, start: int, stop: int) -> list[Span]:
    if stop - start <= _RUN_ON:
        return [(start, stop)]
    return [(start + a, start + b) for a, b in sentences(text[start:stop], _CLAUSE)]


def is_request(sentence: str) -> bool:
    """Whether it is a question, or asks for something to be written or explained."""
    return sentence.endswith("?") or bool(_COMMISSIONS.match(sentence))


def has_details(sentence: str) -> bool:
    """Whether it names something of the speaker's, a number or a name."""
    return bool(_DETAILS.search(sentence))


def sentence_around(text: str, span: Span) -> Span:
    """The whole sentence of a statement, which may be only a clause of it."""
    return next(((a, b) for a, b in _sentences(text) if a <= span[0] and span[1] <= b), span)


@by_hash
def _sentences(text: str) -> tuple[Span, ...]:
    return tuple(sentences(text[:_READ_CHARS], _SENTENCE_END))


def is_pasted(text: str, position: int) -> bool:
    """Whether the words at `position` may be someone else's."""
    if len(text) > _TYPED_CHARS or text.count("\n") > _TYPED_LINES:
        return True
    marker = _PASTED.search(text)
    return bool(marker and position > max(text.rfind(stop, 0, marker.start()) for stop in ".!\n"))


def names_its_subject(sentence: str) -> bool:
    """Away from its message, "She can't eat nuts" does not say who."""
    return not _SOMEONE.match(sentence)


@by_hash
def leans(answer: str) -> bool:
    """Whether a message is a yes, a no or a choice, which means little without its question."""
    return len(answer) <= _ANSWER_CHARS and bool(_PICK.search(answer) or _LEANS.search(answer))


def picks(answer: str) -> bool:
    """Whether it chooses among options. A choice says something about whoever makes it."""
    return leans(answer) and bool(_PICK.search(answer) or "other" in answer)


def antecedent(answer: str, question: str) -> Span | None:
    """The item of `question`'s list that `answer` picks, or else what it asked."""
    items = [item.span(1) for item in _LIST_ITEM.finditer(question)]
    if items and (pick := _PICK.search(answer)):
        word = (pick["ordinal"] or "").lower()
        place = len(items) if word == "last" else int(pick["number"] or _ORDINALS.index(word) + 1)
        if 0 < place <= len(items):
            return items[place - 1][0], min(items[place - 1][1], items[place - 1][0] + _LONGEST)
    asked = [span for span in sentences(question) if question[span[1] - 1] == "?"]
    if asked and asked[-1][1] - asked[-1][0] <= _LONGEST:
        return asked[-1]
    return (0, len(question)) if not items and len(question) <= _LONGEST else None


def is_medical(text: str) -> bool:
    return bool(_MEDICAL.search(text[:1_000]))


@by_hash
def is_about_health(text: str) -> bool:
    return is_medical(text) or bool(_DIET.search(text[:1_000]))


def is_vital(record: Record) -> bool:
    """Whether it is about an allergy, a condition or a diet, which no prompt should be without."""
    return any(map(is_about_health, (record.text, record.quote or "", record.key or "")))
