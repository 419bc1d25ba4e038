"""Look for input on which our patterns and parsers slow down: `python -m benchmarks.fuzz`.

Each gets texts that repeat a few pieces, some taken from the pattern itself. A finding is a text
that takes over nine times as long when it is four times the size. The exit code is 1 if any.
"""

import importlib
import pkgutil
import random
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import regex

import langmem_ext
from benchmarks import report
from langmem_ext import LangmemError
from langmem_ext.context.compaction import excerpts, ledger
from langmem_ext.context.counting import Meter
from langmem_ext.documents import loaders
from langmem_ext.exchange import jsonfiles, markdown
from langmem_ext.memory import Memory, core_of
from langmem_ext.reader.reader import Reader
from langmem_ext.recall import graph
from langmem_ext.storage.migrations import format1_masking
from langmem_ext.text import answers, dates, forgery, prose, sentences, terms, textfiles
from langmem_ext.text.estimate import estimate
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.writing.extraction import proposals
from langmem_ext.writing.forget.wordings import Wordings

SIZE = 6_000
TRIES = 60
NOW = datetime(2026, 1, 1, tzinfo=UTC)
PIECES = [
    *" \n\t.-_#*`'\"<>[]{}()/\\:=,;@?!$%&|1aA\u200bé订",
    *("a ", "1 ", ". ", "a.", "a-", "1a", "\n\n", "```", "<!--", "<a ", "<b>", "</i>", "<p>", "&#"),
    *("# ", "- ", "yesterday ", "password ", "key=", "def (", "4111 ", "I ", "last ", "://", "eyJ"),
]
Work = Callable[[str], object]


def patterns() -> Iterator[tuple[str, Work, list[str]]]:
    """Each compiled pattern, used as the package's source uses it."""
    root = Path(langmem_ext.__file__).parent
    source = "\n".join(path.read_text(encoding="utf-8") for path in root.rglob("*.py"))
    for module in pkgutil.walk_packages(langmem_ext.__path__, "langmem_ext."):
        if module.name.endswith("__main__"):
            continue
        for name, value in vars(importlib.import_module(module.name)).items():
            anchored = not re.search(rf"\b{name}\b(?! = |\.(?:full)?match\()", source)
            for pattern in _patterns_in(value):
                work = pattern.fullmatch if anchored else pattern.findall
                words = re.findall(r"(?<!\\)[A-Za-z' ]{2,}", pattern.pattern)
                yield f"{module.name}.{name}", work, [*words, *(f"{word} " for word in words)]


def _patterns_in(value: object) -> Iterator[re.Pattern[str]]:
    if isinstance(value, re.Pattern | regex.Pattern):
        yield value
    elif isinstance(value, list | tuple):
        yield from (pattern for item in value for pattern in _patterns_in(item))
    elif isinstance(value, dict) and "__name__" not in value:
        yield from _patterns_in(list(value.values()))


def parsers() -> Iterator[tuple[str, Work, list[str]]]:
    def load(suffix: str, text: str) -> object:
        return loaders.load(Path(f"file{suffix}"), text.encode())

    writer = core_of(Memory(":memory:", masker=False)).writer

    def echoes(text: str) -> object:
        repeats = Wordings([text]).echo_test(text, [], True)
        return [repeats(text[a:b]) for a, b in sentences.sentences(text)]

    listed: dict[str, Work] = {
        **{suffix: partial(load, suffix) for suffix in (".html", ".md", ".csv", ".py")},
        "mask": lambda text: Masker().text(text, answering="Password?"),
        "mask as format 1": format1_masking.mask,
        "dates": lambda text: dates.annotate(f"yesterday {text}", NOW.date(), "en"),
        "dates in Russian": lambda text: dates.ranges(text, NOW.date(), "ru"),
        "terms": lambda text: (terms.terms(text), terms.identifiers(text), graph.entity(text)),
        "passages": prose.passages,
        "answers": lambda text: answers.antecedent(text, text, picks=True),
        "quotes": lambda text: proposals.locate(f"{text[: len(text) // 2]}x", text),
        "planted": lambda text: sentences.planted(text, text[:99], [text]),
        "echoes": echoes,
        "tags": forgery.escape_tags,
        "estimate": partial(estimate, pieces=Reader().vocabulary()),
        "cut": lambda text: excerpts.cut(text, "a", 200, Meter(len), "…"),
        "ledger": ledger.values,
        "JSON": lambda text: jsonfiles.items(textfiles.unfenced(text)),
        "MEMORY.md": lambda text: markdown.read(text, writer),
    }
    return ((name, work, []) for name, work in listed.items())


def seconds(work: Work, text: str) -> float:
    def run() -> None:
        signal.alarm(5)
        with suppress(LangmemError, TimeoutError):
            work(text)
        signal.alarm(0)

    return report.seconds(run)


def findings(work: Work, own: list[str], rng: random.Random) -> Iterator[str]:
    mixes = ("".join(rng.choices(PIECES + own, k=rng.randint(1, 3))) for _ in range(TRIES))
    for repeated in (*PIECES, *mixes):
        start, end = rng.choice(["", *own, *PIECES]), rng.choice(["", "!", "x"])
        small, large = (start + repeated * (n // len(repeated)) + end for n in (SIZE, 4 * SIZE))
        if seconds(work, small) > 0.004:
            times = [min(seconds(work, text) for _ in range(2)) for text in (small, large)]
            if times[1] > 9 * times[0] or times[1] > 4:
                yield f"{start!r} + {repeated!r} * n + {end!r}: {times[1]:.2f} s"


def _time_out(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    signal.signal(signal.SIGALRM, _time_out)
    rng, slow = random.Random(int(sys.argv[1]) if sys.argv[1:] else 0), 0
    targets = [*patterns(), *parsers()]
    for name, work, own in targets:
        if found := next(findings(work, own, rng), None):
            print(f"{name}: {found}", flush=True)
            slow += 1
    print(f"{slow} of {len(targets)} patterns and parsers slow down")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
