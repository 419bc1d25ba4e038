"""How often the no-model rules pin, and the masks fire: `python -m benchmarks.pinning [--show]`."""

import sys

from benchmarks import datasets
from langmem_ext.text.english.standing import standing_statements
from langmem_ext.text.secrets.masker import MASK, mask


def user_turns() -> dict[str, list[str]]:
    def said(messages) -> list[str]:
        return sorted({m["content"] for m in messages if m["role"] == "user"})

    def of(histories) -> list[str]:
        return said(m for history in histories for chat in history.chats for m in chat.messages)

    return {
        "LoCoMo": of(datasets.locomo()),
        "LongMemEval": of(datasets.longmemeval()),
        "tau-bench": said(m for transcript in datasets.tau_bench()[0] for m in transcript),
    }


def main() -> None:
    for name, turns in user_turns().items():
        pinned = [found for turn in turns if (found := standing_statements(turn))]
        masked = [text for turn in turns if MASK in (text := mask(turn))]
        print(
            f"{name}: of {len(turns):,} distinct user turns, {len(pinned)} pin "
            f"({len(pinned) / len(turns):.2%}) and {len(masked)} have something masked"
        )
        if "--show" in sys.argv:
            for proposal in (proposal for found in pinned for proposal in found):
                print(f"    {proposal.kind}: {proposal.text}")
            for text in masked:
                print(f"    masked: {text[max(text.index(MASK) - 50, 0) :][:80]!r}")


if __name__ == "__main__":
    main()
