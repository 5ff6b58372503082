"""Conditions as users write them: `score>=7` for --keep, and `accuracy>=0.9` for --require."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..records import UsageError

INEQUALITIES: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt,
}  # fmt: skip
QUESTION_PREFIX = re.compile(r"^(?:scores|choices)\.")
_COMPARISON = re.compile(r"\s*(\S.*?)\s*(>=|<=|!=|==?|>|<)\s*([^<>=!]*[^<>=!\s])\s*", re.DOTALL)
_SIGN = re.compile("[<>=]")
_AND = re.compile(r"\s+and\s+|\s*&&\s*")
_LIMIT = re.compile(r"(-?(?:\d+\.?\d*|\.\d+))(%?)")
_ENDS = {"low": 0, "high": 1}


class Comparison(NamedTuple):
    """`text` taken apart, as a name, a sign and a value. After = or != there may be several."""

    text: str
    name: str
    sign: str
    values: tuple[str, ...]


def _parse(text: str) -> tuple[str, str, str] | None:
    """The name, the sign and the value, or None if the text is no comparison."""
    found = _COMPARISON.fullmatch(text)
    return (found[1], found[2], found[3]) if found else None


def parse_keep(texts: Sequence[str]) -> list[Comparison]:
    """Each text of --keep is one condition, or several joined by `and`."""
    if not texts:
        raise UsageError("Say which rows to keep, as in --keep 'score>=7'.")
    comparisons: list[Comparison] = []
    for text in texts:
        pieces = _AND.split(text)
        if not all(map(_parse, pieces)):  # A criterion may have "and" in its text.
            pieces = [text]
        comparisons += map(_keep_condition, pieces)
    return comparisons


def _keep_condition(text: str) -> Comparison:
    name, sign, value = _parse(text) or ("", "", "")
    # Only the text of a criterion may hold a sign.
    if not name or (_SIGN.search(name) and not QUESTION_PREFIX.match(name)):
        raise UsageError(
            f"--keep takes a name, a sign and a value, in quotes, such as 'score>=7' or "
            f"'choice=correct,partial', not {text!r}. Repeat it for conditions that must all hold."
        )
    values = [value] if sign in INEQUALITIES else value.split(",")
    return Comparison(text, name, sign, tuple(one.strip(" '\"") for one in values))


def _figure(within: Any, path: str) -> Any:
    """Follow the dots of `path`, which may also stand inside a name, such as a model's."""
    if isinstance(within, list):
        return within[_ENDS[path]] if path in _ENDS and len(within) == 2 else None
    if not isinstance(within, dict):
        return None
    if path in within:
        return within[path]
    for key in within:
        if path.startswith(f"{key}."):
            for inner in (within[key], within.get(f"{key}_ci")):
                if (found := _figure(inner, path[len(key) + 1 :])) is not None:
                    return found
    return None


class Requirement(NamedTuple):
    """A threshold on a figure. Dots in `figure` lead into a breakdown or to an interval's end."""

    figure: str
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        figure, sign, value = _parse(text) or ("", "", "")
        limit = _LIMIT.fullmatch(value)
        if not limit or sign not in INEQUALITIES or _SIGN.search(figure):
            raise UsageError(
                f"--require takes a figure, one of >= <= > <, and a number, such as "
                f"'accuracy>=0.9' or 'win_rate.low>0.5', not {text!r}. Quote it in a shell."
            )
        return cls(figure, sign, float(limit[1]) / (100 if limit[2] else 1))

    def unmet(self, row: dict[str, Any]) -> str | None:
        """Why the row fails this gate, if it does. An absent figure fails."""
        value, wanted = _figure(row, self.figure), f"{self.sign} {self.limit:g}"
        if not isinstance(value, int | float):
            return f"there is no {self.figure}, which must be {wanted}"
        # A mean of tenths can fall one bit short of the limit that it equals.
        if INEQUALITIES[self.sign](round(value, 12), round(self.limit, 12)):
            return None
        return f"{self.figure} is {value:.6g}, and must be {wanted}"
