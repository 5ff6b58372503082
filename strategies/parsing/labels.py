"""Labels as people write them. Input files and review sheets are both read with these."""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal

from ...records import PASSES

_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "<na>", "null", "none")
_TIES = ("tie", "tiebothbad", "draw", "equal")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_OUTPUT = re.compile(r"(?:output|response|answer|model)?(?:([1-9][0-9]{0,2})|([a-z]{1,2}))")
_COMPARISON = re.compile(r"\[*([ab]) ?(>>?|<<?|=) ?(?!\1)[ab]\]*")
_JOINS = re.compile(r"(?<=\w)[ /.-]+(?=[^\W\d])|(?<=[^\W\d])[ /.-]+(?=\w)")


def as_typed(cell: str) -> str:
    """Without case, underscores or the apostrophe that keeps a spreadsheet from running it."""
    text = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type full-width digits.
    text = text.strip().removeprefix("'").replace("\N{MINUS SIGN}", "-")
    return " ".join(text.replace("_", " ").casefold().split())


def says_nothing(cell: str) -> bool:
    """Whether a cell is empty, or holds what people and programs write for a missing value."""
    return as_typed(cell) in _BLANKS


@functools.lru_cache(1024)
def number_in(cell: str) -> float:
    """The number, with a decimal point or comma. NaN if there is none, or it could be two."""
    text = as_typed(cell)
    if not _NUMBER.fullmatch(text) or _THOUSANDS_OR_DECIMAL.fullmatch(text):
        return math.nan
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else math.nan


def check_unambiguous(cell: str) -> None:
    """Raises `ValueError` for a number such as 1,000, whose meaning depends on the locale."""
    if _THOUSANDS_OR_DECIMAL.fullmatch(text := as_typed(cell)):
        whole, decimal = text.replace(",", ""), float(text.replace(",", "."))
        raise ValueError(
            f"{text!r} is ambiguous: its comma may separate thousands or decimals. Write {whole} "
            f"or {decimal:g}."
        )


def category_in(cell: str, names: Sequence[str]) -> str | None:
    """The one name that the cell spells, whatever its case and whatever joins its words."""
    if cell in names:
        return cell
    for spelling in (as_typed, number_in, _run_together):
        found = [name for name in names if spelling(name) == spelling(cell)]
        if len(found) == 1 and spelling(cell) != "":
            return found[0]
    return None


def pass_in(cell: str) -> int | None:
    """1 for a word such as pass or yes, and 0 for one such as fail."""
    return PASSES.get(_run_together(cell))


def _run_together(text: str) -> str:
    """A sign at either end stays, since the grade A- is not A+."""
    return _JOINS.sub("", as_typed(text).strip("\"'*[]().! "))


def letter(place: int) -> str:
    """A, B, C and so on from place 0, and after Z as a spreadsheet names its columns."""
    rounds, last = divmod(place, len(ascii_uppercase))
    return (letter(rounds - 1) if rounds else "") + ascii_uppercase[last]


def output_in(cell: str, count: int, *, numbered: bool) -> int | Literal["tie"] | None:
    """The place, from 1, of the one of `count` outputs that the cell names, or a tie.

    A number names one only if the outputs are `numbered`. A sheet shows them shuffled, under
    letters, so there it could mean the place in the sheet or the place in the input.
    """
    text = as_typed(cell)
    if count == 2 and (compared := _COMPARISON.fullmatch(text)):
        if compared[2] == "=":
            return "tie"
        return 1 if (compared[1] == "a") == compared[2].startswith(">") else 2
    number = number_in(text)
    word = re.sub(r"\W+", "", text) if math.isnan(number) else f"{number:g}"
    if word in _TIES:
        return "tie"
    if not (named := _OUTPUT.fullmatch(word)):
        return None
    if named[1]:
        return int(named[1]) if numbered and int(named[1]) <= count else None
    return next((at + 1 for at in range(count) if letter(at) == named[2].upper()), None)
