"""What a graph's run says about itself: whose it is, in which thread, and when."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig, ensure_config

from langmem_ext.core import Address, Core
from langmem_ext.errors import AccessError, InputError
from langmem_ext.integrations import authorship
from langmem_ext.integrations.observed import Observed
from langmem_ext.integrations.pregel import Graphs
from langmem_ext.memory import Memory, core_of
from langmem_ext.services.agent import Agent
from langmem_ext.space import Space, address_of
from langmem_ext.storage import spaces, threads
from langmem_ext.support import inputs
from langmem_ext.support.run_settings import Mode, field, mode, named_scope, named_user, setting
from langmem_ext.text import messages as chat
from langmem_ext.writing.observe import branches, episodes, privacy

TRACE_KEY = "langmem_trace_id"
"""Where a reply's `response_metadata` names the trace of the prompt behind it."""


class MissingUserError(InputError):
    """The host's mistake, which no tool should hand to the model as its own."""


def local_time(now: object, timezone: object, core: Core) -> datetime:
    zone = inputs.zone(timezone, now) or UTC
    return (inputs.optional_time(now, "now") or core.clock()).astimezone(zone)


_followed: WeakKeyDictionary[object, set[tuple[int, int]]] = WeakKeyDictionary()
"""For each run that is under way, the spaces that have been brought to its branch."""


@dataclass(frozen=True, kw_only=True)
class Run:
    core: Core
    user_id: str
    thread_id: str | None
    now: datetime
    now_was_given: bool
    graphs: Graphs
    scope: str | None
    mode: Mode

    @classmethod
    def of(
        cls,
        core: Core,
        config: RunnableConfig | None,
        user_id: str | None = None,
        *,
        scope: str | None = None,
    ) -> "Run":
        """A `user_id` or a `scope` that is given outranks the run's own."""
        config = ensure_config(config)
        core = core.for_run(config)
        thread = config["configurable"].get("thread_id")
        thread_id = None if thread is None else inputs.thread_name(thread)
        if user_id is None:
            user_id = named_user(config) or _owner(core, thread_id)
        if user_id is None:
            raise MissingUserError(
                "This run names no user. Pass {'configurable': {'user_id': ...}} as its config, "
                "or give its context a user_id."
            )
        now = setting(config, "now")
        return cls(
            core=core,
            user_id=user_id,
            thread_id=thread_id,
            now=local_time(now, setting(config, "timezone"), core),
            now_was_given=now is not None,
            graphs=Graphs(config),
            scope=named_scope(config) if scope is None else scope,
            mode=mode(config),
        )

    def address(self, space: Space | str | None) -> Address:
        """Where this run writes. In a shared space it is always as the run's user."""
        if space is None:
            return Address(core=self.core, name=self.user_id, scope=self.scope)
        if isinstance(space, Space):
            given = address_of(space)
            if given.core.tenant not in (None, self.core.tenant) or (
                given.core.tenant != self.core.tenant and not given.shared
            ):
                raise AccessError("The space that was given is not of this run's tenant.")
            if not given.shared:
                return given if given.scope else replace(given, scope=self.scope)
        name = space.name if isinstance(space, Space) else inputs.name(space, "space")
        return Address(core=self.core, name=name, shared=True, as_user=self.user_id)

    def observe(
        self, state: object, space: Space | str | None, *, reply_follows: bool = False
    ) -> None:
        if erased(self.core, [field(state, "trace_id")]):
            return
        messages = since_erasure(self.core, messages_of(state))
        if self.mode != "on":
            self.keep_private(messages)
            return
        marked = authorship.marked(messages, self.graphs)
        if not (opening := next((s for m in marked for s in chat.read([m], cut=True)), None)):
            return
        # With no thread id, a conversation is known by how it begins.
        unnamed = f"chat-{hashlib.blake2b(opening.text.encode(), digest_size=4).hexdigest()}"
        thread_id, target = self.thread_id or unnamed, self.address(space).target()
        self.follow_branch(messages, space)
        checkpointed = marked if self.graphs.checkpoint else ()
        observed = Observed(self.core.db, (target, thread_id), checkpointed)
        occasion = episodes.Occasion(
            at=self.now.astimezone(UTC) if self.now_was_given else None,
            zone=None if self.now.tzinfo is UTC else self.now.tzinfo,
            checkpoint=self.graphs.checkpoint,
            in_run=True,
            reply_follows=reply_follows,
            resumes=bool(start := observed.start()),
        )
        said = chat.read(marked[start:], cut=True)
        episodes.observe(self.core.writer, target, thread_id, said, occasion)
        observed.done()

    def keep_private(self, messages: Sequence[Any]) -> None:
        said = chat.read(authorship.marked(messages, self.graphs), cut=True)
        user = Address(core=self.core, name=self.user_id).target()
        privacy.mark(self.core.writer, user.space_id, self.thread_id, said)

    def follow_branch(self, messages: Sequence[Any], space: Space | str | None) -> None:
        """Withdraw what this run has left behind. It is done once, before anything is stored."""
        graphs = self.graphs
        if not (self.thread_id and graphs.checkpoint):
            return
        target, done = self.address(space).target(), _followed.setdefault(graphs.root, set())
        if (place := (id(self.core), target.space_id)) not in done:
            current = chat.as_list(graphs.messages or messages)
            branches.follow(
                self.core.writer,
                target,
                self.thread_id,
                lambda: chat.read(current, cut=True),
                ids={field(message, "id") for message in current},
                forked_at=graphs.forked_at,
                checkpoint=graphs.checkpoint,
            )
            done.add(place)


