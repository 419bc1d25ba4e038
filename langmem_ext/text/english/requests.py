"""How a user asks for something to be forgotten."""

import re

_FORGET = (
    r"(?<!n't )(?<!not )(?<!never )(?<!dont )\b(?:forget|unlearn|vergiss|vergessen|olvid\w+"
    r"|oublie\w*|dimentic\w+|esque[cç]\w+|vergeet|забуд\w+)\b|忘[记記れ掉]"
    r"|\b(?:don't|do not|stop) (?:remember|stor|keep|sav)\w*"
)
_REMOVE = r"\b(?:remove|delete|erase|drop|wipe|clear|lösch\w*|borra\w*|elimina\w*|supprime\w*)\b"
_MEMORY = r"(?:(?:your|my|the) )?(?:memory|memories|notes?|records?|profile)\b"
ASKS_TO_FORGET = re.compile(
    rf"{_FORGET}|{_REMOVE}(?!.{{0,200}}\b(?:from|out of|off|in) (?!{_MEMORY}))", re.I
)
RETRACTS = re.compile(
    r"\b(?:no longer|any ?more|(?:not|isn't) (?:true|right|correct)|wrong|incorrect|outdated"
    r"|out of date|mistake)\b",
    re.IGNORECASE,
)
EVERYTHING = re.compile(r"\b(?:everything|all)\b", re.IGNORECASE)
ABOUT_REMEMBERING = re.compile(
    rf"{_FORGET}|{_REMOVE}|{RETRACTS.pattern}|{EVERYTHING.pattern}|\b{_MEMORY}|\b(?:please|actually"
    r"|ok|okay|now|know|remember|said|told|saved|pin|unpin|update|change|correct|keep|yes|user)\b",
    re.IGNORECASE,
)
