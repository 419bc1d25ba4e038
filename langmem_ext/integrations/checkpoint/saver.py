"""LangGraph's checkpoint saver, in the memory's database."""

import logging
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from langmem_ext.errors import AccessError, InputError, WriteError
from langmem_ext.integrations.checkpoint import references
from langmem_ext.integrations.checkpoint.pruning import Lineage
from langmem_ext.integrations.checkpoint.references import Known, Packer, Ref, compress, expand
from langmem_ext.memory import Memory, core_of
from langmem_ext.run.owner import tenant_view
from langmem_ext.storage import checkpoints, spaces, threads
from langmem_ext.storage.checkpoints import Held, Loaded
from langmem_ext.storage.keys import Key
from langmem_ext.storage.threads import StoredThread
from langmem_ext.support import inputs
from langmem_ext.support.run_settings import Named, named_user
from langmem_ext.support.threads import off_loop
from langmem_ext.support.twins import overriding

logger = logging.getLogger("langmem_ext")


class MemoryCheckpointer(BaseCheckpointSaver[str]):
    """Stores each message once, so a thread's size grows with its text and no faster.

    The first user that a run names owns the thread, and a run that names another is refused.
    `group_threads=True` lifts that. `serde` may encrypt; it protects checkpoints only.
    """

    keeps_tenants_apart = True

    def __init__(
        self,
        memory: Memory,
        *,
        serde: SerializerProtocol | None = None,
        group_threads: bool = False,
    ) -> None:
        super().__init__(serde=serde)
        core = core_of(memory)
        self._core, self._db = core, core.db
        self._group_threads = group_threads
        self._known = references.KnownThreads()
        self._refused: deque[str] = deque(maxlen=10_000)
        core.caches.add(self._known)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._db.read() as conn:
            found = checkpoints.load(
                conn, self._key(config), _namespace(config), get_checkpoint_id(config)
            )
            self._known.notice(found.erasures if found else spaces.erasures(conn))
            if found is None:
                return None
            if (user := named_user(config)) not in (users := self._known.get(found.thread).users):
                users.update([] if self._guard(found.thread, user) else [user])
            return self._load(found, _namespace(config)) if found.id else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        configurable = config.get("configurable", {}) if config else {}
        name = self._key(config) if config and "thread_id" in configurable else None
        with self._db.read() as conn:
            if config and name and (thread := threads.find(conn, name)):
                self._guard(thread, named_user(config))
            namespace, only = configurable.get("checkpoint_ns"), configurable.get("checkpoint_id")
            below = get_checkpoint_id(before) if before else None
            keys = checkpoints.keys(
                conn,
                self._core.for_run(config).tenant,
                name,
                namespace,
                only,
                below,
                None if filter else limit,
            )
        # No transaction stays open while the caller holds the iterator.
        found = (self._load_matching(*key, wanted=filter or {}) for key in keys)
        yield from islice((item for item in found if item), limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        namespace, parent = _namespace(config), get_checkpoint_id(config)
        # LangGraph notes what `configurable` says of the run, and not what its context does.
        named: Any = Named.of(config).as_settings()
        metadata = get_checkpoint_metadata(config, named | metadata)
        rest = {key: value for key, value in checkpoint.items() if key != "channel_values"}
        described = [self.serde.dumps_typed(rest), self.serde.dumps_typed(metadata)]
        with self._writing(config, checkpoint["id"]) as (held, packer):
            if parent and not namespace and metadata.get("source") == "loop":
                _notice_rival(held, parent, checkpoint["id"])
            thread, refs = held.thread, self._unchanged(held.checkpoint, checkpoint, new_versions)
            for channel, value in checkpoint["channel_values"].items():
                if channel not in refs:
                    refs[channel] = packer.pack(value)
            data = compress([*described, refs])
            run_id = str(metadata["run_id"]) if metadata.get("run_id") else None
            checkpoints.put(thread, (namespace, checkpoint["id"]), parent, run_id, data)
        saved = _config(thread.key, namespace, checkpoint["id"])
        saved["configurable"]["thread_id"] = config["configurable"]["thread_id"]
        return saved

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        key = (_namespace(config), config["configurable"]["checkpoint_id"])
        with self._writing(config, None, task_id) as (held, packer):
            thread, earlier = held.thread, held.writes
            stored = {entry[0]: entry for entry in expand(earlier)[1]} if earlier else {}
            for position, (channel, value) in enumerate(writes):
                index = WRITES_IDX_MAP.get(channel, position)
                if index < 0 or index not in stored:  # Errors and interrupts replace earlier ones.
                    stored[index] = [index, channel, packer.pack(value)]
            data = compress([task_path, [stored[index] for index in sorted(stored)]])
            checkpoints.put_writes(thread, key, task_id, data)

    def delete_thread(self, thread_id: str) -> None:
        """Delete the thread's checkpoints. What memory learned from it stays."""
        with self._db.write() as conn:
            if thread := threads.find(conn, self._named(thread_id), hold=True):
                threads.remove(thread)
        self._known.clear()

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        wanted = {str(run_id) for run_id in run_ids}
        with self._db.write() as conn:
            for name in checkpoints.threads_of_runs(conn, wanted):
                theirs = self._core.tenant in (None, name.tenant)
                if theirs and (thread := threads.find(conn, name, hold=True)):
                    Lineage(thread, self.serde).remove_runs(wanted)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        name = self._named(target_thread_id)
        with self._db.write() as conn:
            if source := threads.find(conn, self._named(source_thread_id), hold=True):
                if threads.find(conn, name):
                    raise InputError(
                        f"The thread {name.name!r} exists. Delete it, or copy to a new id."
                    )
                threads.drop_tombstones(conn, self._db.identity, [name])
                threads.copy(source, threads.ensure(conn, name, source.secret))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        inputs.choice(strategy, "strategy", ("keep_latest", "delete", "delete_all"))
        for thread_id in [thread_ids] if isinstance(thread_ids, str) else thread_ids:
            if strategy != "keep_latest":
                self.delete_thread(thread_id)
                continue
            with self._db.write() as conn:
                if thread := threads.find(conn, self._named(thread_id), hold=True):
                    Lineage(thread, self.serde).keep_latest()

    def get_next_version(self, current: str | int | None, channel: None) -> str:
        # The suffix keeps forks apart. The width is that of LangGraph's own savers, whose
        # versions these must sort among once a thread has been imported.
        number = int(str(current or 0).partition(".")[0]) + 1
        return f"{number:032}.{secrets.token_hex(4)}"

    aget_tuple = overriding(get_tuple)
    aput = overriding(put)
    aput_writes = overriding(put_writes)
    adelete_thread = overriding(delete_thread)
    adelete_for_runs = overriding(delete_for_runs)
    acopy_thread = overriding(copy_thread)
    aprune = overriding(prune)

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, **options)
        while item := await off_loop(next, found, None):
            yield item

    def _key(self, config: RunnableConfig) -> Key:
        name = inputs.thread_name(config.get("configurable", {}).get("thread_id"))
        return self._core.for_run(config).key(name)

    def _named(self, thread_id: str) -> Key:
        """For a call that has no config, unless it is made inside a run."""
        return tenant_view(self._core).key(inputs.thread_name(thread_id))

    def _guard(self, thread: StoredThread, user: str | None) -> bool:
        """Refuse a user whose thread this is not. Return whether they are new to it."""
        if user is None or user in (users := threads.users(thread)):
            return False
        if users and not self._group_threads:
            raise AccessError(
                f"The thread {thread.name!r} belongs to another user. Give each user their own "
                "thread ids, or pass group_threads=True."
            )
        return True

    @contextmanager
    def _writing(
        self, config: RunnableConfig, new_id: str | None, task_id: str = ""
    ) -> Iterator[tuple[Held, Packer]]:
        name, user = self._key(config), named_user(config)
        with self._db.write() as conn:
            place = (name, _namespace(config), get_checkpoint_id(config), task_id)
            while (held := checkpoints.hold(conn, *place)) is None:
                threads.ensure(conn, name)
            known = self._known.get(thread := held.thread)
            if stale := self._outlived_thread(thread, known, config):
                conn.rollback()
            else:
                if user and user not in known.users and self._guard(thread, user):
                    threads.add_user(thread, spaces.hold(conn, Key(name.tenant, user)).id)
                packer = Packer(thread, self.serde, known)
                yield held, packer
                packer.store()
        if stale:
            self._refuse(name, (_namespace(config), new_id))
        packer.committed()
        known.users.add(user)

    def _outlived_thread(self, thread: StoredThread, known: Known, config: RunnableConfig) -> bool:
        """Whether this run builds on a checkpoint from before the thread was deleted."""
        if known.deleted_at is None:
            known.deleted_at = threads.deleted_at(thread.conn, self._db.identity, thread.key) or ""
        if not (last := known.deleted_at):
            return False
        ancestors = config["configurable"].get("checkpoint_map") or {}
        built_on = filter(None, [get_checkpoint_id(config), *ancestors.values()])
        return any(found <= last or found in self._refused for found in built_on)

    def _refuse(self, name: Key, key: tuple[str, str | None]) -> None:
        if key[1]:
            self._refused.append(key[1])
            # LangGraph saves in the background, so this checkpoint's writes may have come first.
            with self._db.write() as conn:
                if thread := threads.find(conn, name, hold=True):
                    checkpoints.remove(thread, [(key[0], key[1])])
                    Lineage(thread, self.serde).remove_runs(())
        raise WriteError(f"The thread {name.name!r} was deleted while this run was under way.")

    def _unchanged(
        self, parent: bytes | None, checkpoint: Checkpoint, new: ChannelVersions
    ) -> dict[str, Ref]:
        """The parent's references for the channels that are still at the parent's version."""
        if parent is None:
            return {}
        stored, _, refs = expand(parent)
        before, now = (
            self.serde.loads_typed(tuple(stored))["channel_versions"],
            checkpoint["channel_versions"],
        )
        return {
            c: r for c, r in refs.items() if c in now and c not in new and before.get(c) == now[c]
        }

    def _load_matching(
        self, name: Key, namespace: str, checkpoint_id: str, *, wanted: Mapping[str, Any]
    ) -> CheckpointTuple | None:
        with self._db.read() as conn:
            if (
                row := checkpoints.load(conn, name, namespace, checkpoint_id)
            ) is None or not row.id:
                return None
            metadata = self.serde.loads_typed(tuple(expand(row.data)[1])) if wanted else {}
            matches = all(metadata.get(key) == value for key, value in wanted.items())
            return self._load(row, namespace) if matches else None

    def _load(self, row: Loaded, namespace: str) -> CheckpointTuple:
        thread, key = row.thread, (namespace, row.id or "")
        unpack = references.Unpacker(thread, self.serde, self._known.get(thread)).unpack
        stored, metadata, refs = expand(row.data)
        checkpoint = self.serde.loads_typed(tuple(stored))
        checkpoint["channel_values"] = {channel: unpack(ref) for channel, ref in refs.items()}
        written = checkpoints.get_writes(thread, key) if row.has_writes else {}
        tasks = [(expand(data), task) for task, data in written.items()]
        return CheckpointTuple(
            config=_config(thread.key, *key),
            checkpoint=checkpoint,
            metadata=self.serde.loads_typed(tuple(metadata)),
            parent_config=_config(thread.key, namespace, row.parent) if row.parent else None,
            pending_writes=[
                (task, channel, unpack(ref))
                for (_, writes), task in sorted(tasks, key=lambda task: (task[0][0], task[1]))
                for _, channel, ref in writes
            ],
        )


def _notice_rival(held: Held, parent: str, own: str) -> None:
    """Within a run, each checkpoint follows the thread's latest, unless another run is writing."""
    if held.latest_id not in (parent, own):
        logger.warning(
            "Another run has written to thread #%d since this one's last step. Its state will "
            "keep only one of their turns: let a thread's runs take turns.",
            held.thread.id,
        )


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns") or "")


def _config(thread: Key, namespace: str, checkpoint_id: str) -> RunnableConfig:
    place = {"thread_id": thread.name, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": place | ({"tenant_id": thread.tenant} if thread.tenant else {})}
