"""Best of n: which of three or more outputs is the best."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from math import nan

import numpy as np

from ....records import UsageError
from ...judgment import Judgment
from ...stats.intervals import Array, mean
from ...stats.rows import ReportRow
from ...stats.scores import mean_score
from ...stats.shares import by_figure
from ..catalogue import Filter
from ..columns import Table, part_layout
from ..controls import Contrasts
from ..paired import Measure
from ..spread import HIGHEST, by_chance, extreme, with_source
from ..wording import counted, of_name, with_interval
from .base import KindFigures, Names, PartRecord, mean_length

AUTHOR = part_layout(value="d", label="f", others_length="f", length="f", lean="f")
"""A model's share of a case's first place, by the judge and by the label.

An output with no model goes by its number. `lean` is how much later than the others it was shown.
"""

LONGEST = part_layout(value="f")
"""The same for the longest output, where one is longer than the rest."""


def _shares(judgment: Judgment) -> list[float]:
    """Outputs that draw level at the top share the first place."""
    numbers, best = range(1, judgment.kind.shows + 1), judgment.best
    if not (judgment.ok and best):
        return [nan] * len(numbers)
    return [(number in best) / len(best) for number in numbers]


def _beside_the_rest(values: Sequence[float], at: int) -> tuple[float, float]:
    """The mean of the other outputs' values, and this one's."""
    if at >= len(values):
        return 0, 0
    return (sum(values) - values[at]) / (len(values) - 1), values[at]


def _first_places(cases: Array, author: Array) -> Measure:
    truth = np.where(np.isnan(cases["truth"]), nan, author["label"])
    return Measure(cases, author["value"], truth=truth, of=author["of"])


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
        label, places = judgment.label(), judgment.places()
        labelled = next((one for at, one in enumerate(authors, 1) if at == label), None)
        for author, share in totals.items():
            by_label = 1 / len(totals) if label == "tie" else author == labelled
            at = authors.index(author)
            length, place = _beside_the_rest(lengths, at), _beside_the_rest(places, at)
            yield AUTHOR, names[author], share, by_label, *length, place[1] - place[0]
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
            found[f"shares.{name}"] = _first_places(cases[authors[name]["of"]], authors[name])
        return found

    def extremes(self, table: Table) -> dict[str, ReportRow]:
        authors, needed = table.by_name(table.parts(AUTHOR)), table.cases[["cluster", "truth"]]
        shares = {
            name: _first_places(needed[authors[name]["of"]], authors[name])
            for name in sorted(authors)
        }
        return {"shares": extreme(shares, HIGHEST)}

    def contrasts(self, table: Table, figure: str) -> Contrasts | None:
        own = table.by_name(table.parts(AUTHOR)).get(figure.removeprefix("shares."))
        if own is None or not figure.startswith("shares."):
            return None
        own = own[~np.isnan(own["value"])]
        lengths = own["others_length"], own["length"]
        return Contrasts(own["value"], own["cluster"], *lengths, own["lean"].round(6))

    def cases_of_share(self, name: str) -> Filter:
        return {"winner": name}

    def summary(self, row: ReportRow) -> str:
        cases, found = counted(row["ok"], "case"), row.get("extremes", {}).get("shares", {})
        first, by_labels = found.get("name", next(iter(row["shares"]))), found.get("by_labels")
        share = with_interval(of_name(row, first), "shares") + (
            " by the judge" if by_labels else ""
        )
        if found.get("beyond_chance", True):
            text = f"over {cases}, {first} has the largest share of first places: {share}"
            if found.get("level_with") is not None:
                text += f", which is not clearly ahead of {found['level_with']}"
        else:
            spread = by_chance(len(row["shares"]), "shares of first places")
            text = f"over {cases}, {spread}, so none is clearly ahead. {first} has {share}"
        text = with_source(bool(by_labels), text)
        return f"{text}. One output stood alone at the top in {1 - row['tie_rate']:.1%} of them."

    def check_can_stop(self, judgment: Judgment) -> None:
        raise UsageError(
            "Stopping early follows one figure, and cases with three or more outputs have no such "
            "figure. To rank models in few calls, use `judgeline rank`."
        )


FIGURES = BestOfN()
