"""Recall and write speed, and index size: `python -m benchmarks.speed [--quick]`.

The large spaces hold LoCoMo's and LongMemEval's passages, one to an episode.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice
from pathlib import Path

from benchmarks import corpus, datasets, peers, report
from benchmarks.cache import WORK, CachedEncoder
from langmem_ext import Memory
from langmem_ext.text.splitting import split

FIRST_RECALL = """
import sys, time
from langmem_ext import Memory
Memory(":memory:")._core.encoder.query("load the model")
start = time.perf_counter()
Memory(sys.argv[1]).user("10000").recall("When did Caroline go to the support group?")
print(time.perf_counter() - start)
"""


def passages(count: int) -> list[str]:
    histories = chain(datasets.locomo(), datasets.longmemeval())
    texts = (m["content"].strip() for h in histories for chat in h.chats for m in chat.messages)
    return list(islice((text[a:b] for text in texts for a, b in split(text)), count))


def fill(sizes: list[int]) -> list[str]:
    texts = passages(max(sizes))
    with corpus.open_memory("speed", auto_pin=0) as memory:
        for size in (size for size in sizes if str(size) not in memory.users()):
            for start in range(0, size, 50):
                said = [(("user", "assistant")[n % 2], texts[n]) for n in range(start, start + 50)]
                memory.user(str(size)).observe(said, thread_id=str(start))
    return texts


def recall(sizes: list[int], texts: list[str]) -> None:
    queries = [question.text for question in next(datasets.locomo()).questions][:100]
    rows: dict[str, dict[str, object]] = {}
    with (
        Memory(WORK / "speed.db") as memory,
        Memory(":memory:", embeddings=CachedEncoder()) as cached,
    ):
        encoder = memory._core.encoder
        encoder.query("warm")
        for size in sizes:
            space = memory.user(str(size))
            memory._core.searcher.indexes.clear()
            space.recall("warm")
            encoding, warm = report.alternating_ms([encoder.query, space.recall], queries)
            after_write = []
            for query in queries[:20]:
                space.observe([("user", f"A new message at {time.time()}")], thread_id="new")
                after_write.append(1000 * report.seconds(lambda q=query, s=space: s.recall(q)))
            rows[f"{size:,} episodes"] = row = {
                "encoding the query, ms": encoding,
                "warm, ms": warm,
                "× encoding the query": warm / encoding,
                "after a write, × warm": statistics.median(after_write) / warm,
                "index, MB": memory._core.searcher.indexes.nbytes / 1e6,
            }
            for name, search in (
                peers.every(texts[:size], cached.embeddings).items() if size <= 10_000 else ()
            ):
                row[f"{name}, ms"] = report.median_ms(lambda q, s=search: s(q, 10), queries[:20])
    report.table(rows)


def first_recall() -> None:
    command = [sys.executable, "-c", FIRST_RECALL, WORK / "speed.db"]
    taken = statistics.median(float(subprocess.check_output(command)) for _ in range(3))
    print(f"Opening and first recall in a new process, 10,000 episodes: {taken:.2f} s\n")


def observe(texts: list[str]) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "x.db")) as memory:
        for form in ("with ids", "without ids"):
            said = [
                {"role": ("user", "assistant")[n % 2], "content": text}
                | ({"id": str(n)} if form == "with ids" else {})
                for n, text in enumerate(texts[:1080])
            ]
            space, new, long = memory.user(form), [], []
            space.observe(said[:1000], thread_id="long")
            for end in range(1002, 1081, 2):
                new.append(
                    report.seconds(
                        lambda s=space, m=said[end - 2 : end], t=end: s.observe(m, thread_id=str(t))
                    )
                )
                long.append(
                    report.seconds(lambda s=space, m=said[:end]: s.observe(m, thread_id="long"))
                )
            new_ms, long_ms = (1000 * statistics.median(taken) for taken in (new, long))
            rows[f"whole history resent {form}"] = {
                "new thread, ms": new_ms,
                "500-turn thread, ms": long_ms,
                "ratio": long_ms / new_ms,
            }
    report.table(rows)


def main() -> None:
    sizes = [1_000, 10_000] if "--quick" in sys.argv else [1_000, 10_000, 100_000]
    texts = fill(sizes)
    recall(sizes, texts)
    first_recall()
    observe(texts)


if __name__ == "__main__":
    main()
