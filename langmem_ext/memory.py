"""`Memory`: one database, and the background work that goes with it."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from langmem_ext.core import Address, Core
from langmem_ext.encoders.encoder import Encoder, LocalEncoder
from langmem_ext.encoders.foreign import ForeignEncoder
from langmem_ext.errors import InputError, NotFoundError
from langmem_ext.jobs import reading, reindexing, upkeep
from langmem_ext.jobs.learning import Learner
from langmem_ext.jobs.metering import Metered
from langmem_ext.jobs.summaries import Summarizer
from langmem_ext.jobs.worker import Worker
from langmem_ext.reader.reader import Reader
from langmem_ext.recall.reranking import Reranker
from langmem_ext.recall.scoring import Scorer
from langmem_ext.recall.search import Searcher
from langmem_ext.records import KINDS, Kind, Receipt, Time, Trace, Usage
from langmem_ext.space import Space
from langmem_ext.storage import (
    erasure,
    items,
    jobs,
    passages,
    scrubbing,
    settings,
    spaces,
    traces,
    usage,
)
from langmem_ext.storage.database import Database
from langmem_ext.storage.jobs import Job, JobKind
from langmem_ext.storage.migrations.masking import earlier_forms
from langmem_ext.storage.spaces import StoredSpace
from langmem_ext.support import inputs
from langmem_ext.support.twins import in_thread
from langmem_ext.text.secrets.masker import Masker
from langmem_ext.writing import feedback, remembering
from langmem_ext.writing.extraction.extractor import Extractor, ModelExtractor
from langmem_ext.writing.profile import Profile
from langmem_ext.writing.writer import Target, Writer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel


class Memory:
    """A SQLite file or a PostgreSQL database, safe to use from many threads and processes.

    Args:
        url: A file's path, or a `postgresql://` URL.
        model: A chat model, or "provider:name", for extraction and summaries.
        embeddings: Replaces the reader's vectors in searches. The reader still gives the labels.
        extractor: Replaces the model's extraction.
        clock: Replaces the system's.
        reranker: A cross-encoder that reorders the best hits.
        model_dir: A folder that holds the reader's base model, so that nothing is downloaded.
        auto_pin: How many records may be pinned automatically in a space. 0 switches that off.
        keep_transcript: If false, a message is deleted once it has been learned from.
        reindex: Derive the index again. If the database has another encoder, change to this one.
        masker: Replaces the masking of secrets, with a function from text to text. False is none.
        instructions: The host's own rules for the model's extraction, added to ours.
        profile: A pydantic model, all of whose fields have defaults, to fill in for each user.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        model: "BaseChatModel | str | None" = None,
        embeddings: "Embeddings | None" = None,
        extractor: Extractor | None = None,
        clock: Callable[[], Time] | None = None,
        reranker: Reranker | None = None,
        model_dir: str | os.PathLike[str] | None = None,
        auto_pin: int = 20,
        keep_transcript: bool = True,
        reindex: bool = False,
        masker: Callable[[str], str] | bool = True,
        instructions: str = "",
        profile: "type[BaseModel] | None" = None,
    ) -> None:
        encoder, masking = _encoder(embeddings, model_dir), Masker(masker, earlier_forms)
        chat_model = _chat_model(model)
        fields = None if profile is None else Profile(profile)
        rules = inputs.text(instructions, "instructions", inputs.MAX_MEMORY_CHARS, blank=True)
        if extractor is None and chat_model is not None:
            extractor = ModelExtractor(chat_model, rules, fields)
        auto_pin = inputs.count(auto_pin, "auto_pin")
        available: dict[JobKind, object] = {"extract": extractor, "summarize": chat_model}

        def now() -> datetime:
            return inputs.time(clock(), "The clock's time") if clock else datetime.now(UTC)

        db = Database(url)
        worker, searcher = Worker(db, encoder), Searcher(encoder, Scorer.shipped(), reranker)
        writer = Writer(
            db=db,
            encoder=encoder,
            clock=now,
            masker=masking,
            auto_pin=auto_pin,
            keep_transcript=keep_transcript,
            job_kinds=frozenset(kind for kind, runner in available.items() if runner is not None),
            indexes=searcher.indexes,
            wake=worker.wake,
            profile=fields,
        )
        handlers: dict[JobKind, Callable[[Job], None]] = {}
        if extractor is not None:
            handlers["extract"] = Learner(writer, searcher, extractor)
        if chat_model is not None:
            handlers["summarize"] = Summarizer(writer, chat_model)
        worker.handlers = {kind: Metered(writer, handler) for kind, handler in handlers.items()}
        worker.read_some = partial(reading.read_some, writer)
        self._core = Core(writer=writer, searcher=searcher, worker=worker)
        try:
            self._resume(reindex)
        except BaseException:
            db.close()
            raise

    def user(self, id: str, *, scope: str | None = None) -> Space:
        """A user's own space. What is written in a `scope` is read only there."""
        scope = None if scope is None else inputs.label(scope, "scope")
        return Space(Address(core=self._core, name=inputs.name(id, "The user id"), scope=scope))

    def shared(self, name: str, as_user: str | None = None) -> Space:
        """A shared space, as one of its members or, with None, as its operator."""
        member = None if as_user is None else inputs.name(as_user, "as_user")
        name = inputs.name(name, "The space's name")
        return Space(Address(core=self._core, name=name, shared=True, as_user=member))

    def users(self) -> list[str]:
        with self._core.db.read() as conn:
            found = spaces.every(conn, self._core.tenant, shared=False)
        return [space.name for space in found if space.key.scope is None]

    def tenant(self, id: str) -> "Tenant":
        """A view with its own users, shared spaces, threads, documents and store items."""
        return Tenant(self._core.of_tenant(id))

    def tenants(self) -> list[str]:
        """Those that have anything stored. A tenant's view knows of no other."""
        with self._core.db.read() as conn:
            return [name for name in erasure.tenants(conn) if self._core.tenant in (None, name)]

    def usage(self, *, user_id: str | None = None, since: Time | None = None) -> Usage:
        """What background calls to the model have cost. A tenant's are in its own view."""
        core, start = self._core, inputs.optional_time(since, "since")
        with core.db.read() as conn:
            ids = None
            if user_id is not None:
                ids = [
                    s.id for s in spaces.of_user(conn, core.key(inputs.name(user_id, "user_id")))
                ]
            return usage.total(conn, core.tenant, ids, start)

    @cached_property
    def embeddings(self) -> "Embeddings":
        """This memory's encoder as a LangChain `Embeddings`, for a vector store of your own."""
        from langmem_ext.encoders.embeddings import EncoderEmbeddings

        encoder = self._core.encoder
        return (
            encoder.embeddings
            if isinstance(encoder, ForeignEncoder)
            else EncoderEmbeddings(encoder)
        )

    def trace(self, id: str) -> Trace:
        """How one prompt was put together. Raises `NotFoundError` once it has aged out."""
        with self._core.db.read() as conn:
            return self._core.to_trace(*self._find_trace(conn, id))

    def feedback(self, trace_id: str, helpful: bool, *, outcome: str | None = None) -> None:
        """Raise or lower what a prompt recalled.

        `outcome` says what happened and what to do next time. It is kept as a lesson, and comes
        back for requests like the one behind this trace.
        """
        core = self._core
        with core.db.read() as conn:
            space, row = self._find_trace(conn, trace_id)
            cues = feedback.situation(space, row)
        target = Target(space_id=space.id)
        if outcome is not None:
            fields: dict[str, Any] = {"kind": "lesson", "cues": cues, "thread_id": row.thread_id}
            lesson = remembering.memory(outcome, core.writer, source="operator", **fields)
            remembering.store(core.writer, target, lesson)
        with core.writer.change(target, "operator") as change:
            feedback.rate(change.space, row.number, bool(helpful))
            change.log("feedback", None, f"trace {trace_id} was {'' if helpful else 'not '}helpful")

    def maintain(
        self,
        *,
        dry_run: bool = False,
        retention: Mapping[Kind, timedelta] | None = None,
        max_records: int | None = None,
        summarize_after: timedelta | None = timedelta(days=7),
    ) -> Receipt:
        """Expire, merge duplicates, summarise idle threads, and delete what the limits say to.

        `retention` gives a kind its lifetime, and `max_records` caps each space by evicting its
        least recalled records. Pinned records stay. Summaries need a model. On the whole
        database, it covers every tenant.
        """
        core = self._core
        idle = summarize_after and inputs.duration(summarize_after, "summarize_after")
        policy = upkeep.Policy(
            retention={
                inputs.choice(kind, "A kind in retention", KINDS): inputs.duration(age, "retention")
                for kind, age in (retention or {}).items()
            },
            max_records=None if max_records is None else inputs.count(max_records, "max_records"),
            summarize_after=idle if "summarize" in core.writer.job_kinds else None,
        )
        with core.db.read() as conn:
            tenants = [core.tenant] if core.tenant else [None, *erasure.tenants(conn)]
            space_ids = [space.id for tenant in tenants for space in spaces.every(conn, tenant)]
        counts: Counter[str] = Counter()
        for space_id in space_ids:
            counts += upkeep.maintain(core.writer, space_id, policy, dry_run=dry_run)
        with core.db.write() as conn:
            for tenant in tenants:
                counts["store_items_expired"] += items.remove_expired(conn, tenant, core.clock())
            if dry_run:
                conn.rollback()
        return Receipt(
            counts={name: counts[name] for name in (*upkeep.COUNTED, "store_items_expired")}
        )

    def flush(self, timeout: float | None = None) -> None:
        """Try all queued work now. Raises `WriteError` if any fails or time runs out."""
        self._core.worker.flush(timeout)

    def close(self) -> None:
        """Give queued jobs up to ten seconds, then close. What is left stays in the queue."""
        self._core.worker.close()
        for close in list(self._core.on_close):
            close()
        self._core.db.close()
        self._core.searcher.indexes.clear()
        self._core.item_indexes.clear()

    afeedback = in_thread(feedback)
    aflush = in_thread(flush)
    aclose = in_thread(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Memory {self._core.db.name}>"

    def _resume(self, reindex: bool) -> None:
        """Check the encoder, and pick up any work that an earlier process left."""
        core = self._core
        reindexing.begin(core.db, core.encoder, asked=reindex)
        with core.db.read() as conn:
            left = passages.any_waiting(conn) or jobs.any_waiting(conn, core.writer.job_kinds)
            unfinished = settings.reindex_cursor(conn) is not None or scrubbing.is_owed(conn)
            noted = settings.profile_fields(conn)
        if core.writer.profile and (fields := core.writer.profile.schemas()) != noted:
            with core.db.write() as conn:
                settings.put(conn, "profile", json.dumps(fields))
        if left or unfinished:
            core.worker.encodes_all = unfinished
            core.worker.wake()

    def _find_trace(self, conn: Any, trace_id: str) -> tuple[StoredSpace, Any]:
        if (place := self._core.locate_trace(conn, trace_id)) and (row := traces.get(*place)):
            return place[0], row
        raise NotFoundError(
            f"There is no trace {trace_id!r}. A user's last {traces.TRACES_KEPT} are kept, and a "
            "tenant's are in its own view."
        )


class Tenant(Memory):
    """One tenant's view of a `Memory`. It is cheap, and goes wherever a `Memory` does."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def erase(self, *, wait: bool = True) -> Receipt:
        """Remove the tenant from everything, as `Space.erase` does a user. It is safe to repeat."""
        core = self._core
        with core.db.read() as conn:
            owned = [space.id for space in spaces.every(conn, core.tenant)]
        return core.erase(partial(erasure.erase_tenant, tenant=core.tenant or ""), owned, wait=wait)

    aerase = in_thread(erase)

    def close(self) -> None:
        """Does nothing: the database is closed by the `Memory` that opened it."""

    def __repr__(self) -> str:
        return f"<Memory {self._core.db.name}, tenant {self._core.tenant!r}>"


def core_of(memory: Memory) -> Core:
    """The working parts, for the layers above."""
    if not isinstance(memory, Memory):
        raise InputError(f"Expected a Memory, not {type(memory).__name__}. Try Memory('agent.db').")
    return memory._core


def _encoder(embeddings: Any, model_dir: str | os.PathLike[str] | None) -> Encoder:
    if embeddings is None:
        return LocalEncoder(Reader(model_dir))
    if isinstance(embeddings, Encoder):
        return embeddings
    if not (hasattr(embeddings, "embed_documents") and hasattr(embeddings, "embed_query")):
        raise InputError(
            f"embeddings must be a LangChain Embeddings, not {type(embeddings).__name__}."
        )
    return ForeignEncoder(embeddings, Reader(model_dir))


def _chat_model(model: "BaseChatModel | str | None") -> "BaseChatModel | None":
    if not isinstance(model, str):
        if model is not None and not hasattr(model, "with_structured_output"):
            raise InputError(f"model must be a LangChain chat model, not {type(model).__name__}.")
        return model
    return load_model(model)


def load_model(name: str) -> "BaseChatModel":
    """A chat model from "provider:name"."""
    from langchain.chat_models import init_chat_model

    try:
        return init_chat_model(name)
    except Exception as error:  # Each provider has its own error for a missing package or key.
        raise InputError(f"Cannot use the model {name!r}: {error}") from error
