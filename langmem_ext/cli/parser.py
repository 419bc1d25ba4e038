"""Every command and its flags."""

import os
from argparse import ArgumentParser
from typing import Any

Flag = tuple[tuple[str, ...], dict[str, Any]]


def _flag(*names: str, help: str, **options: Any) -> Flag:
    return names, {"help": help, **options}


def _switch(name: str, help: str) -> Flag:
    return _flag(name, help=help, action="store_true")


JSON = _switch("--json", "print JSON")
DB = _flag("--db", help="a path or a postgresql:// URL (default: $LANGMEM_EXT_DB, else memory.db)")
EMBEDDINGS = _flag(
    "--embeddings",
    metavar="NAME",
    help="the encoder, if not the default: provider:model, or module:attribute",
)
MODEL = _flag("--model", metavar="PROVIDER:NAME", help="a chat model")
SPACE = [
    _flag("--user", help="the user (optional if there is only one)"),
    _flag("--shared", metavar="NAME", help="a shared space instead"),
]
ID = _flag("id", help="a record's id")
QUERY = _flag("query", help="what to look for")
KINDS = _flag("--kind", action="append", help="only this kind; may be repeated")
LIMIT = _flag("--limit", type=int, default=50, help="how many (default: 50)")
NOW = _flag("--now", metavar="TIME", help="the time that dates in the query are relative to")
YES = _switch("--yes", "do not ask first")
BUDGET = _flag("--budget", type=int, default=4000, help="tokens for a request (default: 4000)")
SEARCH = [
    *(KINDS, NOW, EMBEDDINGS),
    _flag("-k", type=int, default=10, help="how many hits (default: 10)"),
    _flag("--as-of", metavar="TIME", help="what was true then"),
    _flag("--min-score", type=float, default=0, help="from 0 to 1"),
    _flag("--max-tokens", type=int, help="for all the hits together"),
]
COLLECTION = [
    *(DB, JSON, EMBEDDINGS),
    _flag("--name", default="docs", help="the collection (default: docs)"),
    _flag("--chroma", metavar="URL", help="a Chroma server (default: embedded)"),
]
_COMMON = [DB, JSON]

