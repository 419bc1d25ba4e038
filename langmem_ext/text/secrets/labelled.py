"""Secrets that are known by the words around them: a label before or after, or a question.

These rules only propose, and `judge` decides. Format 2's digests rest on them: teach the judge,
and leave them as they are.
"""

import re
from collections.abc import Iterator

from langmem_ext.text.secrets.shapes import coded, describes, generated, stands_in, unmistakable
from langmem_ext.text.sentences import Span

_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
LABEL = re.compile(
    rf"(?:{_START}|(?=passw|secret|token|kennw|wachtw|schl|apikey))"
    r"(?:(?P<phrase>pass ?phrase|(?:seed|recovery|secret) phrase|mnemonic|(?:app|master) password)"
    r"|(?P<password>pass?w(?:or|ro|r|o)?d|passwort|kennwort|wachtwoord|contrase[ñn]a|mot de passe"
    r"|palavra-passe|parola d'ordine|парол[ьяе]|hasło|lösenord|şifre(?:m|si)?|密码|密碼|パスワード"
    r"|비밀번호|(?:wi-?fi|wlan|network|wpa2?)[ -](?:key|schlüssel)|(?:require|store|key)pass"
    rf"|{_START}(?:p/?wd?|psw|psk|pass(?=[\"']?\s?[:=]| is \S*\d)|senha|mdp|clave|identified by"
    r"|credentials|creds|log ?in|sign in))"
    r"|(?P<code>pass ?code|пин(?:-код)?|код из (?:смс|sms)|验证码|驗證碼|暗証番号|認証コード"
    r"|cryptogramme|digits on the back|authenticator|geheimzahl|(?:safe|lock) combination"
    r"|(?:security|verification|one[- ]time|backup|recovery|access|auth\w{0,10}|login|sms|2fa|mfa"
    r"|alarm|door|gate|safe|unlock|guard|\d-digit|text(?:ed)?,?(?: me)?(?: the)?) codes?"
    r"|c[oó]d(?:igo|e|ice) d[ei] (?:v[eé]rifi|s[eéi][cg]ur)\w{1,8}"
    r"|(?:bestätigungs|sicherheits|verificatie)code"
    rf"|{_START}(?:pin(?:[ -]?code)?|(?-i:TAN|PUK)|otp|cv[vc]2?))"
    r"|(?P<key>secret|token|session_?id|api[ _-]?key|authkey|密钥|ключ|schlüssel"
    rf"|{_START}(?:key|chiave|chave|cl[ée]|llave|auth|sig(?:nature)?)))(?-i:(?![a-zа-я]))",
    re.IGNORECASE,
)
_ON_THE_NEXT_LINE = r"(?:[>|]-?)?\n[ \t]{0,12}(?=\S{0,99}\d\S{0,99}(?:\n|$))(?![\w-]{1,99}[:=])"
_ASSIGNED = re.compile(
    r"[\\\"'`*\]]{0,4}[ \t]{0,3}(?::=|=>|[:=：])[*_]{0,2}[ \t]{0,3}"
    rf"(?:{_ON_THE_NEXT_LINE})?|[\"']?,?\s{{1,12}}\"?value\"?[:=] ?"
    r"|(?P<tag>(?: [^<>\n]{1,100})?>)|\((?=[\"'])|(?P<argument>[\"'], ?(?=[\"']))"
)
_VALUE = re.compile(
    r"\\?(?P<mark>[\"'`])(?P<quoted>[^\n]{1,200}?)\\?(?P=mark)"
    r"|(?P<bare>(?:(?!</|&\w{1,30}=|;[\w ]{1,30}=|\\n)[^\s\"'`\u3000-\u9fff\uff00-\uffef]){1,500})"
)
_WORD_START = re.compile(r"(?<![\w\"'`])[\"'`]|[$@A-Za-z0-9\u00c0-\u024f\u0400-\u04ff]")
_PHRASE = re.compile(r"[a-z]{3,12}(?: [a-z]{3,12}){2,23}(?![\w ]\w)")
_STRONG = re.compile(
    r"(?<![^\s\"'`(:=/])(?=[\w.+-]{0,30}(?:[!@#$%^&]|\w\*\w))[\w.+!@#$%^&*-]{8,40}+(?![=/({])",
    re.ASCII,
)
_OF_SIGNING_IN = re.compile(
    r"pass|pw|log ?(?:in|on)|sign(?:ed)? in|user|auth|cred|connect|secret|protected|unzip|unlock"
    r"|wi-?fi| -u |admin|root|strong enough",
    re.IGNORECASE,
)
_WORDS_AFTER = 10
_REACH = 200
_END_OF_SENTENCE = re.compile(r"[.!?。](?:\s|$)|[\n。]")
_LINK = re.compile(
    r"(?:\b(?:(?P<sure>is(?: now)?|was|es|é|è|est|lautet)|'s|are|be|to|ist|era|foi|c'est|with|use"
    r"|showing|shows|says|это|jest|är)[:,]? |(?P<colon>[:：=]) ?|[(#是は为는—]\s?)[*_]{0,2}$",
    re.IGNORECASE,
)
_NEXT_CLAUSE = re.compile(r" (?:and|but|if|so|because|btw|y|pero|e|ma|mas|et|mais|und|aber)\b")
_ANOTHER_SUBJECT = re.compile(
    r"\b(?:order|ticket|case|reference|ref|invoice|version|model|serial|number|id|user ?name"
    r"|e-?mail is|error|policy|manager|hint|length|hash|field|fingerprint|commit|file|name|room"
    r"|pedido|número|numéro|numero|\w*nummer|номер)\b|号",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"\d{3,4}[ -]\d{3,4}|\d\d(?:[ -]\d\d){2,3}|\d{3,8}")
