"""Reading whose a run is from its config: its user, tenant, scope and mode."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args
from uuid import UUID

from langmem_ext.support import inputs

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
    configurable = config.get("configurable", {})
    # A checkpointer can reach `runtime.context` by no other way than this private key.
    value = field(field(configurable.get("__pregel_runtime"), "context"), name)
    return configurable.get(name) if value is None else value


def named_user(config: Mapping[str, Any]) -> str | None:
    user = _vouched(config, "user_id", "identity")
    return None if user is None else inputs.name(user, "user_id")


def named_tenant(config: Mapping[str, Any] | None) -> Any:
    return _vouched(config or {}, "tenant_id", "tenant_id")


def _vouched(config: Mapping[str, Any], name: str, of_user: str) -> Any:
    """The server's authenticated user's value, else the context's, else `configurable`'s."""
    user = config.get("configurable", {}).get("langgraph_auth_user")
    value = None if field(user, "kind") == "StudioUser" else field(user, of_user)
    value = setting(config, name) if value is None else value
    return str(value) if isinstance(value, int | UUID) and not isinstance(value, bool) else value
