"""The conditions of `filter --keep`, such as score>=7, and whether a result meets them."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..analysis.judgment import Judgment
from ..config.conditions import INEQUALITIES, SIGN, parse_comparison
from ..readers.values import dig, simple, steps_of
from ..records import PASSES, Case, UsageError
from ..strategies.kinds.questionnaire import Questionnaire
from ..strategies.questions import Question

_OF_ONE = ("score", "choice", "confidence")
_OF_SEVERAL = ("winner", "best", "consistent", "preference", "confidence")
_SIDES = {"a": 1, "b": 2, "chosen": 1, "rejected": 2}
_QUESTION_PREFIX = re.compile(r"^(?:scores|choices)\.")
_AND = re.compile(r"\s+and\s+|\s*&&\s*")
LABEL = "label"


class Condition(NamedTuple):
    """With = and !=, any of `values` counts. The value `label` stands for the row's own label."""

    text: str
    name: str
    sign: str
    values: tuple[str, ...]

    def holds(self, judgment: Judgment) -> bool | None:
        """None where the result does not say."""
        found = self.found(judgment)
        wanted = [judgment.label() if value == LABEL else value for value in self.values]
        if not found or None in wanted:
            return None
        if self.sign not in INEQUALITIES:
            equal = any(self._equal(one, other) for one in found for other in wanted)
            return equal != (self.sign == "!=")
        numbers, bound = [n for n in map(_number, found) if n is not None], _number(wanted[0])
        return INEQUALITIES[self.sign](numbers[0], bound) if numbers and bound is not None else None

    def found(self, judgment: Judgment) -> list[Any]:
        """What the result has under this name. A category comes with its value, if it has one."""
        found: list[Any] = []
        if self.name in ("winner", "best"):
            if judgment.kind.shows > 1:
                found = [judgment.value, *(judgment.best if self.name == "best" else ())]
        elif self.name in (*_OF_ONE, *_OF_SEVERAL):
            found = [judgment.field(self.name)]
        elif self.name.startswith("meta."):
            found = [dig(judgment.result.meta, steps_of(self.name.removeprefix("meta.")))]
        else:
            parts = {part.criterion or "": part for part in judgment.parts()}
            if name := _question(self.name, list(parts)):
                found = [parts[name].score, parts[name].value]
        return [value for value in found if value is not None]

    def _equal(self, found: Any, wanted: Any) -> bool:
        if self.name in ("winner", "best"):
            wanted = _SIDES.get(simple(wanted), wanted)
        if (number := _number(found)) is not None:
            return number == _number(wanted)
        return _spelling(found) == _spelling(wanted)

    def check(self, case: Case, question: Question) -> None:
        """Refuse a condition that no verdict on a case like this could meet."""
        count, kind = len(case.outputs), question.kind
        parts = kind.questions if isinstance(kind, Questionnaire) else ()
        asked = {part.criterion or "": part for part in parts}
        allowed: Sequence[str] = ()
        if self.name.startswith("meta.") or (case.criteria and _QUESTION_PREFIX.match(self.name)):
            return
        if count > 1:
            names = [*_OF_SEVERAL] if count == 2 else ["winner", "best"]
            if self.name in ("winner", "best"):
                allowed = (*map(str, range(1, count + 1)), "tie")
        else:
            names = [name for name in _OF_ONE if name != "choice" or not kind.ordered]
            if not (kind.ordered or kind.ends):
                names.remove("score")
            if self.name == "choice" and not (kind.ordered or kind.categories):
                return  # It has no list of answers to check the values against.
            allowed = kind.categories if self.name == "choice" else ()
            if self.name not in names and (name := _question(self.name, list(asked))):
                allowed = (kind := asked[name].kind).categories
                return self._check_values(allowed, numbers=bool(kind.ends))
            names += ["scores.1"] if case.criteria else asked
        if self.name not in names:
            outputs = "one output" if count == 1 else f"{count} outputs"
            raise UsageError(
                f"--keep {self.text!r}: with these options, a row with {outputs} gets no "
                f"{self.name}. It gets: {', '.join(names)}."
            )
        self._check_values(allowed, numbers=not allowed)

    def _check_values(self, allowed: Sequence[str], numbers: bool) -> None:
        for value in self.values:
            named = self.sign not in INEQUALITIES and any(
                self._equal(one, value) for one in allowed
            )
            if not (named or value == LABEL or (numbers and _number(value) is not None)):
                choices = [*allowed, "a number"] if numbers else allowed
                sign = ", after = or !=" if allowed else ""
                raise UsageError(f"--keep {self.text!r} takes {' or '.join(choices)}{sign}.")


def parse_conditions(texts: Sequence[str]) -> list[Condition]:
    """Each text of --keep is one condition, or several joined by `and`."""
    if not texts:
        raise UsageError("Say which rows to keep, as in --keep 'score>=7'.")
    conditions: list[Condition] = []
    for text in texts:
        pieces = _AND.split(text)
        if not all(parse_comparison(piece)[0] for piece in pieces):
            pieces = [text]  # A criterion may have "and" in its text.
        conditions += map(_condition, pieces)
    return conditions


def _condition(text: str) -> Condition:
    name, sign, value = parse_comparison(text)
    # Only the text of a criterion may hold a sign.
    if not name or (SIGN.search(name) and not _QUESTION_PREFIX.match(name)):
        raise UsageError(
            f"--keep takes a name, a sign and a value, in quotes, such as 'score>=7' or "
            f"'choice=correct,partial', not {text!r}. Repeat it for conditions that must all hold."
        )
    values = [value] if sign in INEQUALITIES else value.split(",")
    return Condition(text, name, sign, tuple(one.strip(" '\"") for one in values))


def _question(name: str, names: list[str]) -> str | None:
    """A question or criterion by its name or its text, or by its number from 1."""
    name = _QUESTION_PREFIX.sub("", name)
    if name in names:
        return name
    if re.fullmatch(r"[0-9]{1,4}", name):
        return names[int(name) - 1] if 0 < int(name) <= len(names) else None
    return next((each for each in names if _spelling(each) == _spelling(name)), None)


def _spelling(value: Any) -> str:
    return re.sub(r"[\s_-]+", " ", str(value).casefold()).strip(" .")


def _number(value: Any) -> float | None:
    try:
        number = float(PASSES.get(str(value).lower(), value))
    except (TypeError, ValueError):
        return None
    return round(number, 9) if math.isfinite(number) else None
