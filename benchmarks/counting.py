"""The estimate of tokens against tiktoken's count: `python -m benchmarks.counting`."""

from itertools import islice

import numpy as np
import tiktoken

from benchmarks import datasets, report
from langmem_ext.reader.reader import Reader
from langmem_ext.text.estimate import estimate


def main() -> None:
    def said(histories) -> list[str]:
        return [m["content"] for h in histories for chat in h.chats for m in chat.messages]

    tau = [message for run in datasets.tau_bench()[0] for message in run[1:]]
    sets = {
        "LoCoMo": said(datasets.locomo()),
        "LongMemEval": said(islice(datasets.longmemeval(), 20, 40)),
        "tau-bench, chat": [m["content"] for m in tau if m["role"] != "tool"],
        "tau-bench, JSON results": [m["content"] for m in tau if m["role"] == "tool"],
    }
    encoding, pieces, rows = tiktoken.get_encoding("o200k_base"), Reader().vocabulary(), {}
    for name, texts in sets.items():
        exact = np.array([len(encoding.encode(t, disallowed_special=())) for t in texts if t])
        guessed = np.array([estimate(text, pieces) for text in texts if text])
        rows[name] = {
            "messages": len(exact),
            "in all": float(guessed.sum() / exact.sum()),
            "lowest": float((guessed / exact).min()),
            "95th percentile": float(np.quantile(guessed / exact, 0.95)),
            "undercounted": int((guessed < exact).sum()),
        }
    report.table(rows)


if __name__ == "__main__":
    main()
