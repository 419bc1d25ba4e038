"""What English text says about itself: a passage's traits, and what a message is after."""

import re
from collections.abc import Collection

from langmem_ext.text.english.words import PLEASANTRIES, STOP_WORDS
from langmem_ext.text.terms import terms


def _compiled(**patterns: str) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(pattern, re.IGNORECASE) for name, pattern in patterns.items()}


# In the order of their bits in storage.
TRAITS = _compiled(
    first_person=r"\b(?:i|my|we|our|me)\b",
    second_person=r"\b(?:you|your)\b",
    ends_asking=r"\?\s*$",
    asks=r"\?",
    time_word=(
        r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|lately|since|just|last|next"
        r"|(?:week|month|year|weekend|day)s?|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
        r"|january|february|march|april|june|july|august|september|october|november|december"
        r"|(?:19|20)\d\d)\b"
    ),
    number=r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|once)\b",
    name=r"(?-i:[a-z,] \"?[A-Z][a-z]+ )",
    past_event=(r"\b(?:i|we)(?:'ve| have)?(?: \w+)? (?:\w+ed|went|got|had|took|made|bought)\b"),
    changes=(
        r"\b(?:now|anymore|no longer|instead|moved|switched|changed|replaced|upgraded|stopped"
        r"|quit|cancell?ed|removed|updated?|correction|these days)\b"
    ),
)
INTENTS = _compiled(
    about_self=r"\b(?:i|my|me|mine)\b",
    personal=(
        r"\b(?:my|mine|our|i've|i'm)\b|(?<!how )\b(?:do|am) i\b"
        r"|\b(?:did|have|was) (?:i|we)\b|\bi \w+ed\b"
    ),
    about_reply=(
        r"\byou(?:'ve| had| have)? (?:\w+ed|said|told|gave|wrote|made)\b|\bdid you\b"
        r"|\b(?:our|previous|last|earlier) (?:chat|conversation)\b|\bwe (?:talked|discussed)\b"
    ),
    asks_when=(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|date|day|time)\b|\bago\b"),
    asks_amount=r"\bhow (?:many|much|often|old)\b|\btotal\b",
    asks_name=r"\b(?:who|where|which|name[sd]?)\b",
)
TROUBLE = re.compile(
    r"(?<!\b0 )(?<!\bno )(?:\b|(?<=[a-z]))(?:error|fatal|panic|exception|traceback|fail(?:ed|ure)"
    r"|critical"
    r"|denied|refused|timed out|segfault|oom)\b(?![\"']?\s*[:=]\s*(?:null|false|none|0\b))"
)
_RESUMES = re.compile(
    r"\b(?:where (?:were|was|did) (?:we|i)\b(?: (?:leave|get|stop)|\W*$)|left off|last time"
    r"|i'm back|back again"
    r"|(?:pick|catch) (?:\w+ )?up|carry on|continue|any (?:news|updates?|progress)|as "
    r"(?:we )?discussed)",
    re.IGNORECASE,
)
_LEANS = re.compile(
    r"^\W*(?:and|but|so|also|what about|how about|hi|hello|hey|good morning|yes|no|ok|okay)\b"
    r"|\b(?:it|this|those|these|them|they|he|she|him|her|ones?|other|again|still|else|same|instead)\b"
    r"|\b(?:that|there)\W*$",
    re.IGNORECASE,
)

_OVERVIEW = re.compile(
    r"\b(?:know|known|remember(?:ed)?|recall|learn(?:ed|t)|stored?|saved|kept|keep|hold|have|got"
    r"|told you)(?: \w+){0,2} (?:about|on|of) (?:me|myself)"
    r"(?: (?:so far|already|now|exactly|please))?\s*(?:[.?!,]|$)"
    r"|\b(?:who am i|(?:tell me about|describe) (?:me|myself)|your memor(?:y|ies) of me"
    r"|what do you remember|what(?:'s| is) in your memory)\s*(?:[.?!]|$)",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"(?<=[^.!?\s] )(?<!about )[A-Z][a-z]+(?:['\u2019]s)?\b|\b[A-Z][a-z]+['\u2019]s\b"
)


def asks_for_overview(text: str) -> bool:
    """Whether it asks what is known about the user, on no subject in particular."""
    return bool(_OVERVIEW.search(text[:300]))


def is_english(text: str) -> bool:
    words = re.findall(r"[^\W\d]+", text.lower())
    return sum(len(word) > 1 and word in STOP_WORDS for word in words) >= max(len(words) / 6, 1)


def is_pleasantry(text: str) -> bool:
    """Whether it only greets, thanks or takes leave. A yes or a no is an answer."""
    return all(word in PLEASANTRIES for word in re.findall(r"\w+", text.lower()))


def without_names(text: str, among: Collection[str]) -> str:
    """With a pronoun for each name whose term is `among` these, unless the text is "about" it."""

    def pronoun(name: re.Match[str]) -> str:
        found = terms(name[0])
        if not found or found[0] not in among:
            return name[0]
        return "they" if name[0].isalpha() else "their"

    return _NAME.sub(pronoun, text)


def leans_on_context(text: str) -> bool:
    """Whether a message makes little sense without what came before it."""
    content = len(terms(text[:500]))
    return not content or bool(
        _RESUMES.search(text[:500]) or (content <= 4 and _LEANS.search(text[:500]))
    )
