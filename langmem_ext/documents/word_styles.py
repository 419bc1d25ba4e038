"""What a DOCX keeps apart from its text: which styles are headings, and how lists are numbered."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import ascii_lowercase

_LEVELS, _LABEL_CHARS = 9, 40
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


@dataclass(frozen=True)
class Look:
    """What a style, or a paragraph's own properties, say of a paragraph."""

    heading: int = 0
    list_id: str = ""
    depth: int = 0

    def with_property(self, name: str, value: str) -> "Look":
        if name == "numId":
            return replace(self, list_id=value)
        return replace(self, depth=_depth(value)) if name == "ilvl" else self


class Styles:
    """Reads `styles.xml`. A heading is known by its name, as its id is in Word's language."""

    def __init__(self) -> None:
        self.looks: dict[str, Look] = {}
        self._style = ""

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        value, look = attributes.get("val", ""), self.looks.get(self._style, Look())
        if name == "style":
            self._style = attributes.get("styleId", "")
        elif name == "name" and (level := re.fullmatch(r"[Hh]eading ([1-6])", value)):
            self.looks[self._style] = replace(look, heading=int(level[1]))
        else:
            self.looks[self._style] = look.with_property(name, value)


class Numbering:
    """Reads `numbering.xml`, and then gives each item of a list the label that Word shows."""

    def __init__(self) -> None:
        self._levels: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
        self._schemes: dict[str, str] = {}
        """By list. The lists of one scheme count on from one another, unless one restarts."""
        self._restarts: dict[tuple[str, int], int] = {}
        self._counts: dict[str, dict[int, int]] = {}
        self._scheme, self._list, self._depth = "", "", 0

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        value = attributes.get("val", "")
        if name == "abstractNum":
            self._scheme, self._list = attributes.get("abstractNumId", ""), ""
        elif name == "num":
            self._list = attributes.get("numId", "")
        elif name == "abstractNumId":
            self._schemes[self._list] = value
        elif name in ("lvl", "lvlOverride"):
            self._depth = _depth(attributes.get("ilvl", ""))
        elif name == "startOverride":
            self._restarts[self._list, self._depth] = _number(value)
        elif name in ("start", "numFmt", "lvlText") and not self._list:
            self._levels[self._scheme, self._depth][name] = value[:_LABEL_CHARS]

    def next_label(self, look: Look) -> str | None:
        """Count a paragraph, and return its label, or None if it is in no list."""
        if (scheme := self._schemes.get(look.list_id)) is None:
            return None
        counts, level = self._counts.get(scheme, {}), self._levels[scheme, look.depth]

        def count(depth: int) -> int:
            return counts.get(depth, _number(self._levels[scheme, depth].get("start", "1")))

        def shown(place: re.Match[str]) -> str:
            depth = int(place[1]) - 1
            return _spelled(count(depth), self._levels[scheme, depth].get("numFmt", ""))

        following = count(look.depth) + (look.depth in counts)
        counts = self._counts[scheme] = {d: n for d, n in counts.items() if d < look.depth}
        counts[look.depth] = self._restarts.pop((look.list_id, look.depth), following)
        if level.get("numFmt", "bullet") == "bullet":
            return "-"
        return re.sub(r"%([1-9])", shown, level.get("lvlText", ""))


def _spelled(number: int, form: str) -> str:
    text = str(number)
    if form.endswith("Letter") and 0 < number <= len(ascii_lowercase):
        text = ascii_lowercase[number - 1]
    elif form.endswith("Roman") and 0 < number < 40:
        text = "x" * (number // 10) + _ROMAN_UNITS[number % 10]
    return text.upper() if form.startswith("upper") else text


def _depth(value: str) -> int:
    return min(_number(value), _LEVELS - 1)


def _number(value: str) -> int:
    return int(value) if re.fullmatch(r"[0-9]{1,5}", value) else 0
