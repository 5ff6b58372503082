"""The evidence on every gap between models that met, and which gaps stand.

Each array of evidence has the lead of the row's model over the column's, in logits.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from ..conclusion import MANY_UNSCORED, Bias, Control, Estimate, Evidence, weigh
from ..stats.covariates import log_ratio
from ..stats.intervals import Array
from ..stats.ratings import RISK, Fit, Games, fit, gap_margins, holm_margins, tally
from .controls import FOLLOWS, UNEVEN, WORDIER, wordiness
from .style import contrast

NO_OVERLAP = 1.28
"""The standard deviations that leave a tenth on the other side of zero, as in `overlaps`."""

UNEVEN_RISK = 0.15
"""The chance that failures which fell at random are taken to be uneven."""

FURTHEST = 20.0
"""No unscored games are taken to move a strength by more logits than this."""

Columns = dict[str, Array]
Records = Callable[[], Iterable[Columns]]
"""Gives the fields of `game_type` for the same games each time that it is called."""


def game_type(features: int = 0) -> np.dtype[np.void]:
    """Two models' meeting. `wins`, `truth` and `drawn` are the second one's share, or NaN.

    The last two are by labels, and `lean` is the order shown, all as in `columns.CASE`. `unscored`
    is the share of the game that the judge failed on. `style` has the contrasts of --control.
    """
    return np.dtype(
        [("prompt", "q"), ("first", "i"), ("second", "i"), ("wins", "d"), ("truth", "d"),
         ("drawn", "d"), ("unscored", "f"), ("lean", "f"), ("length_1", "f"), ("length_2", "f"),
         ("style", "d", (features,))]
    )  # fmt: skip


def columns_of(records: Array) -> Columns:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def where(games: Columns, among: Array) -> Columns:
    return games if among.all() else {name: column[among] for name, column in games.items()}


def _features(games: Columns, bias: Bias) -> Array:
    """A judge may follow the ratio of the lengths, or only which output is the longer."""
    if bias == "position":
        return games["lean"][:, None]
    longer = contrast(games["length_1"], games["length_2"])
    return np.column_stack([longer, np.sign(longer)])


def _with_outcome(records: Records, outcome: str) -> Iterator[Columns]:
    for games in records():
        if (known := ~np.isnan(games[outcome])).any():
            yield where(games, known)


def games_of(records: Records, outcome: str = "wins", bias: Bias | None = None) -> Iterator[Games]:
    """The games that have this outcome. The judge's have their style, and any bias, as features."""
    for games in _with_outcome(records, outcome):
        features = games["style"] if outcome == "wins" else np.empty(0)
        if bias:
            features = np.hstack([features, _features(games, bias)])
        sides = games["first"], games["second"]
        yield Games(
            *sides, games[outcome], games["prompt"], None, features if features.size else None
        )


def _gaps(found: Fit, margins: Array) -> Estimate:
    gaps = np.subtract.outer(found.strengths, found.strengths)
    return Estimate(gaps, gaps - margins, gaps + margins)


def _fall(strengths: Array, played: Array, unscored: Array) -> Array:
    """How far each strength would fall if its model lost its unscored games, by bisection."""
    gaps = np.subtract.outer(strengths, strengths)
    won = (played * expit(gaps)).sum(axis=1)
    low, high = np.zeros(len(won)), np.full(len(won), FURTHEST)
    for _ in range(20):
        middle = (low + high) / 2
        further = ((played + unscored) * expit(gaps - middle[:, None])).sum(axis=1) > won
        low, high = np.where(further, middle, low), np.where(further, high, middle)
    return np.where(unscored.any(axis=1), low, 0)


def _spread_evenly(played: Array, unscored: Array) -> Array:
    """Whether few games went unscored, and those of no model more often than chance explains.

    That cannot be seen of a model that plays in nearly every game, as a baseline does.
    """
    games, failed = (played + unscored).sum(axis=1), unscored.sum(axis=1)
    rate, elsewhere = failed.sum() / games.sum(), 1 - 2 * games / games.sum()
    chance = -ndtri(UNEVEN_RISK / 2 / len(games)) * np.sqrt(rate * games * elsewhere.clip(0))
    seen = elsewhere > 0.1
    even = rate <= MANY_UNSCORED and (abs(failed - rate * games) <= chance)[seen].all()
    return np.asarray(even & np.outer(seen, seen))


