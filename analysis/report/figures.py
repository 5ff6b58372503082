"""The figures of one row: counts and cost, and those of its kind of answer and its suite."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...records import PAID
from ..served import changes, versions
from ..stats.intervals import Array, figure
from ..stats.rows import ReportRow
from .checks import check_figures, check_measures
from .columns import SHARED, STATUSES, Table
from .coverage import missing_shards
from .kinds import figures_of
from .paired import Measure
from .proxied import estimates, proxied_figures
from .rewards import reward_figures
from .stopped import with_stopping
from .suite import Suite

MOST_SOURCES = 100


def counts(cases: Array) -> ReportRow:
    found = np.bincount(cases["status"], minlength=3).tolist()
    row = dict(zip(STATUSES, found, strict=True))
    return {"n": len(cases), **row, "coverage": row["ok"] / len(cases)}


def _cost(table: Table) -> ReportRow:
    """What was paid, and what the row would cost alone with an empty cache. None is unknown."""
    cases, shared = table.cases, table.parts(SHARED)
    names, codes = np.unique(shared["cluster"], return_inverse=True)

    def repeated(unit: str) -> float:
        once = np.zeros(len(names))
        np.maximum.at(once, codes, shared[unit])
        return float(shared[unit].sum() - once.sum())

    return {name: getattr(table.usage, name) for name in PAID} | {
        "cost": figure("cost", cases["cost"].sum()).get("cost"),
        "cost_alone": figure("cost", cases["full_cost"].sum() - repeated("cost")).get("cost"),
        "tokens_alone": table.usage.full_tokens - int(repeated("tokens")),
    }


def _of_part(part: Table, own: ReportRow | None = None) -> ReportRow:
    """The part's counts, with a suite's `own` figures or else its kind's headline."""
    if own is None:
        own = estimates(part) if part.is_biased else figures_of(part.key.kind).main(part)
    return counts(part.cases) | own


def _sources(table: Table) -> ReportRow:
    """The headline for each file, where a run read several."""
    if not 1 < len(sources := table.sources()) <= MOST_SOURCES:
        return {}
    masks = ((name, table.cases["source"] == code) for name, code in sources)
    return {"sources": {name: _of_part(table.where(among)) for name, among in masks}}


def _served(table: Table) -> ReportRow:
    """Who answered. If the judge changed, the headline under each model that stood behind it."""
    served = table.served
    row: ReportRow = {"served_by": known} if (known := served.counts()) else {}
    if not (changed := changes(served)):
        return row
    if table.is_biased:
        return row | {"judge_changed": True}
    codes = defaultdict(list)
    for code in np.unique(table.cases["served"]).tolist():
        for asked, name in versions(table.names[code]).items():
            if asked in changed:
                codes[name].append(code)
    masks = ((name, np.isin(table.cases["served"], codes[name])) for name in sorted(codes))
    parts = {name: _of_part(table.where(among)) for name, among in islice(masks, MOST_SOURCES)}
    return row | {"judge_changed": True, "versions": parts}


def _extremes(table: Table) -> ReportRow:
    """The weakest criterion and tag, or the most first places, and whether that is by chance."""
    found = {key: one for key, one in figures_of(table.key.kind).extremes(table).items() if one}
    names = {"criteria": "weakest_criterion", "tags": "weakest_tag"}
    weakest = {names[key]: found[key]["name"] for key in names if key in found}
    return found and weakest | {"extremes": found}


def _widened(figures: ReportRow, here: float, scale: Sequence[float]) -> ReportRow:
    """The bounds of figures that rest on the share `here` of their cases. `scale` is the mean's."""

    def widened(bounds: Any, ends: Sequence[float]) -> Any:
        if isinstance(bounds, Mapping):
            return {name: widened(own, ends) for name, own in bounds.items()}
        return (here * np.array(bounds) + (1 - here) * np.array(ends)).tolist()

    return figures | {
        name: widened(bounds, scale if name == "mean_score_bounds" else (0, 1))
        for name, bounds in figures.items()
        if name.endswith("_bounds")
    }


def _with_missing(table: Table, row: ReportRow) -> ReportRow:
    """Cases that a run never reached lower the coverage, and widen the bounds."""
    if not table.missing:
        return row
    here, kind = 1 - table.missing_share(), figures_of(table.key.kind)
    scale = table.scale or kind.ends(table)
    row = _widened(row, here, scale) | {"missing": sum(plan.missing for plan in table.plans)}
    row["coverage"] = row["ok"] / (len(table.cases) + table.missing)
    if shards := missing_shards(table.plans):
        row["missing_shards"] = shards
    for key in row.keys() & {"criteria", "tags"}:
        usual = (0, 1) if key == "criteria" and kind.has_own_criteria else scale
        row[key] = {
            name: _widened(part, here, part.get("scale", usual)) for name, part in row[key].items()
        }
    return row


def figures(table: Table, suite: Suite) -> ReportRow:
    row = table.key.row() | counts(table.cases)
    if labelled := int(table.cases["labelled"][~table.settled].sum()):
        row["labelled"] = labelled
    if table.is_biased:
        row |= proxied_figures(table) | _sources(table) | _cost(table) | _served(table)
        return _with_missing(table, row)
    row |= figures_of(table.key.kind).figures(table)
    row |= _extremes(table) | _sources(table) | check_figures(table) | reward_figures(table)
    row |= _cost(table) | _served(table)
    for key in suite.breakdowns:
        row[key] = {name: _of_part(one, suite.part_figures(one)) for name, one in table.split(key)}
    return with_stopping(table, _with_missing(table, suite.figures(table, row)))


def measures(table: Table) -> dict[str, Measure]:
    """The figures that can be compared case by case. Checks have their own for the mean score."""
    if table.is_biased:
        return {}
    found = figures_of(table.key.kind).measures(table)
    if checks := check_measures(table):
        found = checks | {name: one for name, one in found.items() if name != "mean_score"}
    if "credit" in table.suite.columns:
        details = table.details
        credit = Measure(table.owners(details), details["credit"], of=details["of"])
        found = {"benchmark_score": credit} | found
    return {name: one for name, one in found.items() if not np.isnan(one.values).all()}
