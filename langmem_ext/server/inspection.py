"""The routes for a person who looks into memory and decides what waits. The inspector uses them."""

import json
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from langmem_ext.records import Receipt, Record
from langmem_ext.server import bodies
from langmem_ext.server.access import (
    AnySpace,
    Caller,
    SpaceAsSeen,
    View,
    named_space,
    require_inspector,
)
from langmem_ext.server.guards import LINES, NDJSON, reply
from langmem_ext.services import amending, operator
from langmem_ext.services.inspection import (
    conversations,
    decisions,
    directory,
    finding,
    health,
    prompts,
    relations,
    sentences,
    trials,
)

router = APIRouter(
    prefix="/inspection", tags=["inspection"], dependencies=[Depends(require_inspector)]
)


@router.get("/tenants", response_model=health.Tenants)
def tenants(view: View) -> Response:
    """List the tenants."""
    return reply(health.tenants(view))


@router.get("/health", response_model=health.Health)
def report(view: View) -> Response:
    """Report on the database, its queue and its use of models."""
    return reply(health.report(view))


@router.get("/spaces", response_model=directory.Directory)
def spaces(view: View, query: str = "", page: int = 1) -> Response:
    """Find users and shared spaces by name, or a record or a prompt by id, in any tenant."""
    return reply(directory.search(view, query, page))


@router.get("/waiting", response_model=list[tuple[str | None, int]])
def waiting(view: View) -> Response:
    """Count the cases that wait in each tenant."""
    return reply(list(decisions.counts(view).items()))


@router.get("/queue", response_model=decisions.Queue)
def queue(
    view: View,
    who: Caller,
    user_id: str | None = None,
    shared: str | None = None,
    after: Annotated[str | None, Query(pattern=decisions.CURSOR)] = None,
) -> Response:
    """List the cases that wait, oldest first: all of them, or one space's."""
    if user_id is None and shared is None:
        return reply(decisions.queue(view, after))
    return reply(decisions.queue(named_space(view, who, user_id, shared=shared), after))


@router.get("/overview", response_model=directory.Overview)
def overview(space: AnySpace) -> Response:
    """Describe a space: its counts, profile, scopes, sharing and costs."""
    return reply(directory.overview(space))


@router.get("/topics", response_model=list[directory.Topic])
def topics(space: AnySpace) -> Response:
    """Group what holds now by topic."""
    return reply(directory.topics(space))


@router.get("/archive", response_class=Response, responses=LINES)
def archive(space: AnySpace) -> Response:
    """Export a space whole, as `langmem-ext export` does."""
    lines = "".join(json.dumps(line) + "\n" for line in operator.export(space))
    return Response(lines, headers={"Cache-Control": "no-store"}, media_type=NDJSON)


@router.get("/threads", response_model=conversations.Threads)
def find_threads(space: AnySpace, query: str = "", page: int = 1) -> Response:
    """Find threads by their id or their words."""
    return reply(conversations.listing(space, query, page))


@router.get("/messages", response_model=conversations.Conversation)
def messages(
    space: AnySpace, thread_id: str, page: int | None = None, around: str | None = None
) -> Response:
    """Read a page of a thread. With no number, it is the one with the message `around`."""
    return reply(conversations.thread(space, thread_id, page, around))


@router.get("/prompts", response_model=prompts.Headlines)
def find_prompts(
    space: AnySpace,
    query: str = "",
    thread_id: str | None = None,
    only: prompts.Only | None = None,
    page: int = 1,
) -> Response:
    """Find a user's prompts."""
    return reply(prompts.listing(space, query, thread_id, only, page))


@router.get("/prompts/{id}", response_model=prompts.Detail)
def prompt(id: str, space: AnySpace) -> Response:
    """Show what a prompt held and left out, and why."""
    return reply(prompts.detail(space, id))


@router.get("/relations", response_model=relations.Drawing)
def graph(space: AnySpace, query: str = "", entity: str | None = None, page: int = 1) -> Response:
    """List the relations between entities."""
    return reply(relations.drawn(space, query, entity, page))


@router.post("/trial", response_model=trials.Trial)
def trial(body: bodies.TrialMessage, space: AnySpace) -> Response:
    """Show what a message's prompt would hold. Nothing is stored."""
    return reply(trials.run(space, body.message, body.budget))


@router.get("/records", response_model=finding.Matches)
def find_records(
    space: AnySpace, query: str = "", show: finding.Show = "memories", page: int = 1
) -> Response:
    """Find records of any status, by their words, their id or their meaning."""
    return reply(finding.find(space, query, show, page))


@router.get("/records/{id}", response_model=decisions.Dossier)
def dossier(id: str, space: AnySpace) -> Response:
    """Show a record with its past, and what each decision about it would do."""
    return reply(decisions.dossier(space, id))


@router.get("/records/{id}/forgetting", response_model=decisions.Preview)
def forgetting(id: str, space: AnySpace) -> Response:
    """Show what forgetting a record would take."""
    return reply(decisions.preview(space, id))


@router.post("/records/{id}/trial", response_model=trials.Finding)
def explain(id: str, body: bodies.TrialMessage, space: AnySpace) -> Response:
    """Say why a record would, or would not, be in a message's prompt."""
    return reply(trials.explain(space, body.message, id, body.budget))


@router.get("/records/{id}/sentences", response_model=sentences.Reading)
def reading(id: str, space: AnySpace) -> Response:
    """Show the labels and links of a record's sentences."""
    return reply(sentences.of_record(space, id))


@router.get("/records/{id}/linkable", response_model=list[sentences.Said])
def linkable(id: str, space: AnySpace, query: str) -> Response:
    """Find sentences that this record's could be linked to."""
    return reply(sentences.linkable(space, id, query))


@router.put("/records/{id}/label", response_model=sentences.Reading)
def set_label(id: str, body: bodies.SetLabel, space: AnySpace) -> Response:
    """Correct a label of one sentence."""
    amending.set_label(space, id, body.sentence, body.aspect, body.value)
    return reply(sentences.of_record(space, id))


@router.put("/records/{id}/link", response_model=sentences.Reading)
def set_link(id: str, body: bodies.SetLink, space: AnySpace) -> Response:
    """Correct the link between one of its sentences and another record's."""
    amending.set_link(space, (id, body.sentence), (body.other_id, body.other_sentence), body.kind)
    return reply(sentences.of_record(space, id))


@router.post("/records/{id}/approve", response_model=Record)
def approve(id: str, space: SpaceAsSeen) -> Response:
    """Release a record that waits, or carry out a request to forget one."""
    return reply(space.approve(id))


@router.post("/records/{id}/reject", response_model=Receipt)
def reject(id: str, space: SpaceAsSeen) -> Response:
    """Remove a record that waits."""
    return reply(space.reject(id))


@router.post("/records/{id}/restore", response_model=Record)
def restore(id: str, space: SpaceAsSeen) -> Response:
    """Make a retired record current again, or undo an edit."""
    return reply(space.restore(id))


@router.post("/records/{id}/resolve", response_model=Record)
def resolve(id: str, body: bodies.Resolve, space: SpaceAsSeen) -> Response:
    """Settle a dispute."""
    return reply(space.resolve(id, body.keep))
