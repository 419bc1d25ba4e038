"""How format 1 masked text. Never change this: it is part of that format.

A message is known by a digest of its masked text. Without these rules, one that they masked would
look new when a host sends it again, and would come back even if it had been forgotten.
"""

import re

MASK = "[secret]"

_TOKENS = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)"
    r"|(?<![\w-])(?:sk-(?=[\w-]{0,200}\d)[\w-]{16,}|[rs]k_(?:live|test)_\w{10,}|gh[pousr]_\w{20,}"
    r"|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|AIza[\w-]{30,}|hf_[A-Za-z0-9]{30,}|lsv2_\w{20,}|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,})",
    re.DOTALL,
)
_IN_URL = re.compile(r"(://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?=@)")
_BEARER = re.compile(r"(\bBearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{16,}=*")
_LABELLED = re.compile(
    r"(?<![a-z])(?P<label>pass(?:word|wd|phrase|code)|pwd|pin(?: code| number)?|cvv|cvc"
    r"|security code|(?:api|secret|access|private)[ _-]?key|secret|token)"
    r"(?P<link>[\"']?[ \t]{0,3}[:=][ \t]{0,3}"
    r"|(?: (?:for|to|on|of)(?: [\w.'-]{1,30}){1,4}?)? (?:is now|is|was|to):? | )"
    r"(?P<value>\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|`[^`\n]{1,200}`|[^\s\"'`]{1,200})",
    re.IGNORECASE,
)
_CARD = re.compile(r"(?<![\w.-])(?:[3-6]\d{3}|2[2-7]\d\d)(?:[ -]?\d){9,15}(?!\w)")
_WORTH_A_LOOK = re.compile(r"[\d_]|pass|pwd|key|secret|token|://|xox|glpat|akia|asia|aiza|eyj")
_NOT_A_PASSWORD_TEXT = """a an the my your our their not no too very so still now also
just in on being
wrong incorrect invalid correct expired required missing weak strong secure safe long short fine ok
okay reset changed stored saved set used needed locked different same that this it none null true
false str string protected hashed encrypted empty blank case something what forgotten lost"""
_NOT_A_PASSWORD = frozenset(_NOT_A_PASSWORD_TEXT.split())


def mask(text: str) -> str:
    if not _WORTH_A_LOOK.search(text.lower()):
        return text
    text = _TOKENS.sub(MASK, text)
    text = _IN_URL.sub(rf"\1{MASK}", text)
    text = _BEARER.sub(rf"\1{MASK}", text)
    return _CARD.sub(_mask_card, _mask_labelled(text))


def _mask_labelled(text: str) -> str:
    pieces, done, position = [], 0, 0
    while match := _LABELLED.search(text, position):
        value = match["value"]
        quoted = value[0] in "\"'`"
        value = value[1:-1] if quoted else value.rstrip(".,;?)}")
        ends_clause = value != match["value"] or text[match.end() : match.end() + 1] in ("", "\n")
        if _is_secret(match["label"].lower(), match["link"], value, quoted, ends_clause):
            start = match.start("value") + quoted
            pieces += [text[done:start], MASK]
            done = position = start + len(value)
        else:
            position = match.end("label")
    return "".join([*pieces, text[done:]])


def _is_secret(label: str, link: str, value: str, quoted: bool, ends_clause: bool) -> bool:
    """Tell "my password is hunter2" from "my password is wrong"."""
    if label.startswith(("pin", "cv", "security")):
        return value.isdigit() and 3 <= len(value) <= 8
    if len(value) < 4 or value.startswith(("[secret", "$", "<", "{", "os.")) or "(" in value:
        return False
    coded = bool(re.search(r"\d|\w[!@#$%^&*]\w|[a-z][A-Z]", value))
    if not label.startswith("p") or label.startswith("private"):
        return coded and len(value) >= 8
    if link == " " or link.endswith(" to "):
        return coded or quoted
    plain_word = value.lower().rstrip("!") in _NOT_A_PASSWORD or value.endswith(("ed", "ing", "ly"))
    return coded or quoted or (not plain_word and (ends_clause or "=" in link))


def _mask_card(match: re.Match[str]) -> str:
    """The match may run on into an expiry date, so each shorter length is tried too."""
    ends = [m.end() for m in re.finditer(r"\d+", match[0])]
    for end in reversed(ends):
        digits = [int(char) for char in reversed(match[0][:end]) if char.isdigit()]
        luhn = sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])
        if len(digits) >= 13 and luhn % 10 == 0:
            return MASK + match[0][end:]
    return match[0]
