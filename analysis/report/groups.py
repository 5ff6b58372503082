"""The groups that --by divides results into."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ...records import UsageError
from ..judgment import Judgment
from ..served import served_pairs, versions
from .columns import KEY_FIELDS
from .names import NONE, group_value

Group = tuple[str, ...]
WHOLE = b"{}"
"""The whole run, as the `group` of a key."""

_OWN_FIELDS = (
    "id", "label", "status", "winner", "score", "consistent", "cluster", "thinking", *KEY_FIELDS,
)  # fmt: skip
_UNLESS_IN_CASE = ("source", "choice", "run")
"""Fields of a result whose names cases often use for fields of their own, which come first."""

_OF_THE_VERDICT = ("winner", "score", "choice", "consistent", "served_by")

_encode = msgspec.json.Encoder(enc_hook=str).encode
_sorted = msgspec.json.Encoder(enc_hook=str, order="sorted").encode


def _entry(value: Any, name: str) -> Any:
    """A field by its name, in any case if none is spelt just so."""
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    return next((value[key] for key in value if str(key).casefold() == name.casefold()), None)


def _field(judgment: Judgment, name: str) -> Any:
    meta = judgment.result.meta
    if name == "step" and judgment.result.step is not None:
        return judgment.result.step  # The trainer's. A column of that name is `meta.step`.
    if name in meta:
        return meta[name]
    if judgment.result.proxy and name in _OF_THE_VERDICT and _entry(meta, name) is None:
        raise UsageError(
            f"--by {name} goes by the judge's answer, and a proxy settled some of these cases. "
            "Use a field of the cases."
        )
    if name in _OWN_FIELDS:
        return judgment.field(name)
    value: Any = meta
    for step in name.removeprefix("meta.").split("."):
        value = _entry(value, step)
    if value is None:
        value = _entry(meta, name)
    if value is None and name == "served_by":
        return ", ".join(versions(served_pairs(judgment.result)).values()) or None
    if value is None and name in _UNLESS_IN_CASE:
        return judgment.field(name) or None
    return value


def _spelt(by: Sequence[str], values: Sequence[Any]) -> tuple[Group, bytes]:
    """Values that read the same are one group, since no reader could tell two apart.

    A CSV file has "1" where a JSON file has 1, and pandas writes 1.0.
    """
    spelt = {}
    for name, value in zip(by, values, strict=True):
        whole = isinstance(value, float) and value.is_integer()
        spelt[name] = msgspec.Raw(_sorted(int(value) if whole else value))
    words = (group_value(msgspec.json.decode(value)) for value in spelt.values())
    return tuple(words), _encode(spelt)


class Groups:
    """Remembers one spelling for each group that it has seen."""

    def __init__(self, by: Sequence[str]) -> None:
        self.by = by
        self._spellings: dict[Group, bytes] = {(): WHOLE}
        self._seen: dict[bytes, Group] = {}
        self._last: Judgment | None = None

    def of(self, judgment: Judgment) -> Group:
        if not self.by:
            return ()
        self._last, values = judgment, [_field(judgment, name) for name in self.by]
        if (group := self._seen.get(written := _encode(values))) is None:
            group, spelling = _spelt(self.by, values)
            self._spellings[group] = max(spelling, self._spellings.get(group, b""))
            self._seen[written] = group
        return group

    def spelling(self, group: Group) -> bytes:
        return self._spellings[group]

    def check(self) -> None:
        """Refuse a field that no result had."""
        for place, name in enumerate(self.by):
            if self._last and all(group[place] == NONE for group in self._spellings if group):
                judgment = self._last
                known = dict.fromkeys((*judgment.result.meta, *_OWN_FIELDS[:3], "source"))
                fields = ", ".join(repr(one) for one in known if _field(judgment, one) is not None)
                raise UsageError(f"--by {name}: no result has that field. Try one of {fields}.")
