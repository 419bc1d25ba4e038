"""Images, files, sound and video, in whichever form a provider takes them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from langmem_ext.text.messages import is_a_screenshot

# Providers price media by pixels, pages or seconds. These are ceilings for ordinary inputs.
IMAGE_TOKENS = 1_600
LOW_DETAIL_IMAGE_TOKENS = 85
_CHARS_PER_TOKEN = 20
_IMAGES = frozenset({"image", "image_url", "input_image", "image_generation_call"})
_SCREENSHOTS = frozenset({"computer_call_output", "computer_screenshot"})
_OTHERS = frozenset(
    {"file", "input_file", "document", "audio", "input_audio", "audio_url"}
    | {"video", "video_url", "media"}
)
_DATA = re.compile(r"data:[^,]{0,100},|[A-Za-z0-9+/_-]{200}")
BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptV"
    "AAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
"""One white pixel, for a result that has to be an image."""


def tokens(block: object) -> int | None:
    """What a block of media costs. None if it is something else."""
    if not isinstance(block, Mapping):
        return None
    if block.get("type") == "non_standard":
        return tokens(block.get("value"))
    if _is_an_image(block):
        details = block.get("image_url")
        low = (details if isinstance(details, Mapping) else block).get("detail") == "low"
        return LOW_DETAIL_IMAGE_TOKENS if low else IMAGE_TOKENS
    source = block.get("source")
    is_text = isinstance(source, Mapping) and source.get("type") in ("text", "content")
    if _kind(block) not in _OTHERS or is_text or isinstance(block.get("text"), str):
        return None
    return IMAGE_TOKENS + sum(_sizes(block)) // _CHARS_PER_TOKEN


def left_out(message: BaseMessage) -> str:
    """What the model is told in place of a message's media, if it has any."""
    blocks = () if isinstance(message.content, str) else message.content
    found = [block for block in blocks if isinstance(block, Mapping) and tokens(block)]
    images = sum(map(_is_an_image, found)) + is_a_screenshot(message)
    counts = {"image": images, "file": max(len(found) - images, 0)}
    named = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    return f"[Left out here: {' and '.join(named)}.]" if named else ""


def has_a_generated_image(message: BaseMessage) -> bool:
    blocks = () if isinstance(message.content, str) else message.content
    return any(isinstance(b, Mapping) and str(b.get("id")).startswith("ig_") for b in blocks)


def _kind(block: Mapping[str, Any]) -> str:
    """Bedrock's own blocks have no type, and one key that names it."""
    return str(block.get("type") or next(iter(block), ""))


def _is_an_image(block: Mapping[str, Any]) -> bool:
    return _kind(block) in _IMAGES | _SCREENSHOTS or str(block.get("mime_type")).startswith(
        "image/"
    )


def _sizes(value: object) -> Iterator[int]:
    """In characters of base64. Anything that is not encoded data is counted as dearly as text."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _sizes(item)
    elif isinstance(value, bytes):
        yield len(value) * 4 // 3
    elif isinstance(value, str):
        yield len(value) * (1 if _DATA.match(value) else _CHARS_PER_TOKEN // 3)
