"""Kills, many processes, a PostgreSQL restart and many users.

`python -m benchmarks.stress [kills|processes|restart|users]`. It starts its own PostgreSQL.
"""

import multiprocessing
import random
import resource
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks import datasets, report
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory, MemoryCheckpointer, StorageError, WriterNode
from langmem_ext.reader.reader import Reader
from tests.servers import Postgres

FORK = multiprocessing.get_context("fork")


def agent(memory: Memory) -> object:
    """A turn writes checkpoints and an episode."""
    steps = [
        ("reply", lambda state: {"messages": AIMessage("ok")}),
        ("remember", WriterNode(memory)),
    ]
    return (
        StateGraph(MessagesState)
        .add_sequence(steps)
        .add_edge(START, "reply")
        .compile(checkpointer=MemoryCheckpointer(memory))
    )


def config(text: str) -> dict:
    return {"configurable": {"user_id": "team", "thread_id": text.partition("-")[0]}}


def audit(url: str | Path, acknowledged: list[str]) -> dict[str, int]:
    with Memory(url) as memory:
        episodes = [
            e.text for e in memory.user("team").records(kinds=["episode"]) if e.source == "user"
        ]
        graph, threads = agent(memory), {text.partition("-")[0] for text in acknowledged}
        saved = {
            m.text for name in threads for m in graph.get_state(config(name)).values["messages"]
        }
    lost = set(acknowledged) - (set(episodes) & saved)
    return {
        "acknowledged": len(acknowledged),
        "lost": len(lost),
        "duplicates": len(episodes) - len(set(episodes)),
    }


def write_for_ever(path: Path, name: str, pipe: Connection) -> None:
    graph = agent(Memory(path))
    for text in (f"{name}-{n}" for n in count()):
        graph.invoke({"messages": text}, config(text))
        pipe.send(text)


def kills(folder: Path) -> None:
    path, acknowledged, rng = folder / "kills.db", [], random.Random(0)
    for round_ in range(200):
        ours, theirs = FORK.Pipe(duplex=False)
        writer = FORK.Process(target=write_for_ever, args=(path, f"K{round_}", theirs))
        writer.start()
        acknowledged.append(ours.recv())
        time.sleep(rng.uniform(0, 0.08))
        writer.kill()
        writer.join()
        while ours.poll():
            acknowledged.append(ours.recv())
    with closing(sqlite3.connect(path)) as conn:
        (integrity,) = conn.execute("PRAGMA integrity_check").fetchone()
    report.table({"200 kills": audit(path, acknowledged) | {"integrity check": integrity}})


def work(url: str | Path, name: str, turns: int) -> tuple[list[str], int]:
    """Each turn is written and then recalled. One that fails is counted, and the next goes on."""
    acknowledged, errors = [], 0
    with Memory(url) as memory:
        graph = agent(memory)
        for text in (f"{name}-{n}" for n in range(turns)):
            try:
                graph.invoke({"messages": text}, config(text))
                acknowledged.append(text)
                errors += text not in [hit.text for hit in memory.user("team").recall(text)]
            except StorageError:
                errors += 1
    return acknowledged, errors


def eight(url: str | Path, meanwhile: object = None) -> dict[str, int]:
    with ProcessPoolExecutor(8, FORK) as pool:
        running = [pool.submit(work, url, f"W{number}", 50) for number in range(8)]
        if meanwhile:
            meanwhile()
        results = [future.result() for future in running]
    acknowledged = [text for texts, _ in results for text in texts]
    finished = sum(f"W{number}-49" in acknowledged for number in range(8))
    return audit(url, acknowledged) | {
        "errors": sum(n for _, n in results),
        "workers that finished": finished,
    }


def processes(folder: Path) -> None:
    with Postgres() as server:
        report.table(
            {
                "8 processes, SQLite": eight(folder / "eight.db"),
                "8 processes, PostgreSQL": eight(server.new_url()),
            }
        )


def restart(folder: Path) -> None:
    def crash_twice() -> None:
        for _ in range(2):
            time.sleep(3)
            server.stop()
            server.start()

    with Postgres() as server:
        report.table({"PostgreSQL crashed twice under load": eight(server.new_url(), crash_twice)})


def users(folder: Path) -> None:
    history, rng, rows = next(datasets.locomo()), random.Random(0), {}
    said, queries = (
        [m for chat in history.chats for m in chat.messages][:50],
        [q.text for q in history.questions][:100],
    )
    with Memory(folder / "users.db", embeddings=CachedEncoder(), auto_pin=0) as memory:
        for total in (1, 10_000):
            for number in range(len(memory.users()), total):
                memory.user(str(number)).observe(said, thread_id="T")
            memory.user("0").recall("warm")
            same = report.median_ms(memory.user("0").recall, queries)
            cold = report.median_ms(
                lambda q, n=total: memory.user(str(rng.randrange(n))).recall(q), queries
            )
            for number in range(total):
                with (
                    memory.user(str(number))._address.read() as tx,
                    memory._core.searcher.indexes.use(tx),
                ):
                    pass
            rows[f"{total:,} users of 50 episodes"] = {
                "one user's recall, ms": same,
                "a random user's, ms": cold,
                "indexes after using all, MB": memory._core.searcher.indexes.nbytes / 1e6,
                "peak process, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
            }
    report.table(rows)


if __name__ == "__main__":
    Reader().load()
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ("kills", "processes", "restart", "users"):
            {"kills": kills, "processes": processes, "restart": restart, "users": users}[name](
                Path(scratch)
            )
