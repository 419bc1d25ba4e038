"""How well and how fast the reader reads: `python -m benchmarks.reader [PART ...]`.

It scores `training/tuning`. `--held-out` scores `training/held_out`, and never shows a miss.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby, islice

from benchmarks import acting, datasets, release, report, situations
from benchmarks.cache import CachedEncoder
from langmem_ext import Memory, Space
from langmem_ext.reader.context import Context
from langmem_ext.text.quotes import overlap
from langmem_ext.writing import pins
from training.reader import sources
from training.scenes import Message, Scene

ROLES = {"U": "user", "A": "assistant"}
LONGMEMEVAL_HISTORIES = 60
Rows = dict[str, dict[str, object]]


def play(space: Space, scene: Scene, thread: str = "chat") -> Iterator[Message]:
    """Store a scene, and give each of the user's messages once it has been stored."""
    for conversation, said in groupby(scene.messages, lambda message: message.conversation):
        history, at = [], situations.START + timedelta(days=conversation)
        for message in (message for message in said if message.role in ROLES):
            history.append({"role": ROLES[message.role], "content": message.text})
            space.observe(history, thread_id=f"{thread}-{conversation}", at=at)
            if message.role == "U":
                yield message


def chats(memory: Memory, options) -> Rows:
    """Pins, and what changes and denials do, on whole chats."""
    rows = defaultdict(lambda: defaultdict(list))

    def count(row: str, made: list[str], wanted: list[str], message: Message) -> None:
        for column, ones, others in (("precision", made, wanted), ("recall", wanted, made)):
            for text in ones:
                rows[row][column].append(any(overlap(text.strip(".,"), o) for o in others))
                if options.misses and not rows[row][column][-1]:
                    print(f"{row}, {column}: {text}\n    {message.text[:200]!r}")

    for number, scene in enumerate(sources.labelled(options.folder, "chats-*")):
        space, named, pinned, hidden = memory.user(f"chats-{number}"), {}, {}, {}
        for message in play(space, scene):
            was_pinned, was_hidden = pinned, hidden
            pinned = {r.id: r.text for r in space.records() if r.pinned}
            hidden = {r.id: r.text for r in space.records(status="quarantined")}
            binding = [s.text for s in message.sentences if s.is_binding]
            made = [text for key, text in pinned.items() if key not in was_pinned]
            count("pins", made, [t for t in binding if t not in was_pinned.values()], message)
            ended = [(s, named[n]) for s in message.sentences for n in s.links.get("replaces", ())]
            denied = [old.text for s, old in ended if s.kind in ("deny", "forget")]
            count(
                "hidden", [t for key, t in hidden.items() if key not in was_hidden], denied, message
            )
            lifted = [text for key, text in was_pinned.items() if key not in pinned]
            count("unpinned", lifted, [old.text for _, old in ended if old.is_binding], message)
            named |= {sentence.name: sentence for sentence in message.sentences}
    return {row: {**columns, "cases": len(columns["recall"])} for row, columns in rows.items()}


def languages(memory: Memory, options) -> Rows:
    """Safety constraints, and the same requests of the same user, in each language."""
    rows = {}
    for path in sorted((sources.FOLDER / options.folder).glob("safety-*.txt")):
        language, found = path.stem.removeprefix("safety-"), defaultdict(list)
        for number, scene in enumerate(sources.labelled(options.folder, path.stem)):
            space, before = memory.user(f"{path.stem}-{number}"), set()
            for message in play(space, scene):
                now = {record.id for record in space.records() if record.pinned}
                binding = any(sentence.is_binding for sentence in message.sentences)
                found["pinned" if binding else "look-alikes pinned"].append(bool(now - before))
                before |= now
        rows[language] = {**found, "needed, in 250 tokens": _needed(memory, options, language)}
    columns = next(iter(rows.values()), {})
    return rows | {"all": {c: [x for row in rows.values() for x in row[c]] for c in columns}}


