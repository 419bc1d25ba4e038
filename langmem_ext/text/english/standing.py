"""With no model: spotting the standing statements that should reach every prompt."""

import re
from collections.abc import Iterator

from langmem_ext.records import Kind, Proposal, Record
from langmem_ext.text.sentences import sentences

_MAX_MESSAGE_CHARS = 1_200
_MAX_SENTENCE_CHARS = 280
_MAX_PER_MESSAGE = 3

_QUOTED = re.compile(r'```.*?(?:```|\Z)|"[^"]{25,}"|“[^”]{25,}”|^>.*?$', re.DOTALL | re.MULTILINE)
_PASTED = re.compile(
    r"\b(?:translat|rewrit|rephras|paraphras|proofread|summari[sz]|pretend|role-?play|imagine)\w*"
    r"|\bact as\b|\byou are (?:a|an|now)\b|\bthe following\b|^(?:from|subject|dear)\b"
    r"|\b(?:e-?mail|message|text|letter|review|article|story|essay|post|note|wrote|says|said)\b"
    r"[^.:\n]{0,40}:",
    re.IGNORECASE | re.MULTILINE,
)
_ONE_OFF = re.compile(
    r"\b(?:this time|for now|right now|just this once|today|tonight|tomorrow|for this|in this"
    r"|on this|(?:this|that) (?:one|time)|the (?:first|second|third|former|latter)|option \w)\b"
    r"|\bif i\b",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"\b(?:said|says|told|thinks?|thought|wish|used to|whether)\b", re.IGNORECASE
)

_I_AM = r"\b(?:i'm|i am)(?: (?:also|now|still|not|no longer|a|an|very|strict|\w+ly))*"
_LEAD = r"^(?:(?:and|also|but|oh|ok|okay|please|btw|so|just|note|important|fyi)[,:]? )*"
_DO = (
    r"(?:use|call|e-?mail|text|send|contact|phone|ring|book|schedule|run|write|reply|answer|respond"
    r"|ask|check|add|include|put|suggest|recommend|mention|share|delete|push|commit|merge|deploy"
    r"|address|cc|confirm|format|cite|show|install|import|order|ship|charge|touch|edit|modify"
    r"|change|store|log|speak|explain|prefer|pin|test|pay|offer|assume|give me|tell me|let me)"
)
_CLOCK = (
    r"(?:\d{1,2}(?::\d\d)? ?(?:am|pm)?\b|noon|midday|six|seven|eight|nine|ten|eleven|five|four)"
)
_WEEKDAYS = r"(?:weekends|weekdays|(?:mon|tues|wednes|thurs|fri|satur|sun)days)"
_DIET = (
    r"(?:vegan|vegetarian|pescatarian|coeliac|celiac|diabetic|teetotal|gluten[- ]free"
    r"|dairy[- ]free)"
)

