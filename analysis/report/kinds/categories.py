"""Categories: one of several names for one output, each perhaps with a score."""

import math
from math import nan

import numpy as np

from ...judgment import Judgment
from ...stats.agreement import panels
from ...stats.intervals import Array
from ...stats.rows import ReportRow
from ...stats.scores import mean_score
from ...stats.shares import category_figures, chosen, scores_of, shares
from ..columns import Table
from ..paired import Measure
from ..suite import Suite
from ..wording import correction, counted, listed, of_name, shown, with_interval
from .base import Followed, KindFigures, mean_length


def _scores_by_labels(table: Table) -> Array | None:
    cases, scored = table.cases, ~np.isnan(table.cases["preference"])
    places, first = np.unique(cases["value"][scored], return_index=True)
    seen = dict(zip(places.tolist(), cases["preference"][scored][first].tolist(), strict=True))
    return scores_of(cases["truth"], seen, len(table.key.categories), table.scale)


class Categories(KindFigures):
    name, outputs, headline = "categories", 1, "shares"

    def vote_fields(self, judgment: Judgment, label: float) -> tuple[float, ...]:
        right, agree, _, *rest = super().vote_fields(judgment, label)
        return right, agree, nan if judgment.score is None else judgment.score, *rest

    def main(self, table: Table) -> ReportRow:
        return shares(table.cases, table.key.categories)

    def figures(self, table: Table) -> ReportRow:
        cases = table.cases
        row = category_figures(cases, table.key.categories)
        row |= mean_score(cases["preference"], cases["cluster"], table.scale)
        stray = cases["labelled"] & np.isnan(cases["label"]) & (cases["raters"][:, 0] == 0)
        if off := int((stray & cases["read"]).sum()):
            row["labels_off_scale"] = off
        # The places of categories are no scale, so of the panels' figures only unanimity holds.
        agreement = panels(cases, counted=False)
        return (
            row
            | {key: agreement[key] for key in agreement if "alpha" not in key}
            | mean_length(cases)
        )

    def measures(self, table: Table) -> dict[str, Measure]:
        cases, places = table.cases, enumerate(table.key.categories)
        found = {
            f"shares.{one}": Measure(
                cases, chosen(cases["value"], at), truth=chosen(cases["truth"], at)
            )
            for at, one in places
        }
        width = table.scale[1] - table.scale[0] if table.scale else math.inf
        right = chosen(cases["value"] - cases["label"], 0)
        return found | {
            "mean_score": Measure(
                cases, cases["preference"], width, truth=_scores_by_labels(table)
            ),
            "accuracy": Measure(cases, right),
        }

    def summary(self, row: ReportRow) -> str:
        """The first category is taken to be the one that the user looks for."""
        first, *rest = row["shares"]
        whose = f" of {row['candidate']}" if "candidate" in row else ""
        others = listed([f"{name} {shown('shares', row['shares'][name])}" for name in rest], 6)
        own = row | of_name(row, first)
        return (
            f"Of {counted(row['ok'], 'output')}{whose}, {with_interval(own, 'shares')} are "
            f"{first}.{correction(own, 'corrected_shares')} The judge's other shares: {others}."
        )

    def followed(self, judgment: Judgment, suite: Suite) -> Followed:
        first = judgment.kind.categories[0]
        return Followed(f"the share of {first}", float(judgment.value == first), is_share=True)


FIGURES = Categories()
