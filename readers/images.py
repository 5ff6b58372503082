"""Images become data URLs, so that a call is keyed by what it shows. A web address stays one."""

import base64
import contextlib
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..records import Image, Text
from .bookkeeping import Keys
from .limits import LARGEST_IMAGE, RowError, cannot_show

_FORMATS = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
_IN_BASE64 = ("iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR")
_ADDRESS = re.compile(r"(?:https?|gs)://", re.IGNORECASE)
_FILE_NAME = re.compile(r"[^\n]{1,1000}\.(?:png|jpe?g|gif|webp)(?:\?\S*)?", re.IGNORECASE)
_DATA_URL = re.compile(r"data:(?:image/|audio/|video/|application/pdf)[^,\s]*;base64,[\w+/=\s-]+")
IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
_HOLDERS = (
    "image_url", "image", "source", "inline_data", "file_data", "bytes", "data", "base64", "url",
    "file_uri", "path", "src", "value",
)  # fmt: skip
_TOO_LARGE = f"the image is larger than the limit of {LARGEST_IMAGE >> 20} MB. Scale it down."


class Origin(NamedTuple):
    """Where a row comes from, as far as that decides how its values are read.

    `folder` is the only place that images are read from, and with None no path is followed. In
    `cells` every value is text. A row `with_images` has a field of them, to which its messages may
    refer. `attachments` are what an Inspect log keeps apart from its messages. While a row's
    outputs or its reference are read, `instruction` is its input.

    The rest is what the run's options say. `ignored` has the keys of --ignore-keys, in snake case.
    With `trajectories`, every turn is judged, so a conversation may end with the user's.
    """

    folder: Path | None = None
    cells: bool = False
    with_images: bool = False
    attachments: Mapping[str, Any] = {}
    instruction: Text = ""
    ignored: frozenset[str] = frozenset()
    keep_thinking: bool = False
    trajectories: bool = False


def looks_like_image(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(looks_like_image(value.get(key)) for key in ("bytes", "path", "url", "src"))
    if isinstance(value, str):
        return value.startswith(("data:image/", *_IN_BASE64)) or bool(_FILE_NAME.fullmatch(value))
    return bool(_FORMATS.match(value)) if isinstance(value, bytes) else _is_pillow(value)


def is_placeholder(part: Mapping[Any, Any]) -> bool:
    """Hugging Face's chat format marks an image's place, and keeps the image in another field."""
    return Keys(part).peek(*_HOLDERS, "file_id") is None


def is_data_url(text: str) -> bool:
    """Whether all of this text is an image, or other media, in base64."""
    return _DATA_URL.fullmatch(text) is not None


def image_in_text(text: str) -> Image | None:
    """The image, if all of this text is the data URL of one that a judge can be shown."""
    if is_data_url(text):
        with contextlib.suppress(RowError):
            return image_of(text, Origin())
    return None


def image_of(value: Any, origin: Origin) -> Image:
    """From a URL, a path, base64 or bytes, or any provider's or Hugging Face's object for one."""
    detail: str | None = None
    if isinstance(value, Image):
        value, detail = value.url, value.detail
    while isinstance(value, Mapping):
        keys = Keys(value, origin.ignored)
        kind = keys.peek("media_type", "mime_type")
        if kind and not str(kind).startswith("image/"):
            raise cannot_show(kind)
        if value.get("file_id"):
            raise RowError("the image is a provider's file_id. Give its URL, path or content.")
        detail = value["detail"] if isinstance(value.get("detail"), str) else detail
        value = keys.take(*_HOLDERS)
        if value is not None:
            keys.refuse_rest("image")
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        value = value.strip()
        if value.startswith("attachment://"):
            value = str(origin.attachments.get(value.removeprefix("attachment://"), value))
        if _ADDRESS.match(value):
            return Image(value, detail)
        encoded = value.startswith(("data:", *_IN_BASE64))
        value = _decoded(value) if encoded else _read(value, origin.folder)
    elif _is_pillow(value):
        value.convert("RGBA").save(saved := io.BytesIO(), "PNG")
        value = saved.getvalue()
    if not isinstance(value, bytes):
        raise RowError("an image must be a path, a URL, a data URL or bytes.")
    return Image(_data_url(value), detail)


def _is_pillow(value: Any) -> bool:
    return hasattr(value, "getpixel")


def _data_url(content: bytes) -> str:
    if len(content) > LARGEST_IMAGE:
        raise RowError(_TOO_LARGE)
    if not (found := _FORMATS.match(content)):
        raise RowError("this is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    return f"data:image/{found.lastgroup};base64,{base64.b64encode(content).decode()}"


def _decoded(text: str) -> bytes:
    header, _, encoded = text.rpartition(",")
    if header.startswith(("data:audio", "data:video", "data:application/pdf")):
        raise cannot_show(header.removeprefix("data:").partition(";")[0][:40])
    try:
        # Google's SDK writes the URL-safe alphabet.
        return base64.b64decode("".join(encoded.split()), altchars="-_", validate=True)
    except ValueError:
        raise RowError("the image is not valid base64. Is it cut off?") from None


def _read(name: str, folder: Path | None) -> bytes:
    shown = repr(name[:80])
    if folder is None:
        raise RowError(f"{shown} is a path, and no file is read here. Send it as a data URL.")
    try:
        # Links are followed first, so that none can lead out of the folder.
        path = Path(os.path.realpath(folder / name.removeprefix("file://").replace("\\", "/")))
        if not path.is_relative_to(folder):
            raise RowError(f"{shown} is outside the input's folder, {folder}. Copy it there.")
        if not path.is_file():
            raise RowError(f"there is no file {shown} in the input's folder, {folder}.")
        with path.open("rb") as file:
            return file.read(LARGEST_IMAGE + 1)
    except (OSError, ValueError) as error:
        raise RowError(f"{shown} cannot be read: {getattr(error, 'strerror', error)}.") from None
