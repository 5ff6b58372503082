"""Placeholders as other template languages write them, which must never reach a judge unfilled."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence

from .placeholders import INPUT, OUTPUT, PLACEHOLDER, REFERENCE, is_built_in, key_of

_NAME = r"[^\W\d]\w*"
_PATH = rf"\.?{_NAME}(?:\.\w+|\[[^\[\]{{}}\n]*\])*"

# Jinja's, Liquid's, Mustache's, Go's and ERB's statements and comments.
_STATEMENT = re.compile(
    r"\{%[^{}]*%\}|\{#[^{}]*#\}|<%[^<>]*%>|\{\{~?[#/^!>][^{}]*\}\}|"
    r"\{\{-? ?(?:if|range|with) [^{}]*\.\w[^{}]*\}\}|\{\{-? ?(?:else|end) ?-?\}\}"
)
_DOUBLED = re.compile(r"\{\{([^{}]*)\}\}")
_JSON = re.compile(r"""\s*(?:["'][^"']*["']|\w+)\s*:|\W*\Z""")
_OPERATOR = re.compile(r"\w[(\[]|\.[^\W\d]|[|~]|\A[-&$]")
# Python's format specifications, and paths, filters or spaces within single braces.
_SINGLE = re.compile(
    rf"(\\[a-z]+|[{{^_])?\{{\s*({_PATH})(?:![rsa]|:[<>^]?[\d,.]*[sdfg%]?|\s*\|[^{{}}\n]*?)?\s*\}}"
)
# The shell's and Python's older forms. A second $ closes a formula.
_SIGIL = re.compile(rf"\$({_NAME})\b(?![^$\n]{{0,20}}\$(?!\w))|%\(({_NAME})\)[sdr]")
# Such as <<input>>, [[input]] and __INPUT__.
_MARKED = re.compile(r"(?:<<|\[\[|__|[%@]) ?([^\W\d_]+(?:_[^\W_]+)*) ?(?:>>|\]\]|__|[%@])")

IsName = Callable[[str], bool]


@functools.lru_cache(256)
def first_in(text: str, fields: frozenset[str], is_template: bool) -> str | None:
    """The first that this text holds. `fields` are the keys of the case's other fields.

    A rubric may well speak of such syntax, so there it counts only if it names a part or a field.
    """

    def is_known(name: str) -> bool:
        return is_built_in(name) or key_of(name) in fields

    def is_filled(match: re.Match[str]) -> bool:
        return is_known(match[1] or match[3] or "")

    rest = PLACEHOLDER.sub(lambda match: " " if is_filled(match) else match[0], text)
    found = next(expressions(rest, is_known), None)
    if found or not is_template:
        return found
    filled = list(filter(is_filled, PLACEHOLDER.finditer(text)))
    return next(_in_a_template(rest, filled, is_known), None)


def _in_a_template(rest: str, filled: Sequence[re.Match[str]], is_known: IsName) -> Iterator[str]:
    """`rest` is the template without the placeholders that are `filled`."""
    yield from (match[0] for match in _STATEMENT.finditer(rest))
    yield from (match[0] for match in _SIGIL.finditer(rest) if is_known(match[1] or match[2]))

    # "Reply with [[answer]]" is no placeholder, where the template has one for the answer.
    placed = {_part(match[1] or match[3]) for match in filled}
    for match in _MARKED.finditer(rest):
        if is_built_in(match[1]) and _part(match[1]) not in placed:
            yield match[0]

    # Where all placeholders have doubled braces, so has nothing else but JSON. A plain name that
    # the case lacks gets a better error as it is filled.
    if filled and all(match[1] for match in filled):
        for match in _DOUBLED.finditer(rest):
            if not (_JSON.match(match[1]) or re.fullmatch(r"\s*[\w.]+\s*", match[1])):
                yield match[0]


def _part(name: str) -> str:
    """One name for the placeholders that show the same part of a case."""
    key = key_of(name)
    return next((names[0] for names in (INPUT, OUTPUT, REFERENCE) if key.startswith(names)), key)


def expressions(text: str, is_known: IsName) -> Iterator[str]:
    """Those in braces or tags that do more with a known name than stand for its value."""
    for match in _STATEMENT.finditer(text):
        if _mentions(match[0], is_known):
            yield match[0]
    for match in _DOUBLED.finditer(text):
        computes = _OPERATOR.search(match[1]) and not _JSON.match(match[1])
        if computes and _mentions(match[1], is_known):
            yield match[0]
    for match in _SINGLE.finditer(text):
        is_formula = match[1]
        if not is_formula and _mentions(re.split(r"[.\[]", match[2].lstrip("."))[0], is_known):
            yield match[0]


def _mentions(expression: str, is_known: IsName) -> bool:
    return any(map(is_known, re.findall(_NAME, expression)))
