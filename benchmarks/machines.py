"""Stateless workers on PostgreSQL, through PgBouncer: `python -m benchmarks.machines`.

Each worker is a process that runs whole `create_agent` turns one after another, with a fake chat
model that answers at once. It takes the next user from a shared queue, so users land on any worker.
"""

import multiprocessing
import statistics
import time
from functools import partial

import psycopg

from benchmarks import agents, report, speed
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory
from tests.servers import Postgres

USERS, EPISODES, SECONDS = 21, 200, 40
SPAWN = multiprocessing.get_context("spawn")


def work(url: str, texts: list[str], users, start, results) -> None:
    taken = []
    with Memory(url) as memory:
        agent = agents.ours(memory, texts[1::2])

        def turn(user_id: str, text: str) -> None:
            config = {"configurable": {"user_id": user_id, "thread_id": user_id}}
            agent.invoke({"messages": text}, config)

        memory.user("0").recall("Load the model")
        start.wait()
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            user_id = users.get()
            taken.append(report.seconds(partial(turn, user_id, texts[2 * len(taken)])))
            users.put(user_id)
    results.put(taken)


def totals(url: str) -> dict[str, float]:
    """So far: the requests that PgBouncer has passed on, and the log that the server wrote."""
    base, _, name = url.rpartition("/")
    with psycopg.connect(f"{base}/pgbouncer", autocommit=True, prepare_threshold=None) as admin:
        rows = psycopg.ClientCursor(admin, row_factory=psycopg.rows.dict_row).execute("SHOW STATS")
        stats = next(row for row in rows if row["database"] == name)
    with psycopg.connect(url, autocommit=True) as conn:
        log, size = conn.execute(
            "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
        ).fetchone()
    return {
        "round trips": float(stats["total_query_count"]),
        "ms in the database": float(stats["total_query_time"]) / 1e3,
        "KB of log": float(log) / 1e3,
        "KB stored": size / 1e3,
    }


def measure(server: Postgres, workers: int, texts: list[str]) -> dict[str, float]:
    with server.pooled() as url:
        users, results, start = SPAWN.Queue(), SPAWN.Queue(), SPAWN.Barrier(workers + 1)
        with Memory(url, embeddings=CachedEncoder()) as memory:
            for number in range(USERS):
                history = texts[number * EPISODES :][:EPISODES]
                said = [(("user", "assistant")[n % 2], text) for n, text in enumerate(history)]
                memory.user(str(number)).observe(said, thread_id="earlier")
                users.put(str(number))
        fresh = texts[USERS * EPISODES :]
        for number in range(workers):
            arguments = (url, fresh[number * 2_000 :], users, start, results)
            SPAWN.Process(target=work, args=arguments).start()
        start.wait()
        before = totals(url)
        done = [results.get() for _ in range(workers)]
        after = totals(url)
    taken = [seconds for times in done for seconds in times]
    return {
        "turns a second": len(taken) / SECONDS,
        "median, ms": 1000 * statistics.median(taken),
        "slowest percent, ms": 1000 * statistics.quantiles(taken, n=100)[-1],
        **{name: (after[name] - before[name]) / len(taken) for name in after},
    }


if __name__ == "__main__":
    passages = speed.passages(USERS * EPISODES + 4_000)
    with Postgres() as postgres:
        report.table({f"{n} worker(s)": measure(postgres, n, passages) for n in (1, 2)})
