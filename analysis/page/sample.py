"""The cases that the page can show: all of them if they fit, and otherwise a random sample."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from .answers import ShownAnswer
from .entries import Origin

MEGABYTES = 16
TALLY_LINES = 20_000

Flags = tuple[str, ...]


class Sample:
    """Holds at most `MEGABYTES` of cases, as JSON.

    Cases with the same flags form a pile. Over the limit, the largest pile gives up a case at
    random, so each pile stays a uniform sample and a few failures among millions are all kept.
    """

    def __init__(self) -> None:
        self.seen = 0
        self._piles: defaultdict[Flags, list[tuple[float, int, bytes]]] = defaultdict(list)
        self._sizes: Counter[Flags] = Counter()
        self._floors: dict[Flags, float] = {}
        self._random = random.Random(0)

    def add(self, flags: Flags, describe: Callable[[], bytes]) -> None:
        """`describe` is called only for a case that has a chance to stay."""
        self.seen += 1
        if (ticket := self._random.random()) < self._floors.get(flags, 0):
            return
        entry = describe()
        heapq.heappush(self._piles[flags], (ticket, self.seen, entry))
        self._sizes[flags] += len(entry)
        while self._sizes.total() > MEGABYTES * 1_000_000:
            [(largest, _)] = self._sizes.most_common(1)
            self._floors[largest], _, dropped = heapq.heappop(self._piles[largest])
            self._sizes[largest] -= len(dropped)

    def cases(self) -> list[msgspec.Raw]:
        """Those that were kept, in the order that they came."""
        kept = sorted((at, entry) for pile in self._piles.values() for _, at, entry in pile)
        return [msgspec.Raw(entry) for _, entry in kept]


class Tally:
    """Counts the answers of every result, so that a page with a sample still has exact counts.

    A rubric's criteria count as one, since each case may have its own.
    """

    def __init__(self) -> None:
        self._counts: Counter[tuple[Origin, ShownAnswer]] = Counter()

    def add(self, origin: Origin, answers: Sequence[ShownAnswer]) -> None:
        if len(self._counts) > TALLY_LINES:
            return
        for one in answers:
            criterion = one.criterion if one.points is None else "*"
            kind = ShownAnswer(one.verdict, one.label, one.flags, criterion, best=one.best)
            self._counts[origin, kind] += 1

    def lines(self) -> list[dict[str, Any]] | None:
        """Shaped as cases are, each with its `count`. None if there were too many to keep."""
        if len(self._counts) > TALLY_LINES:
            return None
        return [
            origin.fields() | {"answers": [answer], "count": count}
            for (origin, answer), count in self._counts.items()
        ]
