"""Does the prompt hold what it should, and little else? `python -m benchmarks.acting [SET ...]`.

Even-numbered histories are for tuning. `--held-out` scores the others, and never shows a miss.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

from benchmarks import corpus, datasets, judging, lives, peers, projects, report, situations
from benchmarks.datasets import History, Question
from benchmarks.recall import OURS, fitting
from langmem_ext import Budget, Context, ContextNode, Memory, Space
from langmem_ext.text.tokens import default_counter
from training.reader.sources import is_fitted_on

QUIET_TOKENS, GENERAL_QUESTIONS = 150, 100
Scores = dict[str, dict[str, list[float]]]


class Set(NamedTuple):
    histories: Callable[[bool], Iterable[History]]
    """It is told whether the held-out ones are wanted."""
    budget: int
    judge: Callable[[Question, str], dict[str, list[float]]]


def halves(histories: Callable[[], Iterator[History]]) -> Callable[[bool], list[History]]:
    return lambda held_out: list(histories())[held_out::2]


SETS = {
    "Lives": Set(lambda held: lives.held_out() if held else lives.tuning(), 4000, judging.life),
    "MemoryCode": Set(halves(projects.memorycode), 1000, judging.rules),
    "sde-bench": Set(halves(projects.sde_bench), 1000, judging.decision),
    "Memora": Set(halves(projects.memora), 2000, judging.month),
    "PrefEval": Set(halves(situations.prefeval), 600, judging.sentences),
    "LoCoMo-Plus": Set(halves(situations.locomo_plus), 2000, judging.sentences),
    "RPEval": Set(halves(situations.rpeval), 600, judging.sentences),
    "BEAM": Set(halves(situations.beam), 2000, judging.messages),
    "RealMem": Set(halves(projects.realmem), 2000, judging.messages),
}


def assemble(memory: Memory, space: Space, question: Question, budget: int) -> Context:
    node = ContextNode(memory, budget=Budget(budget, deadline=None))
    return node.assemble([("user", question.text)], user_id=space.name, now=question.now)


def remembered(context: Context) -> str:
    return "\n".join(message.text for message in context.messages[:-1])


def asked(memory: Memory, history: History) -> Iterator[tuple[Space, Question]]:
    """Each question, once the chats before it have been stored."""
    done = 0
    for after, questions in groupby(history.questions, lambda question: question.after):
        ((_, space),) = corpus.load(memory, [replace(history, chats=history.chats[done:after])])
        yield from ((space, question) for question in questions)
        done = after
    if done is not None:
        space.erase()  # Or the next run would begin with what is still to come.


def score(name: str, memory: Memory, options) -> Scores:
    (histories, budget, judge), count = SETS[name], default_counter()
    scores = defaultdict(lambda: defaultdict(list))
    for history in islice(histories(options.held_out), options.most):
        said = [m | {"chat": n} for n, chat in enumerate(history.chats) for m in chat.messages]
        texts = [message["content"] for message in said]
        others = peers.every(texts, memory.embeddings, slow=options.mem0) if options.peers else {}
        for space, question in asked(memory, history):
            prompts = {OURS: remembered(assemble(memory, space, question, budget))}
            for peer, search in others.items():
                found = (i for i in search(question.text, 2000 if question.after else 200))
                known = (i for i in found if said[i]["chat"] < (question.after or len(said)))
                ranked = [{"id": texts[i], "content": texts[i]} for i in islice(known, 200)]
                prompts[peer] = "\n".join(fitting(ranked, budget))
            for system, prompt in prompts.items():
                for measure, values in judge(question, prompt).items():
                    scores[f"{name}: {measure}"][system] += values
                scores[f"{name}: median tokens"][system].append(count(prompt))
            if options.misses and not options.held_out:
                missed = [
                    e[:200] for e in question.evidence if not situations.shows(prompts[OURS], e)
                ]
                print(*([question.text, *missed] if missed else ()), sep="\n    ")
    sizes = scores.pop(f"{name}: median tokens")
    medians = {system: round(statistics.median(each)) for system, each in sizes.items()}
    return {**scores, f"{name}: median tokens of {budget:,}": medians}


def quiet(memory: Memory, options) -> Scores:
    """The share of real questions of general knowledge that get next to nothing, on LoCoMo."""
    unseen = [text for text in datasets.general_questions() if not is_fitted_on(text)]
    rows, texts = defaultdict(list), unseen[options.held_out :: 2][:GENERAL_QUESTIONS]
    for history, space in corpus.load(memory, islice(datasets.locomo(), options.held_out, 4, 2)):
        name, now = history.chats[0].messages[0]["name"], history.chats[-1].at
        for number, text in enumerate(texts):
            named = (f"{name} here. {text}", f"{text} Thanks, {name}")[number % 2]
            for row, message in (("General questions", text), ("With a speaker's name", named)):
                items = assemble(memory, space, Question(message, now), 2000).items
                kept = (i.tokens for i in items if (i.section, i.outcome) == ("recalled", "kept"))
                rows[f"{row}: at most {QUIET_TOKENS} tokens"].append(sum(kept) <= QUIET_TOKENS)
    return {row: {OURS: shares} for row, shares in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*SETS, "general"])
    parser.add_argument("--most", type=int, help="score only so many histories of each set")
    for flag in ("--held-out", "--peers", "--mem0", "--misses"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    with corpus.open_memory() as memory:
        for name in options.sets:
            report.table(
                quiet(memory, options) if name == "general" else score(name, memory, options)
            )


if __name__ == "__main__":
    main()