HEALTH = re.compile(
    rf"{_I_AM} (?:allergic|(?:\w+[ -])?intolerant|{_DIET})\b"
    r"|\bi(?: have|'ve got)(?: [\w-]+){0,4} (?:allerg(?:y|ies)|intolerance|c[o]?eliac disease"
    r"|diabetes)\b"
    r"|\bi (?:can't|cannot|don't|do not|never|no longer) (?:eat|drink)\b(?! (?:out|much|enough|as))"
    r"|\bi (?:keep|eat|only eat) (?:kosher|halal|meat again)\b"
    r"|\b(?:i follow|i'm on|i am on) an?(?: [\w-]+){1,3} diet\b",
    re.IGNORECASE,
)
# Medical words are much alike across languages, and an extractor writes in the user's.
_MEDICAL = re.compile(
    r"al+erg|alerj|[аa]л+ерг|αλλεργ|uczul|过敏|過敏|アレルギ|알레르기|حساسي|एलर्जी|intoler[aá]n|intolér"
    r"|intoller|unvertr[äa]g|anaph?[yi]la|anafil|diab[eèé]t|диабет|糖尿|c[oœ]?e?l[ií]a[cq]|zöliak|epile[pst]",
    re.IGNORECASE,
)
_PREFERENCES = (
    r"\bi (?:only |usually |now )?work(?: [\w-]+){0,2} (?:hours|shifts|nights)\b",
    rf"\bi (?:only |usually |now )?work (?:from )?{_CLOCK} ?(?:to|until|-)",
    r"\bmy (?:work(?:ing)?|office) hours are\b|\bmy time ?zone is\b",
    rf"\bi (?:don't|do not|never|only) work (?:on )?{_WEEKDAYS}",
    r"\b(?:no|(?:don't|do not|never) (?:take|do|book|schedule|want)(?: any)?) "
    rf"(?:calls|meetings)(?: \w+)? (?:(?:before|after) {_CLOCK}|on {_WEEKDAYS})",
    rf"{_LEAD}(?:you (?:must|should) )?(?:never|always|(?:don't|do not) ever) {_DO}\b",
    rf"\b(?:i|we) (?:never|always) (?:{_DO}|fly|want)\b(?! (?:to|that|it)\b)",
    rf"{_LEAD}(?:starting )?(?:from now on|going forward|in future),? (?!i\b|i')\w",
    r"(?<!one )(?<!what )\bi (?:(?:\w+ly|much|always|still|now|do) )?prefer \b(?!(?:it|this|that"
    r"|them)\b)",
    rf"{_LEAD}we (?:don't|do not|no longer) (?:use|allow)\b(?! (?:it|them|that|this)\b)",
    r"\bwe(?:'ve| have)? banned\b|\b(?:is|are) (?:banned|forbidden|not allowed) (?:in|from) (?:our"
    r"|this|the) (?:repo|code|project|stack)",
    rf"{_LEAD}\S+ is banned\b",
    rf"{_LEAD}(?:don't|do not) use \S+(?: \S+)? (?:in|on) (?:this|our) (?:repo|project|codebase)",
)
_FACTS = (
    rf"{_LEAD}(?:remember|keep in mind|don't forget)(?: that\b(?! (?:it's|you|sometimes)\b)|:|,? "
    r"(?:i|my|we|our)\b)",
    r"\b(?:i|we)(?:'ve| have)? (?:already tried\b(?! (?:some of )?(?:that|those|these|it)\b)"
    r"|tried\b.{3,80}\balready)\b",
)
_RULES: list[tuple[Kind, re.Pattern[str]]] = [
    ("fact", HEALTH),
    ("preference", re.compile("|".join(_PREFERENCES), re.IGNORECASE)),
    ("fact", re.compile("|".join(_FACTS), re.IGNORECASE)),
]
_SCOPED_BY_PROJECT = re.compile(
    r"\b(?:in|for|on) this (?:repo|project|codebase|team|account)", re.I
)


def is_vital(record: Record) -> bool:
    """Whether it is about an allergy, a condition or a diet, which no prompt should be without."""
    wordings = (record.text[:1_000], (record.quote or "")[:1_000], record.key or "")
    return any(HEALTH.search(text) or _MEDICAL.search(text) for text in wordings)


def standing_statements(text: str) -> list[Proposal]:
    """The sentences of a user's message to pin, word for word."""
    if len(text) > _MAX_MESSAGE_CHARS or text.count("\n") > 8:
        return []
    own_words = _QUOTED.sub("\n", text)
    if pasted := _PASTED.search(own_words):
        own_words = own_words[
            : max(own_words.rfind(stop, 0, pasted.start()) for stop in ".!\n") + 1
        ]
    found = [
        Proposal(text=sentence, quote=sentence, kind=kind, pinned=True)
        for sentence in _statements(own_words)
        if (kind := _kind(sentence.replace("\u2019", "'")))
    ]
    return found[:_MAX_PER_MESSAGE]


def _statements(text: str) -> Iterator[str]:
    for sentence in (text[start:stop] for start, stop in sentences(text)):
        if "?" in sentence:  # "I'm allergic to nuts, can you find a recipe?" opens with one.
            clauses = re.split(
                r"[,;] (?:so |and )?(?=(?:can|could|what|which|do|is|any)\b)", sentence
            )
            sentence = clauses[0] if len(clauses) > 1 and re.match(r"I\b", sentence) else ""
        if sentence and len(sentence) <= _MAX_SENTENCE_CHARS:
            yield sentence.strip()


def _kind(sentence: str) -> Kind | None:
    for kind, rule in _RULES:
        if (match := rule.search(sentence)) and not _REPORTED.search(sentence[: match.start()]):
            lasting = rule is HEALTH or "already" in match[0].lower()
            passing = _ONE_OFF.search(_SCOPED_BY_PROJECT.sub("", sentence))
            return kind if lasting or not passing else None
    return None
