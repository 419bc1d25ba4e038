import pytest

from langmem_ext import AccessError, InputError, WriterNode
from tests.helpers import FakeModel, chat_graph, run, texts, user


@pytest.fixture
def team(memory):
    team = memory.shared("team")
    for name, access in {"rita": "read", "pam": "propose", "will": "write"}.items():
        team.grant(name, access)
    return team


def test_members_recall_a_shared_space_until_their_grant_is_revoked(memory, team):
    saved = memory.shared("team", as_user="will").remember("The staging server is heron")

    (hit,) = memory.user("rita").recall("staging")
    assert (hit.record.author, hit.record.space) == ("will", "team")
    assert memory.user("rita").get(saved.id) == saved
    assert memory.user("stranger").recall("staging") == memory.user("team").recall("staging") == []
    assert team.audit(saved.id)[0].actor == "user (will)"

    team.revoke("rita")
    assert memory.user("rita").recall("staging") == []


def test_each_level_of_access_is_enforced(memory, team):
    record = team.remember("Official", source="operator")
    refused = [
        lambda: memory.shared("team", as_user="stranger").records(),
        lambda: memory.shared("nowhere", as_user="will").remember("x"),
        lambda: memory.shared("team", as_user="rita").remember("x"),
        lambda: memory.shared("team", as_user="rita").observe([user("x")], thread_id="T"),
        lambda: memory.shared("team", as_user="pam").forget(record.id),
        lambda: memory.shared("team", as_user="will").remember("x", source="operator"),
        lambda: memory.shared("team", as_user="will").grant("friend", "write"),
        lambda: memory.shared("team", as_user="will").erase(),
    ]

    for attempt in refused:
        with pytest.raises(AccessError):
            attempt()
    with pytest.raises(InputError, match="cannot be shared"):
        memory.user("will").grant("rita", "read")
    assert team.records(status=None) == [record]


def test_a_proposed_write_has_no_effect_until_it_is_approved(memory, team):
    team.remember("We release on Tuesdays", key="release", at="2026-01-01")
    proposed = memory.shared("team", as_user="pam").remember("We release on Fridays", key="release")
    assert texts(memory.user("rita").recall("release")) == ["We release on Tuesdays"]

    team.approve(proposed.id)

    assert texts(memory.user("rita").recall("release")) == ["We release on Fridays"]


def test_turning_down_a_proposal_leaves_the_record_it_copies(memory, team):
    original = team.remember("We release on Tuesdays")

    team.forget(memory.shared("team", as_user="pam").remember("We release on Tuesdays").id)

    assert team.records(status=None) == [original]


def test_an_agents_lesson_can_serve_every_user(memory):
    memory.shared("lessons").grant(None, "read")
    memory.shared("lessons").remember(
        "Check the warranty date before offering a refund", kind="lesson", source="agent"
    )
    model = FakeModel()

    chat_graph(memory, model).invoke(
        {"messages": "I want my money back for this kettle"}, run(user_id="newcomer")
    )

    assert "[shared in lessons]: Check the warranty" in model.last


def test_only_a_writer_aimed_at_a_shared_space_writes_there(memory, team):
    chat_graph(memory, FakeModel()).invoke(
        {"messages": "I'm allergic to bees."}, run(user_id="will")
    )
    assert list(team.export()) == []

    WriterNode(memory, space=team)({"messages": [user("Heron is down")]}, run(user_id="will"))

    assert [(r["text"], r["author"]) for r in team.export()] == [("Heron is down", "will")]
