"""The background threads that run jobs, encode the backlog and finish erasures."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from langmem_ext.encoders.encoder import Encoder
from langmem_ext.errors import EncoderError, LangmemError, WriteError
from langmem_ext.jobs import backlog, reindexing
from langmem_ext.reader.loading import NoReaderError
from langmem_ext.storage import jobs, passages, scrubbing
from langmem_ext.storage.database import Database
from langmem_ext.storage.jobs import Job, JobKind
from langmem_ext.support import outages, process, telemetry
from langmem_ext.support.inputs import clean
from langmem_ext.text.secrets.masker import mask

logger = logging.getLogger("langmem_ext")

CONCURRENT_JOBS = 4
JOB_SECONDS = 300.0
FIRST_RETRY_SECONDS = 5.0
OUTAGE_RETRY_SECONDS = 120.0
CLOSE_SECONDS = 10.0
_LONGEST_PAUSE = 30.0
"""`flush` waits out a Retry-After that is no longer than this."""
_DOWNLOAD_SECONDS = 60.0
_POLL_SECONDS, _PROGRESS_SECONDS = 1.0, 0.1
_ENCODER_RETRY_SECONDS = 10.0

Progress = Callable[[int, int], object]
"""Takes how much is done, and the total."""


class Worker(process.ForkAware):
    """A dispatcher claims jobs, starts a thread for each and renews their leases.

    All are daemons, so a model that hangs cannot keep a process alive. The queue is in the
    database, and whatever this process leaves, the next one finishes.
    """

    def __init__(self, db: Database, encoder: Encoder) -> None:
        self.handlers: Mapping[JobKind, Callable[[Job], None]] = {}
        self.read_some: Callable[[], int] = lambda: 0
        self._db, self._encoder = db, encoder
        self.encodes_all = False
        """Whether chunks and store items are encoded here too, and not only by their writers."""
        self._closed = self._awaits_reader = False
        self._reset()
        self.watch_forks()
        telemetry.watch_queue(self, Worker._health)

    def wake(self) -> None:
        self._backlog_due.set()
        self._jobs_due.set()
        self._ensure("encoder", self._encode_backlog)
        if self.handlers:
            self._ensure("dispatcher", self._dispatch)

    def flush(self, timeout: float | None) -> None:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # A try that began earlier may fail for a cause that the caller has since removed.
        with self._db.read() as conn:
            begun = [job for job in jobs.queued(conn, list(self.handlers)) if job.lease]
        if begun:
            self.wake()
            self._wait_for(begun, deadline)
        with self._db.write() as conn:
            jobs.hurry(conn, list(self.handlers))
            queued, owes_scrub = jobs.queued(conn), scrubbing.is_owed(conn)
        mine = [job for job in queued if job.kind in self.handlers]
        if mine:
            self.wake()
        failed, waiting = self._wait_for(mine, deadline)
        problems = [f"{len(failed)} failed, the first with {failed[0].error}"] if failed else []
        if waiting:
            problems.append(f"{waiting} are not finished")
        if len(mine) < len(queued):
            problems.append(f"{len(queued) - len(mine)} need a Memory that has a model")
        try:
            with self._db.read() as conn:
                unread = passages.any_waiting(conn)
            if unread:
                with suppress(NoReaderError):
                    patience = min(max(deadline - time.monotonic(), 0), _DOWNLOAD_SECONDS)
                    self._encoder.reader.load(patience)
            while self.index_some():
                if time.monotonic() > deadline:
                    problems.append("some text is not yet encoded")
                    break
        except EncoderError as error:
            problems.append(f"some text is not yet encoded ({error})")
        if owes_scrub:
            scrubbing.now(self._db)
        if problems:
            raise WriteError(f"Queued work is kept for a retry: {'; '.join(problems)}.")

    def index_some(self, patience: float = -1) -> int | None:
        """Reindex a page or encode and read a batch, and return its size.

        Callers take turns. It returns None if its turn has not come in `patience` seconds.
        """
        if not self._indexing.acquire(timeout=patience):
            return None
        try:
            return reindexing.step(self._db) or self._encode_and_read()
        finally:
            self._indexing.release()

    def encode(self, space_ids: Collection[int] | None, progress: Progress) -> int:
        """Return, once none is left, how many passages of these spaces were waiting."""

        def waiting() -> int:
            with self._db.read() as conn:
                return passages.count_pending(conn, space_ids)

        left = total = waiting()
        while left:
            left = 0 if self.index_some(_PROGRESS_SECONDS) == 0 else waiting()
            progress(max(total - left, 0), total)
        return total

    def close(self) -> None:
        """Give the jobs that are due a little time, and hand back the rest."""
        atexit.unregister(self.close)
        try:
            if "dispatcher" in self._threads and not self._closed:
                with self._db.read() as conn:
                    queued = jobs.queued(conn, list(self.handlers))
                resting = {job.space_id for job in queued if job.error}
                due = [j for j in queued if j.space_id not in resting and j.run_at <= time.time()]
                self._jobs_due.set()
                self._wait_for(due, time.monotonic() + CLOSE_SECONDS)
                with self._claiming:
                    self._closed = True
                    for job in list(self._running):
                        with self._db.write() as conn:
                            jobs.release(conn, job)
        except LangmemError as error:
            logger.warning("Queued jobs are left for the next process: %s", error)
        finally:
            self._closed = True
            self._jobs_due.set()
            self._backlog_due.set()
            for thread in list(self._threads.values()):
                thread.join(2)

    def in_child(self) -> None:
        self._reset()

    def _encode_and_read(self) -> int:
        done = backlog.encode_some(self._db, self._encoder)
        try:
            self._awaits_reader = False
            done += self.read_some()
        except NoReaderError:  # A host's own embeddings have made these records searchable.
            self._awaits_reader = True
        for source in (backlog.of_chunks, backlog.of_items) if self.encodes_all else ():
            done = done or backlog.encode_some(self._db, self._encoder, source)
        return done

    def _health(self) -> tuple[float, float]:
        with self._db.read() as conn:
            return jobs.health(conn)

    def _reset(self) -> None:
        self._lock, self._claiming = threading.Lock(), threading.Lock()
        self._indexing = threading.Lock()
        self._jobs_due, self._backlog_due = threading.Event(), threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self._running: dict[Job, float] = {}
        self._paused_until, self._in_outage = 0.0, False

    def _ensure(self, name: str, loop: Callable[[], None]) -> None:
        with self._lock:
            if name not in self._threads and not self._closed:
                if not self._threads:
                    atexit.register(self.close)
                self._threads[name] = _start(name, loop)

    def _wait_for(self, watched: list[Job], deadline: float) -> tuple[list[Job], int]:
        """Wait until each job has been tried or is behind a failure. Return (failed, untried)."""
        attempts = {(job.space_id, job.id, job.first_seq): job.attempts for job in watched}
        pause = 0.005
        while True:
            with self._db.read() as conn:
                queued = jobs.queued(conn)
            left = [j for j in queued if (j.space_id, j.id, j.first_seq) in attempts]
            failed = [j for j in left if j.attempts > attempts[j.space_id, j.id, j.first_seq]]
            # A live job that came later goes ahead of a backlog, and may be the one that failed.
            ahead = (job for job in queued if job.error and job not in left and not job.backlog)
            blocked = {job.space_id for job in (*failed, *ahead) if not job.given_up}
            untried = set(left) - set(failed)
            hopeless = self._paused_until > min(deadline, time.monotonic() + _LONGEST_PAUSE)
            stuck = all(job.space_id in blocked for job in untried)
            if stuck or hopeless or time.monotonic() >= deadline:
                return failed, len(untried)
            time.sleep(pause := min(pause * 1.5, 0.2))

    def _dispatch(self) -> None:
        renewed = time.monotonic()
        while not self._closed:
            self._jobs_due.clear()
            try:
                if time.monotonic() - renewed > jobs.LEASE_SECONDS / 4:
                    renewed = time.monotonic()
                    self._renew()
                with self._claiming:
                    if not self._closed:
                        self._start_due()
            except LangmemError as error:
                logger.warning("The job queue is unreachable, and will be tried again: %s", error)
            self._jobs_due.wait(_POLL_SECONDS)

    def _start_due(self) -> None:
        if time.monotonic() < self._paused_until:
            return
        with self._db.read() as conn:
            heads = jobs.heads(conn, list(self.handlers))
        for head in heads:
            if len(self._running) < CONCURRENT_JOBS:
                with self._db.write() as conn:
                    job = jobs.claim(conn, head)
                if job:
                    self._running[job] = time.monotonic()
                    _start("job", partial(self._run, job))

    def _renew(self) -> None:
        for job, started in list(self._running.items()):
            if time.monotonic() - started > JOB_SECONDS:
                self._running.pop(job, None)
                self._fail(job, WriteError(f"no answer in {JOB_SECONDS:.0f} s"))
            else:
                with self._db.write() as conn:
                    jobs.renew(conn, job)

    def _run(self, job: Job) -> None:
        try:
            self.handlers[job.kind](job)
            if self._in_outage:
                self._in_outage = False
                with self._db.write() as conn:
                    jobs.resume(conn, list(self.handlers))
        except Exception as error:
            if not self._closed:
                self._fail(job, error)
        finally:
            self._running.pop(job, None)
            self._jobs_due.set()

    def _fail(self, job: Job, error: Exception) -> None:
        reason = mask(clean(f"{type(error).__name__}: {error}"[:300]))
        logger.warning("A job to %s failed, and is kept for a retry: %s", job.kind, reason)
        delay: float | None = FIRST_RETRY_SECONDS * 3 ** min(job.attempts, jobs.MAX_ATTEMPTS)
        if outages.is_outage(error):  # It is not the job's fault, so it is never given up.
            asked = outages.retry_after(error)
            delay, self._in_outage = asked or min(delay or 0, OUTAGE_RETRY_SECONDS), True
            self._paused_until = max(self._paused_until, time.monotonic() + asked)
        elif job.attempts + 1 >= jobs.MAX_ATTEMPTS:
            delay = None
        try:
            with self._db.write() as conn:
                jobs.fail(conn, job, reason, delay)
        except LangmemError as second:
            logger.warning("It will run again when its lease ends: %s", second)

    def _encode_backlog(self) -> None:
        while not self._closed:
            self._backlog_due.clear()
            pause = None
            try:
                while not self._closed and self.index_some():
                    pass
                pause = None if self._closed else scrubbing.if_due(self._db)
                pause = pause or (_ENCODER_RETRY_SECONDS if self._awaits_reader else pause)
            except LangmemError as error:
                logger.info("Background work on the database will be tried again: %s", error)
                pause = _ENCODER_RETRY_SECONDS
            self._backlog_due.wait(pause)


def _start(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"langmem-{name}", daemon=True)
    thread.start()
    return thread
