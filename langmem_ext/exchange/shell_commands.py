"""Telling the shell commands that only look at files, which is how Codex reads them."""

import re
import shlex
from collections.abc import Mapping
from itertools import groupby
from typing import Any

_LOOKS = re.compile(
    r"(?:cd|pwd|ls|cat|nl|head|tail|wc|rg|grep|find)(?: .*)?|sed -n [\d,$;p]+(?: [^- ]\S*)*"
)
_ACTS = re.compile(r"[<>`\n]|\$\(| -(?:delete|exec|ok|fprint|fls|-pre)")
_SEPARATORS, _LONGEST = ("|", "&&", "||", ";", "&"), 2_000


def only_looks(arguments: Mapping[str, Any]) -> bool:
    """Whether a call runs a command that surely changes nothing. One in doubt may."""
    match arguments.get("cmd") or arguments.get("command"):
        case str(command) | [_, "-c" | "-lc", str(command)] if len(command) <= _LONGEST:
            words = shlex.shlex(command, posix=True, punctuation_chars=True)
        case _:
            return False
    words.whitespace_split, words.commenters = True, ""
    try:
        runs = groupby(words, _SEPARATORS.__contains__)
        programs = [" ".join(run) for separates, run in runs if not separates]
    except ValueError:  # A quotation is not closed.
        return False
    return not _ACTS.search(command) and all(map(_LOOKS.fullmatch, programs))
