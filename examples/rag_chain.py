"""Swap the retriever into a RAG chain."""

from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough

from examples.common import ShowPrompts, stage
from langmem_ext import MemoryRetriever

with stage() as s:
    s.memory.user("ana").remember("The spare key is under the blue flowerpot.")

    retriever = MemoryRetriever(memory=s.memory, k=3)
    notes = retriever | (lambda found: "\n".join(document.page_content for document in found))
    prompt = ChatPromptTemplate.from_template("Notes:\n{notes}\n\nQuestion: {question}")
    chain = {"notes": notes, "question": RunnablePassthrough()} | prompt | s.model

    config = {"configurable": {"user_id": "ana"}, "callbacks": [ShowPrompts()]}
    print(chain.invoke("Where is the spare key?", config).text)
