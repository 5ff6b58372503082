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

from .clusters import UNSEEN, Spread, pooled_variance
from .intervals import Array
from .logistic import RIDGE, Observations, fit_logistic

ELO = 400 / math.log(10)
RISK = 0.05
DENSE = 30  # Up to so many models, a sparse design is slower than a dense one.
MIXTURE = 12  # Makes a confidence sequence narrowest at a few hundred prompts.

REACH = 2
"""How far a win lies from a tie on the logit scale, to first order. Ties alone have no spread."""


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
        count = len(self.wins)
        features = np.empty((count, 0)) if self.features is None else self.features
        width = 2 + features.shape[1]
        values, columns = np.empty((count, width)), np.empty((count, width), np.int32)
        values[:, :2], values[:, 2:] = (-1, 1), features
        columns[:, 0], columns[:, 1] = self.first, self.second
        columns[:, 2:] = np.arange(size, size + width - 2)
        starts = np.arange(0, values.size + 1, width, dtype=np.int32)
        return sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), (count, size + width - 2)
        )

    def weight(self) -> Array:
        return np.ones(len(self.wins)) if self.weights is None else self.weights


Chunks = Callable[[], Iterable[Games]]
"""Gives the same games each time that it is called."""


class Fit(NamedTuple):
    """Strengths in logits, with a mean of zero, and their covariance clustered by prompt.

    `prompts` counts the prompts that each model was compared on, and `clusters` all of them.
    `balance` is the effective share of a model's prompts: 1 if each has as many of its games.
    `inflation` multiplies its variances, where unequal prompts understate them.
    `from_ridge` is the part of each strength's variance that comes from the penalty.
    """

    strengths: Array
    effects: Array
    covariance: Array
    prompts: Array
    clusters: int
    balance: Array
    inflation: Array
    from_ridge: Array


def tally(chunks: Chunks, size: int) -> Array:
    """How much each model, by row, won against each other, by column. A tie is half a win."""
    won = np.zeros(size * size)
    for games in chunks():
        won += np.bincount(games.second * size + games.first, games.weight() * games.wins, len(won))
        lost = games.weight() * (1 - games.wins)
        won += np.bincount(games.first * size + games.second, lost, len(won))
    return won.reshape(size, size)


def fit_pairings(won: Array, ridge: float) -> tuple[Array, Array]:
    """Without features, one weighted game for each pair of models is all that the fit needs."""
    first, second = np.nonzero(np.triu(won + won.T, 1))
    played = won[first, second] + won[second, first]
    games = Games(first, second, won[second, first] / played, first)
    design = games.design(len(won))
    observations = [(design.toarray() if len(won) <= DENSE else design, games.wins, played)]
    return fit_logistic(lambda: observations, len(won), ridge)


def _by_prompt(
    chunks: Chunks, size: int, theta: Array
) -> tuple[sparse.csr_array, sparse.csr_array, Array]:
    """Each prompt's pull on each coefficient, and how many games each model played on it.

    The last is each model's sum of squared residuals.
    """
    prompts = np.empty(0, np.int64)
    for games in chunks():
        prompts = np.union1d(prompts, games.clusters)
    pulls = met = sparse.csr_array((len(prompts), len(theta)))
    squares = np.zeros(size)
    for games in chunks():
        design = games.design(size)
        residuals = games.wins - expit(design @ theta)
        for models in (games.first, games.second):
            squares += np.bincount(models, games.weight() * residuals**2, size)
        places = np.searchsorted(prompts, games.clusters), np.arange(len(games.wins))
        member = sparse.csr_array((games.weight(), places), (len(prompts), len(games.wins)))
        pulls = pulls + member @ sparse.diags_array(residuals) @ design
        met = met + member @ abs(design)
    return pulls, met[:, :size], squares


def _hidden(played: sparse.csr_array, prompts: Array) -> Array:
    """A factor for each prompt's pulls, which gives back the error that a large prompt hides.

    This is the CR2 of `clusters.clustered`, relative to equal prompts, which `margin` allows for.
    A prompt has one factor, the mean over its games, so that its pulls still sum to zero.
    """
    rows, models = played.tocoo().coords
    rest = 1 - played.data / played.sum(axis=0)[models]
    factors = np.divide(1 - 1 / prompts[models], rest, np.ones(len(rest)), where=rest > 1e-12)
    totals = np.bincount(rows, played.data * factors, played.shape[0])
    return np.asarray(np.sqrt(totals / played.sum(axis=1).clip(1e-12)))


