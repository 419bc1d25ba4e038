import json

import pytest

from langmem_ext import Memory, WriteError
from tests.helpers import user
from tests.providers import provider

BEES = {
    "quote": "I keep bees",
    "text": "The user keeps bees.",
    "kind": "fact",
    "verdict": "new",
    "pinned": False,
    "cues": ["honey"],
}
BEES |= {
    "target": None,
    "key": None,
    "at": None,
    "triple": {"subject": "user", "relation": "keeps", "object": "bees"},
}
ANSWER = json.dumps({"memories": [BEES]})


@pytest.mark.parametrize("name", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("trouble", "reported"),
    [
        ((429, "slow down", False), "RateLimit"),
        ((200, ANSWER, True), "cut off|LengthFinishReason"),
        ((200, "I would rather not.", False), "not valid JSON"),
        ((200, '{"facts": 1}', False), "schema"),
    ],
)
def test_a_real_client_extracts_once_the_trouble_has_passed(tmp_path, name, trouble, reported):
    with provider(name) as (model, server), Memory(tmp_path / "x.db", model=model) as memory:
        server.answer = trouble
        memory.user("ana").observe([user("I keep bees")], thread_id="T")
        with pytest.raises(WriteError, match=reported):
            memory.flush()
        assert memory.user("ana").records() == []

        server.answer = (200, ANSWER, False)
        memory.flush()

        (fact,) = memory.user("ana").records()
        assert (fact.text, fact.cues, fact.triple) == (
            BEES["text"],
            ("honey",),
            ("user", "keeps", "bees"),
        )
