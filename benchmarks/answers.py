"""Answer accuracy with memory on and off: `python -m benchmarks.answers --model provider:name`.

The judge is a model too, so the figures are model-labelled and only as good as it is.
"""

import argparse
import random
from collections import defaultdict

from langchain.chat_models import init_chat_model

from benchmarks import corpus, datasets, report
from langmem_ext import ContextNode

SYSTEM = "Answer the question in a few words. If you cannot tell, say so."
JUDGE = (
    "Question: {question}\nRight answer: {answer}\nGiven answer: {reply}\n"
    "Does the given answer agree with the right one? Reply with yes or no."
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--judge", help="default: the same model")
    parser.add_argument("--data", choices=["locomo", "longmemeval"], default="locomo")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--budget", type=int, default=2000)
    options = parser.parse_args()
    model, judge = (
        init_chat_model(name) for name in (options.model, options.judge or options.model)
    )
    right = defaultdict(list)
    with corpus.open_memory() as memory:
        node = ContextNode(memory, budget=options.budget, system=SYSTEM)
        loaded = corpus.load(memory, getattr(datasets, options.data)())
        asked = [(h.id, q) for h, _ in loaded for q in h.questions]
        for user_id, question in random.Random(0).sample(asked, min(options.questions, len(asked))):
            prompt = node.assemble([("user", question.text)], user_id=user_id, now=question.now)
            bare = [("system", SYSTEM), ("user", question.text)]
            for name, messages in (("memory on", prompt.messages), ("memory off", bare)):
                case = JUDGE.format(
                    question=question.text,
                    answer=question.answer,
                    reply=model.invoke(messages).text,
                )
                right[name].append(judge.invoke(case).text.strip().lower().startswith("yes"))
    report.table({f"{options.model}, judged right": right})


if __name__ == "__main__":
    main()
