"""What the facade and the layers above it share: the working parts, and a space's address."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any
from weakref import WeakSet

from langmem_ext.errors import AccessError, NotFoundError
from langmem_ext.jobs.worker import Worker
from langmem_ext.recall.index.item_index import ItemIndexes
from langmem_ext.recall.lines import Found
from langmem_ext.recall.query import Query, Scope, parse
from langmem_ext.recall.search import Searcher
from langmem_ext.records import Item, Receipt, Source, Trace
from langmem_ext.storage import entries, erasure, former_numbers, scrubbing, spaces
from langmem_ext.storage.database import Connection
from langmem_ext.storage.keys import Key
from langmem_ext.storage.snapshot import Snapshot
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.support.run_settings import named_tenant
from langmem_ext.text.tokens import Counter, default_counter
from langmem_ext.writing.forget import forgetting
from langmem_ext.writing.writer import Change, Target, Writer, require

Deletion = Callable[[Connection], Receipt]
_TRACE_ID = re.compile(r"(\w{6})-(\d{1,15})-(\d{1,15})")


class Core:
    """A `Memory`'s working parts."""

    def __init__(self, *, writer: Writer, searcher: Searcher, worker: Worker) -> None:
        self.writer, self.searcher, self.worker = writer, searcher, worker
        self.db, self.encoder, self.clock = writer.db, writer.encoder, writer.clock
        self.caches: WeakSet[Any] = WeakSet()
        """What the layers above keep in memory. An erasure calls `clear` on each."""
        self.item_indexes = ItemIndexes(self.db)
        self.caches.add(self.item_indexes)
        self.on_close: set[Callable[[], None]] = set()
        """Closes what the layers above have opened."""
        self.tenant: str | None = None
        self._mark = self.db.identity[: former_numbers.MARK_CHARS]

    def of_tenant(self, tenant: object) -> "Core":
        """The same parts, for one tenant. A tenant's own never lead to another's."""
        if self.tenant not in (None, tenant := inputs.label(tenant, "The tenant's id")):
            raise AccessError(f"This memory is that of the tenant {self.tenant!r} alone.")
        view = copy(self)
        view.tenant = tenant
        return view

    def for_run(self, config: Mapping[str, Any] | None) -> "Core":
        """As the run's tenant has them."""
        tenant = named_tenant(config)
        return self if tenant is None else self.of_tenant(tenant)

    def key(self, name: str, scope: str | None = None) -> Key:
        return Key(self.tenant, name, scope)

    def erase(self, delete: Deletion, owned: Sequence[int], *, wait: bool) -> Receipt:
        """Run a deletion, and leave nothing of it in this process or in the file.

        `owned` are the spaces that it will remove.
        """
        early = collections.Counter[str]() if wait else erasure.thin_out(self.db, owned)
        with self.db.write() as conn:
            receipt = delete(conn)
            owed = 0 if wait else scrubbing.later(conn)
        with self.db.read() as conn:
            self.searcher.indexes.drop_erased(conn)
        self._clear_caches()
        if wait:
            scrubbing.now(self.db)
            return receipt
        self.worker.wake()
        counts = {name: count + early[name] for name, count in receipt.counts.items()}
        return replace(receipt, counts=counts)._ending_with(partial(scrubbing.wait, self.db, owed))

    def delete_checkpoints(self, user: Key, thread_id: str, *, dry_run: bool) -> int:
        """Those of a thread that is this user's alone. Return how many there were."""
        with self.db.write() as conn:
            deleted = forgetting.delete_checkpoints(conn, user, thread_id)
            if dry_run or not deleted:
                conn.rollback()
                return deleted
            erasure.announce(conn)
            scrubbing.when_quiet(conn)
        self._clear_caches()
        self.writer.after_deleting()
        return deleted

    def _clear_caches(self) -> None:
        for cache in list(self.caches):
            cache.clear()

    def counter(self) -> Counter:
        return default_counter(self.encoder.reader.vocabulary)

    def trace_id(self, space_id: int, number: int) -> str:
        return f"{self._mark}-{space_id}-{number}"

    def erased_among(self, conn: Connection, trace_ids: Iterable[str]) -> set[str]:
        """Those whose user has been erased here, wherever the id was given out."""
        by_database: dict[str, dict[str, int]] = collections.defaultdict(dict)
        for match in filter(None, map(_TRACE_ID.fullmatch, trace_ids)):
            by_database[match[1]][match[0]] = int(match[2])
        erased = set()
        for mark, named in by_database.items():
            here = {number: number for number in named.values()}
            if mark != self._mark:
                here = former_numbers.successors(conn, mark, here)
            gone = set(here.values()) - spaces.existing(conn, set(here.values()))
            erased |= {trace_id for trace_id, number in named.items() if here.get(number) in gone}
        return erased

    def locate_trace(self, conn: Connection, trace_id: object) -> tuple[StoredSpace, int] | None:
        """The space and number of one of this tenant's traces, wherever its id was given out."""
        if (match := _TRACE_ID.fullmatch(str(trace_id))) is None:
            return None
        mark, space_id = match[1], int(match[2])
        space = spaces.by_id(conn, space_id) if mark == self._mark else None
        if space is None or space.key.tenant != self.tenant:
            moved = former_numbers.successors(conn, mark, [space_id])
            space = spaces.by_id(conn, moved[space_id]) if moved else None
        return (space, int(match[3])) if space and space.key.tenant == self.tenant else None

    def to_trace(self, space: StoredSpace, row: Any) -> Trace:
        return Trace(
            id=self.trace_id(space.id, row.number),
            user_id=space.name,
            thread_id=row.thread_id,
            at=row.at,
            budget=row.data["budget"],
            tokens=row.data["tokens"],
            items=tuple(
                Item(section=section, ref=ref, outcome=outcome, why=why, tokens=tokens)
                for section, ref, outcome, why, tokens in row.data["items"]
            ),
            helpful=row.helpful,
        )


