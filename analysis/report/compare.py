"""The paired comparison of two runs, judges, strategies or candidates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...config.analysis import CompareOptions
from ...config.conditions import Requirement
from ...records import Result, UsageError
from ..judgment import Judgment
from ..stats.rows import ReportRow
from .catalogue import declared
from .cautions import of_runs
from .collect import collect
from .columns import Table
from .figures import counts, measures
from .names import namer
from .paired import Paired, paired
from .suite import Suites, no_suites
from .wording import gap, shown, to_settle

_OF_JUDGES = ("accuracy", "mean_error", "agreement")
_COLUMNS = ("difference", "difference_ci", "first_value", "second_value", "p", "n")


@dataclass
class Comparison:
    """One row for each figure that both sides have. A difference is the second less the first.

    `opening` is a sentence on the leading figure, and `failures` are the gates that were not met.
    """

    rows: list[ReportRow]
    opening: str
    notes: list[str]
    failures: list[str]


def _files(table: Table) -> list[Table]:
    """The parts of a run that read several files, each with its file in place of a candidate."""
    return [
        replace(table.where(table.cases["source"] == code), key=table.key._replace(candidate=name))
        for name, code in table.sources()
    ]


def _pick(tables: list[Table], wanted: str | None) -> Table:
    """`wanted` is a judge, strategy, candidate or suite, or several with spaces between."""
    rows = [one.key.row() for one in tables]
    name, found = namer(rows), tables
    if wanted is not None:
        found = [one for one, row in zip(tables, rows, strict=True) if name(row) == wanted] or [
            one for one in tables if wanted in one.key or set(wanted.split()) <= set(one.key)
        ]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(repr(name(row)) for row in rows[:20])
    problem = f"{wanted!r} matches {len(found)}" if wanted else f"The results hold {len(found)}"
    raise UsageError(f"{problem} judges, strategies or candidates. Use --pick with: {choices}.")


def _sides(first: list[Table], second: list[Table] | None, pick: Sequence[str]) -> list[Table]:
    if second is not None:
        wanted: Sequence[str | None] = [*pick, *pick][:2] or [None, None]
        return [
            side[0] if len(side) == 1 and len(pick) < 2 else _pick(side, name)
            for side, name in zip((first, second), wanted, strict=True)
        ]
    if len(first) == 1 and len(first := _files(first[0])) < 2:
        raise UsageError("The results hold one judge, strategy and candidate. Give a second file.")
    if len(first) == 2 and not pick:
        return first
    sides = [_pick(first, name) for name in pick] or [_pick(first, None)]
    if len(sides) == 1 or sides[0] is sides[1]:
        raise UsageError("Give --pick twice, once for each of two different sides.")
    return sides


def _row(name: str, both: Paired) -> ReportRow | None:
    if not (found := both.difference()):
        return None
    low, high = map(float, found.interval)
    return {
        "figure": name,
        "n": len(both.clusters),
        "unit": both.unit,
        "first_value": float(both.first.mean()),
        "second_value": float(both.second.mean()),
        "difference": found.value,
        "difference_ci": [low, high],
        "p": found.p,
        "settled": not low <= 0 <= high,
    } | ({} if found.needed is None else {"needed": found.needed})


def _opening(row: ReportRow) -> str:
    name, size, unit = row["figure"], row["n"], row["unit"]
    low, high = (shown(name, end, "") for end in row["difference_ci"])
    first, second = (shown(name, row[key]) for key in ("first_value", "second_value"))
    text = (
        f"{second} against {first}, a difference of {gap(name, row['difference'])} "
        f"(95% interval {low} to {high}) on {size:,} {unit}."
    )
    if row["settled"]:
        side = "higher" if row["difference"] > 0 else "lower"
        return f"The second's {declared(name).title} is {side} than the first's: {text}"
    rest = to_settle(size, row.get("needed"), unit)
    return f"The {declared(name).title} is too close to call. The second has {text} {rest}"


def _leading(rows: list[ReportRow], one: Table, other: Table) -> ReportRow:
    """Two ways of judging are told apart by the labels, and anything else by what was judged."""
    judging = [(side.key.judge, side.key.strategy, side.key.setup) for side in (one, other)]
    of_judges = [row for row in rows if row["figure"] in _OF_JUDGES[:2]]
    if rows[0]["figure"] == "benchmark_score":
        return rows[0]
    if judging[0] != judging[1] or one.suite.tests_judges:
        return (of_judges or rows)[0]
    return next((row for row in rows if row["figure"] not in _OF_JUDGES), rows[0])


def _failures(
    rows: list[ReportRow], leading: ReportRow, gates: Sequence[Requirement]
) -> Iterator[str]:
    """A gate that names no figure is on the leading one."""
    figures = {row["figure"]: row for row in rows}
    for gate in gates:
        if gate.figure.partition(".")[0] in _COLUMNS:
            gate = gate._replace(figure=f"{leading['figure']}.{gate.figure}")
        elif (name := gate.figure.removesuffix(".low").removesuffix(".high")) in figures:
            raise UsageError(
                f"--require must say which {name} it means: {name}.difference, "
                f"{name}.difference.low or {name}.second_value."
            )
        if why := gate.unmet(figures | {side: leading[side] for side in ("first", "second")}):
            yield f"{why}."


def _notes(rows: list[ReportRow], one: Table, other: Table) -> Iterator[str]:
    most = max(rows, key=lambda row: (row["unit"] in ("cases", "instructions"), row["n"]))
    if most["unit"] == "instructions":
        yield "The sides' ids differ, so each instruction's mean was paired."
    else:
        sizes = [len(np.unique(side.cases["case"])) for side in (one, other)]
        if sum(sizes) < len(one.cases) + len(other.cases):
            yield "Results that share an id and an instruction are averaged into one case."
        if most["n"] < max(sizes):
            yield (
                f"Only the {most['n']:,} cases that both sides scored are compared, of "
                f"{sizes[0]:,} and {sizes[1]:,}."
            )
    if one.key.baseline != other.key.baseline and any(r["figure"] == "win_rate" for r in rows):
        yield "The sides have different baselines, so their win rates measure different things."
    for side, table in (("First", one), ("Second", other)):
        yield from (f"{side}: {warning}" for warning in of_runs(table))


def _check_alike(one: Table, other: Table) -> None:
    if one.scale and other.scale and one.scale != other.scale:
        differ = "scales", *("{:g}-{:g}".format(*scale) for scale in (one.scale, other.scale))
    elif set(one.key.categories) != set(other.key.categories):
        differ = "categories", *("/".join(side.key.categories) or "none" for side in (one, other))
    elif one.key.kind != other.key.kind:
        differ = "kinds of answer", one.key.kind, other.key.kind
    else:
        return
    raise UsageError("The sides' {} differ: {} and {}. Judge both in the same way.".format(*differ))


def compare(
    first: Iterable[Result],
    second: Iterable[Result] | None,
    options: CompareOptions | None = None,
    suites: Suites = no_suites,
) -> Comparison:
    """Compare two sets of results, or two parts of one, on the cases that both scored."""
    options = options or CompareOptions()
    firsts = collect(map(Judgment.of, first), suites=suites)
    seconds = collect(map(Judgment.of, second), suites=suites) if second else None
    one, other = _sides(firsts, seconds, options.pick)
    _check_alike(one, other)
    sides: ReportRow = {
        "first": one.key.row() | counts(one.cases),
        "second": other.key.row() | counts(other.cases),
    }
    if "sequential" in one.flags | other.flags:
        sides["sequential"] = True
    ours, theirs = measures(one), measures(other)
    found = (_row(name, paired(ours[name], theirs[name])) for name in ours if name in theirs)
    if not (rows := [row | sides for row in found if row]):
        raise UsageError(
            "The two sides have fewer than two scored instructions in common. Judge the same "
            "cases on both."
        )
    leading = _leading(rows, one, other)
    failures = list(_failures(rows, leading, options.gates()))
    return Comparison(rows, _opening(leading), list(_notes(rows, one, other)), failures)
