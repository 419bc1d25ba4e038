"""What the scripts share: a `--model` flag, a scratch memory, and showing the real prompts."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from graphs.recording import Recording
from langmem_ext import Memory


class ShowPrompts(BaseCallbackHandler):
    """Prints each turn's first prompt, and what memory adds to a step, as the model gets them."""

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        if messages[0][-1].type == "human":
            print("\n=== prompt ===")
            for message in messages[0]:
                print(f"[{message.type}] {message.text}")
        elif "<memory>" in (result := messages[0][-1].text):
            print(f"=== the model is given ===\n{result}")

    def on_tool_end(self, output: Any, **kwargs: Any) -> None:
        print(f"--- {output.name}: {output.text}")


@dataclass
class Stage:
    memory: Memory
    model: BaseChatModel
    folder: Path
    times: list[datetime]

    def wait(self, **span: float) -> None:
        self.times.append(self.times[-1] + timedelta(**span))

    def say(self, graph: Any, text: str, thread_id: str, user_id: str = "ana") -> list[BaseMessage]:
        config = {
            "configurable": {"user_id": user_id, "thread_id": thread_id},
            "callbacks": [ShowPrompts()],
            "recursion_limit": 40,
        }
        messages = graph.invoke({"messages": text}, config)["messages"]
        print(f"=== reply ===\n{messages[-1].text}")
        self.memory.flush()
        return messages


@contextmanager
def stage(recording: Recording | None = None, **options: Any) -> Iterator[Stage]:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", metavar="PROVIDER:NAME", help="default: a labelled recording")
    name = parser.parse_args().model
    model = init_chat_model(name) if name else None
    times = [datetime.now(UTC)]
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(
            Path(folder, "example.db"), model=model, clock=lambda: times[-1], **options
        ) as memory,
    ):
        yield Stage(memory, model or recording or Recording(script={}), Path(folder), times)
