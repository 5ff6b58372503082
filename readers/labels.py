"""Labels: the known answer for a case, in the words and numbers that files use for it."""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..records import PASSES, Label, UsageError
from .limits import RowError
from .values import from_cell, is_blank, simple

_BLANKS = ("-", "na", "n/a", "#n/a", "nan", "<na>", "null", "none")
_TIES = ("tie", "tiebothbad", "draw", "equal")
_OUTPUT = re.compile(r"(?:output|response|answer|model)?(?:([1-9][0-9]?)|([a-z]))")
_COMPARISON = re.compile(r"\[*([ab]) ?(>>?|<<?|=) ?(?!\1)[ab]\]*")
_REMEDY = "Translate the labels with --map-labels, or leave them out with --field label=none."


class Shifted(RowError):
    """A number below 1 names an output, so the file's other numbers may not mean what they seem."""


class Labelling(NamedTuple):
    """`translation` is --map-labels. `categories` are all that the judge may be asked for."""

    translation: Mapping[str, str] = {}
    categories: tuple[str, ...] = ()

    def label(self, value: Any, count: int, models: tuple[str, ...] = ()) -> Any:
        """The number of the best of `count` outputs or "tie", a score or a category, or None."""
        if is_blank(value):
            return None
        text = _spelling(value)
        if text in self.translation:
            text = self.translation[text]
        elif self.translation and count > 1 and is_number(text):
            raise RowError(f"label is {text}, which --map-labels leaves out. Add it.")
        return _winner(text, count, models) if count > 1 else _rating(text, self.categories)

    def labels(
        self, value: Any, count: int, models: tuple[str, ...] = (), criterion: str | None = None
    ) -> list[Label]:
        """Raters' answers: a list, one for each criterion, or labels as results hold them."""
        if isinstance(value, Mapping) and criterion is None:
            return [
                label
                for name, said in value.items()
                for label in self.labels(said, count, models, str(name))
            ]
        labels = []
        for rater, said in enumerate(value if isinstance(value, list | tuple) else [value], 1):
            said = said if isinstance(said, Mapping) and "value" in said else {"value": said}
            if (label := self.label(said["value"], count, models)) is not None:
                about, who = said.get("criterion") or criterion, str(said.get("rater", rater))
                random = said.get("random") is not False
                labels.append(Label(label, who, about and str(about), random))
        return labels


def parse_translation(given: Iterable[str] | Mapping[Any, Any]) -> dict[str, str]:
    """From --map-labels 0=1,1=2,2=tie. The last = divides, since A=B is a label."""
    if isinstance(given, Mapping):
        return {_spelling(old): _spelling(new) for old, new in given.items()}
    pairs = [pair.rpartition("=") for text in given for pair in text.split(",")]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise UsageError("--map-labels takes OLD=NEW, such as 0=1,1=2,2=tie or good=pass,bad=fail.")
    return {_spelling(old): _spelling(new) for old, _, new in pairs}


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def is_number(value: Any) -> bool:
    return type(value) is int or math.isfinite(_number(str(value)))


def is_shifted(value: Any) -> bool:
    """Whether a label, or one of several, is a number that no output has."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(RowError):
            value = from_cell(value)
    if isinstance(value, Mapping):
        return any(map(is_shifted, [value["value"]] if "value" in value else value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_shifted, value))
    return _number(str(value)) < 1


def _spelling(value: Any) -> str:
    """One spelling for a label, however a spreadsheet or pandas wrote it."""
    if type(value) is int:
        return str(value)
    text = str(value).strip().lower()
    number = _number(text)
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else text


@functools.lru_cache(1024)
def _winner(text: str, count: int, models: tuple[str, ...]) -> int | str | None:
    if text in _BLANKS:
        return None
    if _number(text) < 1:
        raise Shifted(
            f"label is {text!r}, but outputs count from 1. If the file counts from 0, use "
            "--map-labels 0=1,1=2,2=tie. If 0 is a tie, use --map-labels 0=tie,1=1,2=2."
        )
    if count == 2 and (compared := _COMPARISON.fullmatch(text)):
        if compared[2] == "=":
            return "tie"
        return 1 if (compared[1] == "a") == compared[2].startswith(">") else 2
    if simple(text) in _TIES:
        return "tie"
    if named := _OUTPUT.fullmatch(text if is_number(text) else simple(text)):
        number = int(named[1]) if named[1] else ord(named[2]) - ord("a") + 1
        if number <= count:
            return number
    authors = [number for number, model in enumerate(models, 1) if model.lower() == text]
    if len(authors) == 1:
        return authors[0]
    allowed = "1, 2, A, B" if count == 2 else f"a number from 1 to {count}, a letter"
    raise RowError(f"label is {text[:40]!r}. It must be {allowed}, a model or tie. {_REMEDY}")


@functools.lru_cache(1024)
def _rating(text: str, categories: tuple[str, ...]) -> float | str | None:
    for spelling in (_spelling,) if is_number(text) else (_spelling, simple):
        named = [name for name in categories if spelling(name) == spelling(text)]
        if len(named) == 1 and spelling(text):
            return named[0]
    if text in _BLANKS:
        return None
    if math.isfinite(number := _number(text)):
        return int(number) if number.is_integer() and abs(number) < 1e15 else number
    if text in PASSES:
        return PASSES[text]
    allowed = "a number, pass or fail, unless --scale names categories"
    allowed = f"one of {', '.join(categories)}" if categories else allowed
    raise RowError(f"label is {text[:40]!r}. For one output it must be {allowed}. {_REMEDY}")
