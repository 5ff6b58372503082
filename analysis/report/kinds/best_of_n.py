"""Best of n: which of three or more outputs is the best."""

import statistics
from collections import Counter
from collections.abc import Iterator
from math import nan

import numpy as np

from ....records import UsageError
from ...judgment import Judgment
from ...stats.intervals import mean
from ...stats.rows import ReportRow
from ...stats.scores import mean_score
from ...stats.shares import by_figure
from ..catalogue import Filter
from ..columns import Table, part_layout
from ..paired import Measure
from ..wording import counted, of_name, with_interval
from .base import KindFigures, Names, PartRecord, mean_length

AUTHOR = part_layout(value="d")
"""A model's share of a case's first place. An output with no model goes by its number."""

LONGEST = part_layout(value="f")
"""The same for the longest output, where one is longer than the rest."""


def _shares(judgment: Judgment) -> list[float]:
    """Outputs that draw level at the top share the first place."""
    numbers, best = range(1, judgment.kind.shows + 1), judgment.best
    if not (judgment.ok and best):
        return [nan] * len(numbers)
    return [(number in best) / len(best) for number in numbers]


class BestOfN(KindFigures):
    name, outputs, headline = "best_of_n", 3, "shares"
    shares_title = "First places"

    def vote_fields(self, judgment: Judgment, label: float) -> tuple[float, ...]:
        """`agree` holds whether one output stood alone at the top. The label of a tie is 0."""
        length = round(statistics.fmean(judgment.result.lengths or [0]))
        right = alone = score = nan
        if judgment.ok:
            alone = len(judgment.best) == 1
            if label in range(judgment.kind.shows + 1):
                right = judgment.agreement(label or "tie")
            rated = [one for one in judgment.output_scores if one is not None]
            if judgment.scale and rated:
                score = statistics.fmean(rated)
        return right, alone, score, 0, 0, 0, 0, length

    def parts(self, judgment: Judgment, names: Names) -> Iterator[PartRecord]:
        shares, lengths = _shares(judgment), judgment.result.lengths
        authors = judgment.models or [f"output {place + 1}" for place in range(len(shares))]
        totals: dict[str, float] = dict.fromkeys(authors, 0)
        for author, share in zip(authors, shares, strict=False):
            totals[author] += share
        for author, share in totals.items():
            yield AUTHOR, names[author], share
        if lengths and Counter(lengths)[longest := max(lengths)] == 1:
            yield LONGEST, names[None], shares[lengths.index(longest)]

    def main(self, table: Table) -> ReportRow:
        authors = table.by_name(table.parts(AUTHOR))
        rows = {name: mean("shares", one["value"], one["cluster"]) for name, one in authors.items()}
        best_first = sorted(rows, key=lambda name: (-rows[name].get("shares", 0), name))
        return by_figure({name: rows[name] for name in best_first})

    def figures(self, table: Table) -> ReportRow:
        cases, longest = table.cases, table.parts(LONGEST)
        clusters, labelled = cases["cluster"], cases["labelled"]
        return (
            self.main(table)
            | mean_score(cases["preference"], clusters, table.scale)
            | mean("tie_rate", 1 - cases["agree"], clusters, bounds=False)
            | mean("accuracy", cases["right"][labelled], clusters[labelled])
            | mean("longest_rate", longest["value"], longest["cluster"], bounds=False)
            | mean_length(cases)
        )

    def measures(self, table: Table) -> dict[str, Measure]:
        cases, authors = table.cases, table.by_name(table.parts(AUTHOR))
        found = {"accuracy": Measure(cases, cases["right"])}
        if table.scale:
            found["mean_score"] = Measure(cases, cases["preference"], np.ptp(table.scale))
        for name in sorted(authors):
            found[f"shares.{name}"] = Measure(cases[authors[name]["of"]], authors[name]["value"])
        return found

    def cases_of_share(self, name: str) -> Filter:
        return {"winner": name}

    def summary(self, row: ReportRow) -> str:
        first, *rest = row["shares"]
        text = (
            f"Over {counted(row['ok'], 'case')}, {first} has the largest share of first places: "
            f"{with_interval(of_name(row, first), 'shares')}"
        )
        if rest and row["shares_ci"][first][0] <= row["shares_ci"][rest[0]][1]:
            text += f", which is not clearly ahead of {rest[0]}"
        return f"{text}. One output stood alone at the top in {1 - row['tie_rate']:.1%} of them."

    def check_can_stop(self, judgment: Judgment) -> None:
        raise UsageError(
            "Stopping early follows one figure, and cases with three or more outputs have no such "
            "figure. To rank models in few calls, use `judgeline rank`."
        )


FIGURES = BestOfN()
