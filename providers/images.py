"""Images in calls: what a data URL holds, and the tokens that a model makes of one."""

import base64
import io
import math
import struct
from typing import NamedTuple

from ..records import Call, Image

HEAD = 2**18  # Characters of base64 that are searched for the image's dimensions.
USUAL, LARGE = (1024, 1024), (4096, 4096)  # What an image is taken for, if it is only a URL.


class Inline(NamedTuple):
    media_type: str
    data: str


class ImageTokens(NamedTuple):
    likely: int
    most: int


def inline(url: str) -> Inline | None:
    """None if the URL is an address. Only the provider ever fetches one."""
    if not url.startswith("data:"):
        return None
    head, _, data = url.partition(",")
    return Inline(head.removeprefix("data:").partition(";")[0], data)


def image_tokens(call: Call) -> ImageTokens:
    """For all the images of the call."""
    likely = most = 0
    for message in call.messages:
        for image in message.parts:
            if isinstance(image, Image):
                size = _dimensions(image)
                likely += _tokens(call.model, *size or USUAL).likely
                most += _tokens(call.model, *size or LARGE).most
    return ImageTokens(likely, most)


def _dimensions(image: Image) -> tuple[int, int] | None:
    import imagesize  # type: ignore[import-untyped]

    if not (held := inline(image.url[:HEAD])):
        return None
    try:
        head = base64.b64decode(held.data[: len(held.data) // 4 * 4])
        width, height = imagesize.get(io.BytesIO(head))
    except (ValueError, struct.error):
        return None
    return (width, height) if width > 0 and height > 0 else None


def _tokens(model: str, width: int, height: int) -> ImageTokens:
    """Models cut an image into squares. The bounds leave room for the older ones of a family."""

    def squares(side: int) -> int:
        return math.ceil(width / side) * math.ceil(height / side)

    if "claude" in model:
        return ImageTokens(min(squares(28), 4784), min(squares(28), 4784) + 200)
    if "gemini" in model:
        return ImageTokens(1120, 258 * max(squares(768), 16))
    if "gpt-4o-mini" in model:
        return ImageTokens(2833 + 5667 * min(squares(512), 6), 2833 + 5667 * 8)
    return ImageTokens(round(1.2 * squares(32)), max(3000, round(2.5 * squares(32))))
