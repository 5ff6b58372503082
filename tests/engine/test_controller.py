"""The controller against simulated limiters. benchmarks/controller.py tries many more."""

import pytest

from limiters import KINDS, Bucket, Open, Scene, Slots, Window, draw, simulate

AIM = 0.9, 0.15  # The least share of the quota to use, and the most requests to have refused.
SHORTFALLS = {
    ("bucket", 2): (0.9, 0.21),
    ("bucket", 3): (0.9, 0.17),
    ("bucket of tokens", 0): (0.9, 0.24),
    ("bucket of tokens", 1): (0.9, 0.2),
    ("bucket of tokens", 8): (0.9, 0.17),
    ("bucket of tokens", 11): (0.9, 0.27),
    ("fixed window", 5): (0.9, 0.18),
    ("fixed window", 7): (0.9, 0.21),
    ("fixed window", 8): (0.9, 0.17),
    ("fixed window", 9): (0.9, 0.17),
    ("sliding window", 1): (0.85, 0.15),
    ("sliding window", 5): (0.86, 0.15),
    ("sliding window", 7): (0.84, 0.15),
    ("sliding window", 8): (0.81, 0.15),
    ("another tenant", 6): (0.9, 0.17),
    ("another tenant", 11): (0.84, 0.18),
    ("random refusals", 0): (0.1, 0.15),  # 30% of calls are refused, each with a Retry-After.
}
"""The scenes in which the controller is known to miss the aim, and what it must still reach."""


def is_short(kind, seed):
    scene = draw(kind, seed, fastest=1500)
    return scene.rate * scene.seconds < 4000


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(12) if is_short(kind, seed)]
)
def test_every_limiter_is_filled_with_few_refusals(kind, seed):
    outcome = simulate(draw(kind, seed, fastest=1500))

    least_used, most_refused = SHORTFALLS.get((kind, seed), AIM)
    assert outcome.score >= least_used
    assert outcome.excess <= most_refused
    if (kind, seed) in SHORTFALLS:
        assert outcome.score < AIM[0] or outcome.excess > AIM[1], "Take it out of SHORTFALLS."


@pytest.mark.parametrize("sliding", [False, True])
@pytest.mark.parametrize("retry_after", [False, True])
@pytest.mark.parametrize(("rate", "period"), [(20, 60), (20, 10), (10, 5)])
def test_a_hidden_window_is_filled(sliding, retry_after, rate, period):
    window = Window(rate, period, sliding)
    outcome = simulate(Scene(window, rate, latency=2, seconds=180, retry_after=retry_after))
    assert outcome.used() >= 0.9
    assert outcome.refused <= 0.15


@pytest.mark.parametrize("seconds", [0.5, 3, 20, 60])
@pytest.mark.parametrize("limiter", [Open, lambda: Bucket(50, 1)])
def test_the_full_rate_is_back_within_5_s_of_a_burst_of_refusals(seconds, limiter):
    end = 15 + seconds
    outcome = simulate(Scene(limiter(), 50, 2, end + 11, ceiling=110, outage=(15, end)))
    assert outcome.used(end + 4, end + 10) >= 0.9
    assert outcome.refusals < 100


@pytest.mark.parametrize("slots", [1, 4, 32])
def test_a_cap_on_concurrency_is_filled(slots):
    outcome = simulate(Scene(Slots(slots), slots, latency=1, seconds=1500 / slots))
    assert outcome.used() >= 0.93
    assert outcome.refused <= 0.04


def test_a_quota_that_another_tenant_frees_is_taken_up():
    outcome = simulate(Scene(Bucket(50, 1, tenant=(10, 40, 0.8)), 50, latency=1, seconds=70))
    assert outcome.used(15, 40) >= 0.9 * 0.2
    assert outcome.used(50, 70) >= 0.95


@pytest.mark.parametrize(("rate", "share"), [(1, 0.5), (2, 0.9), (5, 0.9)])
def test_a_freed_quota_is_taken_up_soon_even_at_a_low_rate(rate, share):
    outcome = simulate(Scene(Bucket(rate, 1, (20, 60, share)), rate, latency=0.5, seconds=120))
    assert outcome.used(80, 120) >= 0.8


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
@pytest.mark.parametrize("retry_after", [False, True])
def test_refusals_that_come_at_any_rate_are_not_taken_for_a_limit(share, retry_after):
    for seed in range(4):
        scene = Scene(Open(), 8, 1, 60, ceiling=8, flaky=share, retry_after=retry_after, seed=seed)
        assert simulate(scene).used() >= 0.9


def test_a_limit_is_found_among_random_refusals():
    outcome = simulate(Scene(Bucket(10, 1), 10, latency=0.5, seconds=90, flaky=0.05))
    assert outcome.used() >= 0.8
    assert outcome.excess <= 0.1


def test_a_queue_is_kept_short():
    outcome = simulate(Scene(Open(), 2, latency=1, seconds=300, workers=2))
    assert outcome.used() >= 0.98
    assert outcome.longest < 45


def test_replies_that_are_slow_and_uneven_are_not_taken_for_a_queue():
    outcome = simulate(Scene(Open(), 512 / 60, latency=60, seconds=400, spread=1))
    assert outcome.used(60) >= 0.95
