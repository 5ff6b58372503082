"""Rubrics: criteria that come with each case, and the points of those that were met."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import nan

import numpy as np

from ....records import Criterion, UsageError
from ...judgment import Judgment
from ...stats.agreement import yes_or_no
from ...stats.intervals import Array, Interval, mean
from ...stats.rows import ReportRow
from ...stats.scores import rating_figures
from ..columns import Table, part_layout
from ..document.blocks import Sentence
from ..paired import Measure
from ..spread import LOWEST, extreme, the_weakest
from ..suite import Suite
from ..wording import between, correction, counted, with_interval
from .base import Names, PartRecord, mean_length
from .ratings import Ratings, length_bias

MOST_NAMES = 200_000
"""Past so many names, the text of a new criterion is not kept."""

MOST_LISTED = 50
RECURRING = 5
"""A criterion that is in fewer cases than this, and not in all, has no figures of its own."""

VERDICT = part_layout(fault="?", value="f", label="f")
SCORE = part_layout(low="d", high="d", worst="f", passed="f", answered="f")
"""The score on the criteria of one tag, or on all if the name is None.

`low` and `high` are what the unanswered ones could make it, and are equal if there are none.
`worst` is the lowest possible score, with every fault and nothing else.
"""

CriteriaMet = Sequence[tuple[Criterion, float | None]]


def _score(verdicts: CriteriaMet) -> tuple[float, ...]:
    low = high = worst = possible = passed = answered = 0.0
    for criterion, met in verdicts:
        points = criterion.points
        possible, worst = possible + max(points, 0), worst + min(points, 0)
        if met is None:
            low, high = low + min(points, 0), high + max(points, 0)
        else:
            low, high = low + met * points, high + met * points
            passed, answered = passed + (1 - met if points < 0 else met), answered + 1
    if not possible:
        return nan, nan, nan, passed, answered
    return low / possible, high / possible, worst / possible, passed, answered


def _lowest(values: Array, scores: Array) -> float:
    """How low a case that the sample missed could score, even if no fault was seen.

    Where rubrics differ, this is the root mean square of their lowest possible scores, so that one
    odd rubric does not set the floor for all.
    """
    worst = scores["worst"][~np.isnan(scores["worst"])].astype(float)
    possible = -np.sqrt((worst**2).mean()) if len(worst) else 0
    return float(np.fmin.reduce(values, initial=possible))


def _mean(values: Array, clusters: Array, scores: Array) -> ReportRow:
    """Faults give scores a long tail below zero, and none is above 1."""
    scale = _lowest(values, scores), 1
    return mean("mean_score", values, clusters, scale=scale, skewed=True, bounds=False)


def _whole(table: Table) -> Array:
    """Each case's score on all of its criteria."""
    scores = table.parts(SCORE)
    return np.asarray(scores[scores["name"] == table.names.index(None)])


def _bounds(scores: Array, unread: int = 0) -> list[float]:
    """Of the mean. A case with no rubric to go by could be as bad as the worst, or perfect."""
    lows, highs = (scores[end][~np.isnan(scores[end])] for end in ("low", "high"))
    worst, size = lows.min(initial=0), len(lows) + unread
    return [float((lows.sum() + unread * worst) / size), float((highs.sum() + unread) / size)]


def _tag(scores: Array) -> ReportRow:
    """Cases with no positive criterion of the tag have no score, but count in its pass rate."""
    clusters, answered = scores["cluster"], scores["answered"]
    complete = np.where(scores["low"] == scores["high"], scores["low"], nan)
    row: ReportRow = {"n": len(scores), "ok": int((~np.isnan(complete)).sum())}
    if found := _mean(complete, clusters, scores):
        row |= found | {"mean_score_bounds": _bounds(scores)}
    passed = np.where(answered > 0, scores["passed"] / np.maximum(answered, 1), nan)
    return row | mean("pass_rate", passed, clusters, weights=answered, bounds=False)


def _labels(verdicts: Array) -> Array:
    """An even split among raters is no label."""
    return np.where(verdicts["label"] == 0.5, nan, verdicts["label"].round())


def _criterion(verdicts: Array) -> ReportRow:
    met, labels, clusters = verdicts["value"], _labels(verdicts), verdicts["cluster"]
    row = {"n": len(met), "ok": int((~np.isnan(met)).sum())} | mean("mean_score", met, clusters)
    if verdicts["fault"].all():
        row["fault"] = True
    return row | mean("accuracy", 1 - abs(met.round() - labels), clusters, bounds=False)


def _passes(verdicts: Array) -> Measure:
    """1 where a criterion went well: a fault does if it is not met.

    Labels on criteria correct no figure, so they count only where every case has one.
    """
    met, labels = (
        np.where(verdicts["fault"], 1 - verdicts[name], verdicts[name])
        for name in ("value", "label")
    )
    return Measure(verdicts, met, truth=None if np.isnan(labels).any() else labels)


def _tag_standing(scores: Array) -> Measure:
    """Each case's score on a tag. Where the tag holds only faults, the share that it avoids."""
    complete = np.where(scores["low"] == scores["high"], scores["low"], nan)
    avoided = scores["passed"] / np.where(scores["answered"] > 0, scores["answered"], nan)
    return Measure(scores, np.where(np.isnan(scores["low"]), avoided, complete))


