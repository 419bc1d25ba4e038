"""From flags to an open database and a space."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.memory import Memory
from langmem_ext.services import databases, operator
from langmem_ext.space import Space


@contextmanager
def memory(args: Namespace, *, create: bool = False, **options: Any) -> Iterator[Memory]:
    embeddings = _embeddings(args.embeddings) if args.embeddings else None
    options = {"model": args.model, "embeddings": embeddings, **options}
    with databases.open_memory(args.db, create=create, **options) as opened:
        yield opened if args.tenant is None else opened.tenant(args.tenant)


def named_space(opened: Memory, args: Namespace) -> Space | None:
    if args.user is not None and args.shared is not None:
        raise InputError("Give --user or --shared, not both.")
    if args.shared is not None and args.scope is not None:
        raise InputError("A shared space has no scopes. Give --scope only with --user.")
    if args.shared is not None:
        return opened.shared(args.shared)
    return None if args.user is None else opened.user(args.user, scope=args.scope)


def chosen_space(opened: Memory, args: Namespace) -> Space:
    """The space that was named, else the one with the record, else the only user's."""
    if space := named_space(opened, args):
        if not operator.exists(space):
            raise NotFoundError(
                f"Nothing is known about {space.name!r}. `langmem-ext users` lists who is."
            )
        return space
    if args.id and args.scope is None:
        return operator.space_holding(opened, args.id)
    if len(users := opened.users()) != 1:
        raise InputError(f"The database has {len(users)} users. Name one with --user.")
    return opened.user(users[0], scope=args.scope)


@contextmanager
def space(args: Namespace) -> Iterator[Space]:
    with memory(args) as opened:
        yield chosen_space(opened, args)


def _embeddings(name: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        if attribute.isidentifier():
            sys.path.append("")
            try:
                found = getattr(import_module(module), attribute)
                return found() if callable(found) else found
            except (ModuleNotFoundError, AttributeError):
                pass  # Then it is a provider and a model.
        from langchain.embeddings import init_embeddings

        return init_embeddings(name)
    except Exception as error:  # Each provider has its own error for a missing package or key.
        raise InputError(f"Cannot use the embeddings {name!r}: {error}") from error
