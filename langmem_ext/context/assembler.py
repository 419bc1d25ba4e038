"""An assembly from end to end: read, search and lay out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from langmem_ext.context.budget import Budget, shares_of
from langmem_ext.context.conversation import (
    Conversation,
    Step,
)
from langmem_ext.context.deadline import Errand
from langmem_ext.context.layout import Layout
from langmem_ext.context.prompt import Context, Footprint, Material, Request
from langmem_ext.context.providers.calibration import Calibration
from langmem_ext.context.providers.finishing import finish
from langmem_ext.context.redaction import Redactor
from langmem_ext.context.sections import as_sent, memories, recalling, reminding
from langmem_ext.context.sections.rendering import Note
from langmem_ext.context.sections.rules import Rules
from langmem_ext.core import Address, Core
from langmem_ext.errors import BudgetError
from langmem_ext.recall.query import Scope
from langmem_ext.records import TRUST, Entry, Kind
from langmem_ext.storage import entries, sightings, spaces, traces, withheld
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.storage.turn_state import TurnState
from langmem_ext.support import inputs, telemetry
from langmem_ext.text import messages as chat
from langmem_ext.text.messages import is_untrusted, shorten
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.text.sentences import unpunctuated
from langmem_ext.writing.observe.identity import Identities

if TYPE_CHECKING:
    from langchain_core.documents import Document

_NEAR_STEPS = 400
_UNSEEN_STEPS = 4
"""Of steps that no prompt of ours has followed, so many of the latest are searched for."""


class Assembled(NamedTuple):
    context: Context
    replied: Callable[[object], None]
    """Takes the model's reply, to learn how its provider counts."""
    footprint: Footprint
    material: Material

    def traced_as(self, trace_id: str | None) -> "Assembled":
        return self._replace(context=replace(self.context, trace_id=trace_id))


