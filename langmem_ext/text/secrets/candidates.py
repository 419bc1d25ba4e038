"""The values in a text that could be secrets, each with the features by which it is judged.

Changing anything here calls for `python -m training.masker`, and for a new stored format.
"""

import re
import zlib
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise

from langmem_ext.text.secrets import labelled, shapes
from langmem_ext.text.sentences import Span

BUCKETS = 1 << 16
_BEFORE, _AFTER, _SEEN = 60, 130, 110
_HINT = re.compile(
    r"pass|pw|log ?(?:in|on)|sign(?:ed)? in|auth|cred|secret|unlock|wi-?fi|bearer|cookie|code"
    r"|combination|c[oó]digo|kod|код|mật khẩu|sandi|salasana|heslo"
    r"|key|token|psk|user|admin|root|connect|bind|crypt|l[öo]sen|şifre|parol|hasł|senha|비밀|비번|인증"
    r"|密|パス|كلمة|पासवर्ड| -[upaPw]|://[^\s/]{0,100}:",
    re.IGNORECASE,
)
_START = re.compile(
    r"(?:(?<![^\s=:(\[{>,|\u3000-\u9fff\uac00-\ud7af\uff00-\uffef])|(?<= -p)|(?<=\bb)(?=[\"']))"
    r"(?!-)[^\s=:(\[{<,|\u3000-\u9fff\uff00-\uffef]"
)
_SHORT_ANSWER = re.compile(r"(\w[\w ]{6,120}\w)[.!]?")
_GROUPED = re.compile(r"(?<![\d.:-])\d{3,4}[ -]\d{3,4}(?![ .:-]?\d)")
_IN_GROUPS = re.compile(r"(?<![\w.:-])[A-Z\d]{2,6}(?:[ -][A-Z\d]{2,6}){1,7}(?![\w:-])")
_SHORT_TEXT = 300
_PLAIN = re.compile(r"[A-Za-z_.*]+(?:[(\[].*)?")
_OF_A_PASSWORD = re.compile(r"(?i)pass|pw|secret|senha|contrase|wort|woord|has[łl]|[^\x00-\x7f]")
_RUN = re.compile(
    r"(?<![^\s\"'`=:>/(])(?!-)(?=[^\s\"'`\d]{0,200}\d)[\w+!#$%^&*~-]{8,200}+={0,2}", re.ASCII
)
_PHRASE = re.compile(
    r"(?i:phrase|fra[sz]|фраз|seed|password)[^\n.:=]{0,30}?(?:[:=]| is| é| es| ist| est) ?[«\"']?"
    r"((?:[^\W\d_]{1,14} ){2,23}[^\W\d_]{2,14})(?![\w ])"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\u3000-\u9fff\uac00-\ud7af]{1,2}|[^\W\d_]+")
_CLASSES = (("a", "[a-z]+"), ("A", "[A-Z]+"), ("0", r"\d+"), ("x", r"[^\x00-\x7f]+"))
_HABITS = {
    "digit for a letter": re.compile(r"[A-Za-z][013457@$][a-z]"),
    "word and number": re.compile(r"\A[^\W\d]{4,}\W?\d{1,5}\W?\Z"),
    "capital and digit": re.compile(r"\A[A-Z][a-z].*\d"),
    "year": re.compile(r"(?:19|20)\d\d"),
    "final symbol": re.compile(r"\w[!#$*?+]\Z"),
    "inner symbol": re.compile(r"\w[!#$&@*]\w"),
    "file": re.compile(r"\.[a-z]{1,4}(?::\d+)?\Z|/"),
}
_TESTS = (shapes.stands_in, shapes.coded, shapes.unmistakable, shapes.generated, shapes.describes)


def find(text: str, question: str, by_rule: Collection[Span]) -> Iterator[Span]:
    """Beside those that the rules propose."""
    starts = {start for start, _ in by_rule}
    for start, stop in dict.fromkeys(chain(_near_hints(text, question), _random(text), _odd(text))):
        if start in starts or labelled.is_postal_code(text, start, stop):
            continue
        # Most of any text is words and names. Judging them all would be slow, and do harm.
        plain = _PLAIN.fullmatch(text, start, stop) and text[start - 1 : start] not in "\"'"
        if not plain or question or _OF_A_PASSWORD.search(text, max(start - 50, 0), start):
            yield start, stop


def _random(text: str) -> Iterator[Span]:
    """Values that need no hint."""
    for run in _RUN.finditer(text):
        if shapes.generated(run[0]) or (
            shapes.unmistakable(run[0]) and set(run[0]) & set("!#$^&*")
        ):
            yield run.span()


def _odd(text: str) -> Iterator[Span]:
    """In a short text, whatever is no plain word. No list of hints covers every lock and tongue."""
    if len(text) <= _SHORT_TEXT:
        yield from (group.span() for group in _IN_GROUPS.finditer(text))
        for word in _START.finditer(text):
            if (found := labelled.value_at(text, word.start())) and (
                shapes.coded(value := text[slice(*found[0])], 5)
                or (value.isdigit() and len(value) > 3)
            ):
                yield found[0]


