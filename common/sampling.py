"""A uniform sample of a stream of any length, in bounded memory."""

import hashlib
import heapq
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


class Reservoir(Generic[T]):
    """Keeps the `size` items whose contents have the lowest hashes.

    So items with equal contents count once, the order of the stream does not matter, and a file
    that has grown gives nearly the same sample, whose calls are still in the cache.
    """

    def __init__(self, size: int, seed: int = 0) -> None:
        self.seen = 0
        self._size, self._seed = size, seed
        self._items: dict[int, T] = {}
        self._highest_first: list[int] = []  # A heap of the negated hashes.

    def add(self, item: T, content: object) -> None:
        """`content` is what tells the item from others, as anything that JSON can hold."""
        self.seen += 1
        encoded = msgspec.json.encode((self._seed, content))
        ticket = int.from_bytes(hashlib.sha256(encoded).digest()[:8])
        is_full = len(self._items) == self._size
        if ticket in self._items or (is_full and ticket > -self._highest_first[0]):
            return
        self._items[ticket] = item
        heapq.heappush(self._highest_first, -ticket)
        if is_full:
            del self._items[-heapq.heappop(self._highest_first)]

    def drawn(self) -> list[T]:
        """In random order, so that any first part is a uniform sample too."""
        return [self._items[ticket] for ticket in sorted(self._items)]
