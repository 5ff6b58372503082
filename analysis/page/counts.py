"""Counts the answers that pass a filter, for the charts of verdicts and the confusion matrix."""

from collections import Counter, defaultdict
from typing import Any

import msgspec

from ..report.catalogue import Filter
from ..report.document.verdicts import ANY_CRITERION

_Counts = Counter[tuple[str | None, str | None]]


class _Answer(msgspec.Struct):
    verdict: str | None = None
    label: str | None = None
    criterion: str = ""
    points: float | None = None


class _Entry(msgspec.Struct):
    """A case or a line of the tally, with the facets that `scripts/filters.js` gives it."""

    judge: str
    strategy: str
    answers: list[_Answer]
    setup: str = ""
    suite: str | None = None
    models: tuple[str | None, ...] = ()
    count: int = 1

    def facet(self, name: str) -> str | None:
        if name == "candidate":
            return self.models[-1] if len(self.models) in (1, 2) else None
        if name == "baseline":
            return self.models[0] if len(self.models) == 2 else None
        return (self.setup or "default") if name == "setup" else getattr(self, name)


class AnswerCounts:
    """`entries` are the JSON of cases, or of lines of the tally, that cover every result."""

    def __init__(self, entries: bytes) -> None:
        self._entries = msgspec.json.decode(entries, type=list[_Entry])
        self._indexes: dict[tuple[str, ...], dict[Any, _Counts]] = {}
        self.has_labels = any(one.label for entry in self._entries for one in entry.answers)

    def __call__(self, cases: Filter) -> _Counts:
        """The counts by label and verdict: of the cases' own answers, or of a `criterion`."""
        facets = tuple(name for name in cases if name != "criterion")
        if facets not in self._indexes:
            self._indexes[facets] = self._index(facets)
        values = tuple(cases[name] for name in facets)
        return self._indexes[facets].get((values, cases.get("criterion", "")), Counter())

    def _index(self, facets: tuple[str, ...]) -> dict[Any, _Counts]:
        index: dict[Any, _Counts] = defaultdict(Counter)
        for entry in self._entries:
            values = tuple(map(entry.facet, facets))
            for answer in entry.answers:
                criterion = answer.criterion if answer.points is None else ANY_CRITERION
                index[values, criterion][answer.label, answer.verdict] += entry.count
        return index
