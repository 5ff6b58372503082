"""Intervals where samples mislead: unequal clusters, rare faults, long tails and lopsided pairs."""

import itertools
import math
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))
judged, rated, reported, compared, first_ranked = (
    SIMULATION[name] for name in ("judged", "rated", "reported", "compared", "first_ranked")
)
ZIPF = SIMULATION["zipf"]


def test_118_wins_of_200_get_wilsons_interval():
    row = reported(judged(task, 0, [1 + (task < 118)] * 2) for task in range(200))

    assert row["win_rate_ci"] == pytest.approx([0.521, 0.656], abs=0.0005)


def test_equal_clusters_get_students_interval_of_their_means():
    scores = np.random.default_rng(0).normal(5, 1, (40, 3))

    row = reported(rated(task, at, [score]) for (task, at), score in np.ndenumerate(scores))

    wanted = stats.ttest_1samp(scores.mean(axis=1), 0).confidence_interval()
    assert row["mean_score_ci"] == pytest.approx(wanted)


def test_unequal_clusters_have_the_bias_reduced_variance_and_kishs_degrees_of_freedom():
    sizes = np.array([ZIPF(task) for task in range(100)])
    tasks = np.repeat(np.arange(100), sizes)
    scores = np.random.default_rng(1).normal(5, 1, len(tasks))

    row = reported(rated(task, at, [scores[at]]) for at, task in enumerate(tasks))

    shares = sizes / sizes.sum()
    sums = np.bincount(tasks, scores - scores.mean()) / len(scores)
    error = math.sqrt((sums**2 / (1 - shares)).sum())
    wanted = stats.t.interval(0.95, 1 / (shares @ shares) - 1, scores.mean(), error)
    assert row["mean_score_ci"] == pytest.approx(wanted)


def test_large_prompts_that_happen_to_agree_vary_as_much_as_the_small_ones():
    """Each prompt's cases are all alike, so 10 prompts of 20 and 100 of one are worth 22."""
    cases = [(task, index) for task in range(110) for index in range(20 if task < 10 else 1)]

    def pairs(*rivals):
        for (task, index), rival in itertools.product(cases, rivals):
            yield judged(task, index, [1 + (task < 10 or task % 5 > 0)] * 2, models=("a", rival))

    row, board = reported(pairs("b")), first_ranked(pairs("b", "c"))

    assert row["win_rate"] == pytest.approx(280 / 300)
    assert row["win_rate_ci"][0] < 0.8
    assert board["rating_ci"][1] > 1000 - SIMULATION["ELO"] * math.log(4) * 2 / 3


@pytest.mark.parametrize(("models", "read"), [("ab", SIMULATION["duelled"]), ("abc", first_ranked)])
def test_one_prompt_that_is_repeated_does_not_make_a_winner(models, read):
    def results():
        for rival in models[1:]:
            for task in range(100):
                for index in range(1 if task else 99):
                    yield judged(task, index, [2 - task % 2] * 2, models=("a", rival))

    assert read(results())["claim_ci"] == (False, False)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_do_not_depend_on_the_order_of_the_cases(seed):
    rng = random.Random(seed)
    results = list(SIMULATION["pairs"](rng, 100, 0.5, ZIPF))

    row, shuffled = reported(results), reported(rng.sample(results, len(results)))

    for name in ("win_rate", "corrected_win_rate", "accuracy", "kappa", "first_rate"):
        assert shuffled[f"{name}_ci"] == pytest.approx(row[f"{name}_ci"])


def test_a_fault_that_was_never_seen_still_widens_the_interval_below():
    """A fault in 5% of cases is missed by one sample of 50 in 13. It would cost 0.1."""
    row = reported(SIMULATION["rare_faults"](random.Random(0), 100, [0], labelled=0.5))
    few = reported(SIMULATION["rare_faults"](random.Random(0), 50, [0]))

    for name in ("mean_score", "tags.safety.mean_score"):
        low, high = few[f"{name}_ci"]
        assert low < few[name] - 0.1 < high < few[name] + 0.05
    assert row["corrected_mean_score_ci"][0] < row["corrected_mean_score"] - 0.1


def test_a_comparison_allows_for_a_fault_that_neither_side_showed():
    row = compared(list(SIMULATION["rare_faults"](random.Random(0), 50, [0, 0])))

    assert row["difference_ci"][0] < row["difference"] - 0.1


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_scores_are_stretched_only_towards_their_tail(sign):
    scores = sign * np.random.default_rng(1).lognormal(0, 1.25, 50)

    row = reported(rated(task, 0, [score]) for task, score in enumerate(scores))

    short, long = sorted(row["mean_score_ci"], key=abs)
    plain = sorted(stats.ttest_1samp(scores, 0).confidence_interval(), key=abs)
    assert short == pytest.approx(plain[0])
    assert 1.3 < (long - scores.mean()) / (plain[1] - scores.mean()) < 2


@pytest.mark.parametrize("seed", range(20))
def test_p_is_under_five_percent_just_when_the_interval_leaves_out_zero(seed):
    rng = random.Random(seed)
    gains = [2 - rng.lognormvariate(0, 1) for _ in range(50)]
    results = [
        rated(task, index, [score], models=(model,))
        for task, gain in enumerate(gains)
        for index in range(1 + 5 * (task < 3))
        for model, score in (("a", 5), ("b", 5 + gain))
    ]

    row = compared(results)

    assert (row["p"] < 0.05) == row["claim_ci"][0]


def test_a_baseline_that_never_won_could_still_win_one_pair_in_forty():
    rng, gap = random.Random(0), math.log(39)
    league = SIMULATION["duels"](rng, 50, lambda task: 1, {"a": 0, "b": 30, "c": 30})

    row, board = reported(SIMULATION["upsets"](rng, 100, 0)), first_ranked(league)

    assert row["lc_win_rate_ci"][0] < 0.975
    assert row["weighted_win_rate_ci"][0] < row["weighted_win_rate"] - 0.9 * 0.025
    assert board["rating_ci"][1] > 1000 - SIMULATION["ELO"] * gap * 2 / 3
    assert board["claim_ci"] == (True, True)


def test_two_upsets_in_a_hundred_leave_room_for_five():
    results = [
        judged(task, 0, [1 + (task >= upsets)] * 2, models=("baseline", model))
        for task in range(100)
        for model, upsets in (("a", 0), ("b", 2))
    ]

    assert -0.07 < compared(results)["difference_ci"][0] < -0.05
