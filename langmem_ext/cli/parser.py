"""Every command and its flags."""

import os
from argparse import ArgumentParser
from typing import Any

Flag = tuple[tuple[str, ...], dict[str, Any]]


def _flag(*names: str, help: str, **options: Any) -> Flag:
    return names, {"help": help, **options}


def _switch(name: str, help: str) -> Flag:
    return _flag(name, help=help, action="store_true")


_FLAGS = {
    "json": _switch("--json", "print JSON"),
    "db": _flag(
        "--db", help="a path or a postgresql:// URL (default: $LANGMEM_EXT_DB, else memory.db)"
    ),
    "embeddings": _flag(
        "--embeddings",
        metavar="NAME",
        help="the encoder, if not the default: provider:model, or module:attribute",
    ),
    "model": _flag("--model", metavar="PROVIDER:NAME", help="a chat model"),
    "id": _flag("id", help="a record's id"),
    "query": _flag("query", help="what to look for"),
    "kinds": _flag("--kind", action="append", help="only this kind; may be repeated"),
    "limit": _flag("--limit", type=int, default=50, help="how many (default: 50)"),
    "now": _flag("--now", metavar="TIME", help="the time that dates in the query are relative to"),
    "yes": _switch("--yes", "do not ask first"),
    "budget": _flag(
        "--budget", type=int, default=4000, help="tokens for a request (default: 4000)"
    ),
    "thread": _flag("--thread", help="continue this thread (default: a new one)"),
    "port": _flag("--port", type=int, default=0, help="default: any free one"),
    "no-browser": _switch("--no-browser", "only print the address"),
    "offset": _flag("--offset", type=int, default=0, help="skip this many"),
    "status": _flag(
        "--status", action="append", help="only this status, or 'all'; may be repeated"
    ),
    "system": _flag("--system", default="", help="a system prompt"),
    "rules": _flag(
        "--rules", action="append", default=[], metavar="FILE", help="a rules file; may be repeated"
    ),
    "docs": _flag("--docs", metavar="NAME", help="a document collection"),
    "traces-id": _flag("id", nargs="?", help="a trace's id"),
    "audit-id": _flag("id", nargs="?", help="a record's id"),
    "text": _flag("text", help="what to remember"),
    "kind": _flag("--kind", default="fact", help="default: fact"),
    "key": _flag("--key", help="a slot that holds one value at a time"),
    "at": _flag("--at", metavar="TIME", help="when it became true"),
    "cue": _flag(
        "--cue", action="append", default=[], help="a situation it applies to; may be repeated"
    ),
    "pin": _switch("--pin", "put it in every prompt"),
    "edit-text": _flag("text", help="the new text"),
    "off": _switch("--off", "unpin it"),
    "approve": _flag("--approve", metavar="ID", help="release a quarantined record"),
    "reject": _flag("--reject", metavar="ID", help="delete a quarantined record"),
    "keep": _flag("--keep", metavar="ID", help="settle a dispute for this record"),
    "keep-both": _flag(
        "--keep-both", metavar="ID", help="settle this record's dispute for both sides"
    ),
    "dry-run": _switch("--dry-run", "say what would go, and change nothing"),
    "file": _flag("file", help="the format is recognised from the content"),
    "eval-file": _flag("file", help="JSON Lines of conversations, and of messages to check"),
    "output": _flag("-o", "--output", metavar="FILE", help="default: standard output"),
    "format": _flag(
        "--format",
        choices=["jsonl", "markdown"],
        help="default: markdown for a .md file, else jsonl",
    ),
    "source": _flag("source", help="it may be in use"),
    "target": _flag("target", help="it must be new or empty, unless one tenant is copied"),
    "copy-tenant": _flag(
        "--tenant", help="only this tenant, beside any others; run it again to resume"
    ),
    "maintain-dry-run": _switch("--dry-run", "count, and change nothing"),
    "retain": _flag(
        "--retain",
        action="append",
        default=[],
        metavar="KIND=DAYS",
        help="delete older records of a kind; may be repeated",
    ),
    "max-records": _flag(
        "--max-records", type=int, help="evict the least recalled beyond this, in each space"
    ),
    "paths": _flag("paths", nargs="+", help="files or folders"),
    "folder": _flag("folder", help="a folder"),
    "remove-source": _flag("source", help="as `docs list` shows it"),
    "passages": _flag("-k", type=int, default=4, help="how many (default: 4)"),
    "required-model": _flag("--model", metavar="PROVIDER:NAME", help="a chat model", required=True),
    "user": _flag("--user", help="the user (optional if there is only one)"),
    "tenant": _flag("--tenant", help="the tenant (default: what belongs to none)"),
    "scope": _flag("--scope", help="one of the user's scopes"),
    "host": _flag("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine alone"),
    "http-port": _flag("--port", type=int, default=8765, help="default: 8765"),
    "since": _flag("--since", metavar="TIME", help="only from then on"),
    "thread-id": _flag("thread", help="a thread's id"),
    "shared": _flag("--shared", metavar="NAME", help="a shared space instead"),
    "k": _flag("-k", type=int, default=10, help="how many hits (default: 10)"),
    "as-of": _flag("--as-of", metavar="TIME", help="what was true then"),
    "min-score": _flag("--min-score", type=float, default=0, help="from 0 to 1"),
    "max-tokens": _flag("--max-tokens", type=int, help="for all the hits together"),
    "name": _flag("--name", default="docs", help="the collection (default: docs)"),
    "chroma": _flag("--chroma", metavar="URL", help="a Chroma server (default: none)"),
}
_SPACE = "db json tenant user scope shared"
_SEARCH = "kinds now embeddings k as-of min-score max-tokens"
_DOCS = "db json tenant embeddings name chroma"