def _with_unscored(gaps: Estimate, found: Fit, played: Array, unscored: Array) -> Estimate:
    """A lead shrinks by the leader's fall and the other's rise. Games between them count once."""
    if not unscored.any():
        return gaps
    fall, rise = (_fall(side * found.strengths, played, unscored) for side in (1, -1))
    each = unscored.sum(axis=1)
    shares = unscored / np.maximum(each, 1e-12)[:, None]
    twice = np.minimum(fall[:, None] * shares, (rise[:, None] * shares).T)
    shrinks = np.add.outer(fall, rise) - twice
    count = np.add.outer(each, each) - unscored
    even = _spread_evenly(played, unscored)
    return gaps._replace(fall=shrinks, rise=shrinks.T, unscored=count, spread_evenly=even)


class _Habits(NamedTuple):
    """Sums over each model's games, from its own side, and over all games of their squares."""

    lean: Array
    ratio: Array
    wordiness: Array
    unscored: Array
    ratio_squares: float


def _habits(records: Records, size: int) -> _Habits:
    sums, unscored, squares = np.zeros((3, size)), np.zeros((size, size)), 0.0
    for games in records():
        first, second, scored = games["first"], games["second"], ~np.isnan(games["wins"])
        if games["unscored"].any():
            np.add.at(unscored, (first, second), games["unscored"])
        lengths = games["length_1"], games["length_2"]
        ratio = scored * log_ratio(*lengths)
        squares += float(ratio @ ratio)
        columns = scored * games["lean"], ratio, scored * wordiness(*lengths)
        for total, column in zip(sums, columns, strict=True):
            total += np.bincount(second, column, size) - np.bincount(first, column, size)
    return _Habits(sums[0], sums[1], sums[2], unscored + unscored.T, squares)


def _length_trend(records: Records, found: Fit, usual: Array) -> float:
    """The z-score of wins on length, apart from each model's strength and `usual` length."""
    total = squares = 0.0
    for games in _with_outcome(records, "wins"):
        first, second = games["first"], games["second"]
        surprise = games["wins"] - expit(found.strengths[second] - found.strengths[first])
        longer = log_ratio(games["length_1"], games["length_2"]) - (usual[second] - usual[first])
        sums = np.bincount(np.unique(games["prompt"], return_inverse=True)[1], surprise * longer)
        total, squares = total + float(sums.sum()), squares + float(sums @ sums)
    return float(total / np.sqrt(squares)) if squares > 1e-12 else 0.0


def _favoured_by_length(records: Records, found: Fit, played: Array, habits: _Habits) -> Array:
    """Whether length may have helped the row's model against the column's, as in `controls.py`."""
    laplacian = np.diag(played.sum(axis=1) + 1e-9) - played
    usual, wordy = np.linalg.solve(laplacian, np.transpose([habits.ratio, habits.wordiness])).T
    longer = np.subtract.outer(usual, usual)
    spread = np.sqrt(max(habits.ratio_squares - usual @ habits.ratio, 0) / (played.sum() / 2))
    favoured = (longer > NO_OVERLAP * spread) & (np.subtract.outer(wordy, wordy) >= WORDIER)
    if abs(slope := _length_trend(records, found, usual)) >= FOLLOWS:
        errors = spread / np.sqrt(played.sum(axis=1).clip(1))
        favoured |= np.sign(slope) * longer > np.maximum.outer(errors, errors)
    return np.asarray(favoured)


