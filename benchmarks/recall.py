"""Evidence recall beside the peers: `python -m benchmarks.recall [--plot FILE] [--only SET]`.

Run `benchmarks.fit` first. Each question is ranked by weights that were fitted without it.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchmarks import corpus, datasets, peers, report
from benchmarks.cache import WORK
from benchmarks.datasets import History, Question
from benchmarks.everyday import OFF_TOPIC
from benchmarks.fit import FOLDS
from langmem_ext import Context, ContextNode, Memory, Space
from langmem_ext.memory import core_of
from langmem_ext.recall.rank import ranker
from langmem_ext.text.tokens import default_counter

OURS = "langmem-ext"
BUDGETS = (250, 500, 1000, 2000, 4000)
Scores = dict[str, dict[str, list[float]]]


def hold_out(memory: Memory, fold: int) -> None:
    """Rank with the weights that were fitted without this fold."""
    fitted = json.loads((WORK / f"fold-{fold % FOLDS}.json").read_text(encoding="utf-8"))
    core_of(memory).searcher.ranker = ranker.Ranker(fitted)


def share(question: Question, turns: Iterable[str]) -> float:
    return len(question.evidence.intersection(turns)) / len(question.evidence)


def ask(memory: Memory, space: Space, question: Question, budget: int) -> Context:
    node = ContextNode(memory, budget=budget)
    context = node.assemble([("user", question.text)], user_id=space.name, now=question.now)
    counted = sum(default_counter()(message.text) + 4 for message in context.messages) + 3
    if counted > budget:
        raise SystemExit(f"A prompt of {counted} tokens passed its budget of {budget}.")
    return context


def recalled(context: Context) -> list[str]:
    return [i.ref for i in context.items if (i.section, i.outcome) == ("recalled", "kept")]


def fitting(ranked: Sequence[dict], budget: int) -> Iterator[str]:
    """A peer fills its budget with bare text: no dates, speakers or question."""
    for message in ranked:
        if (cost := default_counter()(message["content"])) <= budget:
            budget -= cost
            yield message["id"]


def measure(
    memory: Memory,
    history: History,
    space: Space,
    scores: Scores,
    budgets: Sequence[int],
    with_peers: bool,
) -> None:
    messages = [m | {"chat": chat.id} for chat in history.chats for m in chat.messages]
    by_id = {message["id"]: message for message in messages}
    turn_of = {record["id"]: record["message_id"] for record in space.export()}
    # A peer has no notion of a speaker, so it gets the name in the text.
    lines = [f"{m['name']}: {m['content']}" if "name" in m else m["content"] for m in messages]
    # Filling Mem0 for a single question takes too long.
    slow = len(history.questions) > 1
    others = peers.every(lines, memory.embeddings, slow=slow) if with_peers else {}
    for question in history.questions:
        found = {
            k: [
                by_id[h.record.message_id]
                for h in space.recall(question.text, k=k, now=question.now)
            ]
            for k in (10, 80)
        }
        rankings = {OURS: found[80]} | {
            name: [messages[i] for i in search(question.text, 200)]
            for name, search in others.items()
        }
        for name, ranked in rankings.items():
            top = found[10] if name == OURS else ranked[:10]
            scores["evidence in the top 10"][name].append(share(question, (m["id"] for m in top)))
            if question.evidence_chats:
                chats = list(dict.fromkeys(message["chat"] for message in ranked))[:5]
                scores["an evidence chat in the first five"][name].append(
                    bool(question.evidence_chats & set(chats))
                )
            for budget in budgets:
                if name == OURS:
                    context = ask(memory, space, question, budget)
                    turns = (
                        turn_of[i.ref]
                        for i in context.items
                        if i.outcome == "kept" and i.ref in turn_of
                    )
                else:
                    turns = fitting(ranked, budget)
                scores[f"evidence in {budget:,} tokens"][name].append(share(question, turns))


def off_topic(memory: Memory, loaded: Sequence[tuple[History, Space]]) -> list[float]:
    silent = []
    for fold in range(FOLDS):
        hold_out(memory, fold)
        for history, space in loaded:
            asked = (Question(text, history.questions[0].now) for text in OFF_TOPIC[fold::FOLDS])
            silent += [not recalled(ask(memory, space, question, 2000)) for question in asked]
    return silent


def plot(scores: Scores, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in (OURS, "hybrid", "BM25", "dense"):
        shares = [scores[f"evidence in {budget:,} tokens"][name] for budget in BUDGETS]
        axes.plot(BUDGETS, [sum(s) / len(s) for s in shares], marker="o", label=name)
    axes.set(
        xscale="log",
        xlabel="tokens",
        ylabel="share of evidence turns",
        ylim=(0.3, 1),
        title="LoCoMo: evidence against tokens",
    )
    axes.set_xticks(BUDGETS, [f"{budget:,}" for budget in BUDGETS])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot")
    parser.add_argument("--only", choices=["LoCoMo", "LongMemEval"])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with corpus.open_memory() as memory:
        for name, histories in (
            ("LoCoMo", datasets.locomo()),
            ("LongMemEval", datasets.longmemeval()),
        ):
            if options.only not in (None, name):
                continue
            scores: Scores = defaultdict(lambda: defaultdict(list))
            loaded = corpus.load(memory, histories)
            plotted = options.plot and name == "LoCoMo"
            for number, (history, space) in enumerate(loaded):
                hold_out(memory, number)
                measure(
                    memory,
                    history,
                    space,
                    scores,
                    BUDGETS if plotted else [2000],
                    not options.no_peers,
                )
            scores["off-topic questions with no recalled episode"][OURS] = off_topic(
                memory, loaded[:5]
            )
            print(
                f"{name}, {sum(len(h.questions) for h, _ in loaded)} questions, no prompt over "
                "budget\n"
            )
            report.table(scores)
            if plotted:
                plot(scores, options.plot)


if __name__ == "__main__":
    main()
