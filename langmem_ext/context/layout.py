"""Laying out a prompt within its budget. Nothing here touches the database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import is_
from statistics import median_low

from langchain_core.messages import BaseMessage

from langmem_ext.context.budget import Budget, allocate, shares_of
from langmem_ext.context.compaction.excerpts import cut
from langmem_ext.context.compaction.history import FittedTurn, History, fit_turn
from langmem_ext.context.compaction.ledger import Ledger
from langmem_ext.context.compaction.message_cuts import Shrinker
from langmem_ext.context.compaction.values import parameters
from langmem_ext.context.conversation import Conversation, Step, injected
from langmem_ext.context.counting import MESSAGE_OVERHEAD, REPLY_PRIMER, Meter
from langmem_ext.context.prompt import Material, Request, item
from langmem_ext.context.providers import deferred, roles
from langmem_ext.context.providers.system_messages import SystemMessages
from langmem_ext.context.sections import filling, packing, rendering, rules
from langmem_ext.context.sections.reminders import Reminders
from langmem_ext.context.sections.rendering import Note
from langmem_ext.context.sections.rules import Rules
from langmem_ext.errors import BudgetError
from langmem_ext.records import Fate, Item
from langmem_ext.storage.turn_state import Allotment
from langmem_ext.text.messages import text_of
from langmem_ext.text.tokens import Counter

_USER_FIRST = "[The conversation so far:]"
"""Anthropic wants the user to speak first."""
_LEDGER_STEPS = 120
_LISTED_STEPS = 10
_ROOM_FOR_TOOLS = 0.25
_HEADROOM, _STEPS_AHEAD = (0.25, 0.55), 6
"""What a loop that overflows leaves free: so many of its usual steps, within these shares."""
_MEASURED_STEPS, _FEWEST_STEPS = 8, 3
_FRAMES = 2 * MESSAGE_OVERHEAD + 4
"""The two messages that hold remembered text, and the breaks between their blocks."""


@dataclass(frozen=True, kw_only=True)
class Draft:
    front: list[BaseMessage]
    """The system prompt, what is pinned, and history: the part that later turns repeat."""
    middle: list[BaseMessage]
    """What was recalled, and the current message."""
    turn: list[Step]
    plan: Allotment
    items: list[Item]
    pinned: list[Note]
    recalled: list[Note]
    missing: int
    """How many likely lines found no room."""


class Layout:
    """One request's conversation and budget, ready to be laid out with any material."""

    def __init__(
        self,
        request: Request,
        conversation: Conversation,
        budget: Budget,
        project: Rules,
        counter: Counter,
        scale: float = 1,
    ) -> None:
        self._request, self.conversation, self._project = request, conversation, project
        self._shares = shares_of(budget)
        self._meter = meter = Meter(counter)
        names = {tool.get("function", tool).get("name") for tool in request.tools}
        self.shrinker = Shrinker(meter, request.may_keep if "read_tool_result" in names else None)
        self.question = text_of(conversation.question)
        self._system = SystemMessages(request, conversation)
        self._sections, self._rule_problems = project.read()
        self.scale, self.limit = scale, int((budget.total - budget.reply) / scale)
        self._tools = meter.tools(deferred.in_effect(request.tools, conversation))
        self._base = self.limit - REPLY_PRIMER - self._tools - meter.messages(self._system.at_most)
        self._room = self._base - meter.messages(conversation.asked)
        self._turn = fit_turn(conversation.turn, self._room, self.shrinker)
        if self._turn.fixed > self._room:
            raise BudgetError(
                f"The system prompt, tools and current message need "
                f"{self.limit - self._room + self._turn.fixed:,} tokens, but the budget allows "
                f"{self.limit:,}. Raise budget= or bind fewer tools."
            )
        self._history = History(conversation, self.shrinker, self._base)
        self._pinned = filling.Block("pinned", rendering.pinned, request.now, meter)
        self._recalled = filling.Block("recalled", rendering.recalled, request.now, meter)
        self._ledgers: dict[tuple[int, int], Ledger] = {}

    def tokens(self, messages: Sequence[BaseMessage]) -> int:
        added = roles.unclosed_turns(messages) * self._meter.message(roles.END_OF_TURN)
        return REPLY_PRIMER + self._tools + self._meter.messages(messages) + added

    def surely_kept(self, previous_start: int | None) -> int:
        """From where history stays even if recall fills its share."""
        room = int((self._room - self._turn.fixed - min(self._turn.wants, self._base // 2)) * 0.4)
        return self._history.start(room, previous_start)

    def draft(self, material: Material, previous: Allotment | None, *, same_turn: bool) -> Draft:
        worthwhile = self._recalled.pack(packing.by_worth(material.recalled, self._recalled.cost))
        material = replace(material, worthwhile=worthwhile)
        headroom, turn = 0, self._turn
        if previous and same_turn:
            if repeated := self._repeat(material, previous):
                return repeated
            headroom, turn = self._with_headroom()
        # Blocks are fitted by adding up their lines, and a counter need not add up.
        margin = 0
        while True:
            start = previous.history_start if previous else None
            draft = self._build(
                material, self._plan(material, turn, start, headroom + margin), turn
            )
            if (excess := self._size(draft) - self.limit) <= 0:
                return draft
            if margin > self._room:
                raise BudgetError(f"The prompt is {excess} tokens over the budget. Raise budget=.")
            margin += min(excess + margin // 2, self._room // 10 + 1)

    def _with_headroom(self) -> tuple[int, FittedTurn]:
        """The tokens to leave free when a tool loop overflows, and the turn that fits beside them.

        A provider caches a prompt only as far as it repeats the last. So a loop is cut deeply and
        seldom, and its next steps are simply added.
        """
        latest = self.conversation.turn[-_MEASURED_STEPS:]
        step = median_low(self._meter.messages(each.messages) for each in latest)
        least, most = (int(share * self._room) for share in _HEADROOM)
        if len(latest) < _FEWEST_STEPS or _FEWEST_STEPS * step > most:
            return 0, self._turn
        headroom = min(max(_STEPS_AHEAD * step, least), most)
        turn = fit_turn(self.conversation.turn, self._room - headroom, self.shrinker)
        return (headroom, turn) if turn.fixed <= self._room - headroom else (0, self._turn)

    def _reminders(self, material: Material, turn: FittedTurn) -> Reminders:
        room = min(int(self._shares["recalled"][1] * self._base), (self._room - turn.fixed) // 3)
        return Reminders(material.reminders, turn.steps, room, self._request, self._meter)

    def _size(self, draft: Draft) -> int:
        return self.tokens(
            [*draft.front, *draft.middle, *(m for s in draft.turn for m in s.messages)]
        )

    def _repeat(self, material: Material, previous: Allotment) -> Draft | None:
        """Keep all that the last call had, if the new results still get a fair share."""
        turn = fit_turn(self.conversation.turn, self._room, self.shrinker, previous.turn_start)
        settled = {key: size for key, size in previous.result_sizes.items() if key in turn.most}

        def with_room(room: int) -> Draft:
            plan = previous.model_copy(update={"result_sizes": turn.sizes(room, settled)})
            return self._build(material, plan, turn)

        wanted = sum(turn.most[key] - turn.least[key] for key in turn.most if key not in settled)
        floor, cap = (int(share * self._base) for share in self._shares["tool_results"])
        spare = self.limit - self._size(with_room(0))
        if spare < min(wanted, floor // 2):
            return None
        taken = sum(size - turn.least[key] for key, size in settled.items())
        draft = with_room(max(min(spare, cap - taken), 0))
        return draft if self._size(draft) <= self.limit else None

    def _plan(
        self, material: Material, turn: FittedTurn, previous_start: int | None, margin: int
    ) -> Allotment:
        meter, reminders = self._meter, self._reminders(material, turn)
        free = max(self._room - turn.fixed - reminders.tokens - _FRAMES - margin, 0)
        wants = {
            "pinned": self._pinned.pack(material.pinned).tokens,
            "tool_results": turn.wants,
            "rules": meter.text(rules.render(self._sections)) + MESSAGE_OVERHEAD
            if self._sections
            else 0,
            "ledger": 0,
            "summary": 0,
            "history": self._history.size,
            "documents": meter.text(rendering.documents(material.documents)),
            "recalled": material.worthwhile.tokens + self._notices(material, material.missing),
        }
        room = allocate(wants, self._shares, self._base, free)
        start = self._history.start(room["history"], previous_start)
        if start or turn.dropped:
            summary = material.summary.text if material.summary else ""
            wants["summary"] = meter.text(rendering.earlier(summary, []))
            # The ledger takes room from history, which gives the ledger more to hold.
            for _ in range(3):
                lines = self._ledger(start, turn).lines(self._base, meter)
                wanted = meter.text(rendering.earlier("", lines))
                wants["ledger"] = max(wants["ledger"], wanted + wanted // 8)
                room = allocate(wants, self._shares, self._base, free)
                start, before = self._history.start(room["history"], previous_start), start
                if start == before:
                    break
        if turn.dropped:  # The front has changed anyway, so the ledger takes all that is spare.
            kept = self._history.steps(start, room["history"])
            unused = room["history"] - sum(meter.messages(step.messages) for step in kept)
            room["history"] -= unused
            room["ledger"] += free - sum(room.values())
        if self._request.tools and not turn.steps:
            # Leaving room for results now spares recutting the prompt when they come.
            spare = free - sum(room.values())
            surplus = room["recalled"] - int(self._shares["recalled"][0] * self._base)
            room["recalled"] -= max(min(surplus, int(_ROOM_FOR_TOOLS * self._base) - spare), 0)
        return Allotment(
            room=room,
            history_start=start,
            turn_start=turn.steps[0].position if turn.dropped else 0,
            result_sizes=turn.sizes(room["tool_results"], {}),
        )

    def _build(self, material: Material, plan: Allotment, turn: FittedTurn) -> Draft:
        meter, now, room = self._meter, self._request.now, plan.room
        rules_text, rule_items = self._project.fit(
            self._sections, self.question, max(room["rules"] - MESSAGE_OVERHEAD, 0), meter
        )
        pins = self._pinned.pack(material.pinned, room["pinned"])
        pinned, pinned_items = pins.kept, self._pinned.items(pins.kept, pins.dropped)
        earlier, earlier_items = self._earlier(material, plan, turn)
        history = self._history.steps(plan.history_start, room["history"])
        documents, document_items = filling.pack_documents(
            material.documents, self.question, room["documents"], meter
        )
        recalled, recalled_items, missing = self._fit_recalled(material, history, room["recalled"])
        steps = turn.shrink(plan.result_sizes, self.shrinker, self.question)
        reminders = self._reminders(material, turn)

        filtered = self._request.without_pii
        opening = _joined(*map(filtered, (rendering.pinned(pinned, now), earlier)))
        if not opening and history and history[0].messages[0].type != "human":
            opening = _joined(_USER_FIRST)
        gap = rendering.GAP_NOTICE * (
            material.incomplete and room["recalled"] >= meter.text(rendering.GAP_NOTICE)
        )
        closing = _joined(
            *map(filtered, (rendering.recalled(recalled, now, missing), gap, documents))
        )
        tools = len(self._request.tools)
        asked = Step(self.conversation.position, self.conversation.asked)
        system, placed = self._system.among(
            [*history, asked, *reminders.added_to(steps)], rules_text
        )
        return Draft(
            front=[
                *system,
                *opening,
                *(m for step in placed[: len(history)] for m in step.messages),
            ],
            middle=[*closing, *placed[len(history)].messages],
            turn=placed[len(history) + 1 :],
            plan=plan,
            pinned=pinned,
            recalled=[*recalled, *reminders.kept],
            missing=missing,
            items=[
                *_required("system", "system prompt", meter.messages(self._system.at_most)),
                *_required("tools", f"{tools} schema{'s' * (tools != 1)}", self._tools),
                *(*self._rule_problems, *rule_items, *pinned_items, *earlier_items),
                *self._history_items(history),
                *(*material.problems, *recalled_items, *reminders.items, *document_items),
                *_required("message", "current message", meter.messages(self.conversation.asked)),
                *self._dropped_items(turn.dropped),
                *(self._step_item("tool_results", step, "this turn") for step in steps),
            ],
        )

    def _fit_recalled(
        self, material: Material, history: Sequence[Step], room: int
    ) -> tuple[list[Note], list[Item], int]:
        """The lines, their items, and how many the prompt must say are missing."""
        present = {step.position for step in history if self._whole(step)}
        chosen = material.worthwhile.chosen
        fresh = [note for note in chosen if material.shown.get(note.entry.id) not in present]
        packed = self._recalled.pack(fresh, room - self._notices(material, material.missing))
        if packed.missing:
            packed = self._recalled.pack(fresh, room - self._notices(material, len(fresh)))
        items = self._recalled.items(packed.kept, [*packed.dropped, *material.worthwhile.dropped])
        return packed.kept, items, (packed.missing + material.missing) * bool(packed.kept)

    def _notices(self, material: Material, missing: int) -> int:
        texts = rendering.GAP_NOTICE * material.incomplete, rendering.incomplete(missing)
        return sum(self._meter.text(text) + 1 for text in texts if text)

    def _ledger(self, start: int, turn: FittedTurn) -> Ledger:
        key = (start, len(turn.dropped))
        if key not in self._ledgers:
            older = islice(self.conversation.backwards(start), _LEDGER_STEPS)
            dropped = [*islice(reversed(turn.dropped), 2 * _LEDGER_STEPS), *older]
            self._ledgers[key] = Ledger.of(dropped, parameters(self._request.tools))
        return self._ledgers[key]

    def _earlier(
        self, material: Material, plan: Allotment, turn: FittedTurn
    ) -> tuple[str, list[Item]]:
        """What stands in for the steps that were dropped."""
        meter, items, summary = self._meter, [], ""
        frame = meter.text(rendering.earlier("", ["."]))
        if material.summary and plan.history_start and plan.room["summary"] > frame:
            summary = whole = material.summary.text
            if meter.text(rendering.earlier(whole, [])) > plan.room["summary"]:
                summary = cut(whole, "", plan.room["summary"] - frame - 2, meter, "…")
            fate: Fate = "kept" if summary == whole else "cut"
            ref, why = material.summary.entry.id, "stands in for old history"
            items.append(item("summary", ref, fate, why, meter.text(summary)))
        room = plan.room["ledger"] - (0 if summary else frame)
        lines = self._ledger(plan.history_start, turn).lines(room, meter) if room > 0 else []
        if lines:
            why, tokens = "values and actions from dropped steps", meter.text("\n".join(lines))
            items.append(item("ledger", f"{len(lines)} entries", "kept", why, tokens))
        return rendering.earlier(summary, lines), items

    def _history_items(self, history: Sequence[Step]) -> list[Item]:
        end = self.conversation.position
        first = history[0].position if history else end
        whole = [step for step in history if self._whole(step)]
        items = [self._step_item("history", step, "") for step in history if not self._whole(step)]
        if next(self.conversation.backwards(first), None):
            items.insert(
                0,
                item("history", f"messages 1-{first}", "dropped", "too old for the room"),
            )
        if whole:
            tokens = sum(self._meter.messages(step.messages) for step in whole)
            items.append(item("history", f"messages {first + 1}-{end}", "kept", "recent", tokens))
        return items

    def _dropped_items(self, dropped: Sequence[Step]) -> list[Item]:
        """The latest one by one, so that a trace does not grow with its turn."""
        older, latest = dropped[:-_LISTED_STEPS], dropped[-_LISTED_STEPS:]
        items = [self._step_item("tool_results", s, "in the ledger", kept=False) for s in latest]
        if older:
            ref = f"messages {older[0].position + 1}-{latest[0].position}"
            items.insert(0, item("tool_results", ref, "dropped", "in the ledger"))
        return items

    def _step_item(self, section: str, step: Step, why: str, *, kept: bool = True) -> Item:
        original = self._original(step)
        whole = self._whole(step)
        calls = ", ".join(call["name"] for call in getattr(step.messages[0], "tool_calls", ()))
        return item(
            section,
            f"message {step.position + 1}" + (f" ({calls})" if calls else ""),
            "dropped" if not kept else "kept" if whole else "cut",
            why if whole else f"cut from {self._meter.messages(original.messages):,} tokens",
            self._meter.messages(step.messages),
        )

    def _original(self, step: Step) -> Step:
        return next(self.conversation.backwards(step.position + 1, step.position))

    def _whole(self, step: Step) -> bool:
        return all(map(is_, step.messages, self._original(step).messages))


def _joined(*blocks: str) -> list[BaseMessage]:
    return [injected(text)] if (text := "\n\n".join(filter(None, blocks))) else []


def _required(section: str, ref: str, tokens: int) -> list[Item]:
    return [item(section, ref, "kept", "always present", tokens)] if tokens else []
