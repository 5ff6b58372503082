"""Puts each case in the row that counts it, so that a row's links find all of its cases.

A few cases count in a row whose fields are not their own: a pair whose models stood the other way
round, and a failure that could not be read far enough to name its model or its kind.
"""

import functools
from collections.abc import Mapping
from typing import Any

import msgspec

from ..report.columns import Key
from ..report.names import group_value, row_fields
from .entries import Origin

Place = dict[str, Any]
"""The fields of an `Origin` that decide its row."""


def _place(key: Key) -> Place:
    return row_fields(key.row()) | {"group": named_group(key.group)}


def _for_script(place: Place) -> Place:
    return place | {"group": msgspec.Raw(place["group"])}


class Homes:
    """`homes` has, for the key of some results, the key of the row that counts them."""

    def __init__(self, homes: Mapping[Key, Key]) -> None:
        places = ((_place(own), _place(home)) for own, home in homes.items() if own != home)
        self._moves = [(own, home) for own, home in places if own != home]
        self._fields = list(self._moves[0][0]) if self._moves else []
        self._by_values = {tuple(own.values()): home for own, home in self._moves}

    def moved(self, origin: Origin) -> Origin:
        home = self._by_values.get(tuple(getattr(origin, field) for field in self._fields))
        return origin._replace(**home) if home else origin

    def for_script(self) -> list[dict[str, Place]]:
        """The cases are written before the rows are known, so the script moves them."""
        return [{"own": _for_script(own), "home": _for_script(home)} for own, home in self._moves]


@functools.lru_cache(2048)
def named_group(group: bytes) -> bytes:
    """A group's values in the words that the report's links have for them."""
    values = msgspec.json.decode(group)
    return msgspec.json.encode({name: group_value(value) for name, value in values.items()})
