"""The HTTP API's requests and responses, which also make its OpenAPI description."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from langmem_ext.records import Item, Kind, Triple
from langmem_ext.services.inspection.trials import BUDGET


class _Body(BaseModel, extra="forbid"):
    pass


class Observe(_Body):
    messages: list[dict[str, Any]] = Field(description="OpenAI-style messages")
    thread_id: str
    at: datetime | None = None
    timezone: str | None = None
    metadata: dict[str, Any] | None = None


class Assemble(_Body):
    messages: list[dict[str, Any]] = Field(description="OpenAI-style messages")
    budget: int = Field(4000, le=2_000_000)
    system: str = ""
    tools: list[dict[str, Any]] = []
    thread_id: str | None = None
    now: datetime | None = None
    timezone: str | None = None
    where: dict[str, Any] | None = None


class Recall(_Body):
    query: str
    k: int = Field(10, le=1_000)
    max_tokens: int | None = None
    kinds: list[Kind] | None = None
    where: dict[str, Any] | None = None
    as_of: datetime | None = None
    min_score: float = 0


class Remember(_Body):
    text: str
    kind: Kind = "fact"
    key: str | None = None
    at: datetime | None = None
    pinned: bool = False
    cues: list[str] = []
    triple: Triple | None = None
    ttl: float | None = Field(None, description="In seconds")
    metadata: dict[str, Any] | None = None


class Correct(_Body):
    text: str | None = None
    triple: Triple | tuple[()] | None = Field(None, description="An empty list removes it")
    pinned: bool | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> "Correct":
        if self.text is None and self.triple is None and self.pinned is None:
            raise ValueError("give text, triple or pinned")
        return self


class TrialMessage(_Body):
    message: str
    budget: int = Field(BUDGET, gt=0, le=2_000_000)


class Resolve(_Body):
    keep: str = Field(description='The id of the side that holds, or "both"')


class SetLabel(_Body):
    sentence: str
    aspect: Literal["kind", "topic", "voice", "other", "private"]
    value: str | None = Field(description="One of the reading's choices, or null for the reader's")


class SetLink(_Body):
    sentence: str
    other_id: str
    other_sentence: str
    kind: Literal["replaces", "closes", "repeats", "none"] | None = Field(
        description="What the later sentence does to the earlier, or null for the reader's guess"
    )


class Prompt(BaseModel):
    messages: list[dict[str, Any]] = Field(description="OpenAI-style, ready to send")
    tokens: int
    trace_id: str | None
    items: list[Item]


class Problem(BaseModel):
    error: str
