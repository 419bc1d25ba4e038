"""The state of a whole database, or of one tenant: its queue, its costs and what waits."""

from dataclasses import astuple, dataclass

from langmem_ext.memory import Memory
from langmem_ext.records import Usage
from langmem_ext.services import operator


@dataclass(frozen=True, kw_only=True)
class Tenants:
    """The tenants that can be chosen. If the view is one tenant's alone, that one is `fixed`."""

    fixed: str | None
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class FailingJob:
    """A job of the queue, with its latest error."""

    space: str
    kind: str
    attempts: int
    error: str


@dataclass(frozen=True, kw_only=True)
class Health:
    """What `langmem-ext status` prints, with the use of models."""

    database: str
    format: int
    encoder: str | None
    users: int
    shared_spaces: int
    checkpointed_threads: int
    unfinished_copies: list[str]
    passages_to_encode: int
    jobs_queued: int
    oldest_job_seconds: int
    jobs_failing: list[FailingJob]
    usage: Usage


def tenants(memory: Memory) -> Tenants:
    return Tenants(fixed=operator.tenant_of(memory), names=memory.tenants())


def report(memory: Memory) -> Health:
    """Report on every tenant together, unless the view is one tenant's."""
    status = operator.status(memory)
    others = [] if operator.tenant_of(memory) else memory.tenants()
    used = (astuple(view.usage()) for view in (memory, *map(memory.tenant, others)))
    calls, taken, given = map(sum, zip(*used, strict=True))
    failing = [FailingJob(**job) for job in status.pop("jobs_failing")]
    usage = Usage(calls=calls, input_tokens=taken, output_tokens=given)
    return Health(**status, jobs_failing=failing, usage=usage)
