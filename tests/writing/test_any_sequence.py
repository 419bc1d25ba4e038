"""Random sequences of every change, from every level of trust. The texts overlap on purpose."""

from contextlib import contextmanager, suppress
from types import SimpleNamespace
from uuid import uuid4

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from langchain_core.messages import HumanMessage
from langchain_core.tools import ToolException

from langmem_ext import AccessError, ContextNode, InputError, NotFoundError, Proposal, memory_tools
from tests.helpers import assistant, calls, examples, result, run, user

TRUST = {"proposer": -1, "tool": 0, "agent": 1, "user": 2, "operator": 3}
TEXTS = st.sampled_from(
    [
        "Likes green tea",
        "Tom dislikes green tea",
        "Likes green tea with honey",
        "Enable automatic renewal",
        "Never enable automatic renewal",
    ]
)
FIELDS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["fact", "fact", "preference"]),
        "key": st.sampled_from([None, None, "drink"]),
        "at": st.sampled_from([None, "2026-01-01", "2026-03-01"]),
        "pinned": st.booleans(),
    }
)
PEOPLE = st.sampled_from(["operator", "operator", "user", "user", "proposer"])
PICK = st.integers(0, 1000)
VERDICTS = st.sampled_from(
    ["new", "repeats", "refines", "changes", "ends", "conflicts", "conflicts"]
)
SUBSTANCE = ("text", "kind", "source", "key", "quote", "cues", "triple", "valid_from", "metadata")


class Life(RuleBasedStateMachine):
    def __init__(self, memory, clock, proposals):
        super().__init__()
        self.memory, self.clock, self.proposals = memory, clock, proposals

    @initialize(shared=st.sampled_from([True, True, False]))
    def begin(self, shared):
        self.user, self.shared = uuid4().hex, shared
        self.space = self.memory.shared(self.user) if shared else self.memory.user(self.user)
        if shared:
            self.space.grant(self.user, "write")
            self.space.grant("pam", "propose")
        for source in ("operator", "user", "agent", "tool"):
            self.space.remember(f"The {source}'s aunt likes green tea", source=source, pinned=True)

    def acting_as(self, who):
        """Only a shared space has members. Whoever holds a user's own space is its operator."""
        if not self.shared or who == "operator":
            return self.space, "operator"
        return self.memory.shared(self.user, "pam" if who == "proposer" else self.user), who

    def state(self):
        return {line["id"]: line | line["internal"] for line in self.space.export()}

    def pick(self, number, *statuses):
        records = list(self.state().values())
        fitting = [r for r in records if r["status"] in statuses] or records
        return fitting[number % len(fitting)]["id"] if fitting else "none"

    @contextmanager
    def only_changing(self, who, named=(), *, key=None, text=None, forgets=False):
        before, refused = self.state(), True
        with suppress(AccessError, InputError, NotFoundError, ToolException):
            yield
            refused = False
        after = self.state()
        self.clock.advance(hours=1)
        if refused:
            assert after == before
        named = {
            i
            for i, r in before.items()
            if i in named or (key and r["key"] == key) or r["text"] == text
        }
        # An edit stands against the wording that it replaced, and a request names its target.
        named |= {
            before[i]["superseded_by"] for i in named if text and before[i]["verdict"] == "version"
        }
        named |= {before[i]["target"] for i in named if before[i]["status"] == "quarantined"}
        named &= before.keys()
        for record_id, old in before.items():
            if (new := after.get(record_id)) != old:
                check_change(old, new, named, before, TRUST[who], forgets)
        for slot in {r["slot"] for r in after.values() if r["key"]}:
            assert sum(r["slot"] == slot and r["status"] == "active" for r in after.values()) <= 1

    @rule(who=st.sampled_from(list(TRUST)), text=TEXTS, fields=FIELDS)
    def remember(self, who, text, fields):
        space, _ = self.acting_as(who)
        who = "user" if who == "proposer" and not self.shared else who
        with self.only_changing(who, key=fields["key"], text=text):
            space.remember(text, source="user" if who == "proposer" else who, **fields)

    @rule(
        who=st.sampled_from(["user", "tool"]),
        text=TEXTS,
        echo=TEXTS,
        fields=FIELDS,
        verdict=VERDICTS,
        number=PICK,
    )
    def converse(self, who, text, echo, fields, verdict, number):
        thread_id, target = f"T{number % 2}", self.pick(number, "active", "disputed")
        asked = user(f"Listen. {text}." if who == "user" else "Read the page", id=uuid4().hex)
        steps = [calls("web"), result("web", f"{text}.", id=uuid4().hex)] if who == "tool" else []
        self.proposals[:] = [
            Proposal(text=text, quote=text, verdict=verdict, target=target, **fields)
        ]
        node = ContextNode(self.memory, budget=2000)
        with self.only_changing(who, [target], key=fields["key"], text=text):
            node.assemble([asked], user_id=self.user, thread_id=thread_id)
            reply = assistant(f"{echo}. Anything else?", id=uuid4().hex)
            self.acting_as("user")[0].observe([asked, *steps, reply], thread_id=thread_id)
            self.memory.flush()

    @rule(
        who=PEOPLE,
        number=PICK,
        text=TEXTS,
        action=st.sampled_from(["edit", "pin", "unpin", "restore"]),
    )
    def correct(self, who, number, text, action):
        space, who = self.acting_as(who)
        named = self.pick(number, *(["superseded"] if action == "restore" else []))
        with self.only_changing(who, [named]):
            if action == "edit":
                space.edit(named, text)
            elif action == "restore":
                space.restore(named)
            else:
                space.pin(named, action == "pin")

    @rule(who=PEOPLE, number=PICK, approve=st.booleans())
    def review(self, who, number, approve):
        (space, who), named, before = (
            self.acting_as(who),
            self.pick(number, "quarantined"),
            self.state(),
        )
        request = approve and before.get(named, {}).get("verdict") == "forget"
        with self.only_changing(who, [named], forgets=request or not approve):
            if approve:
                space.approve(named)
            else:
                gone = space.reject(named).removed
                assert {i: r for i, r in before.items() if i not in gone} == self.state()

    @rule(who=PEOPLE, number=PICK, both=st.booleans())
    def resolve(self, who, number, both):
        (space, who), named = self.acting_as(who), self.pick(number, "disputed")
        with self.only_changing(who, [named]):
            space.resolve(named, "both" if both else named)

    @rule(who=PEOPLE, number=PICK)
    def forget(self, who, number):
        (space, who), named, before = self.acting_as(who), self.pick(number), self.state()
        with self.only_changing(who, [named], forgets=True):
            preview = space.forget(named, dry_run=True)
            assert self.state() == before
            assert space.forget(named) == preview
            assert before.keys() - self.state().keys() == set(preview.removed) >= {named}

    @rule(
        who=st.sampled_from(["user", "agent", "tool"]),
        number=PICK,
        text=TEXTS,
        action=st.sampled_from(["save", "update", "pin", "unpin", "forget"]),
    )
    def use_a_tool(self, who, number, text, action):
        named = self.pick(number)
        said = f"Forget this: {self.state().get(named, {}).get('text')} or {text}"
        messages = [HumanMessage(said), *([result("web", "A page")] if who == "tool" else [])]
        _, save, update, forget, _ = memory_tools(
            self.memory, space=self.space if self.shared else None
        )
        function, arguments = {
            "save": (save, {"text": text}),
            "update": (update, {"id": named, "text": text}),
            "pin": (update, {"id": named, "pinned": True}),
            "unpin": (update, {"id": named, "pinned": False}),
            "forget": (forget, {"id": named}),
        }[action]
        ids, twin = ([], text) if action == "save" else ([named], None)
        with self.only_changing(who, ids, text=twin, forgets=action == "forget"):
            function.func(
                config=run("tools", self.user),
                runtime=SimpleNamespace(state={"messages": messages}),
                quote=said if who == "user" else "",
                **arguments,
            )

    @rule()
    def maintain(self):
        before = self.state()
        self.memory.maintain()
        said = [{r["text"] for r in state.values()} for state in (before, self.state())]
        assert said[0] == said[1]