_NAMED_AFTER = re.compile(
    r"(?<!\S)[\"'`]?([^\s\"'`]{3,100})[\"'`]? (?:is|was|as) (?:my|the|your|our|her|his)"
    r"(?: [\w-]{1,20}){0,2} $"
)
_OF_A_LOCK = re.compile(
    r"\b(?:card|debit|credit|atm|bank|sim|phone|door|lock|unlock|alarm|log ?in|account|app)\b", re.I
)
_NOT_SECRET_KEY = re.compile(
    r"(?:primary|foreign|sort|partition|cache|public|host|idempotency|object|page|next|pad|design"
    r"|publishable|continuation)[ _-]?$",
    re.IGNORECASE,
)
_ASKS = re.compile(r"[?？:]|\b(?:enter|send|paste|provide|give|tell|share|confirm|type)\b", re.I)
_ASKS_ABOUT = re.compile(
    r"\b(?:when|where|why|how|who|which (?:account|user|e-?mail|manager)|did you (?:get|receive)"
    r"|never|not)\b",
    re.IGNORECASE,
)
_SENT_CODE = re.compile(
    r"\bcode\b.{0,30}\b(?:sent|texted|sms)|\b(?:sent|texted)\b.{0,30}\bcode", re.IGNORECASE
)
_ANY_CODE = re.compile(r"(?i)code|c[oó]digo|codice|\bkod|код|digits|combination")
_OPENING = re.compile(
    r"(?:(?:sure|yes|ok|okay|it'?s|it is|try|here you go|here it is|es|c'est)[,:!]? ){0,3}", re.I
)
_AMBIGUOUS = (
    "pass",
    "pw",
    "pwd",
    "mnemonic",
    "clave",
    "login",
    "log in",
    "sign in",
    "creds",
    "credentials",
)
_REPLIES_TEXT = """yes yeah yep no nope ok okay sure thanks done sorry hello hi why what wait help
dunno idk forgot skip cancel stop later never nothing unsure maybe please perfect great cool thx hmm
huh nein non sí oui"""
_REPLIES = frozenset(_REPLIES_TEXT.split())


