"""Conditions as users write them: `score>=7` for --keep, and `accuracy>=0.9` for --require."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..records import UsageError

INEQUALITIES: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt,
}  # fmt: skip
_COMPARISON = re.compile(r"\s*(\S.*?)\s*(>=|<=|!=|==?|>|<)\s*([^<>=!]*[^<>=!\s])\s*", re.DOTALL)
SIGN = re.compile("[<>=]")
_LIMIT = re.compile(r"(-?(?:\d+\.?\d*|\.\d+))(%?)")
_ENDS = {"low": 0, "high": 1}
_BESIDE = re.compile(r"_(?:ci|bounds)(?=\.|$)")


def parse_comparison(text: str) -> tuple[str, str, str]:
    """The name, the sign and the value. All are empty if the text is no comparison."""
    found = _COMPARISON.fullmatch(text)
    return (found[1], found[2], found[3]) if found else ("", "", "")


def figure_at(within: Any, path: str, suffix: str = "") -> Any:
    """Follow the dots of `path`, which may also stand inside a name, such as a model's.

    With a `suffix` such as "_ci", it finds what goes with the figure: for `shares.correct`, that is
    in `shares_ci`.
    """
    if not isinstance(within, dict):
        return None
    if path in within:
        return within.get(path + suffix)
    for key in within:
        if path.startswith(f"{key}."):
            rest = path[len(key) + 1 :]
            found = figure_at(within[key], rest, suffix)
            if found is None and suffix:
                found = figure_at(within.get(key + suffix), rest)
            if found is not None:
                return found
    return None


class Requirement(NamedTuple):
    """A threshold on a figure. Dots in `figure` lead into a breakdown or to an interval's end."""

    figure: str
    sign: str
    limit: float
    in_percent: bool = False

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        figure, sign, value = parse_comparison(text)
        limit = _LIMIT.fullmatch(value)
        if not limit or sign not in INEQUALITIES or SIGN.search(figure):
            raise UsageError(
                f"--require takes a figure, one of >= <= > <, and a number, such as "
                f"'accuracy>=0.9' or 'win_rate.low>0.5', not {text!r}. Quote it in a shell."
            )
        return cls(figure, sign, float(limit[1]) / (100 if limit[2] else 1), bool(limit[2]))

    def _split(self, row: dict[str, Any]) -> tuple[str, str]:
        """The path, and any end after it. A category may itself be called "low"."""
        path, _, end = self.figure.rpartition(".")
        is_end = end in _ENDS and figure_at(row, self.figure) is None
        return (path, end) if is_end else (self.figure, "")

    def target(self, row: dict[str, Any]) -> tuple[str, str]:
        """The path of the figure that the gate is about, and the end of its interval, if any."""
        path, end = self._split(row)
        return _BESIDE.sub("", path), "" if "_bounds" in path else end

    def _value(self, row: dict[str, Any]) -> Any:
        path, end = self._split(row)
        found = figure_at(row, path)
        if not end:
            return found
        ends = found if isinstance(found, list) else figure_at(row, path, "_ci")
        return ends[_ENDS[end]] if isinstance(ends, list) and len(ends) == len(_ENDS) else None

    def unmet(self, row: dict[str, Any]) -> str | None:
        """Why the row's own figure fails this gate, if it does. An absent figure fails."""
        value, wanted = self._value(row), f"{self.sign} {self.limit:g}"
        if not isinstance(value, int | float):
            return f"there is no {self.figure}, which must be {wanted}"
        # A mean of tenths can fall one bit short of the limit that it equals.
        if INEQUALITIES[self.sign](round(value, 12), round(self.limit, 12)):
            return None
        return f"{self.figure} is {value:.6g}, and must be {wanted}"
