"""Reading whose a run is from its config: its user, tenant, scope and mode."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args
from uuid import UUID

from langmem_ext.support import inputs
from langmem_ext.support.callers import caller_of

Mode = Literal["on", "read", "off"]


class Named(NamedTuple):
    """What a config says of its run. Each is None where it says nothing."""

    user: str | None = None
    tenant: str | None = None
    scope: str | None = None
    mode: Mode | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Named":
        scope = _vouched(config, "memory_scope", "memory_scope")
        tenant, mode = named_tenant(config), setting(config, "memory_mode")
        return cls(
            named_user(config),
            None if tenant is None else inputs.label(tenant, "The tenant's id"),
            None if scope is None else inputs.label(scope, "memory_scope"),
            None if mode is None else inputs.choice(mode, "memory_mode", get_args(Mode)),
        )

    def as_settings(self) -> dict[str, str]:
        names = ("user_id", "tenant_id", "memory_scope", "memory_mode")
        return {name: value for name, value in zip(names, self, strict=True) if value is not None}


def field(holder: object, name: str) -> Any:
    """From a state or a context, which may be a dict, a dataclass or a model."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def setting(config: Mapping[str, Any], name: str) -> Any:
    """Where a run says nothing, it has the value of the run that called it."""
    return _vouched(config, name, None)


def context_may_confine(config: Mapping[str, Any]) -> bool:
    """Whether the host may give its runs a tenant, scope or mode in a way that no saver records."""
    context = _context(config)
    names = ("tenant_id", "memory_scope", "memory_mode")
    if isinstance(context, Mapping):
        return any(name in context for name in (*names, "user_id"))
    return any(hasattr(context, name) for name in names)


def named_user(config: Mapping[str, Any]) -> str | None:
    user = _vouched(config, "user_id", "identity")
    return None if user is None else inputs.name(user, "user_id")


def named_tenant(config: Mapping[str, Any] | None) -> Any:
    return _vouched(config or {}, "tenant_id", "tenant_id")


def _vouched(config: Mapping[str, Any], name: str, of_user: str | None) -> Any:
    """The server's authenticated user's value, else the context's, else `configurable`'s."""
    configurable = config.get("configurable", {})
    user = configurable.get("langgraph_auth_user")
    vouched = field(user, of_user) if of_user and field(user, "kind") != "StudioUser" else None
    values = (vouched, field(_context(config), name), configurable.get(name))
    value = next((each for each in values if each is not None), None)
    if value is None and (caller := caller_of(config)):
        return _vouched(caller.config, name, of_user)
    is_an_id = of_user and isinstance(value, int | UUID) and not isinstance(value, bool)
    return str(value) if is_an_id else value


def _context(config: Mapping[str, Any]) -> Any:
    # A checkpointer can reach `runtime.context` by no other way than this private key.
    return field(config.get("configurable", {}).get("__pregel_runtime"), "context")