# name: (function, what it does, its flags)
COMMANDS = {
    "demo": ("demo.demo", "watch an agent be reminded of a correction, with no key", "model json"),
    "chat": (
        "prompts.chat",
        "talk to a model that remembers",
        "db tenant user scope budget embeddings required-model thread",
    ),
    "ui": ("ui.ui", "open the web inspector", "db tenant embeddings port no-browser"),
    "serve": (
        "serving.serve",
        "serve the HTTP API, with an operator's token",
        "db tenant embeddings model host http-port",
    ),
    "mcp": ("serving.mcp", "serve the agent's tools over MCP", "db tenant user scope embeddings"),
    "tenants": ("browse.tenants", "list the tenants", "db json"),
    "threads": ("browse.threads", "list a space's threads", _SPACE),
    "usage": (
        "browse.usage",
        "count background model calls and tokens",
        "db json tenant user since",
    ),
    "users": ("browse.users", "list users and shared spaces", "db json tenant"),
    "list": ("browse.listing", "list a space's records", f"{_SPACE} kinds limit offset status"),
    "show": ("browse.show", "show one record", f"id {_SPACE}"),
    "history": ("browse.history", "show a record's earlier values", f"id {_SPACE}"),
    "recall": ("browse.recall", "search a space", f"query {_SPACE} {_SEARCH}"),
    "explain": (
        "browse.explain",
        "say why a message's prompt has or lacks a record",
        f"query id {_SPACE} {_SEARCH} budget",
    ),
    "context": (
        "prompts.context",
        "show the prompt for a message, and where its tokens go",
        "query db json tenant user scope budget now embeddings system rules docs",
    ),
    "eval": (
        "evaluation.evaluate",
        "measure what reaches the prompt, on your own conversations",
        "eval-file json budget embeddings model",
    ),
    "traces": (
        "prompts.traces",
        "list recent prompts, or show one",
        "traces-id db json tenant user scope limit",
    ),
    "audit": ("browse.audit", "list changes to a space or a record", f"audit-id {_SPACE} limit"),
    "add": ("corrections.add", "store a memory", f"text {_SPACE} embeddings kind key at cue pin"),
    "edit": ("corrections.edit", "correct a record's text", f"id edit-text {_SPACE} embeddings"),
    "pin": ("corrections.pin", "put a record in every prompt", f"id {_SPACE} off"),
    "restore": ("corrections.restore", "make a retired record current again", f"id {_SPACE}"),
    "review": (
        "corrections.review",
        "list quarantined and disputed records, or decide one",
        f"{_SPACE} approve reject keep keep-both",
    ),
    "forget": (
        "corrections.forget",
        "remove a record, and the places that quote or repeat it",
        f"id {_SPACE} dry-run",
    ),
    "forget-thread": (
        "corrections.forget_thread",
        "remove a thread's messages and what was learned from them",
        f"thread-id {_SPACE} dry-run",
    ),
    "erase": (
        "corrections.erase",
        "remove a user, a shared space or a tenant from everything",
        f"{_SPACE} yes",
    ),
    "import": (
        "import_export.import_",
        "import messages, memories or checkpoints",
        f"file {_SPACE} embeddings model",
    ),
    "export": (
        "import_export.export",
        "write a space as JSON Lines or as a MEMORY.md",
        f"{_SPACE} output format",
    ),
    "copy": (
        "import_export.copy",
        "back a database up, move it to or from PostgreSQL, or copy one tenant",
        "source target json copy-tenant",
    ),
    "status": (
        "maintenance.status",
        "show the queue and its failures; exit with 1 if there are any",
        "db json tenant",
    ),
    "maintain": (
        "maintenance.maintain",
        "run upkeep, and with --model the queued jobs",
        "db json tenant embeddings model maintain-dry-run retain max-records",
    ),
    "reindex": (
        "maintenance.reindex",
        "derive the index again, or change its encoder; run it again to resume",
        "db json embeddings",
    ),
    "docs add": ("documents.add", "index files or folders", f"paths {_DOCS}"),
    "docs sync": (
        "documents.sync",
        "index a folder's changes, and drop what is gone",
        f"folder {_DOCS}",
    ),
    "docs remove": ("documents.remove", "drop one source", f"remove-source {_DOCS}"),
    "docs list": ("documents.listing", "list the sources", f"{_DOCS}"),
    "docs search": ("documents.search", "find passages", f"query passages {_DOCS}"),
}


def build() -> ArgumentParser:
    parser = ArgumentParser(
        prog="langmem-ext", description="See, correct and erase what an agent remembers."
    )
    optional = ("user", "shared", "embeddings", "model", "id", "json", "tenant", "scope")
    parser.set_defaults(**dict.fromkeys(optional))
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for name, (function, summary, flags) in COMMANDS.items():
        group, _, last = name.rpartition(" ")
        if group not in groups:
            outer = groups[""].add_parser(group, help="manage documents")
            groups[group] = outer.add_subparsers(metavar="COMMAND", required=True)
        command = groups[group].add_parser(last, help=summary, description=summary)
        for names, options in (_FLAGS[flag] for flag in flags.split()):
            command.add_argument(*names, **options)
        command.set_defaults(run=function, db=os.environ.get("LANGMEM_EXT_DB", "memory.db"))
    return parser
