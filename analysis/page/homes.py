"""Puts each case in the row that counts it, so that a row's links find all of its cases.

A few cases count in a row whose fields are not their own: a pair whose models stood the other way
round, and a failure that could not be read far enough to name its model or its kind.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ..report.columns import Key
from ..report.names import group_value, row_fields
from .entries import Origin


class Place(NamedTuple):
    """The fields of an `Origin` that decide its row."""

    judge: str
    strategy: str
    candidate: str | None
    baseline: str | None
    suite: str | None
    setup: str
    question: str
    scale: str | None
    group: bytes

    @classmethod
    def of(cls, key: Key) -> "Place":
        return cls(**row_fields(key.row()), group=named_group(key.group))  # type: ignore[arg-type]

    def for_script(self) -> dict[str, Any]:
        return self._asdict() | {"group": msgspec.Raw(self.group)}


class Homes:
    """`homes` has, for the key of some results, the key of the row that counts them."""

    def __init__(self, homes: Mapping[Key, Key]) -> None:
        places = ((Place.of(own), Place.of(home)) for own, home in homes.items())
        self._moves = {own: home for own, home in places if own != home}

    def moved(self, origin: Origin) -> Origin:
        home = self._moves.get(Place._make(getattr(origin, field) for field in Place._fields))
        return origin._replace(**home._asdict()) if home else origin

    def for_script(self) -> list[dict[str, Any]]:
        """The cases are written before the rows are known, so the script moves them."""
        return [
            {"own": own.for_script(), "home": home.for_script()}
            for own, home in self._moves.items()
        ]


@functools.lru_cache(2048)
def named_group(group: bytes) -> bytes:
    """A group's values in the words that the report's links have for them."""
    values = msgspec.json.decode(group)
    return msgspec.json.encode({name: group_value(value) for name, value in values.items()})
