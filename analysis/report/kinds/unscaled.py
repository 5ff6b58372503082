"""A reward model's scores. With no scale, only their order can be set against labels."""

import math

import numpy as np

from ....records import UsageError
from ...judgment import Judgment
from ...stats.agreement import ranks
from ...stats.intervals import ANY, Interval, figure, mean
from ...stats.rows import ReportRow
from ..columns import UNSCALED, Table
from ..paired import Measure
from ..wording import counted, with_interval
from .base import KindFigures, mean_length
from .ratings import length_bias


class UnscaledScores(KindFigures):
    name, outputs, headline = UNSCALED, 1, "mean_score"

    def ends(self, table: Table) -> Interval:
        """The scores seen, which stand in for those of the cases that got none."""
        scores = table.cases["value"]
        return np.fmin.reduce(scores, initial=math.inf), np.fmax.reduce(scores, initial=-math.inf)

    def main(self, table: Table) -> ReportRow:
        scores, clusters = table.cases["value"], table.cases["cluster"]
        with_bounds = mean("mean_score", scores, clusters, scale=self.ends(table), guessed=True)
        return with_bounds | mean("mean_score", scores, clusters, scale=ANY, bounds=False)

    def figures(self, table: Table) -> ReportRow:
        cases, row = table.cases, self.main(table)
        scores = cases["value"]
        if len(known := scores[~np.isnan(scores)]) > 1:
            row |= figure("score_sd", known.std(ddof=1))
        if not np.isnan(cases["label"]).all():
            row |= ranks(scores, cases["label"], cases["cluster"])
        return row | mean_length(cases) | length_bias(cases)

    def measures(self, table: Table) -> dict[str, Measure]:
        return {"mean_score": Measure(table.cases, table.cases["value"], math.inf)}

    def summary(self, row: ReportRow) -> str:
        whose = f" of {row['candidate']}" if "candidate" in row else ""
        return (
            f"The mean score{whose} is {with_interval(row, 'mean_score')} over "
            f"{counted(row['ok'], 'case')}. A reward model's scores have no scale, so compare "
            "them only with others of the same model."
        )

    def check_can_stop(self, judgment: Judgment) -> None:
        raise UsageError(
            "Stopping early needs scores on a scale, and a reward model's have none. Judge pairs, "
            "or a sample with --shuffle and --limit."
        )


FIGURES = UnscaledScores()
