"""Commands that only look."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from langmem_ext.cli import connect, output
from langmem_ext.records import CURRENT
from langmem_ext.services.inspection import directory


def users(args: Namespace) -> None:
    with connect.memory(args) as memory:
        rows = directory.census(memory)
    listed = [{name: v for name, v in vars(row).items() if name != "tenant"} for row in rows]
    if not output.as_json(args, listed):
        cells = (
            [r.name, "shared" if r.shared else "user", r.memories, r.episodes, r.to_review]
            for r in rows
        )
        output.table(("space", "type", "memories", "episodes", "to review"), cells, "No users yet.")


def tenants(args: Namespace) -> None:
    with connect.memory(args) as memory:
        _names(args, memory.tenants(), "tenant")


def threads(args: Namespace) -> None:
    with connect.space(args) as space:
        _names(args, space.threads(), "thread")


def _names(args: Namespace, names: list[str], what: str) -> None:
    if not output.as_json(args, names):
        output.table((what,), ([name] for name in names), f"No {what}s yet.")


def usage(args: Namespace) -> None:
    with connect.memory(args) as memory:
        output.counts(args, asdict(memory.usage(user_id=args.user, since=args.since)))


def listing(args: Namespace) -> None:
    status = None if "all" in (args.status or ()) else args.status or CURRENT
    with connect.space(args) as space:
        records = space.records(
            kinds=args.kind, status=status, limit=args.limit, offset=args.offset
        )
    if not output.as_json(args, records):
        output.records(records)
        if len(records) == args.limit:
            output.say(f"There may be more: --offset {args.offset + args.limit}.", "dim")
        elif not records and not args.kind:
            output.say("Messages are listed with --kind episode.", "dim")


def show(args: Namespace) -> None:
    with connect.space(args) as space:
        record = space.get(args.id)
    if not output.as_json(args, record):
        output.fields(asdict(record))


def history(args: Namespace) -> None:
    with connect.space(args) as space:
        records = space.history(args.id)
    if not output.as_json(args, records):
        output.records(records)


def recall(args: Namespace) -> None:
    with connect.space(args) as space:
        hits = space.recall(args.query, **_search(args))
    if not output.as_json(args, hits):
        rows = (
            (h.score, h.record.id, h.record.valid_from.date(), output.marks(h.record), h.text)
            for h in hits
        )
        output.table(("score", "id", "date", "from", "text"), rows, "No hits.")


def explain(args: Namespace) -> None:
    with connect.space(args) as space:
        found = space.explain(args.query, args.id, budget=args.budget, **_search(args))
    if not output.as_json(args, found):
        shares = [f"{signal} {share:.0%}" for signal, share in found.why.items()]
        verdict = f"{found.reason.replace('_', ' ')}. {found.detail}"
        scored = {"score": found.score, "signals": shares}
        output.fields({"record": found.record.text, "outcome": verdict, **scored})


def audit(args: Namespace) -> None:
    with connect.space(args) as space:
        events = space.audit(args.id, limit=args.limit)
    if not output.as_json(args, events):
        rows = ((e.at, e.actor, e.action, e.record_id, e.reason) for e in events)
        output.table(("at", "actor", "action", "record", "reason"), rows, "No changes.")


def _search(args: Namespace) -> dict[str, Any]:
    return {"kinds": args.kind} | {
        name: getattr(args, name) for name in ("k", "now", "as_of", "min_score", "max_tokens")
    }