@dataclass(frozen=True, kw_only=True)
class Assembler:
    core: Core
    budget: Budget
    rules: Rules
    retriever: "Callable[[str, Address, Request], list[Document]] | None"
    kinds: Sequence[Kind] | None
    calibration: Calibration = field(default_factory=Calibration)

    def assemble(self, address: Address, space_id: int, request: Request) -> Assembled:
        """It writes nothing. `space_id` is that of the user's space when their run began."""
        with telemetry.span("assemble") as span:
            assembled = self._assemble(address, space_id, request)
            context = assembled.context
            span.set_attributes({"tokens": context.tokens, "budget": self.budget.total})
        telemetry.measure("prompt.tokens", context.tokens)
        for item in context.items:
            if item.outcome == "dropped":
                # A section whose search failed or was late is missing whole.
                name = "sections" if item.ref == "search" else "items"
                telemetry.count(f"{name}.dropped", section=item.section)
        return assembled

    def _assemble(self, address: Address, space_id: int, request: Request) -> Assembled:
        masker, thread_id = self.core.writer.masker, request.thread_id
        with address.read_all() as readable:
            if not readable or (own := readable[0]).id != space_id:
                raise spaces.erased()
            identities = Identities(own.secret, masker)
            threads = None if thread_id is None else {thread_id, *request.copied_from}
            redact = Redactor(
                identities=identities,
                remains=sightings.redactions(own, threads) if own.epoch else {},
                withheld=withheld.of_space(own),
                records=partial(_records, address),
                is_kept=partial(_is_kept, address),
            )
            last = request.last or traces.state(traces.last_of_thread(own, thread_id))
        conversation = Conversation(request.messages, redact)
        if last and thread_id:
            self.calibration.learn(last.counted, conversation.reply_at(last.messages))
        layout = self._layout(request, conversation)

        said = chat.read([conversation.current], cut=True)
        asked = identities.stored("user", said[0].text, conversation.answering) if said else 0
        plan = last.layout if last and (thread_id or request.last) else None
        same_turn = last and (last.request, last.position) == (asked, conversation.position)
        before = last if same_turn and plan and conversation.turn else None
        start = layout.surely_kept(plan.history_start if plan else None)
        material = self._gather(address, request, conversation, start, before)
        draft = layout.draft(material, plan, same_turn=before is not None)
        messages, thinking = finish(draft, before, request, own.secret)

        counted = layout.tokens(messages)
        tokens = int(counted * layout.scale)
        state = TurnState(
            request=asked,
            position=conversation.position,
            layout=draft.plan,
            pinned=[note.ref for note in draft.pinned],
            recalled=[note.ref for note in draft.recalled],
            summary=[material.summary.ref] if material.summary else [],
            untrusted=bool(material.documents)
            or any(note.entry.trust == TRUST["tool"] for note in (*draft.pinned, *draft.recalled))
            or any(map(is_untrusted, messages))
            or any(item.section == "ledger" for item in draft.items),
            incomplete=material.incomplete,
            missing=draft.missing,
            counted=counted,
            messages=len(conversation),
            **thinking,
        )
        sent = [*draft.pinned, *draft.recalled, *filter(None, [material.summary])]
        dropped = next(conversation.backwards(draft.plan.history_start), None)
        footprint = Footprint(
            thread_id=thread_id,
            at=request.now,
            summary={
                "budget": self.budget.total - self.budget.reply,
                "tokens": tokens,
                "items": [(i.section, i.ref, i.outcome, i.why, i.tokens) for i in draft.items],
                "message_id": said[0].id if said else None,
                "wordings": {note.entry.id: traces.wording(own, note.entry.text) for note in sent},
                **as_sent.noted(sent, request.now),
            },
            state=state,
            notes=sent,
            recalled=() if before else [note.ref for note in draft.recalled if note.likely],
            results={
                key: masker.text(inputs.clean(text))
                for key, text in layout.shrinker.originals.items()
            },
            last_dropped=dropped.messages[-1] if dropped else None,
        )
        context = Context(messages=messages, tokens=tokens, trace_id=None, items=tuple(draft.items))
        return Assembled(context, partial(self.calibration.learn, counted), footprint, material)

    def _layout(self, request: Request, conversation: Conversation) -> Layout:
        counter = self.budget.counter or self.core.counter()
        lay_out = partial(Layout, request, conversation, self.budget, self.rules, counter)
        if (scale := self.calibration.scale) > 1:
            with suppress(BudgetError):  # An estimate is no ground for failing the turn.
                return lay_out(scale)
        return lay_out()

    def _gather(
        self,
        address: Address,
        request: Request,
        conversation: Conversation,
        kept_from: int,
        fixed: TurnState | None,
    ) -> Material:
        text = memories.search_text(conversation, self.core.encoder.reader)
        text = inputs.clean(shorten(text, 2_000))
        documents = None
        if self.retriever and text.strip():
            documents = Errand(
                "documents", partial(self.retriever, text, address, request), self.budget.deadline
            )
        material = Material()
        if fixed:
            with address.read_all() as readable:
                material.pinned, material.recalled, summary = (
                    memories.by_reference(readable, refs, request.now)
                    for refs in (fixed.pinned, fixed.recalled, fixed.summary)
                )
            material.summary, material.incomplete = next(iter(summary), None), fixed.incomplete
            material.missing = fixed.missing
            material.reminders = [note for note in material.recalled if note.step is not None]
            material.recalled = [note for note in material.recalled if note.step is None]
        elif request.recalls:
            self._recall(material, address, request, conversation, kept_from, text)
        material.pinned = memories.labelled(material.pinned, self.core.writer.profile_keys)
        if request.recalls and conversation.turn:
            self._remind(material, address, request, conversation, kept_from, fixed)
        if request.where:
            material.pinned = memories.pins_within(material.pinned, request.where)
            material.recalled = memories.matching(material.recalled, request.where)
        address.release(only_for_a_service=not documents)
        if documents:
            material.documents = documents.result(material.problems)
        return material

    def _remind(
        self,
        material: Material,
        address: Address,
        request: Request,
        conversation: Conversation,
        kept_from: int,
        fixed: TurnState | None,
    ) -> None:
        """Only what is surely in the prompt counts as seen. The rest may not find room."""
        new = [step for step in conversation.turn if not fixed or step.position >= fixed.messages]
        scope, start = self.scope(request), fixed.layout.history_start if fixed else kept_from
        material.reminders += reminding.of_held_calls(address, new, scope)
        shown = [*material.pinned, *material.reminders, *(material.recalled if fixed else ())]
        history = [step.messages[0] for step in conversation.backwards(len(conversation), start)]
        spoken = [chat.text_of(message) for message in history if message.type == "human"]
        latest = conversation.turn, min(len(new), _UNSEEN_STEPS)
        search = partial(reminding.after_steps, address, *latest, scope, shown, spoken)
        material.reminders += Errand("recalled", search, self.budget.deadline).result(
            material.problems
        )
        reminded = {note.key for note in material.reminders if not fixed}
        material.recalled = [note for note in material.recalled if note.key not in reminded]

    def _recall(
        self,
        material: Material,
        address: Address,
        request: Request,
        conversation: Conversation,
        kept_from: int,
        text: str,
    ) -> None:
        without: dict[int, list[int]] = defaultdict(list)
        with address.read_all() as readable:
            if not readable or readable[0].shared:
                raise spaces.erased()
            own = readable[0]
            room = int(shares_of(self.budget)["pinned"][1] * self.budget.total)
            profile = self.core.writer.profile_keys
            material.pinned = memories.pinned(readable, request.now, profile, room)
            if request.thread_id and (summary := entries.summary_of(own, request.thread_id)):
                material.summary = memories.note_of(own, summary, "")
                without[own.id].append(summary.seq)
            positions = _positions(
                own, self.core.writer.masker, request.thread_id, conversation, self.budget.total
            )
            for note in (side for n in material.pinned for side in (n, *n.companions)):
                without[note.space_id].append(note.entry.seq)
        pins = {space_id: tuple(seqs) for space_id, seqs in without.items()}
        without[own.id] += [
            seq for seq, (at, short) in positions.items() if at >= kept_from and short
        ]
        scope = replace(self.scope(request), without=without, pins=pins)

        def search(*, encode: bool = True) -> list[Note]:
            query = address.parse(text, request.now, encode=encode) if text.strip() else None
            return recalling.notes_for(address, query, scope, request.explained) if query else []

        found = Errand("recalled", search, self.budget.deadline).result(material.problems)
        if material.problems:
            by_keyword = partial(search, encode=False)
            found = Errand("recalled", by_keyword, self.budget.deadline).result(material.problems)
            material.incomplete = True
        said = {unpunctuated(note.entry.text) for note in material.pinned}
        material.recalled = [note for note in found if unpunctuated(note.text) not in said]
        material.shown = {
            note.entry.id: positions[note.entry.seq][0]
            for note in found
            if note.space_id == own.id and note.entry.seq in positions
        }

    def scope(self, request: Request) -> Scope:
        return Scope(
            now=request.now,
            kinds=self.kinds,
            where=request.where,
            thread_id=request.thread_id,
            hurried=True,
        )


