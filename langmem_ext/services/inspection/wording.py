"""The package's terse reasons, put in plain words, with a record's own words in place of its id."""

import re
from contextlib import suppress

from langmem_ext.errors import NotFoundError
from langmem_ext.space import Space

_ID = re.compile(r"(?:[Rr]ecord |trace )?\b([0-9a-f]{16})\b")
_QUOTED = 60
_PHRASES = {
    r"^no room \((.*)\)$": r"There was no room for it. Chosen because: \1",
    r"^unlikely to help \(score (.*)\)$": r"It is too unlikely to help for its length (\1)",
    r"^private \(score (.*)\)$": r"It is private, and the message is unlikely to need it (\1)",
    r"\bscore (0\.0\d+)": r"it is only a weak match (\1)",
    r"\bscore (\d\.\d+)": r"it may bear on the message (score \1)",
    r"\bsaid after\b": "it may update",
    r"^introduces\b": "it introduces the quoted words in",
    r"\bfixed for this turn": "an earlier prompt of this turn had it",
    r"\banswered by\b": "it is the question behind",
    r"^held a call in message (\d+)$": r"it held the call in message \1",
    r"^for message (\d+)$": r"the tool call in message \1 brought it up",
    r"^pinned$": "it is pinned",
    r"^profile$": "it is in the profile",
    r"^rank (\d+)$": r"it was result \1 of the search",
    r"^in the ledger$": "its actions and values were listed instead",
    r"\btrace [\w-]+": "a prompt",
    r"\bit is hit (\d+)": r"it is result \1",
    r", and k is (\d+)": r", and only \1 are taken",
}
_ACTIONS = {
    "add": "stored",
    "add quarantined": "stored, to wait for approval",
    "add disputed": "stored, in dispute with another",
    "add superseded": "stored as history, because a later value holds",
    "add expired": "stored, to end another",
    "mark superseded": "replaced",
    "mark disputed": "put in dispute",
    "mark active": "made current",
    "mark expired": "ended",
    "mark quarantined": "held for approval",
    "update": "updated",
    "edit": "edited",
    "pin": "pinned",
    "unpin": "unpinned",
    "approve": "approved",
    "restore": "restored",
    "relabel": "a label was corrected",
    "relink": "a link was corrected",
    "redact": "some words were forgotten",
}


def change(space: Space, action: str, reason: str) -> str:
    """Put an event of the audit log in words. A verdict, or "by request", adds nothing to it."""
    idle = reason == "by request" or reason.startswith("verdict: ")
    return plain(space, _ACTIONS.get(action, action) + ("" if idle else f" ({reason})"))


def plain(space: Space, reason: str) -> str:
    """Put a reason in words. Call it outside a transaction, since it looks records up."""
    for terse, words in _PHRASES.items():
        reason = re.sub(terse, words, reason)

    def quoted(match: re.Match[str]) -> str:
        with suppress(NotFoundError):
            text = " ".join(space.get(match[1]).text.split())
            # The marks keep right-to-left words from rearranging the sentence around them.
            return f"“\u2068{text[:_QUOTED]}{'…' * (len(text) > _QUOTED)}\u2069”"
        return "a record that is gone"

    reason = _ID.sub(quoted, reason)
    return reason[:1].upper() + reason[1:]