def _near_hints(text: str, question: str) -> Iterator[Span]:
    """The words and quoted values that are near a hint, or that open an answer."""
    hints = sorted(m.span() for rule in (labelled.LABEL, _HINT) for m in rule.finditer(text))
    position = 0
    for start, stop in [(0, 0), *hints] if question else hints:
        for word in _START.finditer(text, max(start - _BEFORE, position), stop + _AFTER):
            if (found := labelled.value_at(text, word.start())) and found[0][1] - found[0][0] > 2:
                yield found[0]
        position = max(position, stop + _AFTER)
    if question and (answer := _SHORT_ANSWER.fullmatch(text)):
        yield answer.span(1)
    yield from (phrase.span(1) for phrase in _PHRASE.finditer(text))
    for digits in _GROUPED.finditer(text, 0, position):
        yield digits.span()


def features(text: str, span: Span, question: str, by_rule: Collection[Span]) -> list[int]:
    names = _features(text, span, question, span in by_rule)
    return sorted(set(map(bucket, names)))


def bucket(feature: str) -> int:
    return zlib.crc32(feature.encode(errors="replace")) % BUCKETS


def _features(text: str, span: Span, question: str, ruled: bool) -> Iterator[str]:
    start, stop = span
    value, left, right = (
        text[start:stop],
        text[max(start - _SEEN, 0) : start],
        text[stop : stop + 50],
    )
    before, after = _words(left)[::-1], _words(right)
    gap = re.sub(r"\s+", " ", re.split(r"[^\W_]", left)[-1])[-4:]
    tests = "".join(str(int(test(value))) for test in _TESTS)
    shape = _shape(value[:60])
    kind = f"{tests}{''.join(sorted(set(re.sub('[^aA0x ]', '#', shape))))}"
    rough = "digits" if value.isdigit() else "word" if value.isalpha() else tests[:4]
    label = next(reversed([*labelled.LABEL.finditer(left)]), None)
    between = left[label.end() :] if label else ""
    near = str(min(len(_words(between)), 5)) + "." * bool(re.search(r"[.!?] |\n", between))
    named = f"{label.lastgroup}:{near}" if label else "none"
    size = min(len(value), 6 + len(value).bit_length())
    ends = re.sub(r"[^\W_]", "w", right[:2])

    yield from ("bias", f"shape {shape[:8]}", f"kind {kind} {size}", f"is {value[:20].lower()}")
    yield from _profile(value)
    yield from (f"tests {tests}", f"rough {rough} {size}", f"kind {kind}")
    yield from (f"letters {value[n : n + 3].lower()}" for n in range(min(len(value), 16) - 2))
    yield from (f"opens {value[:3].lower()}", f"closes {value[-3:].lower()}")
    yield from (f"holds {word}" for word in islice(_words(value), 6))
    asked_for = {each.lastgroup for each in labelled.LABEL.finditer(question)}
    yield from (f"rule {ruled} {each}" for each in ("", kind, named, gap, bool(question)))
    yield from (f"rule {ruled} {rough} {each}" for each in (named, *asked_for))
    yield from (f"around {gap} {ends}", f"named {named} {kind}", f"named {named} {gap} {rough}")
    context = [f"gap {gap}", f"ends {ends}", f"named {named}", f"last {before[:2]}"]
    context += [f"label {label[0].lower()} {near[:1] < '2'}"] if label else []
    later = labelled.LABEL.search(right)
    context += [f"then {later and later.lastgroup}", f"labelled {label and label.lastgroup}"]
    context += [f"again {text.count(value, max(start - 500, 0), stop + 500) > 1}"]
    context += [f"left {n} {word}" for n, word in enumerate(before[:3])]
    context += [f"left {word}" for word in before[:8]]
    context += [f"right {n} {word}" for n, word in enumerate(after[:2])]
    context += [f"right {word}" for word in after[:5]]
    # Stems carry over between a language's forms, and between related languages.
    context += [f"stem {word[:4]}" for word in (*before[:10], *after[:8]) if len(word) > 3]
    context += [
        f"hint {side} {bool(_HINT.search(s))}" for side, s in enumerate((left[-25:], left, right))
    ]
    if label:
        context += [f"of {word}" for word in _words(left[: label.start()])[-1:]]
    if question:
        place = f"{min(len(before), 2)}{min(len(after), 2)}"
        asked = _words(question)[-16:]
        context += [f"answer {place} {labelled.asks_for_one(question)}"]
        context += [f"asked for {each} {place}" for each in asked_for]
        context += [f"asked last {asked[-1:]}"]
        context += [f"asked {word}" for word in asked]
        context += [f"asked {one} {other}" for one, other in pairwise(asked)]
    yield from (f"{each}{cross}" for each in context for cross in ("", f" {rough}"))
    yield from (f"{each} by rule" for each in context if ruled)


def _profile(value: str) -> Iterator[str]:
    """What people do when they make up a password, whichever words they make it of."""
    letters = re.sub("[^A-Za-z]", "", value)
    yield from (f"habit {name}" for name, habit in _HABITS.items() if habit.search(value))
    yield from (f"mark {mark}" for mark in set(re.findall(r"[^\w\s]|_", value)))
    yield f"vowels {round(5 * len(re.findall('[aeiou]', letters)) / max(len(letters), 1))}"


def _words(text: str) -> list[str]:
    return ["0" if word.isdigit() else word.lower() for word in _WORD.findall(text)]


def _shape(value: str) -> str:
    for mark, letters in _CLASSES:
        value = re.sub(letters, mark, value)
    return value
