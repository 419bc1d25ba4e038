"""The names of what a tenant may have its own of: spaces, threads, collections and store items.

A tenant and a scope are stored around the name, with marks that `escape` never puts out. So no name
can pass for another tenant's, and a name with neither is stored as format 1 stored it.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Dialect, Text, TypeDecorator, bindparam, type_coerce

from langmem_ext.storage.columns import Name, escape, unescape

_TENANT, _SCOPE = "\ufffft", "\uffffs"


class Key(NamedTuple):
    tenant: str | None
    name: str
    scope: str | None = None

    @property
    def unscoped(self) -> "Key":
        return Key(self.tenant, self.name)


class Keyed(TypeDecorator[Key]):
    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return Name().load_dialect_impl(dialect)

    def process_bind_param(self, value: Key | None, dialect: Dialect) -> str | None:
        return None if value is None else stored(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Key | None:
        if value is None:
            return None
        if "\uffff" not in value:
            return Key(None, value)
        tenant, name = None, value
        if value.startswith(_TENANT):
            coded, _, name = value.removeprefix(_TENANT).partition(":")
            tenant = _decoded(coded)
        name, _, scope = name.partition(_SCOPE)
        return Key(tenant, unescape(name), _decoded(scope) if scope else None)


def stored(key: Key) -> str:
    tenant = "" if key.tenant is None else f"{_TENANT}{_coded(key.tenant)}:"
    return tenant + escape(key.name) + ("" if key.scope is None else _SCOPE + _coded(key.scope))


def in_tenant(column: ColumnElement[Any], tenant: str | None) -> ColumnElement[bool]:
    return ~in_any_tenant(column) if tenant is None else starting(column, stored(Key(tenant, "")))


def in_any_tenant(column: ColumnElement[Any]) -> ColumnElement[bool]:
    return starting(column, _TENANT)


def scopes_prefix(user: Key) -> str:
    return stored(user.unscoped) + _SCOPE


def starting(column: ColumnElement[Any], prefix: str) -> ColumnElement[bool]:
    """`prefix` is as stored, and ends in an ASCII character."""
    raw = type_coerce(column, Text)
    return (raw >= prefix) & (raw < _beyond(prefix))


def starting_with(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """As `starting`, for a query that is built once. `prefix_bounds` gives its parameters."""
    raw = type_coerce(column, Text)
    return (raw >= bindparam(f"{name}_from")) & (raw < bindparam(f"{name}_to"))


def prefix_bounds(name: str, prefix: str) -> dict[str, str]:
    return {f"{name}_from": prefix, f"{name}_to": _beyond(prefix)}


def _beyond(prefix: str) -> str:
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


def _coded(text: str) -> str:
    return text.encode(errors="surrogatepass").hex()


def _decoded(coded: str) -> str:
    return bytes.fromhex(coded).decode(errors="surrogatepass")
