"""Pairs: which of two outputs is better."""

from math import isnan, nan

import numpy as np

from ....records import WINS, Value
from ...judgment import Judgment
from ...stats.agreement import confusion, kappa, panels
from ...stats.correction import corrected
from ...stats.intervals import Array, mean
from ...stats.length_control import at_equal_length
from ...stats.rows import ReportRow
from ..columns import PAIR, Table
from ..controls import Contrasts
from ..paired import Measure
from ..suite import Suite
from .base import Followed, KindFigures

_WINNERS: dict[float, Value] = {0: 1, 0.5: "tie", 1: 2}  # By output 2's share of the win.


def wins(table: Table) -> Array:
    return table.cases["preference" if table.suite.weighted else "value"]


def accuracy(pairs: Array, weights: Array | None = None) -> ReportRow:
    """Accuracy and positional agreement, as LLMBar defines them."""
    labelled, twice = pairs["labelled"], ~np.isnan(pairs["agree"]) | (pairs["status"] > 0)
    weights = np.ones(len(pairs)) if weights is None else weights
    row: ReportRow = {}
    for name, column, among in (("accuracy", "right", labelled), ("agreement", "agree", twice)):
        row |= mean(name, pairs[column][among], pairs["cluster"][among], weights=weights[among])
    return row


def _bias(pairs: Array) -> ReportRow:
    clusters, decided = pairs["cluster"], pairs["decided"]
    first = np.where(decided > 0, pairs["first"] / np.maximum(decided, 1), nan)
    row = mean("first_rate", first, clusters, weights=decided, bounds=False)
    uneven = pairs["length_1"] != pairs["length_2"]
    second_longer = pairs["length_2"] > pairs["length_1"]
    for name, column in (("longer_rate", "value"), ("label_longer_rate", "label")):
        among = uneven & np.isin(pairs[column], (0, 1))
        longer_won = (pairs[column] == second_longer)[among].astype(float)
        row |= mean(name, longer_won, clusters[among], bounds=False)
    return row


class Pairs(KindFigures):
    name, outputs, headline = PAIR, 2, "win_rate"

    def summed(self, numbers: list[float]) -> tuple[float, float, float]:
        return numbers.count(0.0), numbers.count(0.5), numbers.count(1.0)

    def vote_fields(self, judgment: Judgment, label: float) -> tuple[float, ...]:
        result = judgment.result
        first = decided = 0
        right = agree = preference = nan
        for vote in result.votes:
            if len(order := vote.order) == 2 and vote.winner in (1, 2):
                decided += 1
                first += vote.winner == order[0]
        abstained = result.error and result.error.kind == "abstained"
        if not (result.status == "error" or abstained or result.proxy):
            if not isnan(label):
                right = judgment.agreement(_WINNERS[label])
            if result.consistent is not None or len(result.votes) > 1:
                agree = judgment.ok and bool(result.consistent)
        if judgment.ok and (given := judgment.preference) is not None:
            preference = given
        return right, agree, preference, first, decided, judgment.lean, *(result.lengths or (0, 0))

    def main(self, table: Table) -> ReportRow:
        return mean("win_rate", wins(table), table.cases["cluster"])

    def figures(self, table: Table) -> ReportRow:
        pairs, won, row = table.cases, wins(table), self.main(table)
        clusters, verdicts, labels = pairs["cluster"], pairs["value"], pairs["label"]
        for name, value in (("wins", 1), ("losses", 0), ("ties", 0.5)):
            row[name] = int((verdicts == value).sum())
        if (abs(pairs["preference"] - verdicts) > 1e-9).any():
            row |= mean("weighted_win_rate", pairs["preference"], clusters)
        row |= at_equal_length("lc_win_rate", pairs, won)
        row |= corrected("corrected_win_rate", pairs, won, (0, 1))
        row |= mean("label_win_rate", pairs["truth"], clusters, bounds=False)
        row |= accuracy(pairs) | kappa(verdicts, labels, clusters)
        row |= confusion(verdicts, labels, {str(name): share for name, share in WINS.items()})
        return row | _bias(pairs) | panels(pairs, counted=True)

    def measures(self, table: Table) -> dict[str, Measure]:
        pairs = table.cases
        return {
            "accuracy": Measure(pairs, pairs["right"]),
            "win_rate": Measure(pairs, wins(table), truth=pairs["truth"]),
            "agreement": Measure(pairs, pairs["agree"]),
        }

    def contrasts(self, table: Table, figure: str) -> Contrasts | None:
        if figure not in ("win_rate", "weighted_win_rate", "lc_win_rate"):
            return None
        scored = ~np.isnan(values := wins(table))
        clusters, first, second, lean = (
            table.cases[name][scored] for name in ("cluster", "length_1", "length_2", "lean")
        )
        return Contrasts(values[scored], clusters, first, second, lean)

    def followed(self, judgment: Judgment, suite: Suite) -> Followed:
        weighted = judgment.preference if suite.weighted else None
        value = WINS[judgment.value] if weighted is None else weighted
        return Followed("output 2's win rate", value, is_share=True, has_winner=True)


FIGURES = Pairs()
