"""What the proxy predicts: the judge's answer in `run`, and whether a row is kept in `filter`."""

from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.judgment import Judgment
from ...records import Case, Result, Scorer, UsageError, Value, result_of
from ...strategies.kinds.categories import PassFail
from ..conditions import Condition
from .promise import DROPPED, FAILED, KEPT, UNKNOWN


def unjudged(scorer: Scorer, case: Case) -> Result:
    """A result that says what would be asked of the case, and has no answer yet."""
    result = result_of(case, scorer.judge, scorer.strategy)
    result.setup, result.judged_with = scorer.setup, scorer.judged_with
    result.question = scorer.describe(case) if scorer.describe else None
    result.labels = case.labels_on(result.question, scorer.setup)
    return result


class _Answer(NamedTuple):
    words: str
    score: float | None
    example: Result  # The first that had it.


class Answers:
    """Each answer that the judge gives is a class, numbered as it is first seen."""

    def __init__(self) -> None:
        self._classes: dict[Value, int] = {}
        self._answers: list[_Answer] = []

    def check(self, blank: Result) -> None:
        """Refuse a question whose answers are not a few classes."""
        kind = Judgment.of(blank).kind
        is_pass_or_fail = blank.question and blank.question.kind == PassFail.name
        if not (kind.shows == 2 or kind.categories or is_pass_or_fail):
            raise UsageError(
                "--agreement needs answers that are the same or not: pairs, pass/fail or "
                "categories, and these rows get scores. Ask a chat model for --scale pass/fail, or "
                "put a threshold on the score with `judgeline filter --keep 'score>=7'`."
            )

    def known(self, case: Case) -> int:
        return UNKNOWN

    def label(self, result: Result) -> int:
        judgment = Judgment.of(result)
        if (value := judgment.value) is None:
            return FAILED
        # A share of samples or of a jury counts as the pass or fail that it leans to.
        if isinstance(value, float) and judgment.agreement(round(value)) == 1:
            value = float(round(value))
        if value not in self._classes:
            self._classes[value] = len(self._answers)
            score = value if isinstance(value, float) else judgment.score
            words = judgment.kind.in_words(value, judgment.scale)
            self._answers.append(_Answer(words, score, result))
        return self._classes[value]

    def name(self, label: int) -> str:
        return self._answers[label].words

    def fill(self, blank: Result, label: int) -> None:
        _, blank.score, example = self._answers[label]
        blank.winner, blank.choice = example.winner, example.choice
        blank.scale, blank.categories = example.scale, example.categories


class Fates:
    """A row is kept or dropped. The proxy says which, and gives no score."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._conditions = conditions
        self._on_the_row = [one for one in conditions if one.name.startswith("meta.")]

    def check(self, blank: Result) -> None:
        if len(self._on_the_row) == len(self._conditions):
            raise UsageError(
                "No --keep is about the judge's answer, so a proxy has nothing to learn. Add one, "
                "such as --keep 'score>=7'."
            )

    def known(self, case: Case) -> int:
        """What the row's own columns decide: that it is dropped, or that it cannot be kept."""
        if not self._on_the_row:
            return UNKNOWN
        judgment = Judgment.of(result_of(case, "", ""))
        met = [condition.holds(judgment) for condition in self._on_the_row]
        if False in met:
            return DROPPED
        return FAILED if None in met else UNKNOWN

    def label(self, result: Result) -> int:
        judgment = Judgment.of(result)
        met = [one.holds(judgment) for one in self._conditions] if judgment.ok else [None]
        if False in met:
            return DROPPED
        return FAILED if None in met else KEPT

    def name(self, label: int) -> str:
        return "kept" if label == KEPT else "dropped"

    def fill(self, blank: Result, label: int) -> None:
        blank.kept = bool(label == KEPT)


Target = Answers | Fates