# name: (function, what it does, flags)
COMMANDS: dict[str, tuple[str, str, list[Flag]]] = {
    "demo": ("demo.demo", "watch an agent remember across a restart, with no key", [MODEL, JSON]),
    "chat": (
        "prompts.chat",
        "talk to a model that remembers",
        [
            DB,
            SPACE[0],
            BUDGET,
            EMBEDDINGS,
            (MODEL[0], MODEL[1] | {"required": True}),
            _flag("--thread", help="continue this thread (default: a new one)"),
        ],
    ),
    "ui": (
        "serving.ui",
        "open the web inspector",
        [
            DB,
            EMBEDDINGS,
            _flag("--port", type=int, default=0, help="default: any free one"),
            _switch("--no-browser", "only print the address"),
        ],
    ),
    "users": ("looking.users", "list users and shared spaces", _COMMON),
    "list": (
        "looking.listing",
        "list a space's records",
        [
            *_COMMON,
            *SPACE,
            KINDS,
            LIMIT,
            _flag("--offset", type=int, default=0, help="skip this many"),
            _flag("--status", action="append", help="only this status, or 'all'; may be repeated"),
        ],
    ),
    "show": ("looking.show", "show one record", [ID, *_COMMON, *SPACE]),
    "history": ("looking.history", "show a record's earlier values", [ID, *_COMMON, *SPACE]),
    "recall": ("looking.recall", "search a space", [QUERY, *_COMMON, *SPACE, *SEARCH]),
    "explain": (
        "looking.explain",
        "say why a query finds or misses a record",
        [QUERY, ID, *_COMMON, *SPACE, *SEARCH],
    ),
    "context": (
        "prompts.context",
        "show the prompt for a message, and where its tokens go",
        [
            QUERY,
            *_COMMON,
            SPACE[0],
            BUDGET,
            NOW,
            EMBEDDINGS,
            _flag("--system", default="", help="a system prompt"),
            _flag(
                "--rules",
                action="append",
                default=[],
                metavar="FILE",
                help="a rules file; may be repeated",
            ),
            _flag("--docs", metavar="NAME", help="a document collection"),
        ],
    ),
    "traces": (
        "prompts.traces",
        "list recent prompts, or show one",
        [
            _flag("id", nargs="?", help="a trace's id"),
            *_COMMON,
            SPACE[0],
            LIMIT,
        ],
    ),
    "audit": (
        "looking.audit",
        "list changes to a space or a record",
        [
            _flag("id", nargs="?", help="a record's id"),
            *_COMMON,
            *SPACE,
            LIMIT,
        ],
    ),
    "add": (
        "correcting.add",
        "store a memory",
        [
            _flag("text", help="what to remember"),
            *_COMMON,
            *SPACE,
            EMBEDDINGS,
            _flag("--kind", default="fact", help="default: fact"),
            _flag("--key", help="a slot that holds one value at a time"),
            _flag("--at", metavar="TIME", help="when it became true"),
            _flag(
                "--cue",
                action="append",
                default=[],
                help="a situation it applies to; may be repeated",
            ),
            _switch("--pin", "put it in every prompt"),
        ],
    ),
    "edit": (
        "correcting.edit",
        "correct a record's text",
        [ID, _flag("text", help="the new text"), *_COMMON, *SPACE, EMBEDDINGS],
    ),
    "pin": (
        "correcting.pin",
        "put a record in every prompt",
        [ID, *_COMMON, *SPACE, _switch("--off", "unpin it")],
    ),
    "restore": (
        "correcting.restore",
        "make a retired record current again",
        [ID, *_COMMON, *SPACE],
    ),
    "review": (
        "correcting.review",
        "list quarantined and disputed records, or decide one",
        [
            *_COMMON,
            *SPACE,
            _flag("--approve", metavar="ID", help="release a quarantined record"),
            _flag("--reject", metavar="ID", help="delete a quarantined record"),
            _flag("--keep", metavar="ID", help="settle a dispute for this record"),
            _flag("--keep-both", metavar="ID", help="settle this record's dispute for both sides"),
        ],
    ),
    "forget": (
        "correcting.forget",
        "remove a record and its echoes",
        [ID, *_COMMON, *SPACE, _switch("--dry-run", "say what would go, and change nothing")],
    ),
    "erase": (
        "correcting.erase",
        "remove a user or a shared space from everything",
        [*_COMMON, *SPACE, YES],
    ),
    "import": (
        "moving.import_",
        "import messages, memories or checkpoints",
        [
            _flag("file", help="the format is recognised from the content"),
            *_COMMON,
            *SPACE,
            EMBEDDINGS,
            MODEL,
        ],
    ),
    "export": (
        "moving.export",
        "write a space as JSON Lines or as a MEMORY.md",
        [
            *_COMMON,
            *SPACE,
            _flag("-o", "--output", metavar="FILE", help="default: standard output"),
            _flag(
                "--format",
                choices=["jsonl", "markdown"],
                help="default: markdown for a .md file, else jsonl",
            ),
        ],
    ),
    "copy": (
        "moving.copy",
        "back a database up, or move it to or from PostgreSQL",
        [
            _flag("source", help="it may be in use"),
            _flag("target", help="it must be new or empty"),
            JSON,
        ],
    ),
    "status": (
        "upkeep.status",
        "show the queue and its failures; exit with 1 if there are any",
        _COMMON,
    ),
    "maintain": (
        "upkeep.maintain",
        "run upkeep, and with --model the queued jobs",
        [
            *_COMMON,
            EMBEDDINGS,
            MODEL,
            _switch("--dry-run", "count, and change nothing"),
            _flag(
                "--retain",
                action="append",
                default=[],
                metavar="KIND=DAYS",
                help="delete older records of a kind; may be repeated",
            ),
            _flag(
                "--max-records",
                type=int,
                help="evict the least recalled beyond this, in each space",
            ),
        ],
    ),
    "reindex": (
        "upkeep.reindex",
        "change to another encoder; run it again to resume",
        [*_COMMON, EMBEDDINGS],
    ),
    "docs add": (
        "files.add",
        "index files or folders",
        [_flag("paths", nargs="+", help="files or folders"), *COLLECTION],
    ),
    "docs sync": (
        "files.sync",
        "index a folder's changes, and drop what is gone",
        [_flag("folder", help="a folder"), *COLLECTION],
    ),
    "docs remove": (
        "files.remove",
        "drop one source",
        [_flag("source", help="as `docs list` shows it"), *COLLECTION],
    ),
    "docs list": ("files.listing", "list the sources", COLLECTION),
    "docs search": (
        "files.search",
        "find passages",
        [QUERY, _flag("-k", type=int, default=4, help="how many (default: 4)"), *COLLECTION],
    ),
}


def build() -> ArgumentParser:
    parser = ArgumentParser(
        prog="langmem-ext", description="See, correct and erase what an agent remembers."
    )
    optional = ("user", "shared", "embeddings", "model", "id", "json")
    parser.set_defaults(**dict.fromkeys(optional))
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for name, (function, summary, flags) in COMMANDS.items():
        group, _, last = name.rpartition(" ")
        if group not in groups:
            outer = groups[""].add_parser(group, help="manage documents")
            groups[group] = outer.add_subparsers(metavar="COMMAND", required=True)
        command = groups[group].add_parser(last, help=summary, description=summary)
        for names, options in flags:
            command.add_argument(*names, **options)
        command.set_defaults(run=function, db=os.environ.get("LANGMEM_EXT_DB", "memory.db"))
    return parser