@dataclass(frozen=True, kw_only=True)
class Address:
    """A space by name, and who is using it. The space itself may not exist yet."""

    core: Core
    name: str
    shared: bool = False
    as_user: str | None = None
    scope: str | None = None
    by_its_user: bool = False
    """Whether it is in the hands of the user, and not of the operator."""
    confined: bool = False
    """Whether it may change only its own scope's records, and not the unscoped ones it reads."""
    precondition: Callable[[StoredSpace], None] | None = None
    snapshot: Snapshot | None = None
    """The transaction that its reads share, during a prompt."""

    @property
    def key(self) -> Key:
        return self.core.key(self.name, self.scope)

    @property
    def corrector(self) -> Source:
        """Whose word a correction made through this address is."""
        return "user" if self.as_user or self.by_its_user else "operator"

    @contextmanager
    def read(self) -> Iterator[StoredSpace | None]:
        with self.core.db.read() as conn:
            space = spaces.find(conn, self.key, shared=self.shared)
            if self.as_user is not None:
                if space is None:
                    raise self._no_grant()
                user = spaces.find(conn, self.core.key(self.as_user))
                require(space, user.id if user else None, self.as_user, "read")
            yield space

    @contextmanager
    def read_all(self) -> Iterator[list[StoredSpace]]:
        """This space and, for a user, the shared ones that they may read."""
        if self.shared:
            with self.read() as space:
                yield [space] if space else []
        elif self.snapshot:
            with self.snapshot.read() as conn:
                yield self.snapshot.readable_by(conn, self.key)
        else:
            with self.core.db.read() as conn:
                yield spaces.readable_by(conn, self.key)

    @contextmanager
    def read_own(self) -> Iterator[list[StoredSpace]]:
        """The spaces that a listing covers: with no scope, every one of the user's."""
        if self.shared or self.scope is not None:
            with self.read_all() as readable:
                yield [space for space in readable if space.shared == self.shared]
        else:
            with self.core.db.read() as conn:
                yield spaces.of_user(conn, self.key)

    @contextmanager
    def read_reachable(self) -> Iterator[list[StoredSpace]]:
        """Where a record may be looked up by its id: whatever is recalled, or listed."""
        with self.read_all() as readable:
            scopes = []
            if readable and not self.shared and self.scope is None:
                scopes = spaces.of_user(readable[0].conn, self.key)[1:]
            yield [*readable, *scopes]

    def release(self, *, only_for_a_service: bool = False) -> None:
        """Hold no connection through a wait. The local encoder makes no one wait."""
        if self.snapshot and not (only_for_a_service and self.core.encoder.is_default):
            self.snapshot.release()

    def parse(self, text: str, now: datetime, *, encode: bool = True) -> Query:
        self.release(only_for_a_service=True)
        return parse(text, now, self.core.encoder, encode=encode)

    def search(
        self, query: Query, scope: Scope, k: int, explained: tuple[int, int] | None = None
    ) -> list[Found]:
        """No connection is held while the encoder or the reranker works."""
        searcher = self.core.searcher
        while True:
            with self.read_all() as readable:
                found = searcher.search(readable, query, scope, k, explained)
            if searcher.reranker or None in query.shortened.values():
                self.release(only_for_a_service=not searcher.reranker)
            if not query.parse_shortened(scope.now):
                return searcher.best(found, query, None if explained else k)

    def target(self) -> Target:
        """Where a write that begins now will go. The space is created if need be."""
        with self.read() as space:
            user = self.core.key(self.as_user) if self.as_user else None
            member = spaces.find(space.conn, user) if space and user else None
        if space is None or (self.as_user and member is None):
            with self.core.db.write() as conn:
                member = spaces.ensure(conn, user) if user else None
                space = spaces.ensure(conn, self.key, shared=self.shared)
        return Target(
            space_id=space.id,
            shared=self.shared,
            member=member.id if member else None,
            precondition=self.precondition,
        )

    def holder_of(self, record_id: str) -> Target:
        """Where a change to an existing record will go. No space is created for it."""
        with self.read_own() as own:
            holder = next((s for s in own if entries.get(s, inputs.name(record_id, "id"))), None)
        if holder is None:
            raise self.not_found(record_id)
        if self.confined and holder.key != self.key:
            raise AccessError(f"That record is from outside the scope {self.scope!r}.")
        return replace(self, scope=holder.key.scope).target()

    def correct(self, record_id: str, by: Source | None = None) -> AbstractContextManager[Change]:
        """Begin a change to an existing record."""
        by = by or self.corrector
        return self.core.writer.change(self.holder_of(record_id), by, needs="write")

    def not_found(self, record_id: str) -> NotFoundError:
        return NotFoundError(f"There is no record {record_id!r} in the space {self.name!r}.")

    def _no_grant(self) -> AccessError:
        return AccessError(
            f"{self.as_user!r} has no access to the shared space {self.name!r}. "
            "An operator can grant it."
        )
