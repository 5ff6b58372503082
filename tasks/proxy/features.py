"""Turns cases into sparse features.

Words are hashed with numpy, a block of texts at a time. scikit-learn's HashingVectorizer does the
same one word at a time, which is too slow for a million rows.
"""

import functools
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from ...common.thinking import as_read
from ...records import Case, Text, ToolCall, ToolResult

BITS = 19
BLOCK = 1024  # Rows. A row's number and a column's fit in 31 bits together.
HEAD, TAIL, BODY, OF_INPUT = 400, 200, 2000, 200  # The characters that are read.

_SPACE, _LETTER, _SIGN = range(3)
_UNSPACED = range(0x3040, 0xA000)  # In Chinese and Japanese, each character counts as a word.
_LONGEST_WORD = 32
_MIX = np.uint32(2654435761)

Matrix: TypeAlias = sparse.csr_array


class Row(NamedTuple):
    """A case, with the values that the user named as further features."""

    case: Case
    hints: Sequence[Any] = ()


def plain(text: Text) -> str:
    if isinstance(text, str):
        return text.strip()
    pieces = []
    for message in text:
        pieces.append(message.content)
        for part in message.parts:
            if isinstance(part, ToolCall):
                pieces += part.name, part.arguments
            elif isinstance(part, ToolResult):
                pieces.append(part.content)
    return "\n".join(pieces).strip()


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


@functools.cache
def _character_kinds() -> NDArray[np.uint8]:
    def kind(code: int) -> int:
        if chr(code).isspace():
            return _SPACE
        return _LETTER if chr(code).isalnum() and code not in _UNSPACED else _SIGN

    return np.array([kind(code) for code in range(2**16)], np.uint8)


def _matrix(name: str, rows: Any, hashes: Any, count: int) -> Matrix:
    """A 1 for each hash in its row. The same hash under another `name` has another column."""
    columns = (np.asarray(hashes, np.uint32) ^ np.uint32(checksum(name))) * _MIX >> (32 - BITS)
    cells = np.sort(np.asarray(rows, np.int32) << BITS | columns.astype(np.int32))
    cells = cells[np.diff(cells, prepend=-1) > 0]  # Several times quicker than scipy's way.
    starts = np.searchsorted(cells >> BITS, np.arange(count + 1)).astype(np.int32)
    ones = np.ones(len(cells), np.float32)
    return Matrix((ones, cells & (2**BITS - 1), starts), shape=(count, 2**BITS))


def _words(name: str, texts: Iterable[str], pairs: bool = True) -> Matrix:
    """The words of each text, and its `pairs` of words, at unit length."""
    lowered = [f"{text.lower()} " for text in texts]
    codes = np.frombuffer("".join(lowered).encode("utf-32-le", "replace"), np.uint32)
    kinds = _character_kinds().take(codes, mode="clip")
    is_start = (kinds == _SIGN) | ((kinds == _LETTER) & (np.roll(kinds, 1) != _LETTER))
    starts = np.flatnonzero(is_start)
    spans = np.diff(starts, prepend=0, append=len(codes))
    place_in_word = np.arange(len(codes)) - np.repeat(np.append(0, starts), spans)
    powers = np.cumprod(np.full(_LONGEST_WORD, _MIX), dtype=np.uint32)
    terms = codes * powers.take(place_in_word, mode="clip") * (kinds != _SPACE)
    hashes = np.add.reduceat(terms, starts, dtype=np.uint32)
    rows = np.searchsorted(np.cumsum([len(text) for text in lowered]), starts, "right")
    if pairs:
        adjacent = np.flatnonzero(rows[1:] == rows[:-1])
        hashes = np.append(hashes, (hashes[adjacent] >> 3) * _MIX + hashes[adjacent + 1])
        rows = np.append(rows, rows[adjacent])
    return normalize(_matrix(name, rows, hashes, len(lowered)), copy=False)


def _names(name: str, values: Sequence[str]) -> Matrix:
    return _matrix(name, range(len(values)), [*map(checksum, values)], len(values))


def _steps(name: str, values: Any, edges: Any) -> Matrix:
    """A 1 for each edge that a value is above, so that a linear model can bend."""
    rows, steps = np.nonzero(np.asarray(values, float)[:, None] > edges)
    return _matrix(name, rows, steps, len(values))


def _likeness(words: Matrix, others: Matrix) -> Any:
    return (words * others).sum(axis=1)


