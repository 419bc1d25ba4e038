"""Project rules from files such as AGENTS.md, cut by section when they do not fit."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from langmem_ext.context.compaction.excerpts import relevance
from langmem_ext.context.counting import Meter
from langmem_ext.context.prompt import item
from langmem_ext.encoders.encoder import Encoder
from langmem_ext.errors import EncoderError, InputError
from langmem_ext.records import Fate, Item
from langmem_ext.support import inputs
from langmem_ext.support.arrays import Floats
from langmem_ext.text import textfiles
from langmem_ext.text.splitting import split

logger = logging.getLogger("langmem_ext")

_SECTION_CHARS = 900
_ENCODED_SECTIONS = 200


@dataclass(frozen=True)
class RulePart:
    file: str
    number: int
    heading: str
    body: str

    @property
    def text(self) -> str:
        return f"{self.heading}\n{self.body}".strip("\n")


class Rules:
    """Rules are the developer's own words, so unlike memories they join the system prompt."""

    def __init__(
        self, paths: Sequence[str | os.PathLike[str]] | str | os.PathLike[str], encoder: Encoder
    ) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        self._paths = [Path(path).expanduser().absolute() for path in listed]
        self._encoder = encoder
        self._files: dict[Path, tuple[bytes | None, list[RulePart]]] = {}
        self._vectors: dict[str, bytes] = {}

    def read(self) -> tuple[list[RulePart], list[Item]]:
        """The sections as the files are now, and an item for each file that cannot be read."""
        sections, problems = [], []
        for path in self._paths:
            known, found = self._files.get(path, (b"", []))
            try:
                data = textfiles.read_bytes(path, inputs.MAX_MESSAGE_CHARS)
                if data != known:
                    found = _sections(path.name, inputs.clean(textfiles.decode(data, str(path))))
                    self._files[path], self._vectors = (data, found), {}
                sections += found
            except InputError as error:
                if known is not None:
                    logger.warning("Going on without these rules: %s", error)
                self._files[path] = (None, [])
                problems.append(item("rules", path.name, "dropped", "the file cannot be read"))
        return sections, problems

    def fit(
        self, sections: Sequence[RulePart], query: str, room: int, meter: Meter
    ) -> tuple[str, list[Item]]:
        kept = list(sections)
        if meter.text(render(kept)) > room:
            kept, left = (
                [],
                room - meter.text(render([RulePart(s.file, 0, "", "") for s in sections])),
            )
            for section in self._by_relevance(sections, query):
                if (cost := meter.text(section.text) + 1) <= left:
                    kept.append(section)
                    left -= cost
            kept.sort(key=sections.index)
        items = []
        for file in dict.fromkeys(section.file for section in sections):
            mine, total = [s for s in kept if s.file == file], sum(s.file == file for s in sections)
            outcome: Fate = "kept" if len(mine) == total else "cut" if mine else "dropped"
            too_big = f"too big: {len(mine)} of {total} sections kept, by relevance"
            why = "fits" if outcome == "kept" else too_big
            items.append(item("rules", file, outcome, why, meter.text(render(mine))))
        return render(kept), items

    def _by_relevance(self, sections: Sequence[RulePart], query: str) -> list[RulePart]:
        texts = [section.text for section in sections]
        scores = relevance(texts, query)
        shortlist = sorted(range(len(texts)), key=lambda i: -scores[i])[:_ENCODED_SECTIONS]
        try:
            compare = partial(self._cosines, [texts[i] for i in shortlist], query)
            cosines = self._encoder.impatient().promptly(compare)
            for i, cosine in zip(shortlist, self._encoder.rescale(cosines).tolist(), strict=True):
                scores[i] += 2 * cosine
        except EncoderError as error:
            logger.warning("Choosing rules by keyword alone. %s", error)
        # People put the rules that always hold at the top.
        order = sorted(range(len(texts)), key=lambda i: -scores[i] - 0.3 / (1 + sections[i].number))
        return [sections[i] for i in order]

    def _cosines(self, texts: Sequence[str], query: str) -> Floats:
        """The vectors are kept even if the turn has stopped waiting for them."""
        vectors = self._vectors
        if new := [text for text in texts if text not in vectors]:
            vectors.update(zip(new, (e.vector for e in self._encoder.passages(new)), strict=True))
        return self._encoder.query(query[:1_000]).cosines([vectors[text] for text in texts])


def render(sections: Sequence[RulePart]) -> str:
    parts = []
    for file in dict.fromkeys(section.file for section in sections):
        texts, heading = [], None
        for section in (s for s in sections if s.file == file):
            texts.append(section.body if section.heading == heading else section.text)
            heading = section.heading
        parts.append("\n\n".join([f"Project rules from {file}:", *filter(None, texts)]))
    return "\n\n".join(parts)


def _sections(file: str, text: str) -> list[RulePart]:
    parts = [
        (heading, body[start:stop])
        for _, heading, body in textfiles.markdown_sections(text)
        if heading or body.strip()
        for start, stop in split(body, _SECTION_CHARS) or [(0, 0)]
    ]
    return [RulePart(file, number, *part) for number, part in enumerate(parts)]
