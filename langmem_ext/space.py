"""`Space`: everything known about one user, or shared by a team."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from langmem_ext.core import Address
from langmem_ext.errors import AccessError, InputError, NotFoundError
from langmem_ext.records import (
    ACCESSES,
    SOURCES,
    Access,
    Kind,
    Receipt,
    Record,
    Source,
    Time,
    Triple,
)
from langmem_ext.run import lines, observing
from langmem_ext.space_reading import ReadableSpace
from langmem_ext.storage import entries, spaces
from langmem_ext.support import inputs
from langmem_ext.support.twins import in_thread
from langmem_ext.text import messages as chat
from langmem_ext.writing import amending, corrections, linking, remembering
from langmem_ext.writing.forget import erasing, forgetting
from langmem_ext.writing.observe.episodes import Occasion


class Space(ReadableSpace):
    """Get one from `Memory.user` or `Memory.shared`. It is cheap, and threads may share it."""

    def observe(
        self,
        messages: Iterable[Any],
        *,
        thread_id: str,
        at: Time | None = None,
        metadata: Mapping[str, Any] | None = None,
        timezone: str | None = None,
    ) -> list[Record]:
        """Store a conversation's new messages, queue extraction, and return the new episodes."""
        thread_id = inputs.thread_name(thread_id)
        sent = lines.read(chat.as_list(messages), self._core.writer.masker, cut=False)
        when = inputs.optional_time(at, "at")
        details = inputs.json_object(metadata or {}, "metadata")
        if not any(line.said for line in sent):
            return []
        occasion = Occasion(at=when, zone=inputs.zone(timezone, at), metadata=details)
        stored = observing.observe(self._address, thread_id, sent, occasion)
        return [episode.public() for episode in stored]

    def remember(
        self,
        text: str,
        *,
        kind: Kind = "fact",
        key: str | None = None,
        at: Time | None = None,
        pinned: bool = False,
        source: Source = "user",
        cues: Sequence[str] = (),
        triple: Triple | None = None,
        ttl: timedelta | float | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Record:
        """Store one memory. A `key` names a slot that holds one value at a time: the latest."""
        source = inputs.choice(source, "source", SOURCES)
        details: dict[str, Any] = {"cues": cues, "triple": triple, "ttl": ttl, "metadata": metadata}
        new = remembering.memory(
            text,
            self._core.writer,
            kind=kind,
            key=key,
            at=at,
            pinned=pinned,
            source=source,
            **details,
        )
        return self._public(remembering.store(self._core.writer, self._address.target(), new))

    def edit(self, id: str, text: str, *, triple: Triple | tuple[()] | None = None) -> Record:
        """Correct a record's text. Later extraction does not undo an operator's edit.

        Its triple follows the words that changed, and goes if they may now say otherwise. Pass
        `triple` to set it, or `triple=()` to remove it.
        """
        masker, by = self._core.writer.masker, self._address.corrector
        text = masker.text(inputs.text(text, "text", inputs.MAX_MEMORY_CHARS))
        parts = triple if triple == () else masker.triple(inputs.triple(triple))
        with self._address.read_reachable() as readable:
            space, entry = self._find(readable, id)
        prepared = linking.prepare(self._core.writer, space.id, amending.with_text(entry, text))
        with self._address.correct(id) as change:
            return self._public(corrections.edit(change, change.get(id), text, parts, prepared, by))

    def pin(self, id: str, pinned: bool = True) -> Record:
        """Put a record in every prompt, or stop doing so."""
        with self._address.correct(id) as change:
            return self._public(corrections.pin(change, change.get(id), bool(pinned)))

    def approve(self, id: str) -> Record:
        """Release a quarantined record, or carry out a request to forget one."""
        address = self._address
        with address.correct(id) as change:
            entry = change.get(id)
            if entry.verdict != "forget":
                return self._public(corrections.approve(change, entry))
            named = entries.get(change.space, entry.target or "") or entry
        forgetting.forget(
            self._core.writer, address.holder_of(id), address.corrector, named.id, request_id=id
        )
        return replace(entry.public(), status="expired")

    def reject(self, id: str) -> Receipt:
        """Remove a quarantined record. It fails if someone has approved it meanwhile.

        A proposal goes alone. What a user denied is forgotten, with the words that it quotes.
        """
        with self._address.correct(id) as change:
            if not (entry := change.get(id)).is_hidden:
                return forgetting.reject(change, entry)
        return self.forget(id)

    def restore(self, id: str) -> Record:
        """Make a retired record current again. Given an earlier wording, it undoes the edit."""
        with self._address.correct(id) as change:
            return self._public(corrections.restore(change, change.get(id)))

    def resolve(self, id: str, keep: str) -> Record:
        """Settle a record's dispute. `keep` is the id of the side that holds, or "both"."""
        with self._address.correct(id) as change:
            return self._public(corrections.resolve(change, change.get(id), keep))

    def forget(self, id: str, *, dry_run: bool = False) -> Receipt:
        """Remove a record, its earlier wordings, its quotes and the replies that repeated it.

        Other memories lose only their copies of its words. Those that resemble it are `related`.
        """
        target, by = self._address.holder_of(id), self._address.corrector
        return forgetting.forget(self._core.writer, target, by, id, dry_run=dry_run)

    def forget_thread(self, thread_id: str, *, dry_run: bool = False) -> Receipt:
        """Delete a conversation: its messages, what was learned from it alone, its checkpoints.

        Checkpoints stay if the thread is also another user's or another scope's.
        """
        address, core, name = self._address, self._core, inputs.thread_name(thread_id)
        with address.read_own() as own:
            scopes = [
                s.key.scope
                for s in own
                if address.scope in (None, s.key.scope) and forgetting.knows(s, name)
            ]
        targets = [replace(address, scope=scope).target() for scope in scopes]
        by, deleted = address.corrector, 0
        receipt = forgetting.forget_thread(core.writer, targets, by, name, dry_run=dry_run)
        if not address.shared:
            deleted = core.delete_checkpoints(address.key, name, dry_run=dry_run)
        if not (scopes or deleted):
            raise NotFoundError(f"There is no thread {name!r} in the space {self.name!r}.")
        return replace(receipt, counts={**receipt.counts, "checkpoints": deleted})

    def erase(self, *, wait: bool = True) -> Receipt:
        """Remove the user, one scope of theirs, or the shared space, from everything.

        It is safe to repeat. Store items that may be another user's are left, as `related`.
        With `wait=False`, a SQLite file is rewritten later; the receipt's `wait` waits for that.
        """
        self._require_operator("erase")
        key, shared = self._address.key, self._address.shared
        with self._address.read_own() as own:
            owned = [space.id for space in own if key.scope in (None, space.key.scope)]
        writer = self._core.writer
        erasing.cut_echoes(writer, key, shared=shared)
        delete = partial(erasing.delete, writer, key, shared=shared)
        return self._core.erase(delete, owned, wait=wait)

    def grant(self, user_id: str | None, access: Access) -> None:
        """Let a user, or with None every user, "read", "propose" or "write" in a shared space."""
        self._set_access(user_id, inputs.choice(access, "access", ACCESSES))

    def revoke(self, user_id: str | None) -> None:
        """Take back a grant."""
        self._set_access(user_id, None)

    aobserve = in_thread(observe)
    aremember = in_thread(remember)
    aedit = in_thread(edit)
    apin = in_thread(pin)
    aforget = in_thread(forget)
    aforget_thread = in_thread(forget_thread)
    aerase = in_thread(erase)

    def _set_access(self, user_id: str | None, access: Access | None) -> None:
        if not self._address.shared:
            raise InputError("A user's own space cannot be shared. Use memory.shared(name).")
        self._require_operator("change grants on")
        member = spaces.EVERYONE
        if user_id is not None:
            user = Address(core=self._core, name=inputs.name(user_id, "user_id"))
            with user.read() as known:
                if not known and not access:  # Revoking must not bring an erased id back.
                    return
            member = user.target().space_id
        with self._core.writer.change(self._address.target(), "operator") as change:
            if access:
                spaces.grant(change.space, member, access)
            else:
                spaces.revoke(change.space, member)
            whom = f"user #{member}" if member else "everyone"
            change.log("grant" if access else "revoke", None, f"{access or 'no'} access for {whom}")

    def _require_operator(self, action: str) -> None:
        if self._address.as_user is not None:
            raise AccessError(f"Only the operator can {action} a shared space.")


def address_of(space: Space) -> Address:
    """Its place in the database, for the layers above."""
    return space._address
