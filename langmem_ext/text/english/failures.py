"""Telling from a tool's result that its call failed, which many tools say only in words."""

import re

_OPENS = re.compile(
    r"\W*(?:traceback \(most|(?:\w*error|\w*exception|fatal|panic)\b[^\n:]{0,30}[:!]|error\b"
    r"|failed\b|npm err)",
    re.IGNORECASE,
)
_REPORTS = re.compile(
    r"\b(?:exit(?:ed)?|return)(?: with)?[ _]?(?:code|status)?\"?[ :=]{1,3}[1-9]\d{0,2}\b"
    r"|command not found|: no such file or directory|: permission denied|\b[1-9]\d* failed\b"
    r"|\"(?:ok|success)\": ?false|\"error\": ?(?:\"\w|\{)|\"status\": ?\"(?:error|failed)\"",
    re.IGNORECASE,
)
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