def _records(address: Address, ids: Collection[str]) -> dict[str, Entry]:
    with address.read_all() as readable:
        return {entry.id: entry for space in readable for entry in entries.by_ids(space, ids)}


def _is_kept(address: Address, result_id: str) -> bool:
    with address.read_all() as readable:
        return bool(readable) and traces.result(readable[0], result_id) is not None


def _positions(
    own: StoredSpace, masker: Masker, thread_id: str | None, conversation: Conversation, budget: int
) -> dict[int, tuple[int, bool]]:
    """For the episodes that are also recent messages: the step, and whether it cannot be cut."""
    steps = [*conversation.turn, Step(conversation.position, [conversation.current])]
    characters = 0
    for step in islice(conversation.backwards(conversation.position), _NEAR_STEPS):
        steps.append(step)
        if (
            characters := characters + min(len(str(step.messages[0].content)), budget)
        ) > 6 * budget:
            break
    identities, positions = Identities(own.secret, masker), dict[int, tuple[int, bool]]()
    waiting = []
    for step in steps:
        for message in step.messages:
            safe = step.position >= conversation.position or len(str(message.content)) < budget / 3
            waiting.append((identities.of_message(message), (step.position, safe)))
    # Masking is slow, so a message's other digests are worked out only if its first is unknown.
    while tried := [(d, rest, at) for rest, at in waiting if (d := next(rest, None)) is not None]:
        places = {digest: at for digest, _, at in reversed(tried)}
        found = sightings.seqs_of(own, thread_id, places)
        positions = {seq: places[digest] for seq, digest in found.items()} | positions
        known = set(found.values())
        waiting = [(rest, at) for digest, rest, at in tried if digest not in known]
    return positions
