"""Results as packed records, so that a million fit in memory and no text is kept."""

import functools
import hashlib
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import msgspec
import numpy as np

from ...records import PAID, StopRule, Usage
from ..served import Served
from ..stats.intervals import Array
from ..stats.rows import ReportRow
from .coverage import Coverage, Plan

STATUSES = ("ok", "unparsed", "error")
UNREAD, RATING, UNSCALED, PAIR = "unreadable", "ratings", "unscaled", "pairs"
"""Four of the kinds of case. A row that could not be read may have been of any kind."""

KEY_FIELDS = ("judge", "strategy", "candidate", "baseline", "suite", "setup")
"""The fields of a row that say what was judged, and how."""


_HASH, _SIGNED = hashlib.blake2b(digest_size=8), struct.Struct(">q")


class Layout:
    """A record that `struct` writes and numpy reads. NaN marks an absent number."""

    def __init__(self, **codes: str) -> None:
        self.pack = struct.Struct("=" + "".join(codes.values())).pack
        self.dtype = np.dtype(list(codes.items()))


def part_layout(**codes: str) -> Layout:
    """The record of something that a case has several of, such as criteria or checks."""
    return Layout(of="I", cluster="q", name="i", **codes)


@functools.cache
def detail_layout(columns: tuple[str, ...]) -> Layout:
    return part_layout(**dict.fromkeys(columns, "d"))


# `value` is the judge's answer as a number: the score, output 2's share of the win, or the place of
# the category. `label` is on the same scale, and `truth` is the label where it may feed the
# correction: see `random_labels.py`. `drawn` is the label from a sample that we drew. `panel` sums
# up the samples or jurors, and `raters` the people: their count, sum and sum of squares, or for
# pairs the votes for 1, tie and 2.
ANSWER = {"value": "d", "label": "d", "truth": "d", "drawn": "d", "panel": "3d", "raters": "3d"}
# `preference` is the number that goes with a verdict: a pair's probability, or a category's score.
# `lean` is 1 if output 2 was always shown second, -1 if always first, and 0 if both as often.
# `flipped` marks a pair whose sides were exchanged to match its row: see `sides.py`.
CASE = Layout(
    **ANSWER, labelled="?", right="f", agree="f", preference="d", first="H", decided="H",
    lean="f", length_1="I", length_2="I", cluster="q", case="q", read="?", status="b", part="i",
    source="i", flipped="?", served="i", cost="d", full_cost="d",
)  # fmt: skip
SHARED = part_layout(cost="d", tokens="q")
"""The part of a case's usage that others with its instruction do not pay again."""

FINGERPRINT = part_layout(value="q", texts="q", turned="q", paid="?", place="I")
"""What `compare` keeps of each case.

`value` is the same for cases with the same outputs, and `texts` for those that are the same in all
that the judge read. Each is 0 if that cannot be told. `turned` is what `texts` would be if a pair's
outputs had changed sides and been shown as they were. `paid` says that a model was called and the
cache gave no reply, and `place` counts the results of the input.
"""

PROXIED = part_layout(audited="?", settled="?")
"""What became of a case in a run with a proxy. Its name is the run's and the stratum's."""


class Key(NamedTuple):
    """Results that share a key may be pooled into one figure. `group` is a JSON object."""

    judge: str
    strategy: str
    candidate: str | None
    baseline: str | None
    suite: str | None
    setup: str | None
    kind: str
    scale: tuple[float, float] | None
    categories: tuple[str, ...]
    group: bytes

    def row(self) -> ReportRow:
        named = {name: value for name in KEY_FIELDS if (value := getattr(self, name)) is not None}
        named |= {"kind": self.kind} | ({"scale": [*self.scale]} if self.scale else {})
        return named | {"group": msgspec.json.decode(self.group)}

    @property
    def models(self) -> tuple[str | None, str | None]:
        return self.candidate, self.baseline

    def without_models(self) -> "Key":
        return self._replace(candidate=None, baseline=None)

    def order(self) -> tuple[Any, ...]:
        """Results arrive in any order, and the report must not depend on it."""
        values = msgspec.json.decode(self.group).values()
        group = [(0, v, "") if isinstance(v, int | float) else (1, 0, str(v)) for v in values]
        kind = self.kind != UNREAD, self.kind != RATING, self.kind
        return (*(name or "" for name in self[:6]), kind, self.scale or (), self.categories, group)


class SuiteRules(Protocol):
    """What a table must know of its results' `Suite`."""

    breakdowns: ClassVar[Mapping[str, str]]
    columns: ClassVar[tuple[str, ...]]
    weighted: ClassVar[bool]
    tests_judges: ClassVar[bool]