def _rare_words(words: Matrix) -> Matrix:
    """Weighted by their inverse frequency in the block."""
    weighted, frequency = words.copy(), np.bincount(words.indices)[words.indices]
    weighted.data = (1 + np.log(words.shape[0] / frequency)).astype(np.float32)
    return normalize(weighted, copy=False)


def _among_peers(words: Matrix, lengths: Any, prompts: Sequence[str]) -> Matrix:
    """How each output compares with the others for its prompt. A poor one tends to stand out."""
    _, group, sizes = np.unique([*map(checksum, prompts)], return_inverse=True, return_counts=True)
    words, peers = _rare_words(words), sizes[group]
    members = Matrix((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
    # A word's weights in all of a prompt's outputs, less that in the output itself.
    alike = (words @ (members @ words).T)[np.arange(len(group)), group] - _likeness(words, words)

    def usual(values: Any) -> Any:
        return np.where(peers > 1, np.bincount(group, values)[group] / peers, np.nan)

    likeness = _steps("likeness", alike / (usual(alike) + 1e-9), np.linspace(0.3, 1.3, 11))
    return likeness + _steps("longer", lengths - usual(lengths), np.linspace(-1.5, 1, 11))


def _of_output(cases: Sequence[Case], place: int, prompts: Sequence[str]) -> tuple[Matrix, Matrix]:
    """The features of one output of each case, and its words alone."""
    texts = [plain(as_read(case.outputs[place], case.thought_opened)) for case in cases]
    models = [case.models[place] if place < len(case.models) else "" for case in cases]
    words = _words("body", (text[:BODY] for text in texts), pairs=False)
    sizes, half_octaves = np.array([*map(len, texts)]), 2 ** np.arange(0, 12, 0.5)
    shape = (
        _steps("characters", sizes / 32, half_octaves)
        + _steps("lines", [text.count("\n") + 1 for text in texts], half_octaves)
        + _steps("bold", [text.count("**") + 1 for text in texts], half_octaves)
        + _among_peers(words, np.log(sizes + 30), prompts)
    )
    head = _words("head", (text[:HEAD] for text in texts))
    tail = _words("tail", (text[-TAIL:] for text in texts))
    return 0.2 * shape + 0.7 * _names("model", models) + 0.7 * tail + head + words, words


def _overlap(name: str, words: Matrix, texts: Iterable[str]) -> Matrix:
    """How far each output has the words of another text, such as its reference."""
    others = _words("body", (text[:BODY] for text in texts), pairs=False)
    return 0.3 * _steps(name, _likeness(words, others), np.arange(0.01, 1, 0.07))


def _hint(number: int, values: Sequence[Any], edges: Any) -> Matrix:
    """A number counts by its rank. Anything else counts as a name, and by its words."""
    name, numbers = f"hint {number}", np.array([*map(as_number, values)])
    texts = [str(one) if math.isnan(as_number(one)) else "" for one in values]
    words = _words(f"{name} words", (text[:HEAD] for text in texts))
    return 0.7 * _steps(f"{name} rank", numbers, edges) + _names(name, texts) + 0.7 * words


def as_number(value: Any) -> float:
    """NaN unless it is a finite number, which in a CSV file is text."""
    try:
        return number if math.isfinite(number := float(value)) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def featurise(rows: Sequence[Row], hint_edges: Sequence[Any]) -> Matrix:
    """All cases have one output, or all two. A pair has the second's features less the first's."""
    cases = [row.case for row in rows]
    prompts = [plain(case.input) for case in cases]
    grounds = {
        "input": prompts,
        "reference": [plain(case.reference or "") for case in cases],
        "context": [" ".join(case.context) for case in cases],
    }
    matrix = 0.7 * _names("prompt", prompts)
    matrix += 0.5 * _words("input", (prompt[-OF_INPUT:] for prompt in prompts))
    signs, words = (1,) if len(cases[0].outputs) == 1 else (-1, 1), []
    for place, sign in enumerate(signs):
        own, own_words = _of_output(cases, place, prompts)
        for name, texts in grounds.items():
            if any(texts):
                own += _overlap(name, own_words, texts)
        matrix += sign * own
        words.append(own_words)
    if len(words) == 2:
        matrix += 0.3 * _steps("alike", _likeness(*words), np.arange(0.01, 1, 0.07))
    for number, edges in enumerate(hint_edges):
        matrix += _hint(number, [row.hints[number] for row in rows], edges)
    return matrix.astype(np.float32)
