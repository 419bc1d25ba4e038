"""Commands that change or remove records."""

import sys
from argparse import Namespace

from langmem_ext.cli import connect, output
from langmem_ext.errors import InputError
from langmem_ext.records import Receipt, Record
from langmem_ext.services import operator
from langmem_ext.services.inspection import directory


def add(args: Namespace) -> None:
    with connect.memory(args, create=True) as memory:
        space = connect.named_space(memory, args) or connect.chosen_space(memory, args)
        options = {"kind": args.kind, "key": args.key, "at": args.at, "cues": args.cue}
        _print(args, space.remember(args.text, source="operator", pinned=args.pin, **options))


def edit(args: Namespace) -> None:
    with connect.space(args) as space:
        _print(args, space.edit(args.id, args.text))


def pin(args: Namespace) -> None:
    with connect.space(args) as space:
        _print(args, space.pin(args.id, not args.off))


def restore(args: Namespace) -> None:
    with connect.space(args) as space:
        _print(args, space.restore(args.id))


def forget(args: Namespace) -> None:
    with connect.space(args) as space:
        _print(args, space.forget(args.id, dry_run=args.dry_run))
        if args.dry_run and not args.json:
            output.say("That was a dry run: nothing was changed.", "dim")


def forget_thread(args: Namespace) -> None:
    with connect.space(args) as space:
        _print(args, space.forget_thread(args.thread, dry_run=args.dry_run))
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
    with connect.space(args) as space:
        if args.approve:
            _print(args, space.approve(args.id))
        elif args.reject:
            _print(args, space.reject(args.id))
        else:
            _print(args, space.resolve(args.id, args.keep or "both"))


def erase(args: Namespace) -> None:
    with connect.memory(args) as memory:
        space = connect.named_space(memory, args)
        if space is None and (args.tenant is None or args.scope is not None):
            raise InputError("Name whom to erase with --user, --shared or --tenant.")
        if not args.yes:
            part = "" if args.scope is None else f"the scope {args.scope} of "
            name = output.safe(part + space.name if space else f"the whole tenant {args.tenant}")
            question = f"This removes {name} from everything, for good. Erase? [y/N] "
            print(question, end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("Nothing was erased. Answer y, or pass --yes.")
        _print(args, (space or memory.tenant(args.tenant)).erase())


def _list_for_review(args: Namespace) -> None:
    with connect.memory(args) as memory:
        named = connect.named_space(memory, args)
        busy = (row for row in directory.census(memory) if row.to_review)
        others = (operator.space_named(memory, r.name, r.shared) for r in busy)
        spaces = [named] if named else list(others)
        cases = [case for space in spaces for case in operator.to_review(space)]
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
