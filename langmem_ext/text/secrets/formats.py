"""Secrets that are known by their own form, or by their place in a URL, a header or a command."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from langmem_ext.text.secrets.shapes import coded, generated, stands_in
from langmem_ext.text.sentences import Span

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----.*?"
    r"(?:-----END [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----|\Z)",
    re.DOTALL,
)
_LONG_RUN = re.compile(r"[\w.:/+=-]{16,500}", re.ASCII)
# The rules of detect-secrets that find a vendor's whole key.
_VENDORS = {
    "aws": "AWSKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "telegram_token": "TelegramBotTokenDetector",
}
# Those that it lacks, or knows in one length only.
_OTHER_VENDORS = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]*\d)[\w-]{16,}|[rs]k_(?:live|test)_\w{10,}|xox[abeprs]-[\w-]{10,}"
    r"|(?:gh[pousr]|github_pat|hf|lsv2|npm|gsk|whsec|shpat|dop_v1|r8)_(?=\w*[A-Z\d])\w{20,}"
    r"|(?:glpat|xai|pplx|tvly)-(?=[\w-]*[A-Z\d])[\w-]{16,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}"
    r"|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}|hv[sb]\.[\w-]{24,}|tskey-[\w-]{20,}"
    r"|AGE-SECRET-KEY-\w{50,}|[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{28,})",
    re.ASCII,
)
_ARGUMENT = r"[\"']?(?P<value>[^\s\"']{3,200})"
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s:/@]{0,100}:(?P<value>[^\s/]{1,200})@",
        rf"\bcurl\b[^\n]{{0,200}}? (?:-u|--user) [\"']?[^\s:]{{1,100}}:{_ARGUMENT}",
        rf"\b(?:mysql\w{{0,6}}|mariadb|7z)\b[^\n]{{0,200}}? -p{_ARGUMENT}",
        rf"\b(?:sshpass|docker login|mongosh?)\b[^\n]{{0,200}}? -p {_ARGUMENT}",
        rf"\b(?:az login|sqlcmd|unzip|ldap\w{{3,6}})\b[^\n]{{0,200}}? -[pPw] {_ARGUMENT}",
        r"(?:\bauth=|\b\w{0,20}(?:Credential|BasicAuth))\("
        r"[\"'][^,\n]{1,100}, ?[\"'](?P<value>[^\"'\n]{3,200})",
        r"\w:(?P<value>[^\s:@]{3,100})@tcp\(",
        rf"\bredis-cli\b[^\n]{{0,200}}? -a {_ARGUMENT}",
        r"--pass(?:word|phrase)? [\"'](?P<value>[^\"'\n]{3,200})",
        rf"(?:--pass(?:word|phrase)? |\bConvertTo-SecureString ){_ARGUMENT}",
        r"\.login\([^,\n]{1,100}, ?[\"'](?P<value>[^\"'\n]{3,200})[\"']",
        r"\becho [\"']?(?P<value>[^\s\"']{3,200})[\"']? ?\| ?(?:sudo -S|docker login)",
    )
]
_HEADER = re.compile(r"\b(?:Bearer|Basic|Token) (?P<value>[\w.~+/-]{12,2000}=*)")


def keys(text: str) -> Iterator[Span]:
    yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
    for run in _LONG_RUN.finditer(text):
        if re.search(r"[\dA-Z]", run[0]):
            for rule in (*_vendor_rules(), _OTHER_VENDORS):
                if (key := rule.search(text, *run.span())) and "xxxx" not in key[0]:
                    yield key.span()


def placed(text: str) -> Iterator[Span]:
    for place in _PLACES:
        for match in place.finditer(text):
            if not stands_in(match["value"]) and not match["value"].startswith("-"):
                yield match.span("value")
    for match in _HEADER.finditer(text):
        if generated(match["value"]) or coded(match["value"], 16):
            yield match.span("value")


@cache
def _vendor_rules() -> list[re.Pattern[str]]:
    modules = {name: import_module(f"detect_secrets.plugins.{name}") for name in _VENDORS}
    return [rule for name, cls in _VENDORS.items() for rule in getattr(modules[name], cls).denylist]