def find(text: str) -> Iterator[Span]:
    for label in LABEL.finditer(text):
        before = text[max(label.start() - _REACH, 0) : label.start()]
        if label.lastgroup == "key" and _NOT_SECRET_KEY.search(before[-15:]):
            continue
        if span := _assigned(text, label) or _in_prose(text, label):
            if not _is_postal(label[0], text[slice(*span)], before):
                yield span
        elif (named := _NAMED_AFTER.search(before)) and _fits(label, named[1]):
            offset = label.start() - len(before)
            yield offset + named.start(1), offset + named.end(1)
    # Letters, digits and symbols in one word are rare, except in a password.
    for strong in _STRONG.finditer(text):
        start, value = strong.start(), strong[0].rstrip(".")
        mixed = re.search(r"\d", value) and re.search("[A-Z]", value) and unmistakable(value)
        if mixed and _OF_SIGNING_IN.search(text, max(start - _REACH, 0), strong.end() + 60):
            yield start, start + len(value)


def if_about_one(question: str) -> str:
    """The end of a message that speaks of a secret, and otherwise nothing."""
    end = question[-_REACH:]
    return end if LABEL.search(end) or _ANY_CODE.search(end) else ""


def is_called_a_password(before: str) -> bool:
    """Whether the last label in this text is that word in full, in any language."""
    last = next(reversed([*LABEL.finditer(before)]), None)
    if last and last[0].lower() == "secret":  # As a field's name, and not as an adjective.
        return bool(_ASSIGNED.match(before, last.end()))
    return bool(last and (last["password"] or last["phrase"]) and last[0].lower() not in _AMBIGUOUS)


def is_postal_code(text: str, start: int, stop: int) -> bool:
    if not text[start].isdigit():
        return False
    before = text[max(start - _REACH, 0) : start]
    last = next(reversed([*LABEL.finditer(before)]), None)
    return bool(last and _is_postal(last[0], text[start:stop], before[: last.start()]))


def asks_for_one(question: str) -> bool:
    """Whether a reply of a word or two to this message would be a secret."""
    *earlier, last = re.split(r"(?<=[.!?])\s+", question[-_REACH:].strip())
    labels = LABEL.finditer(" ".join([*earlier[-1:], last]))
    named = any(label[0].lower() not in ("key", "login", "log in", "sign in") for label in labels)
    named |= bool(_SENT_CODE.search(question[-_REACH:]))
    asked = _ASKS.search(last) and not (_ASKS_ABOUT.search(last) or _ANOTHER_SUBJECT.search(last))
    return bool(named and asked)


def in_answer(text: str) -> Iterator[Span]:
    """The secret in a reply to a message that asked for one."""
    opening = _OPENING.match(text)
    start = opening.end() if opening else 0
    value = text[start : start + _REACH].rstrip(".")
    words = value.split()
    if len(words) == 1 and len(value) >= 3 and not stands_in(value) and value[-1] != "?":
        if not (describes(value) or value.lower().rstrip("!") in _REPLIES):
            yield start, start + len(value)
    elif (digits := _DIGITS.match(text, start)) and len(words) <= 4 and value[-1] != "?":
        yield digits.span()
    elif _is_phrase(value):
        yield start, start + len(value)
    elif len(words) <= _WORDS_AFTER:
        found = (value_at(text, word.start()) for word in re.finditer(r"\S+", text[:_REACH]))
        yield from (span for span, _ in filter(None, found) if coded(text[slice(*span)], 6))


def _assigned(text: str, label: re.Match[str]) -> Span | None:
    """`password=…`, `"token": "…"`, `**PIN:** …` or `<password>…`."""
    link = _ASSIGNED.match(text, label.end())
    if link is None or (found := value_at(text, link.end())) is None:
        return None
    span, quoted = found
    value = text[slice(*span)]
    if label["phrase"] and (phrase := _phrase(text, span[0])):
        return phrase
    if _fits(label, value):
        return span
    chosen = label["password"] or label["phrase"] or label[0].lower() == "secret"
    if (
        not chosen
        or value.lower() == label[0].lower()
        or len(value) < 4
        or stands_in(value)
        or _is_login(label)
    ):
        return None
    if link["argument"]:  # It may as well be the next item of a list.
        return None
    if link["tag"]:
        return span if text.startswith("</", span[1]) else None
    typed = not label["key"] and _ends_clause(text, span[1])
    plain = not describes(value) and ("=" in link[0] or typed)
    return span if (quoted and " " not in value) or (quoted and "=" in link[0]) or plain else None


