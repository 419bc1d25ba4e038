import pytest
from langchain_core.runnables import RunnablePassthrough
from langchain_tests.integration_tests import RetrieversIntegrationTests

from langmem_ext import InputError, MemoryRetriever
from tests.helpers import ANA, run


class TestStandardSuite(RetrieversIntegrationTests):
    retriever_constructor = MemoryRetriever
    retriever_query_example = "tea"
    retriever_constructor_params = None

    @pytest.fixture(autouse=True)
    def _remember(self, local):
        for drink in ("green tea", "black tea", "coffee", "cocoa"):
            local.user(ANA).remember(f"I like {drink}")
        self.retriever_constructor_params = {"memory": local, "user_id": ANA}


async def test_it_takes_the_runs_user_alone_or_in_a_chain(local):
    record = local.user(ANA).remember("I like tea", metadata={"topic": "drinks"})
    retriever = MemoryRetriever(memory=local)

    (document,) = retriever.invoke("tea", run())

    assert (document.page_content, document.id, document.metadata["topic"]) == (
        "I like tea",
        record.id,
        "drinks",
    )
    assert await (RunnablePassthrough() | retriever).ainvoke("tea", run()) == [document]
    assert retriever.batch(["tea", "tea"], [run(), run(user_id="eve")]) == [[document], []]
    with pytest.raises(InputError, match="names no user"):
        retriever.invoke("tea")
