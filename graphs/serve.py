"""The three agents as compiled graphs for `langgraph dev`, which brings its own checkpointer.

LANGMEM_EXT_MODEL names a model as provider:name; without it they play their recordings.
"""

import os
from pathlib import Path

from langchain.chat_models import init_chat_model

from graphs import coding, research, support
from langmem_ext import Memory

name = os.environ.get("LANGMEM_EXT_MODEL")
model = init_chat_model(name) if name else None
memory = Memory(
    os.environ.get("LANGMEM_EXT_DB", "memory.db"), model=model, profile=support.Customer
)
workspace = Path(".langgraph_api")
workspace.mkdir(exist_ok=True)

support_graph = support.build(memory, model or support.RECORDING)
coding_graph = coding.build(memory, model or coding.RECORDING, workspace)
research_graph = research.build(memory, model or research.RECORDING)
