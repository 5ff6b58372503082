"""Sorting in a temporary file, so that joining, grouping and shuffling take little memory."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, TypeVar

from .spool import scratch_database

T = TypeVar("T")
U = TypeVar("U")


def sorted_on_disk(keyed: Iterable[tuple[Any, T]]) -> Iterator[tuple[Any, T]]:
    """In the order of their keys, and then as they came."""
    schema = "CREATE TABLE items (key, body)", "CREATE INDEX by_key ON items (key)"
    with scratch_database("the rows", *schema) as store:
        rows = ((key, pickle.dumps(item)) for key, item in keyed)
        store.executemany("INSERT INTO items VALUES (?, ?)", rows)
        for key, body in store.execute("SELECT key, body FROM items ORDER BY key, rowid"):
            yield key, pickle.loads(body)


def groups_on_disk(keyed: Iterable[tuple[Any, T]]) -> Iterator[tuple[Any, Iterator[T]]]:
    """Each key in order, with its items as they came. Read those before taking the next key."""
    for key, group in itertools.groupby(sorted_on_disk(keyed), itemgetter(0)):
        yield key, map(itemgetter(1), group)


def merged_on_disk(
    keyed: Iterable[tuple[Any, T]], merge: Callable[[Iterator[T]], U]
) -> Iterator[U]:
    """What `merge` makes of the items of each key, in the order of each key's first item."""

    def placed(group: Iterator[tuple[int, T]]) -> tuple[int, U]:
        place, first = next(group)
        return place, merge(itertools.chain([first], map(itemgetter(1), group)))

    numbered = ((key, (place, item)) for place, (key, item) in enumerate(keyed))
    merged = (placed(group) for _, group in groups_on_disk(numbered))
    return map(itemgetter(1), sorted_on_disk(merged))
