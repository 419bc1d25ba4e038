"""Whether a value looks like a secret, like a word, or like code that stands for a secret."""

import re

_STAND_IN = re.compile(
    r"\[secret|\$[{(]|\$[A-Z_][A-Z0-9_]*$|\$[a-z_]*(?:pass|pw|key|token|secret|env)[\w:]*$"
    r"|[<{\[]|%[s(]|%\w+%$|~?\.{0,2}/[\w.-]+/|\w+://|[\w.+-]+@[\w-]+\.[a-z.]{2,}$"
    r"|[A-Za-z_][\w.]*[(\[]|[A-Za-z_]+(?:\??\.[A-Za-z_]+)+!?$|[A-Z]+(?:_[A-Z]+)+$"
    r"|(?i:(?:your|my|new|old|the|db|user|example)?[-_]?(?:api[-_]?)?(?:password|key|token|secret)"
    r"(?:[-_]?here)?$)"
)
_BLANKED = re.compile(r"(?i:xxxx)|\*\*\*|•••|\.\.\.|…")
_MEASURE = re.compile(r"v?\d+[.:/-]\d[\w.:/-]*|\d{1,4}(?:[-+][a-z-]+|[A-Za-z]{1,4}|Password)")
_TECHNICAL = re.compile(r"(?i)(?:sha|md|argon|pbkdf|aes|base|utf|wpa|[rhe]s|rsa|ed)-?\d+[a-z]{0,3}")
_DESCRIPTION_TEXT = """a an the my your our their not no too very so still now also just in on out
being wrong incorrect invalid valid correct weak strong secure insecure safe long short fine ok okay
good bad old new easy hard simple complex unique random private public secret reset set same that
this it none null nil true false yes str bytes string text int number bool any case what lost
something forgotten unknown known gone down there here blank empty broken right hidden shown written
sent taken stolen bcrypt different important optional mandatory temporary necessary due off over
back mine ready active above below lowercase uppercase numeric alphanumeric plaintext default free
incorrecta correcta inválida válida errada débil fraca forte segura corta larga nueva scaduta
sbagliata errata debole expiré faux oublié invalide bloqué falsch fout onjuist verlopen"""
_DESCRIPTIONS = frozenset(_DESCRIPTION_TEXT.split())
_DESCRIBING_ENDS = ("ed", "ing", "ly", "itive", "able", "ible", "less", "ful", "ific", "ory")


def stands_in(value: str) -> bool:
    """A variable, a placeholder, a path or an address, where a secret could have been."""
    return bool(_STAND_IN.match(value) or _BLANKED.search(value))


def coded(value: str, least: int = 4) -> bool:
    """Letters mixed with digits or symbols, as no word, date or version is."""
    if len(value) < least or stands_in(value) or not any(map(str.isalpha, value)):
        return False
    mixed = re.search(r"\d|\w[!@#$%^&*+=]+\w|^[$@#]\w", value)
    return bool(mixed and not _MEASURE.fullmatch(value) and not _TECHNICAL.fullmatch(value))


def unmistakable(value: str) -> bool:
    """So like a password that it needs no word to introduce it."""
    classes = (r"[a-z]", r"[A-Z]", r"\d", r"[!@#$%^&*_]")
    return coded(value, 8) and sum(bool(re.search(kind, value)) for kind in classes) >= 3


def generated(value: str) -> bool:
    """Long and random, as a key is."""
    run = max(re.findall(r"[A-Za-z0-9]+", value), key=len, default="")
    changes = len(re.findall(r"[a-z][A-Z]|\d[A-Za-z]|[A-Za-z]\d", run))
    return len(value) >= 16 and len(run) >= 10 and changes >= 3 and not stands_in(value)


def describes(word: str) -> bool:
    """Tell "my password is wrong" from "my password is butterscotch"."""
    last = word.lower().rstrip("!").rpartition("-")[2]
    return last in _DESCRIPTIONS or last.endswith(_DESCRIBING_ENDS)
