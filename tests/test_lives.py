"""A small part of the lives benchmark, with floors a little under what it measures."""

from collections import defaultdict
from statistics import fmean, median

import pytest

from benchmarks import judging, lives
from langmem_ext import Budget, ContextNode

PEOPLE = ("a1", "b3", "c5")


@pytest.mark.extended
def test_recall_has_not_got_worse(local):
    node, measured = ContextNode(local, budget=Budget(4000, deadline=None)), defaultdict(list)
    for history in (each for each in lives.tuning() if each.id in PEOPLE):
        for chat in history.chats:
            local.user(history.id).observe(chat.messages, thread_id=chat.id, at=chat.at)
        for question in history.questions:
            context = node.assemble([("user", question.text)], user_id=history.id, now=question.now)
            prompt = "\n".join(message.text for message in context.messages[:-1])
            for measure, values in judging.life(question, prompt).items():
                measured[measure] += values
            measured["lines"].append(prompt.count("\nuser"))

    shares = {measure: fmean(values) for measure, values in measured.items()}
    assert shares["needed facts shown"] >= 0.78, shares
    assert shares["a needed fact's stale version alone"] <= 0.25, shares
    assert shares["a private matter out of place"] <= 0.25, shares
    assert median(measured["lines"]) <= 30
