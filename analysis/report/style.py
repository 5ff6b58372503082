"""How an output looks, apart from what it says: its length and its markdown."""

import re
from collections.abc import Sequence

import numpy as np

from ...records import UsageError, final
from ..judgment import Judgment
from ..stats.intervals import Array

_CODE = re.compile(r"```[^`]*```")
_MARKDOWN = (
    re.compile(r"^#{1,6}\s", re.MULTILINE),
    re.compile(r"^[^\S\n]*(?:\d+\.|[-*+])\s", re.MULTILINE),
    re.compile(r"\*\*[^*\n]+\*\*|__[^_\n]+__"),
)
FEATURES = {"length": ("length",), "markdown": ("headers", "lists", "bold")}
"""What each value of --control counts."""


def markdown_counts(text: str) -> tuple[int, ...]:
    """The headers, list items and bold spans outside blocks of code."""
    prose = _CODE.sub("", text)
    return tuple(len(pattern.findall(prose)) for pattern in _MARKDOWN)


def styles(judgment: Judgment, control: Sequence[str]) -> list[tuple[int, ...]]:
    """The counts that `control` asks for, for each output."""
    result, outputs = judgment.result, [final(text) for text in judgment.outputs]
    if not result.lengths or ("markdown" in control and not outputs):
        raise UsageError(
            f"--control needs the outputs, and result {result.id!r} holds none. Run again without "
            "--no-texts: the cache pays for it."
        )
    counts: list[tuple[int, ...]] = [()] * len(result.lengths)
    if "length" in control:
        counts = [(length,) for length in result.lengths]
    if "markdown" in control:
        counts = [own + markdown_counts(text) for own, text in zip(counts, outputs, strict=True)]
    return counts


def contrast(first: Array, second: Array) -> Array:
    """How far the second output's counts exceed the first's, from -1 to 1."""
    return np.asarray((second - first) / np.maximum(first + second, 1), float)
