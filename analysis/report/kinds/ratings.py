"""Ratings: a number for one output. Pass or fail is 1 or 0, and a questionnaire has several."""

import math
from collections.abc import Iterable, Iterator
from math import nan

import numpy as np
from msgspec.structs import replace

from ....records import UsageError
from ....strategies.kinds.scale import ANY_SCORE
from ...judgment import Judgment
from ...stats.agreement import sides, with_length
from ...stats.intervals import Array, Interval
from ...stats.rows import ReportRow
from ...stats.scores import (
    labelled_pass_or_fail,
    mean_score,
    off_scale,
    passes_or_fails,
    rating_figures,
    scale_of,
)
from ...stats.shares import category_figures
from ..columns import ANSWER, RATING, Table, part_layout
from ..document.blocks import Sentence
from ..paired import Measure
from ..spread import LOWEST, extreme, the_weakest
from ..suite import Suite
from ..wording import correction, counted, with_interval
from .base import Followed, KindFigures, Names, PartRecord, mean_length

QUESTION = part_layout(**ANSWER)
"""A score in a questionnaire. Its name is the question's and its scale."""

CHOICE = part_layout(**ANSWER)
"""A category in a questionnaire. Its name is the question's and those of its categories."""


def _padded(answers: Array, table: Table) -> Array:
    """A case that failed before any question was put is unscored on every one."""
    failed = table.cases["status"] > 0
    failed[answers["of"]] = False
    absent = np.zeros(failed.sum(), answers.dtype)
    absent["value"] = absent["label"] = absent["truth"] = absent["drawn"] = nan
    return np.concatenate([answers, absent])


def _size(answers: Array) -> ReportRow:
    return {"n": len(answers), "ok": int((~np.isnan(answers["value"])).sum())}


def questions(table: Table) -> dict[str, tuple[Array, Interval | None]]:
    """The scores for each question of a questionnaire, and their scale."""
    found = table.by_name(table.parts(QUESTION)).items()
    return {name: (_padded(scores, table), own or table.scale) for (name, own), scores in found}


def length_bias(cases: Array) -> ReportRow:
    """How far the judge's scores, and the labels, go with the length of the output."""
    lengths, clusters = cases["length_2"], cases["cluster"]
    row = with_length("length_correlation", cases["value"], lengths, clusters)
    return row | with_length("label_length_correlation", cases["label"], lengths, clusters)


def _standing(scores: Array, scale: Interval | None) -> Measure:
    """One question's scores from 0 to 1, so that those on different scales can be compared."""
    low, high = scale or (0, 1)
    values, truth = ((scores[name] - low) / ((high - low) or 1) for name in ("value", "truth"))
    return Measure(scores, values, truth=None if off_scale(scores, scale) else truth)


def _criteria(table: Table) -> ReportRow:
    criteria = {}
    for name, (scores, scale) in questions(table).items():
        own = {"scale": [*scale]} if scale and scale != table.scale else {}
        criteria[name] = _size(scores) | own | rating_figures(scores, scale)
    for (name, categories), choices in table.by_name(table.parts(CHOICE)).items():
        choices = _padded(choices, table)
        criteria[name] = criteria.get(name, _size(choices)) | category_figures(choices, categories)
    return criteria


class Ratings(KindFigures):
    name, outputs, headline = RATING, 1, "mean_score"

    def scale(self, judgment: Judgment, suite: Suite) -> Interval | None:
        return judgment.scale or suite.scale

    def parts(self, judgment: Judgment, names: Names) -> Iterable[PartRecord]:
        return self._questions(judgment, names) if judgment.parts() else ()

    def _questions(self, judgment: Judgment, names: Names) -> Iterator[PartRecord]:
        """A category that has a value is kept both as a choice and as a score."""
        pooled = [vote for vote in judgment.result.votes if vote.members]
        for part in judgment.parts():
            name, categories = part.criterion, part.kind.categories
            if categories:
                yield CHOICE, names[name, categories], *self.answer_fields(part, ())
            if not part.kind.ordered:
                part = replace(part, kind=ANY_SCORE, value=part.score)
            if part.scale or not categories:
                votes = pooled and [vote for vote in pooled if vote.criterion == name]
                yield QUESTION, names[name, part.scale], *self.answer_fields(part, votes)

    def ends(self, table: Table) -> Interval:
        return scale_of(table.cases["value"], table.scale)

    def main(self, table: Table) -> ReportRow:
        return mean_score(table.cases["value"], table.cases["cluster"], table.scale)

    def measures(self, table: Table) -> dict[str, Measure]:
        ratings, known = table.cases, table.scale
        scores, labels = ratings["value"], ratings["label"]
        low, high = self.ends(table)
        width = high - low if known or (low, high) == (0, 1) else math.inf
        found = {"mean_score": Measure(ratings, scores, width)}
        if not off_scale(ratings, known):
            found["mean_score"] = Measure(ratings, scores, width, truth=ratings["truth"])
            errors = abs(scores - labels)
            if binary := labelled_pass_or_fail(ratings, known):
                found["accuracy"] = Measure(ratings, 1 - abs(sides(scores) - sides(labels)))
            found["mean_error"] = Measure(ratings, errors, width if known or binary else math.inf)
        return found

    def figures(self, table: Table) -> ReportRow:
        cases = table.cases
        row = rating_figures(cases, table.scale) | mean_length(cases) | length_bias(cases)
        if table.scale == (0, 1) and passes_or_fails(table.scale, cases["value"]):
            row["passed"] = int((cases["value"] == 1).sum())
        return row | {"criteria": criteria} if (criteria := _criteria(table)) else row

    def summary(self, row: ReportRow) -> str:
        whose = f" of {row['candidate']}" if "candidate" in row else ""
        title, like, scale = "mean score", None, ""
        if "passed" in row:
            title, like = "pass rate", "pass_rate"
        elif "scale" in row:
            scale = ", on a scale of {:g} to {:g}".format(*row["scale"])
        return (
            f"The {title}{whose} is {with_interval(row, 'mean_score', like)} over "
            f"{counted(row['ok'], 'case')}{scale}.{correction(row, 'corrected_mean_score', like)}"
        )

    def extremes(self, table: Table) -> dict[str, ReportRow]:
        criteria = {name: _standing(*own) for name, own in questions(table).items()}
        return {"criteria": extreme(criteria, LOWEST)}

    def weakest(self, row: ReportRow) -> Iterator[Sentence]:
        if found := row.get("extremes", {}).get("criteria"):
            own = row["criteria"][found["name"]]
            scale = " on a scale of {:g} to {:g}".format(*own["scale"]) if "scale" in own else ""
            figure = f"at a mean of {with_interval(own, 'mean_score')}{scale}"
            count = sum("mean_score" in one for one in row["criteria"].values())
            yield the_weakest(found, "criterion", count, figure)

    def followed(self, judgment: Judgment, suite: Suite) -> Followed:
        low, high = ends = judgment.scale or (0, 1)
        if judgment.score is None or not low <= judgment.score <= high:
            raise UsageError(
                f"Case {judgment.result.id!r} scored {judgment.score}, outside {low:g} to "
                f"{high:g}. To stop early, give the range of the scores with --scale."
            )
        return Followed("the mean score", judgment.score, ends)


FIGURES = Ratings()
