"""What an ordinary turn asks of PostgreSQL: `python -m benchmarks.transactions`.

A turn is one `create_agent` run with the middleware and the checkpointer, by a user who has some
history. The chat model is a fake that answers at once.
"""

import socket
import statistics
import threading
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

from benchmarks import agents, report, speed
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory
from langmem_ext.storage.database import Database
from tests.servers import Postgres

HISTORY, TURNS, OTHER_TENANTS = 200, 30, 2_000


@contextmanager
def counting_proxy(port: int, counts: Counter):
    """Yield a port that leads to the server's, and count the requests that wait for an answer."""

    def pipe(source: socket.socket, sink: socket.socket, *, from_client: bool) -> None:
        with suppress(OSError), source.makefile("rb") as stream:
            if not from_client:
                while data := stream.read1(65_536):
                    sink.sendall(data)
            kind = b""  # The first message has none.
            while size := stream.read(4):
                counts["round trips"] += kind in (b"Q", b"S")  # A query, or a pipeline's end.
                sink.sendall(kind + size + stream.read(int.from_bytes(size) - 4))
                kind = stream.read(1)

    def accept() -> None:
        with suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", port))
                for one, other in ((client, server), (server, client)):
                    one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    work = partial(pipe, one, other, from_client=one is client)
                    threading.Thread(target=work, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def count_transactions(db: Database, counts: Counter) -> None:
    def counted(kind: str, begin):
        saving = any("checkpoint" in frame.filename for frame in traceback.extract_stack(limit=8))
        counts[f"{'the checkpointer' if saving else 'memory'}'s {kind}s"] += 1
        return begin()

    db.read, db.write = partial(counted, "read", db.read), partial(counted, "write", db.write)


def ordinary_turns(memory: Memory, texts: list[str], counts: Counter, thread: str) -> list[dict]:
    agent, turns = agents.ours(memory, texts[1::2]), []
    config = {"configurable": {"tenant_id": "acme", "user_id": "ana", "thread_id": thread}}
    for text in texts[::2]:
        counts.clear()
        seconds = report.seconds(partial(agent.invoke, {"messages": text}, config))
        turns.append({**counts, "ms": 1000 * seconds})
    return turns


def main() -> None:
    texts, counts = speed.passages(HISTORY + 4 * TURNS), Counter()
    with Postgres() as server, counting_proxy(server.port, counts) as port:
        url = f"postgresql://tester@127.0.0.1:{port}/postgres?sslmode=disable&gssencmode=disable"
        with Memory(url, embeddings=CachedEncoder()) as memory:
            said = [(("user", "assistant")[n % 2], text) for n, text in enumerate(texts[:HISTORY])]
            memory.tenant("acme").user("ana").observe(said, thread_id="earlier")
            memory.flush()
            count_transactions(memory._core.db, counts)
            alone = ordinary_turns(memory, texts[HISTORY:][: 2 * TURNS], counts, "alone")
            for number in range(OTHER_TENANTS):
                memory.tenant(str(number)).shared("news").grant(None, "read")
            server.execute("ANALYZE")
            crowded = ordinary_turns(memory, texts[HISTORY:][2 * TURNS :], counts, "crowded")
    report.table(
        {
            name: {
                "median": float(statistics.median(turn[name] for turn in alone)),
                "most, after the first": float(max(turn[name] for turn in alone[1:])),
                "first of a process and a thread": float(alone[0][name]),
                f"median beside {OTHER_TENANTS:,} tenants' open spaces": float(
                    statistics.median(turn[name] for turn in crowded)
                ),
            }
            for name in sorted(alone[-1])
        }
    )


if __name__ == "__main__":
    main()