@dataclass
class Table:
    """The results behind one row.

    A case's `part`, `source` and `served` and a part's `name` index `names`. `of` indexes `cases`.
    `usage` sums calls and tokens. `runs` names the runs that they came from, and `plans` counts
    the results of those that knew their size. `coverage` is that of the whole input.
    `members` are the keys of the tables that were joined into this one.
    """

    key: Key
    suite: SuiteRules
    cases: Array
    by_layout: dict[Layout, Array] = field(default_factory=dict)
    names: list[Any] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    errors: Counter[str] = field(default_factory=Counter)
    flags: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)
    stop_rules: set[StopRule | None] = field(default_factory=set)
    plans: Counter[Plan] = field(default_factory=Counter)
    coverage: Coverage = field(default_factory=Coverage)
    members: Sequence[Key] = ()

    @property
    def scale(self) -> tuple[float, float] | None:
        return self.key.scale

    @property
    def served(self) -> Served:
        """The models that answered these cases."""
        codes, counts = np.unique(self.cases["served"], return_counts=True)
        found = zip(codes.tolist(), counts.tolist(), strict=True)
        return Served({self.names[code]: count for code, count in found})

    @property
    def missing(self) -> float:
        """Its part of the cases that its runs never reached. Nothing tells which rows lack them."""
        return sum(plan.missing * count / plan.held for plan, count in self.plans.items())

    @property
    def settled(self) -> Array:
        """A mask of the cases that a proxy settled. Their status is ok, and they have no value."""
        parts, among = self.parts(PROXIED), np.zeros(len(self.cases), bool)
        among[parts["of"]] = parts["settled"]
        return among

    @property
    def is_biased(self) -> bool:
        """Whether the judge saw only some of the cases, which a proxy chose: see `proxied.py`."""
        if PROXIED in self.by_layout and self.by_layout[PROXIED]["settled"].any():
            return True
        judge = self.key.judge, self.key.strategy, self.key.setup or ""
        return judge in self.coverage.settled and self.missing > 0

    @property
    def details(self) -> Array:
        """What the suite asked to keep."""
        return self.parts(detail_layout(self.suite.columns))

    def parts(self, layout: Layout) -> Array:
        return self.by_layout.get(layout, np.empty(0, layout.dtype))

    def by_name(self, parts: Array) -> dict[Any, Array]:
        """The parts of each name, in the order in which the names were first seen."""
        order = np.argsort(parts["name"], kind="stable")
        codes, starts = np.unique(parts["name"][order], return_index=True)
        places = zip(codes.tolist(), np.split(order, starts[1:]), strict=False)
        return {self.names[code]: parts[among] for code, among in places}

    def owners(self, parts: Array, among: Array | slice = slice(None)) -> Array:
        """The `cluster` of some parts, and a `case` that tells each by its case and its place."""
        places = np.arange(len(parts)) - np.searchsorted(parts["of"], parts["of"])
        owners = np.empty(len(parts), [("case", "q"), ("cluster", "q")])
        owners["case"] = self.cases["case"][parts["of"]] + places
        owners["cluster"] = parts["cluster"]
        return owners[among]

    def of_kind(self, kind: str) -> Array:
        """The cases, if they are of this kind, with the rows that could not be read."""
        return self.cases if self.key.kind == kind else self.cases[:0]

    def where(self, among: Array) -> "Table":
        """The cases that a mask selects, and their parts."""
        places, by_layout = np.cumsum(among) - 1, {}
        for layout, parts in self.by_layout.items():
            by_layout[layout] = kept = parts[among[parts["of"]]]
            kept["of"] = places[kept["of"]]
        return replace(self, cases=self.cases[among], by_layout=by_layout)

    def split(self, breakdown: str) -> Iterator[tuple[str, "Table"]]:
        """The parts of one of the suite's `breakdowns`, in the order of their names."""
        place, codes = list(self.suite.breakdowns).index(breakdown), defaultdict(list)
        for code in np.unique(self.cases["part"]).tolist():
            if self.names[code] and self.names[code][place] != "None":
                codes[self.names[code][place]].append(code)
        for name in sorted(codes):
            yield name, self.where(np.isin(self.cases["part"], codes[name]))

    def sources(self) -> list[tuple[str, int]]:
        """The files that the cases came from, with the number of each."""
        found = ((self.names[code], code) for code in np.unique(self.cases["source"]).tolist())
        return sorted((name, code) for name, code in found if name is not None)

    def missing_share(self) -> float:
        """The share of the table's planned cases that their runs never reached."""
        return self.missing / (len(self.cases) + self.missing)


def joined(key: Key, tables: Sequence[Table]) -> Table:
    """One table of them all. They keep their cases as views of its own, which saves a copy."""
    members = [member for table in tables for member in (*table.members, table.key)]
    first, size = tables[0], sum(len(table.cases) for table in tables)
    if len(tables) == 1:
        return replace(first, key=key, members=members)
    cases = np.empty(size, CASE.dtype)
    whole = Table(key, first.suite, cases, names=first.names, members=members)
    whole.coverage = first.coverage
    for name in (*PAID, "full_tokens"):
        setattr(whole.usage, name, sum(getattr(table.usage, name) for table in tables))
    start, by_layout = 0, defaultdict(list)
    for table in tables:
        view = whole.cases[start : start + len(table.cases)]
        view[:], table.cases = table.cases, view
        for layout, parts in table.by_layout.items():
            by_layout[layout].append(moved := parts.copy())
            moved["of"] += start
        whole.errors.update(table.errors)
        whole.plans.update(table.plans)
        whole.flags |= table.flags
        whole.runs |= table.runs
        whole.stop_rules |= table.stop_rules
        start += len(view)
    whole.by_layout = {layout: np.concatenate(parts) for layout, parts in by_layout.items()}
    return whole


def regrouped(tables: Sequence[Table], **alike: Any) -> list[Table]:
    """Join the tables whose keys become the same once they are given the fields in `alike`."""
    found = defaultdict(list)
    for table in tables:
        found[table.key._replace(**alike)].append(table)
    return [joined(key, found[key]) for key in sorted(found, key=Key.order)]


def cluster_number(name: str) -> int:
    """A result's own `cluster` is a digest already, and reading it is quicker than making one."""
    if len(name) == 16:
        try:
            return int.from_bytes(bytes.fromhex(name), signed=True)
        except ValueError:
            pass
    digest = _HASH.copy()  # This is quicker than setting up a new one.
    digest.update(name.encode())
    return _SIGNED.unpack(digest.digest())[0]  # type: ignore[no-any-return]


def repeated_cases(cases: Array) -> int:
    """How many have the id, instruction and lengths of an earlier one."""
    lengths = cases["length_1"].astype(np.int64) << 32 | cases["length_2"]
    return len(cases) - len(np.unique(cases["case"] ^ lengths))
