"""Deciding whose a store item is, from its namespace. Everything here is pure."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any, Literal

from langmem_ext.errors import InputError

Namespace = tuple[str, ...]
Verdict = Literal["theirs", "unsure"]
USER = "{user_id}"
_MARKERS = ("user", "users", "user_id", "userid")
_ID_LIKE = re.compile(r"[\d@]")


def checked_layouts(layouts: object) -> list[Namespace]:
    """One layout or several, each a namespace's prefix with `{user_id}` for one of its labels."""
    listed: list[Any] = list(layouts) if isinstance(layouts, list | tuple) else [layouts]
    listed = [listed] if listed and all(isinstance(label, str) for label in listed) else listed
    for layout in listed:
        labels = layout if isinstance(layout, list | tuple) else [None]
        if not all(isinstance(label, str) for label in labels) or labels.count(USER) != 1:
            raise InputError(
                f"A user namespace is a tuple of labels of which one is {USER!r}, such as "
                f"('org', '*', 'user', {USER!r}), not {layout!r:.80}."
            )
    return [tuple(layout) for layout in listed]


def sort_out(
    namespaces: Sequence[Namespace],
    names: Collection[str],
    layouts: Sequence[Namespace],
    is_user: Callable[[str], bool],
) -> dict[Namespace, Verdict]:
    """The namespaces that are, or may be, those of the user whose labels are `names`."""
    verdicts: dict[Namespace, Verdict] = {}
    undeclared = []
    for namespace in (n for n in namespaces if any(label in names for label in n)):
        named = _declared_owners(namespace, layouts)
        if not named:
            undeclared.append(namespace)
        elif any(owner in names for owner in named):
            verdicts[namespace] = "theirs" if all(o in names for o in named) else "unsure"
    for namespace in undeclared:
        sure = _is_surely_theirs(namespace, names, is_user, alone=len(undeclared) == 1)
        verdicts[namespace] = "theirs" if sure else "unsure"
    return verdicts


def owners(namespace: Namespace, layouts: Sequence[Namespace]) -> set[str]:
    """The labels that stand for its user: by a layout, or else by following the label "user"."""
    marked = {label for before, label in pairwise(namespace) if before.lower() in _MARKERS}
    return _declared_owners(namespace, layouts) or marked


def may_be_given(
    namespace: Namespace,
    names: Collection[str],
    layouts: Sequence[Namespace],
    is_user: Callable[[str], bool],
) -> bool:
    """Whether an import for this user may take it."""
    if named := owners(namespace, layouts):
        return named.issubset(names)
    mine = [label for label in namespace if label in names]
    others = [label for label in namespace if label not in names]
    numbered = any(map(_ID_LIKE.search, mine)) and any(_is_rival(mine[0], o) for o in others)
    return bool(mine) and not numbered and not any(map(is_user, others))


def _declared_owners(namespace: Namespace, layouts: Sequence[Namespace]) -> set[str]:
    return {namespace[each.index(USER)] for each in layouts if _fits(namespace, each)}


def _is_rival(name: str, label: str) -> bool:
    """A number in a namespace may be a user's, unless users go by their email addresses."""
    return bool(re.search("@" if "@" in name else _ID_LIKE, label))


def _fits(namespace: Namespace, layout: Namespace) -> bool:
    pairs = zip(layout, namespace, strict=False)
    return len(namespace) >= len(layout) and all(
        wanted in (label, "*") or (wanted[:1], wanted[-1:]) == ("{", "}") for wanted, label in pairs
    )


def _is_surely_theirs(
    namespace: Namespace, names: Collection[str], is_user: Callable[[str], bool], *, alone: bool
) -> bool:
    name = next(label for label in namespace if label in names)
    others = [label for label in namespace if label not in names]
    if any(is_user(label) or _is_rival(name, label) for label in others):
        return False
    if _ID_LIKE.search(name):
        return True
    # A plain word may be the name of a folder, as "memories" is. It takes two signs that it is not.
    comes_last = bool(others) and namespace[-1] == name
    return is_user(name) + comes_last + alone >= 2
