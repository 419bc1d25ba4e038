import json

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from langmem_ext import Usage
from tests.helpers import ANA, FakeModel, finish, python, user

USED = {"input_tokens": 700, "output_tokens": 9, "total_tokens": 709}
WATCHED = """
import json, sys
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from langchain_core.runnables import RunnableLambda
from langmem_ext import ContextNode, Memory

spans, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(tracing)
metrics.set_meter_provider(MeterProvider([reader]))
with Memory(":memory:", extractor=lambda turn: []) as memory:
    view = memory.tenant("quokka")
    view.user("quokka").observe([("user", "I keep a quokka.")], thread_id="quokka")
    for n in range(40):
        view.user("quokka").remember(f"Quokka {n} eats leaf number {n} at noon", pinned=True)
    memory.flush()
    node = ContextNode(view, budget=300, docs=RunnableLambda(lambda query: {}[query]))
    node.assemble("What does my quokka eat?", user_id="quokka")
    found = json.loads(reader.get_metrics_data().to_json())
print(json.dumps([[json.loads(s.to_json()) for s in spans.get_finished_spans()], found]))
"""


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.metadata = []

    def on_chat_model_start(self, serialized, messages, *, metadata=None, **kwargs):
        self.metadata.append(metadata)


def test_background_calls_say_whose_they_are_and_are_counted(open_memory, clock):
    listener = Listener()
    model = FakeModel(
        otherwise=lambda _: AIMessage('{"memories": []}', usage_metadata=USED), callbacks=[listener]
    )
    memory = open_memory(model=model)
    acme = memory.tenant("acme")
    acme.user(ANA, scope="hr").observe([user("I live in Cork.")], thread_id="T-1")
    memory.flush()
    clock.advance(days=3)
    acme.user("bo").observe([user("I live in Oslo.")], thread_id="T-2")
    memory.flush()

    whose = {"user_id": ANA, "thread_id": "T-1", "tenant_id": "acme", "memory_scope": "hr"}
    assert whose.items() <= listener.metadata[0].items()
    assert acme.usage() == Usage(calls=2, input_tokens=1400, output_tokens=18)
    assert acme.usage(user_id=ANA).calls == acme.usage(since=clock.now).calls == 1
    assert memory.usage().calls == memory.tenant("globex").usage().calls == 0


def test_a_host_with_an_exporter_gets_spans_and_metrics_that_hold_no_text():
    printed = finish(python(WATCHED))

    spans, found = json.loads(printed)
    (scope,) = found["resource_metrics"][0]["scope_metrics"]
    assert {f"langmem_ext.{name}" for name in ("assemble", "recall", "job")} <= {
        span["name"] for span in spans
    }
    assert {metric["name"].removeprefix("langmem_ext.") for metric in scope["metrics"]} >= {
        "assemble.duration",
        "recall.duration",
        "prompt.tokens",
        "sections.dropped",
        "items.dropped",
        "queue.depth",
        "queue.age",
    }
    assert "quokka" not in printed.lower()
    (timed,) = (m for m in scope["metrics"] if m["name"].endswith("assemble.duration"))
    assert sum(0 < bound < 1 for bound in timed["data"]["data_points"][0]["explicit_bounds"]) > 4
