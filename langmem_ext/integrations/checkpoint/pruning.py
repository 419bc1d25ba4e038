"""Removing some of a thread's checkpoints while keeping the others whole."""

from collections.abc import Collection, Iterable

from langgraph.checkpoint.serde.base import SerializerProtocol

from langmem_ext.errors import InputError
from langmem_ext.integrations.checkpoint.references import expand, reachable
from langmem_ext.storage import checkpoints, threads
from langmem_ext.storage.checkpoints import Key
from langmem_ext.storage.threads import StoredThread


class Lineage:
    """A thread's checkpoints. A `DeltaChannel` needs its ancestors back to a snapshot."""

    def __init__(self, thread: StoredThread, serde: SerializerProtocol) -> None:
        self._thread = thread
        self._rows = {(row.ns, row.id): row for row in checkpoints.every(thread)}
        self._refs = {}
        self._written: dict[Key, set[str]] = {}
        self._deltas: set[str] = set()
        for key, row in self._rows.items():
            checkpoint, metadata, self._refs[key] = expand(row.data)
            self._written[key] = set(serde.loads_typed(tuple(checkpoint))["channel_versions"])
            self._deltas.update(
                serde.loads_typed(tuple(metadata)).get("counters_since_delta_snapshot") or ()
            )

    def keep_latest(self) -> None:
        latest = {key[0]: key for key in self._rows}  # They are in order of id.
        self._keep(self._with_needs(latest.values()))

    def remove_runs(self, run_ids: Collection[str]) -> None:
        kept = {key for key, row in self._rows.items() if row.run_id not in run_ids}
        if self._with_needs(kept) != kept:
            raise InputError(
                f"Later checkpoints of the thread {self._thread.name!r} rebuild a DeltaChannel "
                "from "
                "these runs. Delete those runs too, or the thread."
            )
        self._keep(kept)

    def _with_needs(self, kept: Iterable[Key]) -> set[Key]:
        needed = set()
        for key in kept:
            needed.add(key)
            missing = (self._deltas & self._written[key]) - self._refs[key].keys()
            while missing and (key := (key[0], self._rows[key].parent)) in self._rows:
                needed.add(key)
                missing -= self._refs[key].keys()
        return needed

    def _keep(self, kept: set[Key]) -> None:
        thread = self._thread
        if not kept:
            threads.remove(thread)
            return
        checkpoints.remove(thread, self._rows.keys() - kept)
        refs = [ref for key in kept for ref in self._refs[key].values()]
        refs += [ref for data in checkpoints.every_write(thread) for _, _, ref in expand(data)[1]]
        checkpoints.keep_only(thread, reachable(refs, checkpoints.every_link(thread)))
        threads.mark_freed(thread)
