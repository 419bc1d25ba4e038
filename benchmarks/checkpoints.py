"""Checkpoint size and speed beside `SqliteSaver`: `python -m benchmarks.checkpoints [TURNS]`."""

import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks import datasets, report
from langmem_ext import Memory, MemoryCheckpointer

CONFIG = {"configurable": {"thread_id": "T", "user_id": "ana"}}


def turns(count: int) -> list[tuple[str, str]]:
    """Distinct real messages, 800 characters to a turn."""
    texts: dict[str, None] = {}
    for history in datasets.longmemeval():
        texts |= {
            m["content"][:400]: None
            for c in history.chats
            for m in c.messages
            if len(m["content"]) >= 400
        }
        if len(texts) >= 2 * count:
            break
    listed = list(texts)[: 2 * count]
    return list(zip(listed[::2], listed[1::2], strict=True))


def size(path: Path) -> int:
    with closing(sqlite3.connect(path)) as conn:
        return conn.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


def chat(saver: object, script: list[tuple[str, str]]) -> object:
    def reply(state: MessagesState) -> dict:
        return {"messages": AIMessage(script[len(state["messages"]) // 2][1])}

    graph = (
        StateGraph(MessagesState)
        .add_node(reply)
        .add_edge(START, "reply")
        .compile(checkpointer=saver)
    )
    return lambda turn: graph.invoke({"messages": [("user", script[turn][0])]}, CONFIG)


def main() -> None:
    script = turns(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
    with tempfile.TemporaryDirectory() as folder:
        paths = {"langmem-ext": Path(folder, "ours.db"), "SqliteSaver": Path(folder, "stock.db")}
        with (
            Memory(paths["langmem-ext"]) as memory,
            closing(sqlite3.connect(paths["SqliteSaver"], check_same_thread=False)) as conn,
        ):
            chats = dict(
                zip(
                    paths,
                    (chat(MemoryCheckpointer(memory), script), chat(SqliteSaver(conn), script)),
                    strict=True,
                )
            )
            times = {name: [] for name in paths}
            for turn in range(500):
                for name, play in chats.items():
                    times[name].append(report.seconds(lambda p=play, t=turn: p(t)))
            rows = {
                "500 turns, MB": {name: size(path) / 1e6 for name, path in paths.items()},
                "turns 481-500, ms": {
                    name: 1000 * statistics.median(t[-20:]) for name, t in times.items()
                },
                "turns 1-20, ms": {
                    name: 1000 * statistics.median(t[:20]) for name, t in times.items()
                },
            }
            report.table(
                {
                    name: row | {"ratio": f"{row['langmem-ext'] / row['SqliteSaver']:.4f}"}
                    for name, row in rows.items()
                }
            )
            for turn in range(500, len(script)):
                chats["langmem-ext"](turn)
                if (turn + 1) % 1000 == 0:
                    print(
                        f"{turn + 1} turns: {size(paths['langmem-ext']) / 1e6:.2f} MB", flush=True
                    )


if __name__ == "__main__":
    main()
