import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langmem_ext.reader.reader import Reader
from langmem_ext.text.estimate import estimate
from langmem_ext.text.tokens import default_counter
from tests.helpers import finish, python

CHAT = [
    "Hi! I'm moving to Leeds next month, and I'd like a flat near the station. Any ideas?",
    "Sure. **Holbeck** and the city centre are both close:\n\n1. Holbeck is cheaper.\n2. The "
    "centre has more to do in the evenings.\n\nWhat's your budget?",
    "About 950 a month. My daughter starts school in September, so that matters too",
    "Thanks, that was really helpful. Could you also remind me to call the dentist on Friday?",
]
OTHER = [
    "Ich möchte meine Krankenversicherungsunterlagen bis Donnerstag zurückgeschickt bekommen.",
    "Huomenna menemme mökille, jos sää pysyy poutaisena.",
    "Пожалуйста, перенесите встречу на четверг. 请把会议改到星期四。",
    "Zbigniew Brzezinski, Oluwaseun Adeyemi, Siobhan Fitzpatrick, Huddersfield, Guadalajara",
    "def f(xs):\n\treturn [x**2 for x in xs if x % 2]  # ÉTÉ 🙂",
]
AWKWARD = st.one_of(
    st.text(max_size=200),
    st.text(alphabet="qzxjvkthe 0129.'\n-QZ", max_size=200),
    st.text(alphabet=st.characters(min_codepoint=0x4E00, max_codepoint=0x9FFF), max_size=50),
    st.lists(st.uuids().map(str)).map(json.dumps),
    st.sampled_from(CHAT + OTHER),
)


@pytest.fixture(scope="module")
def pieces():
    return Reader().vocabulary()


@pytest.mark.vocabulary
@settings(max_examples=1000)
@given(AWKWARD)
def test_the_estimate_does_not_undercount(exact, pieces, text):
    assert min(estimate(text, pieces), estimate(text, None)) >= exact(text)


@pytest.mark.vocabulary
def test_the_estimate_of_chat_is_close(exact, pieces):
    assert sum(estimate(text, pieces) for text in CHAT) <= 1.4 * sum(map(exact, CHAT))


def test_a_million_spaces_can_be_counted():
    assert 0 < default_counter()(" " * 1_000_000 + str(uuid.UUID(int=0))) < 130_000


NO_VOCABULARY = """
import logging, sys, time, tiktoken
from langmem_ext import ContextNode, Memory
from langmem_ext.text import tokens
tokens._WAIT_SECONDS = 0.1
tiktoken.get_encoding = lambda name: time.sleep(600)
logging.basicConfig(stream=sys.stdout)
node = ContextNode(Memory(":memory:"), budget=500)
for text in ("订单" * 50, " ".join(["the weather"] * 50)):
    print(node.assemble([("user", text)], user_id="ana").tokens)
"""


@pytest.mark.extended
def test_a_vocabulary_download_that_hangs_gives_one_warning_and_an_estimate():
    warning, chinese, english = finish(python(NO_VOCABULARY)).splitlines()

    assert "TIKTOKEN_CACHE_DIR" in warning
    assert int(chinese) == 257
    assert 107 <= int(english) < 140
