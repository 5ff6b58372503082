"""The cases that the page can show: all of them if they fit, and otherwise a random sample."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

MEGABYTES = 16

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

    @property
    def is_whole(self) -> bool:
        return not self._floors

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
