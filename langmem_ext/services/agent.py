"""What an agent may do to memory. Code, not the agent, decides how far each call is trusted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langmem_ext.context.compaction.excerpts import cut
from langmem_ext.context.counting import Meter
from langmem_ext.context.sections import listing, rendering
from langmem_ext.context.sections.memories import note_of
from langmem_ext.context.sections.rendering import Note
from langmem_ext.core import Address
from langmem_ext.errors import AccessError, InputError, NotFoundError
from langmem_ext.reader.context import Context
from langmem_ext.records import TRUST, Entry, Source
from langmem_ext.run.screening import Screen
from langmem_ext.storage import entries, traces, withheld
from langmem_ext.support.inputs import clean
from langmem_ext.text import messages as chat
from langmem_ext.text.sentences import around, planted
from langmem_ext.writing import corrections, remembering, trust
from langmem_ext.writing.forget import forgetting
from langmem_ext.writing.forget.wordings import Wordings
from langmem_ext.writing.observe.identity import Identities
from langmem_ext.writing.witness import Witness
from langmem_ext.writing.writer import is_planted

_PAGE_CHARS, _PAGE_TOKENS = 3_000, 700
_WAITS = "It awaits an operator's approval and has no effect until then."


@dataclass(frozen=True, kw_only=True)
class Agent:
    """One call that an agent makes for a user. What a method returns is for the agent to read."""

    own: Address
    target: Address
    """Where it writes: the user's own space, or a shared one."""
    thread_id: str | None
    now: datetime
    messages: Sequence[BaseMessage] = ()
    trace_ids: Sequence[str | None] = ()
    """That of the prompt behind this call, if the host kept it. None means that it was lost."""
    may_read: bool = True
    may_write: bool = True
    screen: Screen | None = None
    """What its conversation holds that may not be saved where it writes."""
    without_pii: Callable[[str], str] = str

    def search(self, query: str, first: Sequence[Note] = ()) -> tuple[str, dict[str, Any]]:
        """The lines for the agent, and the source of each record in them."""
        self._require(self.may_read)
        packed = listing.search(self.own, query, self.now)
        given = {note.key: note for note in (*first, *self._just_hidden())}
        notes = [*given.values(), *(note for note in packed.kept if note.key not in given)]
        lines = [
            *(rendering.listed(n, self.now) for n in notes),
            rendering.incomplete(packed.missing),
        ]
        sources = {note.entry.id: note.entry.source for note in notes}
        text = self.without_pii("\n".join(filter(None, lines)))
        return text or "Nothing found.", {"sources": sources}

    def save(self, text: str, quote: str, **fields: Any) -> str:
        self._require(self.may_write)
        new = self._draft(text, self._witness.states(quote, text), **fields)
        if (new.kind, new.source, new.pinned) == ("procedure", "tool", False) and self._did(text):
            new = replace(new, source="agent", trust=TRUST["agent"])
        return self._store(new)

    def update(self, record_id: str, text: str, pinned: bool | None, quote: str) -> str:
        old = self._get(record_id)
        if text and text != old.text:
            if old.kind == "episode":
                raise InputError("That is a past message. Use save_memory for what is true now.")
            if old.scope != self.target.scope:
                raise InputError(
                    "That is from outside this scope. Use save_memory for what is true here."
                )
            details = {"kind": old.kind, "cues": old.cues, "verdict": "changes", "target": old.id}
            found = self._witness.corrects(quote, old.text, text)
            new = self._draft(text, found, pinned=bool(pinned), **details)
            waits = not trust.may_forget(new.trust, old)
            return self._store(replace(new, status="quarantined") if waits else new)
        if pinned is None:
            raise InputError("Give text, pinned or both.")
        source = self._source(self._witness.mentions(quote, old.text))
        if not trust.may_pin(TRUST[source], old, pinned):
            raise AccessError("This takes the user's own words as quote, or an operator.")
        with self.target.correct(old.id, source) as change:
            corrections.pin(change, change.get(old.id), pinned)
        return "Pinned." if pinned else "Unpinned."

    def forget(self, record_id: str, quote: str) -> str:
        old = self._get(record_id)
        found = self._witness.withdraws(quote, old.text)
        if trust.may_forget(TRUST[self._source(found)], old):
            with suppress(AccessError):  # A member who may only propose can still ask.
                return self._forget(old, found)
        request = self._draft(f"Request to forget {old.id}", None, verdict="forget", target=old.id)
        self._store(replace(request, status="quarantined"))
        return f"Requested. {_WAITS}"

    def read_result(self, result_id: str, query: str, offset: int) -> str:
        self._require(self.may_read)
        with self.own.read() as own:
            text = traces.result(own, result_id) if own else None
        if text is None:
            raise NotFoundError(f"No result {result_id!r} is kept. Call its tool again.")
        if query:
            meter = Meter(self.own.core.counter())
            return cut(text, query, _PAGE_TOKENS, meter, "[These are the best matches.]")
        start = max(offset, 0)
        end = min(start + _PAGE_CHARS, len(text))
        return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}.]"

    @cached_property
    def _asked(self) -> BaseMessage:
        return next((m for m in reversed(self.messages) if m.type == "human"), HumanMessage(""))

    @cached_property
    def _spoken(self) -> BaseMessage:
        """The last message that the user wrote, which in a sub-agent is none."""
        return next(filter(chat.is_users, reversed(self.messages)), HumanMessage(""))

    def _did(self, procedure: str) -> bool:
        calls = chat.successful_calls(chat.read(self.messages, cut=True))
        return trust.is_own_work(procedure, self._witness.said, calls, self._witness.outside)

    @cached_property
    def _witness(self) -> Witness:
        turn = max((i for i, m in enumerate(self.messages) if m is self._spoken), default=0)
        spoken = [m for m in self.messages[:turn] if m.type != "tool" and m.content][-2:]
        outside = [chat.text_of(m)[:50_000] for m in self.messages if chat.is_untrusted(m)]
        return Witness(
            said=clean(chat.text_of(self._spoken)),
            context=Context.of(
                ("user" if m.type == "human" else "agent", clean(chat.text_of(m))) for m in spoken
            ),
            outside=outside[-10:],
            tainted=bool(outside) or self._prompt_was_tainted(),
            reader=self.own.core.encoder.reader,
        )

    def _prompt_was_tainted(self) -> bool:
        """If we assembled a prompt and cannot tell what it held, it may have held anything."""
        with self.own.read() as own:
            if self.trace_ids:
                place = own and self.own.core.locate_trace(own.conn, self.trace_ids[0])
                is_own = own and place and place[0].id == own.id
                state = traces.state(traces.get(*place)) if place and is_own else None
                return state is None or state.untrusted
            if own is None or (last := traces.last_of_thread(own, self.thread_id)) is None:
                return False
            known = Identities(own.secret, self.own.core.writer.masker)
            digests = chain(known.of_message(self._asked), known.of_message(self._spoken))
        state = traces.state(last)
        return not state or state.untrusted or bool(self.messages and state.request not in digests)

    def _episode_ids(self) -> list[str]:
        """That of the user's message, if it is stored yet in the space that is written to."""
        with self.own.read() as own:
            if own is None or self.target.shared:
                return []
            digests = Identities(own.secret, self.own.core.writer.masker).of_message(self._spoken)
            return [e.id for d in digests if (e := entries.episode_of(own, self.thread_id, d))][:1]

    def _just_hidden(self) -> list[Note]:
        """What this turn's message has hidden, so that the agent can forget it for good."""
        with self.own.read() as own:
            hidden = [note_of(own, e, "") for e in entries.hidden(own)] if own and own.epoch else []
        asked = self._episode_ids() if hidden else []
        return [note for note in hidden if note.entry.superseded_by in asked]

    def _source(self, quote: str | None) -> Source:
        """`quote` is the user's words, if they back the call."""
        return "user" if quote else self._witness.own

    def _require(self, allowed: bool) -> None:
        if not allowed:
            raise AccessError("Memory is switched off for this, in this turn.")

    def _get(self, record_id: str) -> Entry:
        self._require(self.may_write)
        with self.target.read_all() as readable:
            for space in (each for each in readable if each.shared == self.target.shared):
                if entry := entries.get(space, record_id):
                    return entry
        raise NotFoundError(f"There is no memory {record_id!r} that you may change.")

    def _draft(self, text: str, quote: str | None, **fields: Any) -> Entry:
        writer = self.own.core.writer
        if writer.masker.holds_secret(text):
            raise InputError("Passwords, keys and card numbers are never remembered.")
        if (screen := self.screen) and fields.get("verdict") != "forget":
            words = "\n".join([text, *fields.get("cues", ())])
            if screen.repeats_foreign_words(words) or (screen.holds_private and not quote):
                raise AccessError(
                    "This conversation holds words that may not be saved here. Save only what the "
                    "user says in this turn, with their words as quote."
                )
        if quote := quote and writer.masker.text(quote):
            fields |= {"quote": quote, "quotes": (quote,), "message_id": self._spoken.id}
            fields |= {"derived_from": tuple(self._episode_ids())}
        fields |= {"thread_id": self.thread_id, "auto_pinned": fields.get("pinned", False)}
        fields["said_at"] = self.now
        return remembering.memory(text, writer, at=self.now, source=self._source(quote), **fields)

    def _store(self, new: Entry) -> str:
        outside = self._witness.outside
        stored = remembering.store(self.own.core.writer, self.target.target(), new, outside)
        if self.target.shared and is_planted(stored):  # The tools' results are in the user's own.
            self._withhold(stored.id, planted(new.text, None, outside), "tool")
        return f"Saved as {stored.id}." + (f" {_WAITS}" if stored.status == "quarantined" else "")

    def _forget(self, old: Entry, quote: str | None) -> str:
        # A request that spells out what to forget must not bring it back itself.
        request = " ".join(around(quote or "", self._witness.said))
        spelled_out = Wordings([old.text]).shared_with(request)
        here = spelled_out and old.scope == self.own.scope
        asked_in = dict.fromkeys(self._episode_ids() if here else (), request)
        target, by = self.target.holder_of(old.id), self._source(quote)
        forgetting.forget(self.own.core.writer, target, by, old.id, asked_in=asked_in)
        if spelled_out and not asked_in:
            self._withhold(old.id, [request], "user")
        return "Forgotten."

    def _withhold(self, record_id: str, sentences: Sequence[str], source: Source) -> None:
        with self.own.core.writer.change(self.own.target(), source) as change:
            withheld.add(change.space, record_id, sentences, source)
