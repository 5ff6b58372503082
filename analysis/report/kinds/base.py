"""What a kind of answer tells the report, early stopping and comparisons."""

from collections.abc import Iterable, Sequence
from math import isnan, nan
from typing import Any, ClassVar, NamedTuple

from ....records import UsageError, Value, Vote
from ....strategies.kinds.base import Kind
from ....strategies.kinds.questionnaire import Questionnaire
from ...judgment import Answer, Judgment
from ...stats.intervals import Array, Interval
from ...stats.rows import ReportRow
from ..catalogue import Filter
from ..columns import UNREAD, Table
from ..controls import Contrasts
from ..document.blocks import Sentence
from ..paired import Measure
from ..suite import Suite

PartRecord = tuple[Any, ...]
"""A layout from `part_layout`, the number of the part's name, and its other fields."""

_NOBODY = (0.0, 0.0, 0.0)
_UNLABELLED = (nan, nan, nan, *_NOBODY, *_NOBODY, False)
"""The fields from `label` to `labelled` of most results, which have one judge and no label."""


class Names(dict[Any, int]):
    """Gives each name that it is asked for a number, from zero."""

    def __missing__(self, name: Any) -> int:
        number = self[name] = len(self)
        return number


class Followed(NamedTuple):
    """The figure that early stopping follows, and one case's part in it."""

    title: str
    value: float
    ends: Interval = (0, 1)
    is_share: bool = False
    has_winner: bool = False


class KindFigures:
    """The figures of a kind of answer. This one, for rows that could not be read, has none.

    `name` is that of its module, and the `kind` of its rows. `outputs` is how many a case has, with
    3 for any more. `headline` is the figure that describes them.
    """

    name: ClassVar[str] = UNREAD
    outputs: ClassVar[int] = 0
    headline: ClassVar[str] = ""

    shares_title: ClassVar[str] = "Categories"
    """What the chart of a row's `shares` is called."""

    has_own_criteria: ClassVar[bool] = False
    """Whether each case brings criteria that are met or not, which charts then count together."""

    def scale(self, judgment: Judgment, suite: Suite) -> Interval | None:
        """Results on different scales stay in different rows."""
        return judgment.scale

    def summed(self, numbers: list[float]) -> tuple[float, float, float]:
        """What agreement among several answers to one case is computed from."""
        return len(numbers), sum(numbers), sum(number * number for number in numbers)

    def answer_fields(self, answer: Answer, votes: Sequence[Vote]) -> tuple[float, ...]:
        """The fields of `columns.ANSWER`."""
        kind, labels = answer.kind, answer.labels
        known = kind.number(answer.known)
        panel = raters = _NOBODY
        if votes and votes[0].members and votes[0].order and not votes[0].by_majority:
            panel = self.summed(_numbers(kind, map(kind.value, votes[0].members)))
        if labels and (given := _numbers(kind, (one.value for one in labels))):
            raters = self.summed(given)
            if isnan(known):
                known = kind.number(kind.consensus([one.value for one in labels]))
        return (kind.number(answer.value), known, *truth_of(answer), *panel, *raters)

    def vote_fields(self, judgment: Judgment, label: float) -> tuple[float, ...]:
        """The fields of `columns.CASE` from `right` to `length_2`."""
        lengths = judgment.result.lengths
        return nan, nan, nan, 0, 0, 0, 0, lengths[0] if lengths else 0

    def fields(self, judgment: Judgment) -> tuple[float, ...]:
        """The fields of `columns.CASE` up to `length_2`."""
        votes = judgment.result.votes if judgment.ok else ()
        labelled = judgment.known is not None or bool(judgment.labels)
        if not labelled and not (votes and votes[0].members):
            value = judgment.kind.number(judgment.value)
            return (value, *_UNLABELLED, *self.vote_fields(judgment, nan))
        if isinstance(judgment.kind, Questionnaire):  # The votes answer its parts, not the whole.
            votes = ()
        answer = self.answer_fields(judgment, votes)
        return (*answer, labelled, *self.vote_fields(judgment, answer[1]))

    def parts(self, judgment: Judgment, names: Names) -> Iterable[PartRecord]:
        """Further records to keep, of which a case can have any number."""
        return ()

    def ends(self, table: Table) -> Interval:
        """The range of the headline."""
        return 0, 1

    def main(self, table: Table) -> ReportRow:
        """The headline alone, with its interval and its bounds."""
        return {}

    def figures(self, table: Table) -> ReportRow:
        return {}

    def measures(self, table: Table) -> dict[str, Measure]:
        """The figures that are means over cases, and so can be compared case by case."""
        return {}

    def contrasts(self, table: Table, figure: str) -> Contrasts | None:
        """The cases behind a figure that sets outputs against each other, for the controls."""
        return None

    def cases_of_share(self, name: str) -> Filter:
        """The page's filter for the cases behind one of a row's `shares`."""
        return {"verdict": name}

    def summary(self, row: ReportRow) -> str:
        """What the row says of the outputs, in a sentence or two. It has the headline."""
        raise NotImplementedError

    def extremes(self, table: Table) -> dict[str, ReportRow]:
        """For each set of parts, such as `criteria`, what `spread.extreme` finds among them."""
        return {}

    def weakest(self, row: ReportRow) -> Iterable[Sentence]:
        """Sentences on where the outputs did worst, if the answer has parts."""
        return ()

    def check_can_stop(self, judgment: Judgment) -> None:
        """Raises `UsageError` if the case itself, whatever its verdict, rules out an early stop."""

    def followed(self, judgment: Judgment, suite: Suite) -> Followed:
        """For a result that is `ok`, and has passed `check_can_stop`."""
        raise UsageError(f"Stopping early follows one figure, and {self.name} have none.")


def _numbers(kind: Kind, values: Iterable[Value]) -> list[float]:
    return [number for number in map(kind.number, values) if not isnan(number)]


def _pooled(kind: Kind, labels: Sequence[Value]) -> float:
    numbers = _numbers(kind, labels if kind.ordered else [kind.consensus(labels)])
    return sum(numbers) / len(numbers) if numbers else nan


def truth_of(answer: Answer) -> tuple[float, float]:
    """The `truth` of `columns.ANSWER` if the input's labels are a random sample, and `drawn`."""
    kind = answer.kind
    truth, drawn = kind.number(answer.known), nan
    if sampled := [one for one in answer.labels if one.random]:
        if isnan(truth):
            truth = _pooled(kind, [one.value for one in sampled])
        if ours := [one.value for one in sampled if not one.from_input]:
            drawn = _pooled(kind, ours)
    return truth, drawn


def mean_length(cases: Array) -> ReportRow:
    """In characters, of the outputs that were there to be judged."""
    lengths = cases["length_2"][cases["read"]]
    return {"mean_length": float(lengths.mean())} if lengths.any() else {}
