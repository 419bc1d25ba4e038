"""The `eval` command: play a user's own conversations, and check what reaches each prompt."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator

from langmem_ext.cli import connect, output
from langmem_ext.context.budget import Budget
from langmem_ext.errors import InputError
from langmem_ext.integrations.nodes import ContextNode
from langmem_ext.memory import Memory
from langmem_ext.records import KINDS
from langmem_ext.space import Space
from langmem_ext.text.forgery import escape_tags
from langmem_ext.text.textfiles import read_text

_MOST_BYTES = 50_000_000
_EXPLAINED = 5
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class CaseLine(BaseModel):
    """A line of the file: a conversation to remember, or a message whose prompt is checked."""

    model_config = ConfigDict(extra="forbid")

    user: str = "user"
    at: str | None = None
    messages: list[Any] | None = None
    ask: Words | None = None
    expect: list[Words] = []
    avoid: list[Words] = []

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.messages is None) == (self.ask is None):
            raise ValueError('give either "messages" or "ask"')
        if bool(self.ask) != bool(self.expect or self.avoid):
            raise ValueError('"ask" goes with "expect", "avoid" or both')
        return self


@dataclass(frozen=True, kw_only=True)
class Check:
    line: int
    ask: str
    missing: list[str]
    unwanted: list[str]
    tokens: int
    why: dict[str, str]
    """For each of the missing and unwanted words."""


def evaluate(args: Namespace) -> None:
    steps = dict(_steps(Path(args.file)))
    if not any(step.ask for step in steps.values()):
        raise InputError(f'{args.file} has no line with "ask", so there is nothing to measure.')
    with tempfile.TemporaryDirectory() as folder:
        args.db = str(Path(folder, "eval.db"))
        with connect.memory(args, create=True) as memory:
            checks = list(_play(memory, steps, args.budget))
    failed = [check for check in checks if check.missing or check.unwanted]
    passed = len(checks) - len(failed)
    if not output.as_json(args, {"asked": len(checks), "passed": passed, "checks": checks}):
        if failed:
            rows = (
                (c.line, c.ask, "missing" if words in c.missing else "unwanted", words, why)
                for c in failed
                for words, why in c.why.items()
            )
            output.table(("line", "text", "fault", "words", "why"), rows)
        mean = sum(check.tokens for check in checks) / len(checks)
        output.say(f"{passed} of {len(checks)} prompts passed, with {mean:,.0f} tokens on average.")


def _steps(path: Path) -> Iterator[tuple[int, CaseLine]]:
    for number, line in enumerate(read_text(path, _MOST_BYTES).split("\n"), 1):
        try:
            if line.strip():
                yield number, CaseLine.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(map(str, [*first["loc"][:1], first["msg"]]))
            raise InputError(f"Line {number} of {path}: {cause}") from error


def _play(memory: Memory, steps: dict[int, CaseLine], budget: int) -> Iterator[Check]:
    node = ContextNode(memory, budget=Budget(budget, deadline=None))
    for line, step in steps.items():
        try:
            if step.ask is None:
                space = memory.user(step.user)
                space.observe(step.messages or [], thread_id=f"line-{line}", at=step.at)
                continue
            memory.flush()
            context = node.assemble([("user", step.ask)], user_id=step.user, now=step.at)
        except InputError as error:
            raise InputError(f"Line {line}: {error}") from error
        prompt = _plain("\n".join(m.text for m in context.messages).removesuffix(step.ask))
        missing = [words for words in step.expect if _plain(escape_tags(words)) not in prompt]
        unwanted = [words for words in step.avoid if _plain(escape_tags(words)) in prompt]
        explain = partial(_why, memory.user(step.user), step, budget)
        yield Check(
            line=line,
            ask=step.ask,
            missing=missing,
            unwanted=unwanted,
            tokens=context.tokens,
            why={words: explain(words, wanted=words in missing) for words in missing + unwanted},
        )


def _why(space: Space, step: CaseLine, budget: int, words: str, *, wanted: bool) -> str:
    """What became of the record with these words that came nearest to the prompt."""
    stored = space.records(kinds=KINDS, status=None)
    holders = [record for record in stored if _plain(words) in _plain(record.text)][:_EXPLAINED]
    found = [space.explain(step.ask or "", r.id, now=step.at, budget=budget) for r in holders]
    if not found:
        return "No stored message or memory has these words."
    best = max(found, key=lambda each: (each.recalled, each.score))
    if wanted and best.recalled:
        return "Their message is in the prompt, but not this part of it."
    return f"From the {best.record.source}, on {best.record.valid_from:%Y-%m-%d}. {best.detail}"


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
