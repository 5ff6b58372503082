"""Counts the answers of every result, for the charts of verdicts and for a page with a sample."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ..report.document.blocks import Line
from ..report.document.verdicts import ANY_CRITERION, Verdicts
from ..report.names import NONE
from .entries import Origin, ShownAnswer, origin_fields
from .homes import Homes
from .sample import Sample

MOST_LINES = 20_000

_OTHER_SIDE: dict[str | None, str] = {"output 1": "output 2", "output 2": "output 1"}

_Index = defaultdict[tuple[str, ...], Verdicts]
"""The verdicts for each combination of the values of some fields, and then of a criterion."""


class Tally:
    """A rubric's criteria count as one, since each case may have its own."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._counts: Counter[tuple[Origin, ShownAnswer]] = Counter()
        self._indexes: dict[tuple[tuple[str, ...], bool], _Index] = {}

    @property
    def _is_exact(self) -> bool:
        """Counting stops at `MOST_LINES` distinct answers, unless every case fits in the page."""
        return len(self._counts) <= MOST_LINES or self._sample.is_whole

    def add(self, origin: Origin, answers: Sequence[ShownAnswer]) -> None:
        if not self._is_exact:
            return
        for one in answers:
            criterion = one.criterion if one.points is None else ANY_CRITERION
            alike = ShownAnswer(
                one.verdict, one.label, one.flags, criterion, best=one.best, status=one.status
            )
            self._counts[origin, alike] += 1

    def move_to(self, homes: Homes) -> None:
        """Once every result is in, give each count the fields of the row that it belongs to."""
        moved: Counter[tuple[Origin, ShownAnswer]] = Counter()
        for (origin, answer), count in self._counts.items():
            moved[homes.moved(origin), answer] += count
        self._counts = moved

    def lines(self) -> list[dict[str, Any]] | None:
        """Shaped as cases are, each with its `count`. None if the script can count the cases."""
        if self._sample.is_whole or not self._is_exact:
            return None
        return [
            origin_fields(origin) | {"answers": [answer], "count": count}
            for (origin, answer), count in self._counts.items()
        ]

    def verdicts(self, line: Line, criterion: str) -> Verdicts:
        """Those on one criterion, or with none on the whole, among the cases of a row."""
        if not self._is_exact:
            return Counter()
        wanted = tuple(line.cases), "baseline" in line.row
        if wanted not in self._indexes:
            self._indexes[wanted] = self._index(*wanted)
        return self._indexes[wanted][*line.cases.values(), criterion]

    def _index(self, fields: Sequence[str], by_model: bool) -> _Index:
        """With `by_model`, "output 2" is the candidate's, on whichever side that stood."""
        index: _Index = defaultdict(Counter)
        for (origin, answer), count in self._counts.items():
            label, verdict = answer.label, answer.verdict
            if by_model and origin.baseline and origin.models[:1] != (origin.baseline,):
                label, verdict = _OTHER_SIDE.get(label, label), _OTHER_SIDE.get(verdict, verdict)
            place = (*(getattr(origin, field) or NONE for field in fields), answer.criterion or "")
            index[place][label, verdict] += count
        return index
