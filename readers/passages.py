"""Retrieved passages, from the objects and the joined texts that other tools keep them in."""

import functools
import itertools
import re
from collections.abc import Mapping
from typing import Any

from .canonical import canonical_text
from .values import as_text, builtin, is_blank, simple

_TEXT = ("text", "page_content", "content", "context", "passage", "passage_text", "body")
_ABOUT_THE_SEARCH = re.compile(
    r"(doc(ument)?|chunk|node|passage|p|u?u)?(id|idx|index)|\w*(score|distance|similarity)|rank|"
    r"source|ur[li]|path|file(name|path)?|page(number)?|type|meta(data)?|embedding|vector|"
    r"is(selected|relevant|supporting|gold)|hasanswer|label|relevance"
)
_ENDS_A_SENTENCE = re.compile(r"""[.!?。！？]["'”’)]?\Z""")
_BRACKETS = ("()", "[]", "{}")


def passage_of(item: Any) -> str:
    """An object gives its title, its text, and its other keys unless they describe the search."""
    if isinstance(item, str):
        return as_text(item)
    text_key = None
    if isinstance(item, Mapping):
        text_key = next((key for key in _TEXT if item.get(key) is not None), None)
    if text_key is None or not isinstance(text := item[text_key], str):
        return canonical_text(item)
    lines = [canonical_text(item["title"])] if item.get("title") else []
    lines.append(as_text(text))
    for key in _other_keys(tuple(item), text_key):
        if not (is_blank(value := item[key]) or builtin(value) in (text, [], {})):
            lines.append(f"{as_text(key)}: {canonical_text(value)}")
    return "\n".join(lines)


@functools.lru_cache(256)
def _other_keys(keys: tuple[Any, ...], text_key: str) -> list[Any]:
    """Those that are shown below the text, in a fixed order."""
    others = sorted((key for key in keys if key not in (text_key, "title")), key=str)
    return [key for key in others if not _ABOUT_THE_SEARCH.fullmatch(simple(key))]


def split_at_bars(text: str) -> list[str]:
    """The passages that deepeval joined with `|`, or the whole text if any bar may be its own.

    A wrong split cuts a table or a formula to pieces, while a text left whole loses nothing.
    """
    pieces = text.split("|")
    if not all(map(_stands_alone, pieces)) or _has_table(text):
        return [text]
    if any(map(_ENDS_A_SENTENCE.search, pieces)):  # In prose, "on|off" is part of its sentence.
        for before, after in itertools.pairwise(pieces):
            if not (_ENDS_A_SENTENCE.search(before) or after[0].isupper()):
                return [text]
    return pieces


def _stands_alone(piece: str) -> bool:
    """Bars with spaces around them, or inside brackets or code, join no passages."""
    closed = all(piece.count(left) == piece.count(right) for left, right in map(tuple, _BRACKETS))
    return bool(piece) and piece == piece.strip() and closed and piece.count("`") % 2 == 0


def _has_table(text: str) -> bool:
    bars = (line.count("|") for line in text.splitlines())
    return any(above == below > 0 for above, below in itertools.pairwise(bars))
