"""`Run`: the one object through which nodes, middleware, tools and the retriever reach memory."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from langmem_ext.context import holding
from langmem_ext.context.assembler import Assembled, Assembler
from langmem_ext.context.prompt import Footprint, Request
from langmem_ext.context.sections import memories
from langmem_ext.core import Address, Core
from langmem_ext.errors import AccessError, EncoderError, InputError, LangmemError
from langmem_ext.records import Source
from langmem_ext.run import gate, pii, places
from langmem_ext.run.graphs import Graph
from langmem_ext.run.lines import Line
from langmem_ext.run.owner import Owner, settle
from langmem_ext.run.places import Place
from langmem_ext.run.screening import Screen
from langmem_ext.run.state import Destination, RunState
from langmem_ext.run.thread_log import ThreadLog
from langmem_ext.run.transcript import Transcript
from langmem_ext.storage import spaces, traces
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.storage.turn_state import TurnState
from langmem_ext.support import inputs
from langmem_ext.support.run_settings import Named, setting
from langmem_ext.text import messages as chat
from langmem_ext.writing.observe.episodes import Occasion

logger = logging.getLogger("langmem_ext")


_states: WeakKeyDictionary[Any, dict[Hashable, RunState]] = WeakKeyDictionary()


class Run:
    """One run of a graph, as one of its nodes sees it."""

    def __init__(
        self, state: RunState, graph: Graph | None, destination: Destination, now: Any, zone: Any
    ) -> None:
        self._state, self._graph, self._destination = state, graph, destination
        self._given_time, self._zone = now, zone
        self.owner = state.owner

    @classmethod
    def of(
        cls,
        core: Core,
        config: RunnableConfig | None,
        destination: Destination,
        *,
        user_id: str | None = None,
    ) -> "Run":
        """The run that a node's config is of. A `user_id` that is given outranks the run's own."""
        config = ensure_config(config)
        graph = Graph.running(config)
        states = _states.setdefault(graph.root.loop, {}) if graph else {}
        thread = str(config["configurable"].get("thread_id"))
        if (key := (core.db, core.tenant, Named.of(config), thread, user_id)) not in states:
            states.setdefault(key, RunState(settle(core, config, graph, user_id)))
        return cls(
            states[key], graph, destination, setting(config, "now"), setting(config, "timezone")
        )

    @classmethod
    def alone(cls, owner: Owner, now: object, timezone: object) -> "Run":
        """For one call that no graph made."""
        return cls(RunState(owner), None, Destination(), now, timezone)

    @property
    def now(self) -> datetime:
        """In the user's time zone."""
        zone = inputs.zone(self._zone, self._given_time) or UTC
        given = inputs.optional_time(self._given_time, "now")
        return (given or self.owner.core.clock()).astimezone(zone)

    @property
    def own(self) -> Address:
        """The user's space, in the scope that is read."""
        owner = self.owner
        return Address(
            core=owner.core, name=owner.user_id, scope=self._destination.scope or owner.scope
        )

    @property
    def target(self) -> Address:
        """Where it writes. In a shared space that is always as the run's user."""
        given, core = self._destination.space, self.owner.core
        if given is None:
            return self.own
        if isinstance(given, Address):
            theirs = given.core.tenant
            if theirs != core.tenant and (theirs is not None or not given.shared):
                raise AccessError("The space that was given is not of this run's tenant.")
            if not given.shared:
                return given if given.scope else replace(given, scope=self.own.scope)
        name = given.name if isinstance(given, Address) else given
        return Address(core=core, name=name, shared=True, as_user=self.owner.user_id)

    def prompt(
        self, assembler: Assembler, request: Request, to_store: Sequence[Any] | None = None
    ) -> Assembled:
        """Assemble a prompt in one read, and then keep what there is to keep in one write.

        Args:
            to_store: The conversation as the graph's state has it. Given that, the run's messages
                are stored now, even if there can be no prompt. Otherwise they are only logged.
        """
        with self._reading(to_search=True) as snapshot:
            messages = self._since_erasure(snapshot, chat.as_list(request.messages))
            state = messages if to_store is None else self._since_erasure(snapshot, to_store)
            transcript, footprint = self._transcript(snapshot, state), None
            screen = self._screen(snapshot, transcript)
            request = replace(
                request,
                messages=transcript.signed(messages),
                may_keep=screen.may_keep_result,
                copied_from=transcript.other_threads,
                last=self._last_prompts.get(self._destination),
                without_pii=self.without_pii,
            )
            try:
                assembled = self._assemble(snapshot, assembler, request)
                footprint = assembled.footprint
            finally:
                written = self._keep(snapshot, transcript, footprint, stores=to_store is not None)
            shown = messages[footprint.state.layout.history_start :]
            held_private = self._screen(snapshot, transcript).has_private(shown)
            self._last_prompts[self._destination] = footprint.state
            transcript.note_prompt(held_private, footprint.state.record_ids)
            self._state.notes = (self._state.notes or {}) | {n.ref: n for n in footprint.notes}
        return assembled.traced_as(written.trace_id)

    def prompt_without_a_turn(self, assembler: Assembler, request: Request) -> Assembled:
        """As `prompt`, for a host that stores its messages by itself. Only the trace is kept."""
        with self._reading(to_search=True) as snapshot:
            messages = self._since_erasure(snapshot, chat.as_list(request.messages))
            screen = cache(lambda: self._screen(snapshot, self._transcript(snapshot, messages)))
            request = replace(
                request, messages=messages, may_keep=lambda result: screen().may_keep_result(result)
            )
            assembled = self._assemble(snapshot, assembler, request)
            log = ThreadLog(self._place(snapshot), self.owner.thread_id or "")
        written = gate.write(self.owner, log, gate.Plan(footprint=assembled.footprint))
        return assembled.traced_as(written.trace_id if written else None)

    def check(
        self, assembler: Assembler, call: holding.Call, request: Request
    ) -> ToolMessage | None:
        """The result with which a call is held, or None if it may run. Nothing is written."""
        if self.owner.mode == "off":
            return None
        with self._reading(to_search=True) as snapshot:
            last = self._last_prompts.get(self._destination)
            request = replace(request, last=last, without_pii=self.without_pii)
            own, scope = replace(self.own, snapshot=snapshot), assembler.scope(request)
            return holding.check(own, call, request, scope, assembler.budget.deadline)

    def finish(
        self, messages: Sequence[Any], trace_id: object = None, unsettled: Collection[Source] = ()
    ) -> None:
        """Store the run's messages, less those of the `unsettled` sources that are not yet stored.

        Nothing is stored of a user who was erased meanwhile, which a `trace_id` may show.
        """
        with self._reading() as snapshot, suppress(spaces.ErasedError):
            is_first_use = self._destination not in self._state.places
            if is_first_use and self._state.erasures.include(snapshot, trace_id):
                return
            if messages := self._since_erasure(snapshot, messages):
                transcript = self._transcript(snapshot, messages)
                waiting = {line for line in transcript.lines if line.source in unsettled}
                self._keep(snapshot, transcript, None, stores=True, unsettled=waiting)

    def finish_at_exit(self) -> None:
        """Have `finish` called when the graph ends, however it ends."""
        if (graph := self._graph) is None:
            raise InputError("MemoryMiddleware works only inside a running LangGraph graph.")
        with self._state.lock:
            watched = self._state.watched.setdefault(graph.loop, set())
            if self._destination not in watched:
                watched.add(self._destination)
                graph.at_exit(partial(self._exit, graph))

    @contextmanager
    def calling_the_model(self) -> Iterator[None]:
        """If the call fails, a reply that middleware makes of the error is not stored."""
        loops = [self._graph.loop] if self._graph else []
        self._state.unanswered.update(loops)
        yield
        self._state.unanswered.difference_update(loops)

    @property
    def without_pii(self) -> Callable[[str], str]:
        """What the host's `PIIMiddleware` would leave of a text."""
        return pii.filter_of(self._graph)

    def witnessed(self, messages: Sequence[Any]) -> tuple[list[BaseMessage], Screen | None]:
        """For a tool: the conversation as far as it may be quoted, and its screen."""
        if not messages or self.owner.mode != "on":
            return list(map(chat.convert, messages)), None
        with self._reading() as snapshot:
            live = self._since_erasure(snapshot, messages)
            transcript = self._transcript(snapshot, live)
            return transcript.witnessed(live), self._screen(snapshot, transcript)

    @property
    def _last_prompts(self) -> dict[Destination, TurnState]:
        return self._state.last_prompts.setdefault(self._graph.loop, {}) if self._graph else {}

    @contextmanager
    def _reading(self, *, to_search: bool = False) -> Iterator[Snapshot]:
        with suppress(EncoderError):  # A first load must not use up the search's deadline.
            if to_search:
                self.owner.core.encoder.reader.load()
        db = self.owner.core.db
        with self._state.lock, db.decoding(), Snapshot(db) as snapshot:
            yield snapshot

    def _assemble(self, snapshot: Snapshot, assembler: Assembler, request: Request) -> Assembled:
        if self.owner.mode != "on":
            request = replace(request, recalls=self.owner.mode == "read", may_keep=lambda _: False)
        own = replace(self.own, snapshot=snapshot)
        return assembler.assemble(own, self._place(snapshot).own.id, request)

    def _exit(self, graph: Graph, error: BaseException | None) -> None:
        """A message is stored only once every hook that could rewrite it has run."""
        unsettled: list[Source] = []
        if graph.has_rewriting_hooks:
            unsettled.append("tool")  # Those that a model was shown are stored already.
            if error is not None and not graph.is_calling_tools:
                unsettled.append("agent")
        messages = graph.messages or []
        if graph.loop in self._state.unanswered and messages:
            messages = messages[:-1] if chat.convert(messages[-1]).type == "ai" else messages
        try:
            self.finish(messages, unsettled=unsettled)
        except LangmemError as failure:
            if error is None:
                raise
            logger.warning("The end of a run that was cut short is not stored: %s", failure)

    def _since_erasure(self, snapshot: Snapshot, messages: Sequence[Any]) -> list[Any]:
        known = [place.own.id for place in self._state.places.values()]
        live = self._state.erasures.since_last(snapshot, messages, known, self.own.key)
        if messages and not live:
            raise spaces.erased()
        return live

    def _place(self, snapshot: Snapshot) -> Place:
        owner, known = self.owner, self._state.places
        if self._destination not in known:
            target = self.target if owner.mode == "on" else self.own
            ran_in = replace(self.own, scope=owner.scope)
            known[self._destination] = places.find(snapshot, target, self.own, ran_in)
        return known[self._destination]

    def _transcript(self, snapshot: Snapshot, messages: Sequence[Any]) -> Transcript:
        graph, place, outer = self._graph, self._place(snapshot), None
        if graph and graph.parent and (outermost := graph.root.messages):
            live = self._since_erasure(snapshot, outermost)
            outer = self._state.transcript(snapshot, place, graph.root, live)
        messages = self._state.reviews.among(messages, graph) if graph else messages
        return self._state.transcript(snapshot, place, graph, messages, outer)

    def _screen(self, snapshot: Snapshot, transcript: Transcript) -> Screen:
        state, place = self._state, transcript.log.place
        if state.notes is None and self.owner.continues and place.space.id != place.own.id:
            with replace(self.own, snapshot=snapshot).read_all() as readable:
                last = traces.state(traces.last_of_thread(readable[0], self.owner.thread_id))
                shown = [*last.pinned, *last.recalled, *last.summary] if last else []
                state.notes = {n.ref: n for n in memories.by_reference(readable, shown, self.now)}
        rest = self._graph.root.other_state if self._graph and not transcript.log.is_plain else ()
        return Screen(transcript, (state.notes or {}).values(), rest)

    def _keep(
        self,
        snapshot: Snapshot,
        transcript: Transcript,
        footprint: Footprint | None,
        *,
        stores: bool,
        unsettled: Collection[Line] = (),
    ) -> gate.Written:
        owner, log, now, graph = self.owner, transcript.log, self.now, self._graph
        occasion = Occasion(
            at=now.astimezone(UTC) if self._given_time is not None else None,
            zone=None if now.tzinfo is UTC else now.tzinfo,
            checkpoint=graph.root.checkpoint if graph else None,
            turn=owner.turn,
            run_space=log.place.run_space,
            reply_follows=footprint is not None,
        )
        summarised = any(
            line.own and line.by_agent and not line.origins for line in transcript.lines
        )
        if summarised and owner.thread_id and not transcript.outer:
            with snapshot.read() as conn:
                log.search_others(conn)
        while True:
            screen = self._screen(snapshot, transcript)
            snapshot.release()
            planned = gate.plan(
                owner, transcript, screen, occasion, stores=stores, unsettled=unsettled
            )
            if written := gate.write(owner, log, replace(planned, footprint=footprint)):
                self._state.note_stored(transcript)
                return written
            with snapshot.read() as conn:
                log.load(conn)
            transcript.rematch()