def _in_prose(text: str, label: re.Match[str]) -> Span | None:
    """The first fitting value in the rest of the sentence, unless that turns to something else."""
    position, limit = label.end(), label.end() + _REACH
    if text[position : position + 1] in tuple('_-/.@"='):
        return None
    for _ in range(_WORDS_AFTER):
        word = _WORD_START.search(text, position, limit)
        if word is None or (found := value_at(text, word.start())) is None:
            return None
        between = text[label.end() : word.start()]
        if _END_OF_SENTENCE.search(between) or _ANOTHER_SUBJECT.search(between):
            return None
        if span := _introduced(text, label, between, *found):
            return span
        position = max(found[0][1] + found[1], word.end())
    return None


def _introduced(
    text: str, label: re.Match[str], between: str, span: Span, quoted: bool
) -> Span | None:
    value, link = text[slice(*span)], _LINK.search(f"x{between}"[-12:])
    adjacent = not between.strip()
    near = adjacent or (len(between.split()) == 1 and not between.isascii())
    if label["code"]:
        digits = _DIGITS.match(text, span[0])
        if digits and digits.end() >= span[1] and (link or (near and label[0] != "pin")):
            return digits.span()
        lettered = (link or adjacent) and coded(value, 5) and "code" in label[0].lower()
        return span if lettered else None
    if label["key"]:
        return span if generated(value) and (link or len(between.split()) < 2) else None
    if _is_login(label):
        return span if unmistakable(value) and re.search(r"[!@#$%^&*]", value) else None
    if unmistakable(value) or ((link or adjacent) and coded(value, 4 if link else 6)):
        return span
    if quoted and between == " to ":
        return span
    if not link or not (link["sure"] or link["colon"]) or stands_in(value):
        return None
    if label["phrase"] and (phrase := _phrase(text, span[0])):
        return phrase
    plain = len(value) >= 4 and not describes(value) and _ends_clause(text, span[1])
    direct = re.fullmatch(r"(?: (?:for|to|on|of|de|del|du)(?: [\w.'-]+){1,4})? [\w ]+:? ", between)
    return span if quoted or (plain and direct and len(between.split()) < 7) else None


def value_at(text: str, start: int) -> tuple[Span, bool] | None:
    """The value that starts here, and whether it is in quotation marks."""
    if (match := _VALUE.match(text, start)) is None:
        return None
    if match["quoted"]:
        return match.span("quoted"), True
    bare = match["bare"].rstrip(".,;:?)}]>\\|").removesuffix("**")
    lead = 2 * bare.startswith("**")
    return (start + lead, start + max(len(bare), lead)), False


def _fits(label: re.Match[str], value: str) -> bool:
    if label["code"]:
        return bool(_DIGITS.fullmatch(value))
    if label["key"]:
        return generated(value) or (label[0].lower() != "key" and coded(value, 8))
    if _is_login(label):
        return unmistakable(value)
    return coded(value) or (value.isdigit() and len(value) >= 4)


def _phrase(text: str, start: int) -> Span | None:
    words = _PHRASE.match(text, start)
    return words.span() if words and _is_phrase(words[0]) else None


def _is_phrase(value: str) -> bool:
    words = value.split()
    plain = all(word.isalpha() and word.islower() and len(word) > 2 for word in words)
    return len(words) >= 4 and plain and not any(describes(w) or w in _REPLIES for w in words[:4])


def _ends_clause(text: str, position: int) -> bool:
    return text[position : position + 1] != " " or bool(_NEXT_CLAUSE.match(text, position))


def _is_login(label: re.Match[str]) -> bool:
    """Such a label is as often followed by a user's name as by their password."""
    return label[0].lower().endswith(("in", "creds", "credentials"))


def _is_postal(label: str, value: str, before: str) -> bool:
    """In India, a "PIN code" is the six digits of an address."""
    called = re.fullmatch(r"pin[ -]?code", label, re.IGNORECASE) or (
        label.lower() == "pin" and re.search(r"(?i)address|\w, \w+,? $", before)
    )
    return bool(called and re.fullmatch(r"[1-9]\d\d ?\d{3}", value)) and not _OF_A_LOCK.search(
        before[-30:]
    )