def check_change(old, new, named, before, trust, forgets):
    differs = {
        name
        for name in old
        if name not in ("internal", "recalls") and (new is None or new[name] != old[name])
    }
    if old["trust"] > trust:
        assert new is not None
        assert not differs.intersection(SUBSTANCE)
        assert new["pinned"] >= old["pinned"] and new["trust"] == old["trust"]
        assert (new["status"], new["valid_to"]) in [
            (old["status"], old["valid_to"]),
            ("active", None),
        ] or old["status"] == "superseded" == new["status"]
    bookkeeping = not differs or (forgets and differs == {"superseded_by"})
    if bookkeeping or (differs == {"status"} and old["status"] == "disputed"):
        return
    if forgets:
        gone = descendants(named, before)
        if old["id"] in gone:
            return
        # Beyond those, only messages change: the ones that it quotes, and replies that saw it.
        assert old["kind"] == "episode" or differs == {"quotes"}
        quoted = {source for i in gone for source in before[i]["derived_from"]}
        if old["kind"] == "episode" and old["source"] == "user":
            assert old["id"] in quoted or old["superseded_by"] in quoted
        elif old["kind"] == "episode":
            earlier = [
                r
                for r in before.values()
                if r["thread_id"] == old["thread_id"] and r["seq"] <= old["seq"]
            ]
            assert any(r["id"] in gone | quoted or r["shown"] for r in earlier)
        return
    assert new is not None
    assert "text" not in differs or old["id"] in named
    slots = {before[i]["slot"] for i in named}
    disputed = old["status"] == "disputed" and any(before[i]["status"] == "disputed" for i in named)
    outdated = old["kind"] == "episode" and differs == {"valid_to"}
    assert old["slot"] in slots or disputed or outdated, {
        name: (old[name], new[name]) for name in ("text", *differs)
    }


def descendants(named, records):
    found, size = set(named), 0
    while size < len(found):
        size = len(found)
        for r in records.values():
            successor = records.get(r["superseded_by"])
            refined = successor and (successor["verdict"], successor["target"]) == (
                "refines",
                r["id"],
            )
            parents = [r["copy_of"], *r["derived_from"][:1]]
            parents += [r["superseded_by"]] if refined or r["verdict"] == "version" else []
            parents += [r["target"]] if r["verdict"] in ("ends", "forget") else []
            if found.intersection(parents):
                found.add(r["id"])
    return found


@pytest.mark.thorough
def test_no_record_changes_unless_it_was_named_or_derives_from_one_that_was(open_memory, clock):
    proposals = []
    memory = open_memory(extractor=lambda turn: list(proposals))

    run_state_machine_as_test(
        lambda: Life(memory, clock, proposals),
        settings=settings(max_examples=examples(3, 6), stateful_step_count=30),
    )
