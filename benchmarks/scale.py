"""Costs that must not grow with what is stored.

`python -m benchmarks.scale [million] [edits] [neighbours] [shared] [documents] [store]`. The first
run writes 4 GB of synthetic spaces to the benchmarks' cache.
"""

import multiprocessing
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from langchain_core.documents import Document

from benchmarks import agents, datasets, report, speed, synthetic
from benchmarks.cache import WORK, CachedEncoder
from langmem_ext import ContextNode, Documents, Memory, MemoryStore
from langmem_ext.recall.index import vectors


def questions() -> list[str]:
    """Fifty each about the two sets of chats that the spaces are made of."""
    sets = (islice(datasets.locomo(), 1), datasets.longmemeval())
    return [q.text for s in sets for q in islice((q for h in s for q in h.questions), 50)]


def space_of(size: int) -> Path:
    path = WORK / f"synthetic-{size}.db"
    with Memory(path) as memory:
        if not memory.users():
            synthetic.fill(memory, "ana", size)
    return path


@contextmanager
def scratch(copy_of: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.db")
        yield Path(shutil.copy(copy_of, path)) if copy_of else path


def other_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _top_tens(path: Path, asked: list[str], exact: bool) -> tuple[list[set[str]], float, float]:
    """With the seconds that the first recall took, and the MB by which the process grew."""
    vectors.WHOLE_BYTES *= 1_000 if exact else 1
    with Memory(":memory:") as empty, Memory(path) as memory:
        empty.user("ana").remember("Load the model")
        before = _resident_mb("VmRSS")
        first = report.seconds(partial(memory.user("ana").recall, "warm"))
        found = [{hit.record.id for hit in memory.user("ana").recall(query)} for query in asked]
        return found, first, _resident_mb("VmHWM") - before


def _resident_mb(field: str) -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6


def _agreement(found: list[set], exact: list[set]) -> float:
    return statistics.fmean(len(a & b) / len(b) for a, b in zip(found, exact, strict=True))


def million() -> dict[str, float]:
    paths, asked, runs = [space_of(size) for size in (100_000, 1_000_000)], questions(), []
    for exact in (False, True):
        with other_process() as pool:
            runs.append(pool.submit(_top_tens, paths[1], asked, exact).result())
    (found, first, grown), (expected, *_) = runs
    with Memory(paths[0]) as small, Memory(paths[1]) as large:
        recalls = [memory.user("ana").recall for memory in (small, large)]
        for recall in recalls:
            recall("warm")
        less, more = report.alternating_ms(recalls, asked)
    return {
        "1,000,000 passages: peak growth of the process, MB": grown,
        "its first recall, s": first,
        "recall at 100,000, ms": less,
        "recall at 1,000,000 ÷ that": more / less,
        "its top 10 that exact search has too": _agreement(found, expected),
    }


def edits() -> dict[str, float]:
    asked = questions()
    with scratch(space_of(100_000)) as path, Memory(path) as memory, Memory(path) as other:
        ana, writer = memory.user("ana"), other.user("ana")
        ids = iter({ana.recall(query, k=1)[0].record.id for query in asked[50:80]})
        changes = {
            "an edit": lambda i: writer.edit(i, "I take it back."),
            "a forget": writer.forget,
        }
        ratios = {}
        for name, change in changes.items():
            warm, after = [], []
            for before, query in islice(zip(asked[::2], asked[1::2], strict=True), 7):
                warm.append(report.seconds(partial(ana.recall, before)))
                change(next(ids))
                after.append(report.seconds(partial(ana.recall, query)))
            ratio = statistics.median(after) / statistics.median(warm)
            ratios[f"recall just after {name} ÷ warm, 100,000 episodes"] = ratio
    return ratios


def neighbours() -> dict[str, float]:
    """One user keeps taking turns, while another's 10,000 episodes are worked on beside them."""
    speed.fill([1_000, 10_000])
    texts, ratios = speed.passages(400), {}
    actions: dict[str, Callable] = {
        "forget": lambda space: space.forget(space.records(kinds=["episode"], limit=1)[0].id),
        "erase(wait=False)": lambda space: space.erase(wait=False),
        "erase()": lambda space: space.erase(),
    }
    for name, action in actions.items():
        with scratch(WORK / "speed.db") as path, Memory(path) as memory:
            agent, said = agents.ours(memory, texts[1::2]), cycle(texts[::2])
            config = {"configurable": {"user_id": "1000", "thread_id": "T"}}

            def turn(agent=agent, said=said, config=config) -> float:
                return report.seconds(partial(agent.invoke, {"messages": next(said)}, config))

            usual, during = statistics.median(turn() for _ in range(30)), []
            with ThreadPoolExecutor(1) as pool:
                running = pool.submit(action, memory.user("10000"))
                while not (during and running.done()):
                    during.append(turn())
                running.result()
        ratios[f"another user's slowest turn during {name} ÷ their median"] = max(during) / usual
    return ratios


def shared() -> dict[str, float]:
    texts, asked = speed.passages(10_000), questions()
    with scratch() as path, Memory(path, embeddings=CachedEncoder()) as memory:
        for number in range(500):
            space = memory.shared(f"team {number}")
            said = [("user", text) for text in texts[20 * number :][:20]]
            space.observe(said, thread_id="T")
            space.grant("many" if number else None, "read")
        built = [agents.ours(memory, ["ok"]) for _ in range(2)]

        def turn(agent, user_id: str, text: str) -> None:
            config = {"configurable": {"user_id": user_id, "thread_id": f"{user_id} {text}"}}
            agent.invoke({"messages": text}, config)

        turns = [partial(turn, *pair) for pair in zip(built, ("one", "many"), strict=True)]
        node = ContextNode(memory, budget=4_000)
        first = report.seconds(partial(node.assemble, "Hello", user_id="many"))
        one, many = report.alternating_ms(turns, asked)
    return {"a turn with 500 shared spaces ÷ with one": many / one, "the first with 500, s": first}


def _add_chunk(path: Path, text: str) -> None:
    with Memory(path) as memory:
        Documents(memory).add(Document(text))


def documents() -> dict[str, float]:
    texts, asked = list(dict.fromkeys(speed.passages(8_500)))[:8_010], questions()
    with scratch() as path, Memory(path, embeddings=CachedEncoder()) as memory:
        docs, after = Documents(memory), []
        docs.add([Document(t, metadata={"source": str(n // 20)}) for n, t in enumerate(texts[10:])])
        search = docs.as_retriever().invoke
        warm = report.median_ms(search, asked)
        with other_process() as pool:
            for text, query in zip(texts[:10], asked, strict=False):
                pool.submit(_add_chunk, path, text).result()
                after.append(1000 * report.seconds(partial(search, query)))
    ratio = statistics.median(after) / warm
    return {"document search after another process adds a chunk ÷ warm, 8,000 chunks": ratio}


def store() -> dict[str, float]:
    asked, whole = questions(), vectors.WHOLE_BYTES
    with scratch() as path, Memory(path) as memory, Memory(path) as exact:
        for size in (10_000, 100_000):
            synthetic.fill_store(memory, (str(size),), size)

        def search(memory: Memory, size: int, query: str) -> set[str]:
            return {item.key for item in MemoryStore(memory).search((str(size),), query=query)}

        searches = [partial(search, memory, size) for size in (10_000, 100_000)]
        found = [list(map(each, asked)) for each in searches][1]
        less, more = report.alternating_ms(searches, asked)
        vectors.WHOLE_BYTES *= 1_000
        expected = [search(exact, 100_000, query) for query in asked]
        vectors.WHOLE_BYTES = whole
    return {
        "MemoryStore.search over 10,000 items, ms": less,
        "over 100,000 ÷ that": more / less,
        "its top 10 that an exact search has too": _agreement(found, expected),
    }


if __name__ == "__main__":
    report.run(million, edits, neighbours, shared, documents, store)
