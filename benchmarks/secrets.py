"""How often masking misses a secret, or damages harmless text: `python -m benchmarks.secrets`.

The examples are model-written and model-labelled. The threshold was chosen on the tuning sets, and
nothing on the held-out ones, whose errors `--show` therefore never prints.
"""

import argparse
import json
import random
import re
import string
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import report
from langmem_ext.text.secrets.masker import Masker

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "h": "0123456789abcdef",
    "U": string.ascii_uppercase + string.digits,
    "d": string.digits,
}
SENTENCES = ("Order {} has not arrived.", "Tracking number: {}", "Where is parcel {}?")
TUNING, HELD_OUT = ("tuning", "code-tuning"), ("held-out", "code-held-out")
Example = tuple[str, str | None, str]


def with_checksum(prefix: str, length: int, rng: random.Random) -> str:
    body = prefix + "".join(rng.choices(string.digits, k=length - len(prefix) - 1))
    values = [int(digit) for digit in reversed(body)]
    return body + str(-(sum(sum(divmod(2 * v, 10)) for v in values[::2]) + sum(values[1::2])) % 10)


def expand(text: str, seed: int) -> str:
    """The files hold placeholders such as «a:36», so that no line looks like a live key."""

    def fill(match: re.Match[str]) -> str:
        rng = random.Random(f"{seed}{match[0]}")
        kind, size, *separator = match[1].split(":")
        if kind != "card":
            return "".join(rng.choices(ALPHABETS[kind], k=int(size)))
        number = with_checksum(size, 15 if size == "37" else 16, rng)
        return "".join(separator).join(re.findall(r"\d{1,4}", number))

    return re.sub("«((?:[ahUd]|card):[^»]*)»", fill, text)


def examples(name: str) -> Iterator[Example]:
    path = Path(__file__).parent / "data" / f"secrets-{name}.jsonl"
    for seed, item in enumerate(map(json.loads, path.read_text(encoding="utf-8").splitlines())):
        secret = item["secret"] and expand(item["secret"], seed)
        yield expand(item["text"], seed), secret, item.get("after") or ""


def is_wrong(mask: Callable[[str, str], str], example: Example) -> bool:
    """A secret counts as missed if half of it, or eight characters in a row, are left."""
    text, secret, question = example
    masked = mask(text, question)
    if secret is None:
        return masked != text
    size = min(8, len(secret) // 2 + 1)
    rest = text.replace(secret, "")
    parts = (secret[start : start + size] for start in range(len(secret) - size + 1))
    return any(part in masked and part not in rest for part in parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="print the tuning set's errors")
    parser.add_argument("--tuning-only", action="store_true")
    options = parser.parse_args()
    mask = lambda text, question: Masker().text(text, answering=question)  # noqa: E731
    rng, rows = random.Random(0), {}
    for name in TUNING if options.tuning_only else (*TUNING, *HELD_OUT):
        listed = list(examples(name))
        rows[f"{name}: secrets missed"] = [e for e in listed if e[1]]
        rows[f"{name}: harmless texts damaged"] = [e for e in listed if not e[1]]
    numbers = (str(rng.randrange(10**12, 10 ** rng.randint(13, 19))) for _ in range(3000))
    rows["long order numbers damaged"] = [
        (rng.choice(SENTENCES).format(number), None, "") for number in numbers
    ]
    wrong = {row: [is_wrong(mask, e) for e in listed] for row, listed in rows.items()}
    report.table({row: {"share": each, "of": len(each)} for row, each in wrong.items()})
    for name in TUNING if options.show else ():
        for text, secret, question in (e for e in examples(name) if is_wrong(mask, e)):
            print(repr(question), repr(secret), "->", repr(mask(text, question)))


if __name__ == "__main__":
    main()
