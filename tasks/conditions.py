"""The conditions of --keep and --failure, such as score>=7, and whether a result meets them."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..analysis.judgment import Answer, Judgment
from ..common.scores import compare_scores
from ..config.conditions import INEQUALITIES, SIGN, parse_comparison
from ..readers.values import dig, simple, steps_of
from ..records import PASSES, Case, Scorer, StoredQuestion, UsageError
from ..strategies.kinds.categories import PassFail
from ..strategies.kinds.questionnaire import Questionnaire
from ..strategies.kinds.scale import Scale
from ..strategies.kinds.unscaled import Unscaled
from ..strategies.names import parse_judge
from ..strategies.questions import Question
from ..strategies.strategy import PANEL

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
        """None where the result does not say, as when a jury is split between pass and fail."""
        answer, stored = self._answer(judgment)
        label = answer.label() if answer else None
        label = judgment.label() if label is None else label
        wanted = [label if value == LABEL else value for value in self.values]
        if not (found := self.found(judgment)) or None in wanted:
            return None
        is_equation = self.sign not in INEQUALITIES
        if answer and is_equation and self.values == (LABEL,) and _verdicts(answer, stored):
            agreement = answer.agreement(label)
            return None if agreement == 0.5 else bool(agreement) != (self.sign == "!=")
        readings = [found]
        if answer and self._is_about_the_verdict(wanted):
            readings = [[one] for one in _verdicts(answer, stored)] or readings
        if answer and answer.kind.categories and LABEL in self.values:
            readings = [[*found, answer.value]]
        outcomes = {self._is_met(reading, wanted) for reading in readings}
        return outcomes.pop() if len(outcomes) == 1 else None

    def _answer(self, judgment: Judgment) -> tuple[Answer | None, StoredQuestion]:
        """The answer that the condition names, if it names one, and the question as it was put."""
        if self.name == "score":
            return judgment, judgment.question
        if self.name not in (*_OF_ONE, *_OF_SEVERAL) and not self.name.startswith("meta."):
            parts = {part.criterion or "": part for part in judgment.parts()}
            if name := _question(self.name, list(parts)):
                asked = {one.criterion: one for one in judgment.question.parts}
                return parts[name], asked.get(name, judgment.question)
        return None, judgment.question

    def _is_about_the_verdict(self, wanted: Sequence[Any]) -> bool:
        """`score=pass` and `score=4` ask what the judge said. `score>=0.9` asks for the number."""
        if self.sign in INEQUALITIES:
            return self.values[0].lower() in PASSES
        numbers = map(_number, wanted)
        return all(number is not None and number.is_integer() for number in numbers)

    def _is_met(self, found: Sequence[Any], wanted: Sequence[Any]) -> bool | None:
        if self.sign not in INEQUALITIES:
            equal = any(self._equal(one, other) for one in found for other in wanted)
            return equal != (self.sign == "!=")
        numbers, bound = [n for n in map(_number, found) if n is not None], _number(wanted[0])
        if not numbers or bound is None:
            return None
        return INEQUALITIES[self.sign](self._compare(numbers[0], bound), 0)

    def _compare(self, found: float, wanted: float) -> float:
        """The sign of the difference. A row's own numbers, such as long ids, are exact."""
        return found - wanted if self.name.startswith("meta.") else compare_scores(found, wanted)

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
        elif part := self._answer(judgment)[0]:
            found = [part.score, part.value]
        return [value for value in found if value is not None]

    def _equal(self, found: Any, wanted: Any) -> bool:
        if self.name in ("winner", "best"):
            wanted = _SIDES.get(simple(wanted), wanted)
        if (number := _number(found)) is not None:
            other = _number(wanted)
            return other is not None and not self._compare(number, other)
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

    def check_judge(self, scorer: Scorer, case: Case) -> None:
        """Refuse a confidence that this judge never gives. A layer around a majority may."""
        if self.name != "confidence" or case.problem:
            return
        if parse_judge(scorer.judge).name == "majority" and PANEL not in scorer.strategy:
            why = "a majority does not ask every member, so it has no confidence. Use a jury"
        elif scorer.describe and scorer.describe(case).kind == Unscaled.name:
            why = "a reward model's score has no confidence. Put a threshold on the score"
        else:
            return
        raise UsageError(f"--keep {self.text!r}: {why}.")

    def _check_values(self, allowed: Sequence[str], numbers: bool) -> None:
        for value in self.values:
            named = self.sign not in INEQUALITIES and any(
                self._equal(one, value) for one in allowed
            )
            if not (named or value == LABEL or (numbers and _number(value) is not None)):
                choices = [*allowed, "a number"] if numbers else allowed
                sign = ", after = or !=" if allowed else ""
                raise UsageError(f"--keep {self.text!r} takes {' or '.join(choices)}{sign}.")


def parse_conditions(texts: Sequence[str], flag: str = "--keep") -> list[Condition]:
    """Each text of the flag is one condition, or several joined by `and`."""
    if not texts:
        raise UsageError("Say which rows to keep, as in --keep 'score>=7'.")
    conditions: list[Condition] = []
    for text in texts:
        pieces = _AND.split(text)
        if not all(parse_comparison(piece)[0] for piece in pieces):
            pieces = [text]  # A criterion may have "and" in its text.
        conditions += [_condition(piece, flag) for piece in pieces]
    return conditions


def _condition(text: str, flag: str) -> Condition:
    name, sign, value = parse_comparison(text)
    # Only the text of a criterion may hold a sign.
    if not name or (SIGN.search(name) and not _QUESTION_PREFIX.match(name)):
        raise UsageError(
            f"{flag} takes a name, a sign and a value, in quotes, such as 'score>=7' or "
            f"'choice=correct,partial', not {text!r}. Repeat it for conditions that must all hold."
        )
    values = [value] if sign in INEQUALITIES else value.split(",")
    return Condition(text, name, sign, tuple(one.strip(" '\"") for one in values))


def _verdicts(answer: Answer, asked: StoredQuestion) -> set[int]:
    """The answer that a weighted or averaged score stands for, or the two that it lies between.

    There is none for a share, such as a rubric's. A questionnaire has the one that all its
    questions got, if they got the same.
    """
    if isinstance(answer, Judgment) and asked.kind == Questionnaire.name:
        if len({one.scale for one in asked.parts}) > 1:
            return set()
        each = [*map(_verdicts, answer.parts(), asked.parts)]
        return each[0] if each and all(one == each[0] for one in each) else set()
    in_steps = asked.kind == Scale.name and asked.scale and asked.scale[1] - asked.scale[0] > 1
    if answer.score is None or not (in_steps or asked.kind == PassFail.name):
        return set()
    below = math.floor(answer.score)
    side = compare_scores(answer.score, below + 0.5)
    return {below, below + 1} if side == 0 else {below + (side > 0)}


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
    return number if math.isfinite(number) else None