def agent_for(
    memory: Memory, space: Space | str | None, scope: str | None
) -> Callable[[RunnableConfig, object], Agent]:
    """A function from a tool's config and runtime to the agent that is calling it."""
    core, fixed = core_of(memory), address_of(space) if isinstance(space, Space) else None
    if fixed and fixed.core.tenant:
        core = core.of_tenant(fixed.core.tenant)
    scope = (fixed and fixed.scope) or scope
    user_id = None if fixed is None else fixed.as_user if fixed.shared else fixed.name

    def agent(config: RunnableConfig, runtime: object) -> Agent:
        run = Run.of(core, config, user_id, scope=scope)
        state = field(runtime, "state")
        given = authorship.marked(field(state, "messages") or (), run.graphs)
        messages = [chat.convert(message) for message in given]
        stamp = next((m.response_metadata for m in reversed(messages) if m.type == "ai"), {})
        traced = [field(state, "trace_id")] if field(state, "prompt") else []
        return Agent(
            own=run.address(None),
            target=run.address(space),
            thread_id=run.thread_id,
            now=run.now,
            messages=messages,
            may_read=run.mode != "off",
            may_write=run.mode == "on",
            trace_ids=[stamp[TRACE_KEY]] if TRACE_KEY in stamp else traced,
        )

    return agent


def scope_of(given: object) -> str | None:
    return None if given is None else inputs.label(given, "scope")


def messages_of(state: object) -> list[Any]:
    messages = state if isinstance(state, list) else field(state, "messages")
    if messages is None:
        raise InputError("The graph's state needs a `messages` key, as MessagesState has.")
    return chat.as_list(messages)


def erased(core: Core, trace_ids: Sequence[object]) -> set[str]:
    """The prefixes of those trace ids whose user has since been erased."""
    prefixes = {str(trace_id).rpartition("-")[0] for trace_id in trace_ids if trace_id}
    owners = {p: parsed[0] for p in prefixes if (parsed := core.parse_trace_id(f"{p}-0"))}
    if not owners:
        return set()
    with core.db.read() as conn:
        alive = spaces.existing(conn, owners.values())
    return {prefix for prefix, space_id in owners.items() if space_id not in alive}


def since_erasure(core: Core, messages: list[Any]) -> list[Any]:
    """Leave out the turns up to the last reply given to a user who has since been erased.

    A run that was under way, or a host with its own history, still holds those messages.
    """
    stamps = [getattr(message, "response_metadata", {}).get(TRACE_KEY) for message in messages]
    if not (gone := erased(core, stamps)):
        return messages
    last = max(i for i, stamp in enumerate(stamps) if stamp and stamp.rpartition("-")[0] in gone)
    asked = (i for i in range(last, len(messages)) if chat.convert(messages[i]).type == "human")
    return messages[next(asked, len(messages)) :]


def _owner(core: Core, thread_id: str | None) -> str | None:
    if thread_id is None:
        return None
    with core.db.read() as conn:
        thread = threads.find(conn, core.key(thread_id))
        users = threads.users(thread) if thread else []
    return users[0] if len(users) == 1 else None
