"""Reading whose a run is from its config: its user, tenant, scope and mode."""

from collections.abc import Mapping
from typing import Any, Literal, get_args
from uuid import UUID

from langmem_ext.support import inputs

Mode = Literal["on", "read", "off"]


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


def named_scope(config: Mapping[str, Any]) -> str | None:
    scope = _vouched(config, "memory_scope", "memory_scope")
    return None if scope is None else inputs.label(scope, "memory_scope")


def mode(config: Mapping[str, Any]) -> Mode:
    given = setting(config, "memory_mode")
    return inputs.choice("on" if given is None else given, "memory_mode", get_args(Mode))  # type: ignore[no-any-return]


def named_tenant(config: Mapping[str, Any] | None) -> Any:
    return _vouched(config or {}, "tenant_id", "tenant_id")


def _vouched(config: Mapping[str, Any], name: str, of_user: str) -> Any:
    """The server's authenticated user's value, else the context's, else `configurable`'s."""
    user = config.get("configurable", {}).get("langgraph_auth_user")
    value = None if field(user, "kind") == "StudioUser" else field(user, of_user)
    value = setting(config, name) if value is None else value
    return str(value) if isinstance(value, int | UUID) and not isinstance(value, bool) else value
