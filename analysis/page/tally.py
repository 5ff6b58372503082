"""Counts the answers of every result, for the charts of verdicts and for a page with a sample."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ..report.catalogue import Filter
from ..report.document.verdicts import ANY_CRITERION, Verdicts
from .entries import Origin, ShownAnswer, origin_fields
from .sample import Sample

MOST_LINES = 20_000


class Tally:
    """A rubric's criteria count as one, since each case may have its own."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._counts: Counter[tuple[Origin, ShownAnswer]] = Counter()
        self._indexes: dict[tuple[str, ...], defaultdict[tuple[str, ...], Verdicts]] = {}

    @property
    def _is_exact(self) -> bool:
        """Counting stops at `MOST_LINES` distinct answers, unless every case fits in the page."""
        return len(self._counts) <= MOST_LINES or self._sample.is_whole

    def add(self, origin: Origin, answers: Sequence[ShownAnswer]) -> None:
        if not self._is_exact:
            return
        for one in answers:
            criterion = one.criterion if one.points is None else ANY_CRITERION
            alike = ShownAnswer(one.verdict, one.label, one.flags, criterion, best=one.best)
            self._counts[origin, alike] += 1

    def lines(self) -> list[dict[str, Any]] | None:
        """Shaped as cases are, each with its `count`. None if the script can count the cases."""
        if self._sample.is_whole or not self._is_exact:
            return None
        return [
            origin_fields(origin) | {"answers": [answer], "count": count}
            for (origin, answer), count in self._counts.items()
        ]

    def verdicts(self, cases: Filter, criterion: str) -> Verdicts:
        """Those on one criterion, or with none on the whole, among the cases of a row."""
        if not self._is_exact:
            return Counter()
        fields = tuple(cases)
        if fields not in self._indexes:
            index = self._indexes[fields] = defaultdict(Counter)
            for (origin, answer), count in self._counts.items():
                place = (*(getattr(origin, field) for field in fields), answer.criterion or "")
                index[place][answer.label, answer.verdict] += count
        return self._indexes[fields][*cases.values(), criterion]
