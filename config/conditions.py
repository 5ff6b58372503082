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


def parse_comparison(text: str) -> tuple[str, str, str]:
    """The name, the sign and the value. All are empty if the text is no comparison."""
    found = _COMPARISON.fullmatch(text)
    return (found[1], found[2], found[3]) if found else ("", "", "")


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
        figure, sign, value = parse_comparison(text)
        limit = _LIMIT.fullmatch(value)
        if not limit or sign not in INEQUALITIES or SIGN.search(figure):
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