class Standings:
    """Rates `size` models, and weighs the evidence on each two.

    `ratings` is the fit to go by, and `won` its games. They are those of the labels if these
    contradict the judge anywhere, so that one table never mixes the two. `better` says whether the
    row's model is shown to be better than the column's. The chance that any such claim is wrong
    is at most `risk`.
    """

    def __init__(
        self, records: Records, size: int, sequential: bool = False, risk: float = RISK
    ) -> None:
        self._records, self._size, self._sequential, self._risk = records, size, sequential, risk
        games = functools.partial(games_of, records)
        self.won = tally(games, size)
        self.judged = self.ratings = fit(games, size)
        self.by_labels = False
        self.evidence = Evidence(self._holm(self.judged))

    def _holm(self, found: Fit) -> Estimate:
        return _gaps(found, holm_margins(found, self._sequential, self._risk))

    def _unscored(self, played: Array, failed: Array, absent: float) -> Array:
        """The cases that a run never reached are taken to be shared out like the rest."""
        return np.asarray(failed + (played + failed) * absent / (1 - absent))

    def add_checks(self, absent: float = 0, length: bool = True) -> None:
        """Add the unscored games and the controls. `absent` is the share that was never reached."""
        judge, played = self.evidence.judge, self.won + self.won.T
        habits, ahead = _habits(self._records, self._size), judge.low > 0
        unscored = self._unscored(played, habits.unscored, absent)
        suspects: dict[Bias, Array] = {}
        if (abs(habits.lean) > UNEVEN * np.sqrt(played.sum(axis=1))).any():
            suspects["position"] = np.ones_like(ahead)
        if length and habits.ratio_squares and ahead.any():
            suspects["length"] = _favoured_by_length(self._records, self.judged, played, habits)
        controls = {}
        for bias, favoured in suspects.items():
            if (favoured & ahead).any():
                found = fit(functools.partial(games_of, self._records, "wins", bias), self._size)
                controls[bias] = Control(self._holm(found), favoured, favoured.T)
        judge = _with_unscored(judge, self.judged, played, unscored)
        if absent:
            judge = judge._replace(spread_evenly=False)
        self.evidence = self.evidence._replace(judge=judge, controls=controls)

    def add_labels(self, outcome: str, all_labelled: bool, absent: float = 0) -> None:
        """Add the random labels, which the games hold under `outcome`."""
        games = functools.partial(games_of, self._records, outcome)
        won = tally(games, self._size)
        if not (played := won + won.T).any():
            return
        found = fit(games, self._size)
        # Half the risk, since an honest judge loses its claims whenever this test errs.
        labels = _gaps(found, gap_margins(found, self._sequential, self._risk / 2))
        contradicted = self.evidence._replace(labels=labels).labels_contradict().any()
        if (all_labelled or contradicted) and played.any(axis=1).all():
            labels, self.ratings, self.won, self.by_labels = self._holm(found), found, won, True
        labels = _with_unscored(labels, found, played, self._unscored(played, 0 * played, absent))
        labels = labels._replace(spread_evenly=False)
        self.evidence = self.evidence._replace(labels=labels, all_labelled=self.by_labels)

    def better(self) -> Array:
        ahead = np.subtract.outer(self.ratings.strengths, self.ratings.strengths) > 0
        return np.asarray((weigh(self.evidence).side > 0) & ahead)

    def between(self, one: int, other: int, scale: float) -> Evidence:
        """The evidence on one model's lead over another, in logits times `scale`."""

        def cell(numbers: Array | float) -> float:
            return float(np.broadcast_to(numbers, self.won.shape)[one, other])

        def picked(gaps: Estimate) -> Estimate:
            return Estimate(*(scale * cell(part) for part in gaps[:5]))._replace(
                unscored=round(cell(gaps.unscored)), spread_evenly=bool(cell(gaps.spread_evenly))
            )

        whole = self.evidence
        controls = {
            bias: Control(picked(control.estimate), *map(bool, map(cell, control[1:3])))
            for bias, control in whole.controls.items()
            if cell(control.inflates) or cell(control.deflates)
        }
        labels = whole.labels and picked(whole.labels)
        return whole._replace(judge=picked(whole.judge), labels=labels, controls=controls)
