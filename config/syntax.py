"""Names with arguments, as options give layers, judges and providers: `cap(200, tone="dry")`."""

import ast
import re
from typing import Any, NamedTuple

from ..records import UsageError

_CALL = re.compile(r"([^(]*?)\s*\((.*)\)", re.DOTALL)
_KEYWORD = re.compile(r"([^\W\d]\w*)\s*=\s*(.*)", re.DOTALL)
_NESTING = r"""(?<!\w)(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[()\[\]{}]"""
DEEPEST = 8
PANELS = ("jury", "majority", "cascade")
"""The judges that are made of judges, as in `jury(A,B,C)`."""


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    keywords: dict[str, Any]


def split(text: str, separator: str) -> list[str]:
    """The parts between the separators that stand outside all brackets and quotes."""
    parts, start, depth = [], 0, 0
    for mark in re.finditer(f"{_NESTING}|{re.escape(separator)}", text):
        if mark[0] == separator and not depth:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        elif mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
        if not 0 <= depth <= DEEPEST:
            break
    if depth:
        raise UsageError(
            f"Cannot read {text!r}: its brackets do not match, or are more than {DEEPEST} deep."
        )
    return [*parts, text[start:].strip()]


def parse_call(text: str) -> tuple[str, Arguments | None]:
    """A name and its arguments, as in `cap(200, tone="dry")`. Nothing in them is run.

    A value is a Python literal, true or false. Any other is taken as text.
    """
    if not (call := _CALL.fullmatch(text)):
        return text, None
    positional, keywords = [], {}
    for part in filter(None, split(call[2], ",")):
        if not (keyword := _KEYWORD.fullmatch(part)):
            positional.append(_literal(part))
        elif keyword[1] in keywords:
            raise UsageError(f"{text} gives {keyword[1]} twice.")
        else:
            keywords[keyword[1]] = _literal(keyword[2])
    return call[1], Arguments(tuple(positional), keywords)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return {"true": True, "false": False}.get(text, text)
