"""Bradley-Terry strengths with covariates, and intervals for the ratings and for the ranks.

The chance that one model beats another is the logistic function of the gap between their strengths
plus the effects of the game's features. Games come in chunks, so they need not fit in memory.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr, stdtrit

from .intervals import UNSEEN, Array
from .logistic import REACH, RIDGE, Observations, fit_logistic

ELO = 400 / math.log(10)
RISK = 0.05
MIXTURE = 12  # Makes a confidence sequence narrowest at a few hundred prompts.


class Games(NamedTuple):
    """`first` and `second` number the models, and `wins` is the second one's share of each game.

    `clusters` names each game's prompt. `features` has a column for each covariate, measured as the
    second output against the first.
    """

    first: Array
    second: Array
    wins: Array
    clusters: Array
    weights: Array | None = None
    features: Array | None = None

    def design(self, size: int) -> sparse.csr_array:
        """A row for each game, with a column for each of `size` models and each feature."""
        models = sparse.eye_array(size, format="csr")
        sides = models[self.second] - models[self.first]
        if self.features is None:
            return sides
        return sparse.hstack([sides, sparse.csr_array(self.features)], format="csr")

    def weight(self) -> Array:
        return np.ones(len(self.wins)) if self.weights is None else self.weights


Chunks = Callable[[], Iterable[Games]]
"""Gives the same games each time that it is called."""


class Fit(NamedTuple):
    """Strengths in logits, with a mean of zero, and their covariance clustered by prompt.

    `prompts` counts the prompts that each model was compared on, and `clusters` all of them.
    """

    strengths: Array
    effects: Array
    covariance: Array
    prompts: Array
    clusters: int


def tally(chunks: Chunks, size: int) -> Array:
    """How much each model, by row, won against each other, by column. A tie is half a win."""
    won = np.zeros((size, size))
    for games in chunks():
        np.add.at(won, (games.second, games.first), games.weight() * games.wins)
        np.add.at(won, (games.first, games.second), games.weight() * (1 - games.wins))
    return won


def fit_pairings(won: Array, ridge: float) -> tuple[Array, Array]:
    """Without features, one weighted game for each pair of models is all that the fit needs."""
    first, second = np.nonzero(np.triu(won + won.T, 1))
    played = won[first, second] + won[second, first]
    games = Games(first, second, won[second, first] / played, first)
    observations = [(games.design(len(won)), games.wins, played)]
    return fit_logistic(lambda: observations, len(won), ridge)


def _by_prompt(chunks: Chunks, size: int, theta: Array) -> tuple[sparse.csr_array, Array]:
    """Each prompt's pull on each coefficient, and the number of prompts that each model met."""
    prompts = np.empty(0, np.int64)
    for games in chunks():
        prompts = np.union1d(prompts, games.clusters)
    pulls = met = sparse.csr_array((len(prompts), len(theta)))
    for games in chunks():
        design = games.design(size)
        places = np.searchsorted(prompts, games.clusters), np.arange(len(games.wins))
        member = sparse.csr_array((games.weight(), places), (len(prompts), len(games.wins)))
        pulls = pulls + member @ sparse.diags_array(games.wins - expit(design @ theta)) @ design
        met = met + member @ abs(design)
    return pulls, np.bincount(met.indices, minlength=size)[:size]


def fit(games: Games | Chunks, size: int, ridge: float = RIDGE) -> Fit:
    """Fit `size` models, which must all have met, directly or through others.

    `ridge` is a faint penalty that keeps the strength of an unbeaten model finite. It must be
    above zero.
    """
    chunks: Chunks = games if callable(games) else lambda: [games]

    def observations() -> Iterable[Observations]:
        return ((chunk.design(size), chunk.wins, chunk.weight()) for chunk in chunks())

    features = next(iter(chunks())).features
    if features is None:
        theta, inverse = fit_pairings(tally(chunks, size), ridge)
    else:
        theta, inverse = fit_logistic(observations, size + features.shape[1], ridge)
    pulls, prompts = _by_prompt(chunks, size, theta)
    centred = inverse[:size] - inverse[:size].mean(axis=0)
    covariance = centred @ ((pulls.T @ pulls).toarray() + ridge * np.eye(len(theta))) @ centred.T
    strengths = theta[:size] - theta[:size].mean()
    return Fit(strengths, theta[size:], covariance, prompts, pulls.shape[0])


def margin(variances: Array, prompts: Array, risk: float, sequential: bool) -> Array:
    """Half the width of intervals that each miss with a chance of `risk`.

    Every interval of a leaderboard comes from here. `sequential` says that the games were chosen,
    or the run was stopped, in the light of earlier games. The interval is then an asymptotic
    confidence sequence, by Robbins's normal mixture, which holds at every look at once.
    """
    degrees = np.maximum(prompts - 1, 1)
    variances = np.maximum(variances, UNSEEN * (REACH / (degrees + 1)) ** 2) * prompts / degrees
    distinct, codes = np.unique(degrees, return_inverse=True)
    tails = risk / 2
    if sequential:
        mixed = distinct / MIXTURE
        tails = ndtr(-np.sqrt((1 + 1 / mixed) * (np.log1p(mixed) - 2 * math.log(risk))))
    quantiles = -stdtrit(distinct, tails)[codes]
    return np.where(prompts > 1, quantiles * np.sqrt(variances), math.inf)


def _evidence(found: Fit) -> Array:
    """The prompts behind each strength. A model that met few of them has only those to go by."""
    return np.where(2 * found.prompts < found.clusters, found.prompts, found.clusters)


def strength_margins(found: Fit, sequential: bool = False, risk: float = RISK) -> Array:
    return margin(np.diag(found.covariance), _evidence(found), risk, sequential)


def gap_variances(covariance: Array) -> Array:
    """The variance of the difference of each two variables."""
    own = covariance.diagonal()
    return np.asarray(np.add.outer(own, own) - 2 * covariance)


def gap_margins(found: Fit, sequential: bool, risk: float, claims: int | None = None) -> Array:
    """For the gap between each two strengths. `claims` share the risk: by default, all pairs."""
    variances, prompts = gap_variances(found.covariance), _evidence(found)
    share = risk / (claims or math.comb(len(prompts), 2))
    return margin(variances, np.minimum.outer(prompts, prompts), share, sequential)


def shown_better(found: Fit, sequential: bool = False, risk: float = RISK) -> Array:
    """Whether each model, by row, is shown to be better than each other, by column.

    The chance that any of these claims is wrong is at most `risk`, by Holm's method: the risk is
    shared among the pairs that are still open, again and again until no more are settled.
    """
    gaps = np.subtract.outer(found.strengths, found.strengths)
    better = np.zeros(gaps.shape, bool)
    while still_open := math.comb(len(gaps), 2) - int(better.sum()):
        settled = gaps > gap_margins(found, sequential, risk, still_open)
        if settled.sum() <= better.sum():
            break
        better = settled
    return better