def _inflation(
    pulls: sparse.csr_array,
    played: sparse.csr_array,
    squares: Array,
    effective: Array,
    factors: Array,
) -> Array:
    """How far each model's pooled variance exceeds that of its pulls, as in `Spread`."""
    prompts = np.bincount(played.indices, minlength=len(squares))
    own = pulls[:, : len(squares)].power(2)
    between = own.multiply(played.power(-1)).sum(axis=0)
    pooled = pooled_variance(squares, between, played.sum(axis=0), prompts, effective)
    others = np.maximum(prompts - 1, 1)
    pooled *= (stdtrit(others, 0.975) / stdtrit(np.maximum(effective - 1, 1), 0.975)) ** 2
    seen = (factors**2 @ own) * prompts / others
    return np.asarray(np.maximum(pooled / seen.clip(1e-12), 1))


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
    pulls, played, squares = _by_prompt(chunks, size, theta)
    prompts = np.bincount(played.indices, minlength=size)
    if_equal = prompts * np.bincount(played.indices, played.data**2, size)
    balance = np.divide(played.sum(axis=0) ** 2, if_equal, np.ones(size), where=if_equal > 0)
    inflation = np.ones(size)
    if (balance < 1).any():
        factors = _hidden(played, prompts)
        inflation = _inflation(pulls, played, squares, prompts * balance, factors)
        pulls.data *= np.repeat(factors, np.diff(pulls.indptr))
    centred = inverse[:size] - inverse[:size].mean(axis=0)
    covariance = centred @ ((pulls.T @ pulls).toarray() + ridge * np.eye(len(theta))) @ centred.T
    strengths = theta[:size] - theta[:size].mean()
    from_ridge = ridge * (centred**2).sum(axis=1)
    effects, clusters = theta[size:], pulls.shape[0]
    return Fit(strengths, effects, covariance, prompts, clusters, balance, inflation, from_ridge)


def margin(
    variances: Array, prompts: Array, effective: Array, risk: float, sequential: bool
) -> Array:
    """Half the width of intervals that each miss with a chance of `risk`.

    Every interval of a leaderboard comes from here. `sequential` says that the games were chosen,
    or the run was stopped, in the light of earlier games. The interval is then an asymptotic
    confidence sequence, by Robbins's normal mixture, which holds at every look at once.
    The `prompts` behind each variance are worth `effective` equal ones.
    """
    others = np.maximum(prompts - 1, 1)
    variances = np.maximum(variances, UNSEEN * (REACH / (others + 1)) ** 2) * prompts / others
    distinct, codes = np.unique(np.maximum(effective - 1, 1), return_inverse=True)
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
    """Only the penalty places a model that never won or never lost, and it places it too far out.

    With three times the penalty's variance, the interval reaches back to about three upsets, which
    a sample misses one time in twenty. Which model is ahead is in no such doubt.
    """
    variances = np.diag(found.covariance) * found.inflation + 2 * found.from_ridge
    prompts = _evidence(found)
    return margin(variances, prompts, prompts * found.balance, risk, sequential)


def gap_variances(covariance: Array) -> Array:
    """The variance of the difference of each two variables."""
    own = covariance.diagonal()
    return np.asarray(np.add.outer(own, own) - 2 * covariance)


def gap_spread(found: Fit, model: int, baseline: int) -> Spread:
    """The spread of a model's lead, where it played only against the baseline."""
    count = int(found.prompts[model])
    variance = gap_variances(found.covariance)[model, baseline] * count / max(count - 1, 1)
    return Spread(variance * found.inflation[model], count, count * found.balance[model])


def gap_margins(found: Fit, sequential: bool, risk: float, claims: int | None = None) -> Array:
    """For the gap between each two strengths. `claims` share the risk: by default, all pairs."""
    variances, prompts = gap_variances(found.covariance), _evidence(found)
    variances *= np.maximum.outer(found.inflation, found.inflation)
    share = risk / (claims or math.comb(len(prompts), 2))
    fewest, effective = (np.minimum.outer(one, one) for one in (prompts, prompts * found.balance))
    return margin(variances, fewest, effective, share, sequential)


def holm_margins(found: Fit, sequential: bool = False, risk: float = RISK) -> Array:
    """The margin that each gap must exceed to show that one model is better than the other.

    The chance that any such claim is wrong is at most `risk`, by Holm's method: the risk is
    shared among the pairs that are still open, again and again until no more are settled.
    """
    gaps = np.subtract.outer(found.strengths, found.strengths)
    pairs = still_open = math.comb(len(gaps), 2)
    while True:
        margins = gap_margins(found, sequential, risk, still_open)
        left = pairs - int((gaps > margins).sum())
        if not 0 < left < still_open:
            return margins
        still_open = left
