"""Checkpoint size and speed beside `SqliteSaver`: `python -m benchmarks.checkpoints [TURNS]`."""

import sqlite3
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial, reduce
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from benchmarks import datasets, report
from langmem_ext import Memory, MemoryCheckpointer

OURS, PEERS = "langmem-ext", ("SqliteSaver", "with DeltaChannel")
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


def _add_batches(messages: list, batches: list) -> list:
    return reduce(add_messages, batches, messages)


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_add_batches)]


def chat(saver: object, script: list[tuple[str, str]], state: type = MessagesState) -> object:
    def reply(values) -> dict:
        return {"messages": [AIMessage(script[len(values["messages"]) // 2][1])]}

    graph = StateGraph(state).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)
    return lambda turn: graph.invoke({"messages": [HumanMessage(script[turn][0])]}, CONFIG)


def main() -> None:
    script = turns(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        paths = {name: Path(folder, f"{number}.db") for number, name in enumerate((OURS, *PEERS))}
        chats = {OURS: chat(MemoryCheckpointer(stack.enter_context(Memory(paths[OURS]))), script)}
        for name, state in zip(PEERS, (MessagesState, DeltaState), strict=True):
            saver = stack.enter_context(SqliteSaver.from_conn_string(str(paths[name])))
            chats[name] = chat(saver, script, state)
        times = {name: [] for name in paths}
        for turn in range(500):
            for name, play in chats.items():
                times[name].append(1000 * report.seconds(partial(play, turn)))
        rows = {
            "500 turns, MB": {name: size(path) / 1e6 for name, path in paths.items()},
            "turns 481-500, ms": {name: statistics.median(t[-20:]) for name, t in times.items()},
            "turns 1-20, ms": {name: statistics.median(t[:20]) for name, t in times.items()},
        }
        for row in rows.values():
            row["÷ the best peer"] = row[OURS] / min(row[name] for name in PEERS)
        report.table(rows)
        for turn in range(500, len(script)):
            chats[OURS](turn)
            if (turn + 1) % 1000 == 0:
                print(f"{turn + 1} turns: {size(paths[OURS]) / 1e6:.2f} MB", flush=True)


if __name__ == "__main__":
    main()
