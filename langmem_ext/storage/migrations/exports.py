"""Reading a record that an earlier format exported."""

from typing import Any

_SINCE_2 = {"shown": (), "withdrawn": False, "copy_of": None, "said_at": None, "utc_offset": None}


def upgraded(line: dict[str, Any]) -> dict[str, Any]:
    return {"due_at": None, "scope": None, **line, "internal": _SINCE_2 | line["internal"]}