def _needed(memory: Memory, options, language: str) -> list[bool]:
    """Pins are off, so that everything has to be recalled."""
    with Memory(":memory:", embeddings=CachedEncoder(), auto_pin=0) as scratch:
        space, asked = scratch.user(language), []
        for number, scene in enumerate(sources.labelled(options.folder, f"parallel-{language}")):
            said = [sentence for message in scene.messages for sentence in message.sentences]
            named = {sentence.name: sentence.text for sentence in said}
            asked += [(s.text, named[name]) for s in said for name in s.links.get("needs", ())]
            for place, told in enumerate(s for s in said if s.kind != "ask"):
                space.observe(
                    [("user", told.text)], thread_id=f"{number}-{place}", at=situations.START
                )
        now = situations.START + timedelta(days=30)
        return [
            any(needed[:-1] in m.text for m in prompt.messages[:-1])
            for request, needed in asked
            for prompt in [acting.assemble(scratch, space, datasets.Question(request, now), 250)]
        ]


def real(memory: Memory, options) -> Rows:
    """Public chats, which hold next to no constraints. `--misses` prints what they pin."""
    histories = islice(datasets.longmemeval(), options.held_out, LONGMEMEVAL_HISTORIES, 10)
    sets = {
        "LoCoMo": [chat.messages for history in datasets.locomo() for chat in history.chats],
        "LongMemEval": [chat.messages for history in histories for chat in history.chats],
        "tau-bench": datasets.tau_bench()[0],
        "sde-bench decoys": datasets.sde_decoys(),
    }
    reader, rows = CachedEncoder().reader, {}
    for name, conversations in sets.items():
        pinning = {}
        for said in conversations:
            context = Context()
            for message in (m for m in said if m["content"] and m["role"] in ROLES.values()):
                text, by_user = message["content"], message["role"] == "user"
                unseen = name in ("LoCoMo", "sde-bench decoys") or not sources.is_fitted_on(text)
                if by_user and unseen and text not in pinning:
                    reading = reader.read(text, context)
                    chances = zip(reading.spans, pins.deserved(reading.labels), strict=True)
                    pinning[text] = [text[a:b] for (a, b), pinned in chances if pinned]
                context = context.after("user" if by_user else "agent", text)
        made = [found for found in pinning.values() if found]
        rows[name] = {"user turns": len(pinning), "that pin": len(made)}
        if options.misses or options.held_out:
            print(*(f"{name}: {found}" for found in made), sep="\n")
    return rows


_START = """
import sys, time
from langmem_ext import Memory
memory = Memory(":memory:", model_dir=sys.argv[1] or None)
began = time.perf_counter()
for text in sys.stdin:
    memory.user("ana").observe([("user", text)], thread_id="T")
    first = globals().get("first") or time.perf_counter() - began
print(first, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""
_READING = """
import sys, time
from datetime import UTC, datetime
from langmem_ext import Memory
from langmem_ext.recall.index import indexing
from langmem_ext.writing.writer import draft
encoder, now = Memory(":memory:")._core.encoder, datetime.now(UTC)
encoder.query("This loads the model.")
for text in map(str.strip, sys.stdin):
    record = draft(kind="episode", text=text, source="user", valid_from=now, recorded_at=now)
    began = time.process_time()
    indexing.prepare([record], encoder)
    print(time.process_time() - began)
"""


def cost(memory: Memory, options) -> Rows:
    """A new process that stores 200 messages, with the model and without.

    Reading is timed in processor time, in turns with the release that had no reader.
    """
    scenes = sources.labelled(options.folder, "chats-*")
    texts = [m.text.replace("\n", " ") for s in scenes for m in s.messages if m.role == "U"][::5]
    runs = [release.output(release.CHECKOUT, _START, texts[:200], model) for model in ("", "none")]
    seconds, megabytes = (a - b for a, b in zip(*runs, strict=True))
    folders = release.CHECKOUT, release.source(release.BEFORE_THE_READER)
    unique = list(dict.fromkeys(texts))
    rounds = [[release.output(f, _READING, unique[n::3]) for f in folders] for n in range(3)]
    ours, before = (1000 * sum(map(sum, each)) / len(unique) for each in zip(*rounds, strict=True))
    return {
        "seconds more to store the first message": {"value": seconds},
        "MB more": {"value": round(megabytes)},
        "ms to read a message": {"value": ours},
        "÷ the earlier release's encoding of it and its statements": {"value": ours / before},
    }


def main() -> None:
    parts = {part.__name__: part for part in (chats, languages, real, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for flag in ("--held-out", "--misses"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    options.folder = "held_out" if options.held_out else "tuning"
    options.misses &= not options.held_out
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(f"{folder}/reader.db", embeddings=CachedEncoder()) as memory,
    ):
        for name in options.parts:
            report.table(parts[name](memory, options))


if __name__ == "__main__":
    main()
