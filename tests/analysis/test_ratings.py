"""The Bradley-Terry fit, against other implementations and simulations."""

import evalica
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from judgeline.analysis.stats.ratings import Games, fit, holm_margins, strength_margins


def shown_better(found):
    return np.subtract.outer(found.strengths, found.strengths) > holm_margins(found)


def played(strengths, count, seed=0, effect=None):
    """Games between models drawn at random, four on each prompt."""
    rng, size = np.random.default_rng(seed), len(strengths)
    first = rng.integers(size, size=count)
    second = (first + rng.integers(1, size, size=count)) % size
    logits, features = np.take(strengths, second) - np.take(strengths, first), None
    if effect is not None:
        features = rng.normal((second - first) / size)[:, None]
        logits = logits + effect * features[:, 0]
    wins = rng.binomial(2, expit(logits)) / 2
    return Games(first, second, wins, np.arange(count) // 4, None, features)


def test_strengths_equal_evalicas():
    games = played(np.linspace(-1.5, 1.5, 8), 2000)
    winners = {0: evalica.Winner.X, 0.5: evalica.Winner.Draw, 1: evalica.Winner.Y}

    theirs = evalica.bradley_terry(
        list(games.first), list(games.second), [winners[won] for won in games.wins], limit=10_000
    )

    logs = np.log(theirs.scores.sort_index().to_numpy())
    assert fit(games, 8).strengths == pytest.approx(logs - logs.mean(), abs=1e-3)


def test_weights_and_covariates_give_scikit_learns_fit_in_chunks_too():
    games = played([0, 0.3, 0.6], 600, effect=1.0)
    games = games._replace(wins=games.wins.round(), weights=1.0 + np.arange(600) % 3)
    chunks = [Games(*(part[start : start + 70] for part in games)) for start in range(0, 600, 70)]

    whole, chunked = fit(games, 3), fit(lambda: chunks, 3)

    model = LogisticRegression(fit_intercept=False, C=100, tol=1e-9)
    model.fit(games.design(3), games.wins, sample_weight=games.weights)
    assert [*whole.strengths, *whole.effects] == pytest.approx(model.coef_[0], abs=1e-3)
    assert chunked.covariance == pytest.approx(whole.covariance)


def test_games_repeated_on_one_prompt_add_no_certainty():
    games = played([0, 0.3, 0.6], 400)
    repeated = Games(*(np.tile(part, 5) for part in games[:4]))

    margins = [strength_margins(fit(one, 3)) for one in (games, repeated)]

    assert margins[1] == pytest.approx(margins[0], rel=0.01)


def test_equal_models_are_seldom_told_apart_and_distant_ones_are():
    false = [shown_better(fit(played([0] * 6, 300, seed), 6)).any() for seed in range(60)]
    better = shown_better(fit(played([0, 0, 2], 600), 3))

    assert np.mean(false) <= 0.1
    assert better.tolist() == [[False] * 3, [False] * 3, [True, True, False]]
