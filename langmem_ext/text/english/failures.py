"""Telling from a tool's result that its call failed, which many tools say only in words."""

import re

TROUBLE = re.compile(
    r"(?<!\b0 )(?<!\bno )(?:\b|(?<=[a-z]))(?:error|fatal|panic|exception|traceback|fail(?:ed|ure)"
    r"|critical"
    r"|denied|refused|timed out|segfault|oom)\b(?![\"']?\s*[:=]\s*(?:null|false|none|0\b))"
)
"""The lines of a log that are worth keeping when it is cut."""
_OPENS = re.compile(
    r"\W*(?:traceback \(most|(?:\w*error|\w*exception|fatal|panic)(?: error)?"
    r"(?: ?[\[(][^\n:]{0,30}| (?:code )?[a-z]*\d+| (?:in|at|on|from|while) [^\n:]{0,40})?\]?[:!]"
    r"(?! *(?:none|null|0|false)\b)"
    r"|(?:error|failed)(?=[^\S\n]*(?:[\n.:!(\]\-–—]|\d{3}\b)(?! *(?:none|null|0|false)\b|[a-z]))"
    r"|error (?:\w+ing|occurred)\b|failed (?:to|with|because|after|at)\b|npm err)",
    re.IGNORECASE,
)
"""As a verdict, and not as the first word of a phrase such as "Error rate" or "Failed payments"."""
_REPORTS = re.compile(
    r"\b(?:exit(?:ed)?|return)(?: with)?[ _]?(?:code|status)\"?[ :=]{1,3}[1-9]\d{0,2}\b"
    r"|(?:\bexited with |^\W*exit[ :=]{1,2})[1-9]\d{0,2}\W*$"
    r"|command not found|: no such file or directory|: permission denied"
    r"|\b[1-9]\d* failed(?=, \d+ (?:passed|skipped|total|error)| in \d| *[=|]| \(\d)"
    r"|\b\d+ passed[,;] [1-9]\d* failed\b|^\W*[1-9]\d* failed\W*$"
    r"|\"(?:ok|success)\": ?false|\"error\": ?(?:\"\w|\{)|\"status\": ?\"(?:error|failed)\"",
    re.IGNORECASE | re.MULTILINE,
)
"""In the very form in which a shell, a test runner or an API says so."""
_VERDICT = re.compile(
    r"(?:\b(?:process|command|script) )?\b(?:(?:failed|exited|finished|returned)(?: with)? )?"
    r"(?:non-zero )?(?:(?:exit|return)[ _]?)?(?<=[ _tn])(?:code|status)\W{0,3}\d+"
    r"|\bexit(?:ed with)? \d+|\berror \d{1,3}$|^traceback \(.*"
    r"|^npm (?:err|error)\W+(?:code|errno|syscall|path|a complete).*"
    r"|^\W*(?:tests?:\s*)?\d+ (?:failed|passed)\b.*",
    re.IGNORECASE,
)
"""These say that it failed, and not why."""
_CAUSE = re.compile(
    r"(?:error|exception|fatal|panic)\b.{0,30}[:!]|^E {2,}\S|not found|no such|denied|refused",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?\w*(?:error|std(?:out|err))>")
_WORD = re.compile(r"\b(?!(?:error|failed|output|std(?:out|err))\b)[^\W\d]{2,}", re.IGNORECASE)
_EDGE_CHARS, _SEARCHED_CHARS, _CAUSE_CHARS = 300, 20_000, 200


def failure(result: str, *, flagged: bool = False) -> str | None:
    """The line that best says what went wrong, or None if the call worked.

    Only the start and the end count, as a file or a log that was read may mention any error.
    """
    edges = f"{result[:_EDGE_CHARS]}\n{result[-_EDGE_CHARS:]}"
    if not (flagged or _OPENS.match(edges) or _REPORTS.search(edges)):
        return None
    text = _MARKUP.sub("", result[-_SEARCHED_CHARS:])
    text = text.replace("\\n", "\n") if text.startswith("{") else text  # Output inside JSON.
    lines = [line.strip()[:1_000] for line in text.splitlines() if line.strip()] or ["failed"]
    telling = list(filter(names_a_cause, lines))
    telling = [line for line in telling if not _VERDICT.search(line)] or telling
    causes = [x for x in telling if _CAUSE.search(x)] or [x for x in telling if TROUBLE.search(x)]
    # Python tells of the cause last, and so does a program that simply stops.
    last = "Traceback" in text or not causes
    return (causes or telling or lines[:1])[-1 if last else 0][:_CAUSE_CHARS]


def names_a_cause(line: str) -> bool:
    """Whether it says more than "Exit code 1" does."""
    return bool(_WORD.search(_VERDICT.sub("", line)))