def _of_tag(tag: ReportRow) -> str:
    """Where some cases have no score on the tag, only its pass rate tells of them."""
    passed = with_interval(tag, "pass_rate")
    if "mean_score" not in tag:
        return f"with its faults avoided in {passed} of the checks"
    score = f"at {with_interval(tag, 'mean_score')}"
    return score if tag["ok"] == tag["n"] else f"{score}, with a pass rate of {passed}"


def _recurring(table: Table, parts: Array, fewest: int) -> dict[str, Array]:
    """The parts of the commonest names. Thousands of distinct criteria would tell nobody much."""
    counts = np.bincount(parts["name"])
    codes = np.flatnonzero(counts >= min(fewest, len(table.cases))).tolist()
    named = sorted((-counts[code], table.names[code], code) for code in codes if table.names[code])
    return {name: parts[parts["name"] == code] for _, name, code in named[:MOST_LISTED]}


class Rubrics(Ratings):
    name, has_own_criteria = "rubrics", True

    def scale(self, judgment: Judgment, suite: Suite) -> Interval | None:
        return None

    def parts(self, judgment: Judgment, names: Names) -> Iterator[PartRecord]:
        parts = judgment.parts()
        verdicts = [(part.rubric_line, part.score) for part in parts if part.rubric_line]
        yield SCORE, names[None], *_score(verdicts)
        by_tag = defaultdict(list)
        for verdict in verdicts:
            for tag in dict.fromkeys(verdict[0].tags):
                by_tag[tag].append(verdict)
        for tag, own in by_tag.items():
            yield SCORE, names[tag], *_score(own)
        for part, (line, met) in zip(parts, verdicts, strict=True):
            name = part.criterion if len(names) < MOST_NAMES or part.criterion in names else None
            number = part.kind.number
            yield VERDICT, names[name], line.points < 0, number(met), number(part.label())

    def ends(self, table: Table) -> Interval:
        return min(super().ends(table)[0], 0), 1

    def main(self, table: Table) -> ReportRow:
        whole = _whole(table)
        unread = len(table.cases) - int((~np.isnan(whole["low"])).sum())
        row = _mean(table.cases["value"], table.cases["cluster"], whole)
        return row and row | {"mean_score_bounds": _bounds(whole, unread)}

    def figures(self, table: Table) -> ReportRow:
        verdicts = table.parts(VERDICT)
        lowest = _lowest(table.cases["value"], _whole(table))
        row = rating_figures(table.cases, None, lowest)
        row |= self.main(table) | mean_length(table.cases)
        row |= length_bias(table.cases)
        met, labels = verdicts["value"].round(), _labels(verdicts)
        row |= yes_or_no(met, labels, verdicts["cluster"], ("met", "not met"))
        tags = _recurring(table, table.parts(SCORE), 1)
        criteria = _recurring(table, verdicts, RECURRING)
        if tags:
            row["tags"] = {name: _tag(tags[name]) for name in sorted(tags)}
        if criteria:
            row["criteria"] = {name: _criterion(parts) for name, parts in criteria.items()}
        return row

    def measures(self, table: Table) -> dict[str, Measure]:
        verdicts = table.parts(VERDICT)
        right = 1 - abs(verdicts["value"].round() - _labels(verdicts))
        labelled = ~np.isnan(_labels(verdicts))
        owners, of = table.owners(verdicts, labelled), verdicts["of"][labelled]
        accuracy = Measure(owners, right[labelled], unit="criteria", of=of)
        values = table.cases["value"]
        score = Measure(table.cases, values, 1 - _lowest(values, _whole(table)))
        score = score._replace(truth=table.cases["truth"])
        return super().measures(table) | {"mean_score": score, "accuracy": accuracy}

    def summary(self, row: ReportRow) -> str:
        whose = f" of {row['candidate']}" if "candidate" in row else ""
        text = (
            f"The mean rubric score{whose} is {with_interval(row, 'mean_score')} over "
            f"{counted(row['ok'], 'case')}, where 1 is all the points."
        )
        if row["ok"] < row["n"]:
            bounds = between("mean_score", row["mean_score_bounds"])
            text += f" With the {row['n'] - row['ok']:,} unfinished, it lies from {bounds}."
        return text + correction(row, "corrected_mean_score")

    def extremes(self, table: Table) -> dict[str, ReportRow]:
        criteria = _recurring(table, table.parts(VERDICT), RECURRING)
        tags = _recurring(table, table.parts(SCORE), 1)
        return {
            "criteria": extreme({name: _passes(criteria[name]) for name in criteria}, LOWEST),
            "tags": extreme({name: _tag_standing(tags[name]) for name in sorted(tags)}, LOWEST),
        }

    def weakest(self, row: ReportRow) -> Iterator[Sentence]:
        extremes = row.get("extremes", {})
        if found := extremes.get("criteria"):
            own = row["criteria"][found["name"]]
            how = "a fault found" if own.get("fault") else "met"
            rate, cases = with_interval(own, "mean_score", "met_rate"), counted(own["ok"], "case")
            figure = f"{how} in {rate} of {cases}"
            yield the_weakest(found, "criterion", len(row["criteria"]), figure)
        if found := extremes.get("tags"):
            yield the_weakest(found, "tag", len(row["tags"]), _of_tag(row["tags"][found["name"]]))

    def check_can_stop(self, judgment: Judgment) -> None:
        result = judgment.result
        if any(criterion.points < 0 for criterion in result.criteria):
            raise UsageError(
                f"Case {result.id!r} has a criterion with negative points, so scores have no "
                "lower limit, which stopping early needs. Judge a sample with --limit instead."
            )


FIGURES = Rubrics()
