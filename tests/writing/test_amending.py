"""An operator's correction of a label or a link is a person's word."""

import json

import pytest

from langmem_ext import ContextNode, InputError, import_file
from langmem_ext.errors import TrustError
from langmem_ext.recall.index import indexing
from langmem_ext.services import amending, operator
from tests.helpers import ANA, dump, flat, texts, user

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

OLD, NEW = "I live in Derby.", "I have moved to Hull."
KAYAK, CANOE = "My kayak is yellow.", "The neighbours lent me a tandem."


def said(ana, clock, *messages):
    stored = []
    for text in messages:
        clock.advance(days=1)
        stored += ana.observe([user(text)], thread_id=str(clock()))
    return [record.id for record in stored]


def prompt(memory, message):
    return flat(ContextNode(memory, budget=900).assemble(message, user_id=ANA).messages)


def topic(space, text):
    return next(hit.topic for hit in space.recall(text) if hit.text == text)


def test_corrections_outlast_a_new_reader_and_an_export(
    memory, ana, clock, open_memory, monkeypatch, local, tmp_path
):
    old, new, kayak, canoe = said(ana, clock, OLD, NEW, KAYAK, CANOE)
    assert "[earlier; see" in prompt(memory, "Did I live in Derby?")

    amending.set_label(ana, kayak, KAYAK, "topic", "legal")
    amending.set_link(ana, (old, OLD), (new, NEW), "none")
    amending.set_link(ana, (canoe, CANOE), (kayak, KAYAK), "replaces")

    def check(opened):
        opened.flush()
        assert topic(opened.user(ANA), KAYAK) == "legal"
        assert f"user: {OLD}" in prompt(opened, "Did I live in Derby?")
        assert f"[earlier; see 2026-07-05]: {KAYAK}" in prompt(opened, "Was my kayak yellow?")

    check(memory)
    assert [event.action for event in ana.audit(kayak)][:2] == ["relink", "relabel"]
    assert ana.get(kayak).metadata == {}
    (path := tmp_path / "ana.jsonl").write_text("\n".join(map(json.dumps, operator.export(ana))))
    import_file(local.user(ANA), path)
    check(local)
    monkeypatch.setattr(indexing, "ANALYZER", "next")
    check(open_memory())

    amending.set_link(ana, (new, NEW), (old, OLD), None)
    amending.set_label(ana, kayak, KAYAK, "topic", None)
    assert "[earlier; see" in prompt(memory, "Did I live in Derby?")
    assert topic(ana, KAYAK) != "legal"


def test_a_correction_goes_with_its_record_or_its_sentence(memory, ana, clock):
    (kayak,) = said(ana, clock, KAYAK)
    both = ana.remember(f"{OLD} {CANOE}").id
    amending.set_label(ana, kayak, KAYAK, "topic", "legal")
    amending.set_link(ana, (both, OLD), (kayak, KAYAK), "repeats")
    for sentence in (OLD, CANOE):
        amending.set_label(ana, both, sentence, "private", "yes")

    def amended():
        line = next(line for line in ana.export() if line["id"] == both)
        return [(each["sentence"], each["aspect"]) for each in line["internal"]["amendments"]]

    ana.forget(kayak)
    assert amended() == [(OLD, "private"), (CANOE, "private")]
    assert "kayak" not in dump(memory)
    assert "legal" not in dump(memory)
    ana.edit(both, f"It is untrue that {OLD} {CANOE}")
    assert amended() == [(CANOE, "private")]
    ana.restore(ana.history(both)[0].id)
    assert len(amended()) == 2
    ana.erase()
    assert "amendments" not in dump(memory)


def test_pins_follow_a_corrected_kind(ana, clock):
    allergy, request = "I'm allergic to bees.", "Could you skip the pepper?"
    first, second = said(ana, clock, allergy, request)
    assert texts(r for r in ana.records() if r.pinned) == [allergy]

    amending.set_label(ana, first, allergy, "voice", "played")
    amending.set_label(ana, second, request, "kind", "safety")

    assert texts(r for r in ana.records() if r.pinned) == [request]


def test_only_an_operator_corrects_and_only_what_is_there(memory, ana):
    forged = {"\0amendments": [[KAYAK, "topic", "legal", None, None]]}
    kayak = ana.remember(KAYAK, metadata=forged).id
    assert ana.get(kayak).metadata == {}

    with pytest.raises(TrustError, match="Only an operator"):
        amending.set_label(operator.as_its_user(ana), kayak, KAYAK, "topic", "legal")
    for sentence, aspect, value in [(OLD, "topic", "home"), (KAYAK, "topic", "boats")]:
        with pytest.raises(InputError):
            amending.set_label(ana, kayak, sentence, aspect, value)
    assert "amendments" not in dump(memory)
