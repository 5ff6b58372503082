"""Judges and layers as users write them."""

import re
from typing import NamedTuple

from ..config.syntax import PANELS, split
from ..records import UsageError

_PANEL = re.compile(rf"({'|'.join(PANELS)})\s*\((.*)\)", re.DOTALL)


class Named(NamedTuple):
    """A model or another judge, or with `members` a jury, majority or cascade."""

    name: str
    members: tuple["Named", ...] = ()
    threshold: float | None = None

    def __str__(self) -> str:
        members = f"({','.join(map(str, self.members))})" if self.members else ""
        return self.name + members + ("" if self.threshold is None else f">={self.threshold}")

    @property
    def judges(self) -> list["Named"]:
        """Those in it that have no members."""
        return [one for member in self.members for one in member.judges] or [self]

    @property
    def models(self) -> list[str]:
        """The models in it, which are written PROVIDER/MODEL."""
        return [one.name for one in self.judges if len(split(one.name, "/")) > 1]

    @property
    def votes_per_view(self) -> bool:
        """Whether it judges each order by itself. A cascade does not, and a plugin may not."""
        if self.members:
            return self.name != "cascade" and all(one.votes_per_view for one in self.members)
        return bool(self.models)


def parse_judge(text: str, within: str = "") -> Named:
    (text, *bounds), threshold = split(text, ">="), None
    if not text:
        raise UsageError("Cannot read a judge with no name. Write jury(A,B) or cascade(A,B).")
    if bounds:
        bound = ">=".join(bounds)
        try:
            threshold = float(bound)
        except ValueError:
            threshold = -1.0
        if within != "cascade" or not 0 <= threshold <= 1:
            raise UsageError(f"A threshold is from 0 to 1 and goes in a cascade, unlike >={bound}.")
    if not (panel := _PANEL.fullmatch(text)):
        return Named(text, (), threshold)
    members = tuple(parse_judge(part, panel[1]) for part in split(panel[2], ","))
    if panel[1] == "majority" and threshold is not None:
        raise UsageError(
            "A majority does not ask every member, so it has no confidence to reach a threshold. "
            f"Remove >={threshold:g}, or use a jury."
        )
    return Named(panel[1], members, threshold)
