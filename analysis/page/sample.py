"""The cases that the page can show: all of them if they fit, and otherwise a random sample."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

from ..judgment import Judgment

MEGABYTES = 16
RESERVE = 1 / 16  # The share of the page that cases of less worth keep in any event.

Flags = tuple[str, ...]
Pile = tuple[int, Flags]


def worth_of(judgment: Judgment) -> int:
    """2 for a case that was labelled in a review sheet, 1 if it came with a label, or else 0."""
    labels = judgment.result.labels
    if labels and not all(label.from_input for label in labels):
        return 2
    return int(bool(labels) or judgment.known is not None)


class Sample:
    """Holds at most `MEGABYTES` of cases, as JSON.

    Cases with the same worth and flags form a pile. Over the limit, the largest pile of the least
    worth gives up a case at random. So each pile stays a uniform sample, and labelled cases and a
    few failures among millions are all kept.
    """

    def __init__(self) -> None:
        self.seen = 0
        self._piles: defaultdict[Pile, list[tuple[float, int, bytes]]] = defaultdict(list)
        self._sizes: Counter[Pile] = Counter()
        self._totals = [0, 0, 0]  # The size of the cases of each worth.
        self._floors: dict[Pile, float] = {}
        self._random = random.Random(0)

    @property
    def is_whole(self) -> bool:
        return not self._floors

    def add(self, flags: Flags, describe: Callable[[], bytes], worth: int = 0) -> None:
        """`describe` is called only for a case that has a chance to stay."""
        self.seen += 1
        pile = worth, flags
        if (ticket := self._random.random()) < self._floors.get(pile, 0):
            return
        entry = describe()
        heapq.heappush(self._piles[pile], (ticket, self.seen, entry))
        self._sizes[pile] += len(entry)
        self._totals[worth] += len(entry)
        while sum(self._totals) > MEGABYTES * 1_000_000:
            largest = self._next_to_thin()
            self._floors[largest], _, dropped = heapq.heappop(self._piles[largest])
            self._sizes[largest] -= len(dropped)
            self._totals[largest[0]] -= len(dropped)

    def _next_to_thin(self) -> Pile:
        least = 0
        while self._totals[least] <= RESERVE * MEGABYTES * 1_000_000:
            least += 1
        return max([pile for pile in self._sizes if pile[0] == least], key=self._sizes.__getitem__)

    def cases(self) -> list[msgspec.Raw]:
        """Those that were kept, in the order that they came."""
        kept = sorted((at, entry) for pile in self._piles.values() for _, at, entry in pile)
        return [msgspec.Raw(entry) for _, entry in kept]
