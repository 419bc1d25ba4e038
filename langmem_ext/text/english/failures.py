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
_CAUSE = re.compile(
    r"(?:error|exception|fatal|panic)\b.{0,30}[:!]|not found|no such|denied|refused", re.IGNORECASE
)
_EDGE_CHARS, _CAUSE_CHARS = 300, 200


def failure(result: str, *, flagged: bool = False) -> str | None:
    """The line that best says what went wrong, or None if the call worked.

    Only the start and the end count, as a file or a log that was read may mention any error.
    """
    edges = f"{result[:_EDGE_CHARS]}\n{result[-_EDGE_CHARS:]}"
    if not (flagged or _OPENS.match(edges) or _REPORTS.search(edges)):
        return None
    lines = [line.strip() for line in result[-20_000:].splitlines() if line.strip()] or ["failed"]
    causes = [line for line in lines if _CAUSE.search(line[:1_000])] or lines
    return (causes[-1] if "Traceback" in result else causes[0])[:_CAUSE_CHARS]
