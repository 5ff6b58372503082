"""The paired comparison of two runs, judges, strategies or candidates."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...config.analysis import CompareOptions
from ...config.conditions import Requirement
from ...records import Result, UsageError
from ..judgment import Judgment
from ..served import change_sentence, changes
from ..stats.intervals import cases_needed
from ..stats.rows import ReportRow
from .catalogue import percent
from .cautions import of_runs
from .claims import of_difference
from .collect import collect
from .columns import UNSCALED, Table
from .differences import OF_JUDGES, Compared, Side, compared, judged_alike
from .figures import counts, measures
from .flips import Flips, flips_of
from .gates import check_percent, denied, overturned, overturned_count
from .names import is_picked, namer
from .paired import MIN_OVERLAP, Measure, paired
from .proxied import JUDGE_THE_REST
from .sides import changes_sides, flipped
from .suite import Suites, no_suites

_VALUES = ("first_value", "second_value")
_FLIPS = ("broke", "fixed")
_COUNTS = ("n", *_FLIPS)
_COLUMNS = ("difference", "difference_ci", "difference_bounds", *_VALUES, "p", *_COUNTS)


@dataclass
class Comparison:
    """One row for each figure that both sides have. A difference is the second less the first.

    `opening` is a sentence on the leading figure, and `failures` are the gates that were not met.
    `flips` are those on the figure whose cases are listed. `files` names the file of each side,
    if they came from two.
    """

    rows: list[ReportRow]
    opening: str
    notes: list[str]
    failures: list[str]
    flips: Flips
    files: Sequence[str] = ()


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
        found = (
            [one for one, row in zip(tables, rows, strict=True) if name(row) == wanted]
            or [one for one in tables if wanted in one.key]
            or [one for one in tables if is_picked(wanted, one.key)]
        )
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


def _row(made: Compared) -> ReportRow:
    both, found, conclusion = made.both, made.difference, made.conclusion
    judge = conclusion.evidence.judge
    row = {
        "figure": made.terms.figure,
        "n": len(both.clusters),
        "unit": both.unit,
        "first_value": float(both.first.mean()),
        "second_value": float(both.second.mean()),
        "difference": found.value,
        "difference_ci": [float(end) for end in found.interval],
        "difference_bounds": [float(found.value - judge.fall), float(found.value + judge.rise)],
        "p": found.p,
        "settled": conclusion.side * found.value > 0,
        "conclusion": conclusion.fields() | {"text": of_difference(made)},
    }
    needed = cases_needed(len(both.clusters), found.value, judge.error)
    return row if needed is None else row | {"needed": needed}


def _coverage(one: Table, other: Table) -> float:
    """The share of its planned cases that was compared, on the side where that is smaller."""
    scored = [np.where(side.cases["status"] == 0, 0, np.nan) for side in (one, other)]
    both = paired(Measure(one.cases, scored[0]), Measure(other.cases, scored[1]))
    column = "cluster" if both.unit == "instructions" else "case"
    shares = []
    for ours, theirs in ((one, other), (other, one)):
        rivals = theirs.cases[column][theirs.cases["status"] == 0]
        matched = (ours.cases["status"] == 0) & np.isin(ours.cases[column], rivals)
        shares.append(matched.mean() * (1 - ours.missing_share()))
    return float(min(shares))


def _aligned(one: Table, other: Table) -> list[Table]:
    """The sides, turned round where that makes a model which both have the baseline of both.

    One candidate that always faced another baseline on each side stays the candidate. Where models
    change sides from row to row, though, it is only by chance that one of them is called that.
    """
    sides = [one, other]
    if one.key.suite or other.key.suite or not (one.key.baseline and other.key.baseline):
        return sides
    shared: str | None
    if one.key.baseline in other.key.models:
        shared = one.key.baseline
    elif one.key.candidate == other.key.baseline:
        shared = other.key.baseline
    elif one.key.candidate == other.key.candidate and any(map(changes_sides, sides)):
        shared = one.key.candidate
    else:
        return sides
    return [side if side.key.baseline == shared else flipped(side) for side in sides]


def _leading(rows: list[ReportRow], one: Table, other: Table) -> ReportRow:
    """Two ways of judging are told apart by the labels, and anything else by what was judged."""
    of_judges = [row for row in rows if row["figure"] in OF_JUDGES[:2]]
    if rows[0]["figure"] == "benchmark_score":
        return rows[0]
    if not judged_alike(one, other) or one.suite.tests_judges:
        return (of_judges or rows)[0]
    return next((row for row in rows if row["figure"] not in OF_JUDGES), rows[0])


def _on_a_figure(
    gate: Requirement, figures: Collection[str], leading: str, listed: str
) -> Requirement:
    """A gate that names no figure is on the leading one, or on the flips that are listed."""
    if (column := gate.figure.partition(".")[0]) in _COLUMNS:
        return gate._replace(figure=f"{listed if column in _FLIPS else leading}.{gate.figure}")
    if (name := gate.figure.removesuffix(".low").removesuffix(".high")) in figures:
        raise UsageError(
            f"--require must say which {name} it means: {name}.difference, "
            f"{name}.difference.low or {name}.second_value."
        )
    return gate


def _unmet(
    gate: Requirement, within: ReportRow, every: Mapping[str, Compared], flips: Mapping[str, Flips]
) -> str | None:
    path, end = gate.target(within)
    name, _, column = path.rpartition(".")
    made = every.get(name)
    if made and column != "p":
        check_percent(gate, "n" if column in _COUNTS else name, made.width)
    if (why := gate.unmet(within)) or not made:
        return why
    if column in _FLIPS:
        terms = made.terms._replace(unit=f"{flips[name].noun}s")
        return overturned_count(gate, within[name][column], flips[name].unscored, terms)
    found = made.conclusion
    if column == "difference":
        return overturned(gate, end, found.evidence, made.terms)
    if column in _VALUES:
        evidence = made.evidence_on_side(_VALUES.index(column))
        return overturned(gate, end, evidence, made.terms._replace(difference=False))
    if column == "p" and found.overturned_by:
        return denied(gate, found, made.terms)
    return None


def _failures(
    rows: list[ReportRow],
    leading: ReportRow,
    every: Mapping[str, Compared],
    flips: Mapping[str, Flips],
    gates: Iterable[Requirement],
) -> Iterator[str]:
    within = {row["figure"]: row for row in rows}
    within |= {key: leading[key] for key in ("first", "second", "coverage")}
    for gate in gates:
        if why := _unmet(gate, within, every, flips):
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
    elif one.key.kind == UNSCALED and one.key.judge != other.key.judge:
        differ = "reward models, whose scores have no common scale,", one.key.judge, other.key.judge
    else:
        return
    raise UsageError("The sides' {} differ: {} and {}. Judge both in the same way.".format(*differ))


def _check_judged(one: Table, other: Table) -> None:
    for side, table in (("first", one), ("second", other)):
        if table.is_biased:
            raise UsageError(
                f"On the {side} side, the judge saw only the cases that a proxy picked, so the "
                "sides cannot be compared case by case. `judgeline report` estimates each side's "
                f"figure. To compare them: {JUDGE_THE_REST}"
            )


def _of_both(one: Table, other: Table) -> ReportRow:
    """What every row of the comparison says of its sides."""
    row: ReportRow = {"coverage": _coverage(one, other)}
    for name, side in (("first", one), ("second", other)):
        row[name] = side.key.row() | counts(side.cases)
        row[name]["coverage"] *= 1 - side.missing_share()
        if served := side.served.counts():
            row[name]["served_by"] = served
    if "sequential" in one.flags | other.flags:
        row["sequential"] = True
    return row


def compare(
    first: Iterable[Result],
    second: Iterable[Result] | None,
    options: CompareOptions | None = None,
    suites: Suites = no_suites,
) -> Comparison:
    """Compare two sets of results, or two parts of one, on the cases that both scored."""
    options = options or CompareOptions()
    read = functools.partial(
        collect, suites=suites, random_labels=options.random_labels, fingerprints=True
    )
    firsts = read(map(Judgment.of, first))
    seconds = read(map(Judgment.of, second)) if second is not None else None
    one, other = _sides(firsts, seconds, options.pick)
    _check_judged(one, other)
    _check_alike(one, other)
    one, other = _aligned(one, other)
    ours, theirs = measures(one), measures(other)
    every = {
        name: made
        for name in ours
        if name in theirs
        and (made := compared(name, Side(one, ours[name]), Side(other, theirs[name])))
    }
    if not every:
        raise UsageError(
            "The two sides have fewer than two scored instructions in common. Judge the same "
            "cases on both."
        )
    shared = _of_both(one, other)
    rows = [_row(made) | shared for made in every.values()]
    leading = _leading(rows, one, other)
    flips, listed = flips_of(every, leading["figure"])
    for row in rows:
        row["broke"], row["fixed"] = flips[row["figure"]].broke, flips[row["figure"]].fixed
    opening = leading["conclusion"]["text"]
    gates = [_on_a_figure(one, every, leading["figure"], listed.figure) for one in options.gates()]
    failures = list(_failures(rows, leading, every, flips, gates))
    for coverage in dict.fromkeys([one.coverage, other.coverage]):
        failures += coverage.unmet(options.min_coverage)
    if shared["coverage"] < MIN_OVERLAP:
        opening += f" Only {percent(shared['coverage'])} of the cases could be compared."
    if changed := changes(one.served, other.served):
        opening = f"{change_sentence(changed)} {opening}"
        if gates:
            failures.insert(0, f"{change_sentence(changed)} No gate can be met across that.")
    return Comparison(rows, opening, list(_notes(rows, one, other)), failures, listed)
