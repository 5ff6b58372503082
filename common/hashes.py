"""Finds the hashes that came twice among millions, in 16 bytes for each."""

from array import array
from collections.abc import Iterator, Sequence

BUCKETS = 256


class HashedValues:
    """Pairs of a hash and a value, both of 64 bits.

    A set of them all would take several times the memory, and loading numpy to sort them takes
    longer than a short command. So they are packed in buckets, and one at a time becomes a set.
    """

    def __init__(self) -> None:
        self._buckets = [array("q") for _ in range(BUCKETS)]

    def add(self, key: int, value: int) -> None:
        bucket = self._buckets[key % BUCKETS]
        bucket.append(key)
        bucket.append(value)

    def with_repeats(self) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
        """The keys and values of each bucket in which a key repeats. Equal keys share a bucket."""
        for bucket in self._buckets:
            keys = bucket[::2]
            if len(set(keys)) < len(keys):
                yield keys, bucket[1::2]

    def keys_with_several_values(self) -> set[int]:
        found: set[int] = set()
        for keys, values in self.with_repeats():
            last = dict(zip(keys, values, strict=True))
            found.update(key for key, value in zip(keys, values, strict=True) if value != last[key])
        return found
