"""Commands that change or remove records."""

import sys
from argparse import Namespace

from langmem_ext.cli import opening, output
from langmem_ext.errors import InputError
from langmem_ext.inspector import overview
from langmem_ext.records import Receipt, Record


def add(args: Namespace) -> None:
    with opening.memory(args, create=True) as memory:
        space = opening.named_space(memory, args) or opening.chosen_space(memory, args)
        options = {
            "kind": args.kind,
            "key": args.key,
            "at": args.at,
            "cues": args.cue,
            "pinned": args.pin,
        }
        _print(args, space.remember(args.text, source="operator", **options))


def edit(args: Namespace) -> None:
    with opening.space(args) as space:
        _print(args, space.edit(args.id, args.text))


def pin(args: Namespace) -> None:
    with opening.space(args) as space:
        _print(args, space.pin(args.id, not args.off))


def restore(args: Namespace) -> None:
    with opening.space(args) as space:
        _print(args, space.restore(args.id))


def forget(args: Namespace) -> None:
    with opening.space(args) as space:
        _print(args, space.forget(args.id, dry_run=args.dry_run))
        if args.dry_run and not args.json:
            output.say("That was a dry run: nothing was changed.", "dim")


def review(args: Namespace) -> None:
    decisions = [found for found in (args.approve, args.reject, args.keep, args.keep_both) if found]
    if len(decisions) > 1:
        raise InputError("Make one decision at a time.")
    if not decisions:
        _list_for_review(args)
        return
    (args.id,) = decisions
    with opening.space(args) as space:
        if args.approve:
            _print(args, space.approve(args.id))
        elif args.reject:
            _print(args, space.reject(args.id))
        else:
            _print(args, space.resolve(args.id, args.keep or "both"))


def erase(args: Namespace) -> None:
    with opening.memory(args) as memory:
        if (space := opening.named_space(memory, args)) is None:
            raise InputError("Name whom to erase with --user or --shared.")
        if not args.yes:
            name = output.safe(space.name)
            print(
                f"This removes {name} from everything, for good. Erase? [y/N] ",
                end="",
                file=sys.stderr,
                flush=True,
            )
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("Nothing was erased. Answer y, or pass --yes.")
        _print(args, space.erase())


def _list_for_review(args: Namespace) -> None:
    with opening.memory(args) as memory:
        named = opening.named_space(memory, args)
        busy = (row for row in overview.census(memory) if row["to_review"])
        spaces = (
            [named]
            if named
            else [overview.space_named(memory, r["name"], r["shared"]) for r in busy]
        )
        cases = [case for space in spaces for case in overview.to_review(space)]
    if not output.as_json(
        args, [{"record": record, "against": others} for record, others in cases]
    ):
        rows = (
            (r.id, r.space, output.marks(r), r.text, "\n".join(o.id for o in others))
            for r, others in cases
        )
        output.table(("id", "space", "from", "text", "against"), rows, "Nothing to review.")


def _print(args: Namespace, result: Record | Receipt) -> None:
    if isinstance(result, Receipt):
        output.receipt(args, result)
    elif not output.as_json(args, result):
        output.records([result])
