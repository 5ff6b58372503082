"""The budget in calls. No model here has a price, unless a test gives one."""

import pytest

import judgeline
from fakes import HANG, Response, by_marks, completion, error, pair
from judgeline import RunStopped, UsageError

PAIRS = [pair(i) for i in range(40)]


def stopped(run, *arguments, **options):
    with pytest.raises(RunStopped, match="--max-calls") as stop:
        run(*arguments, **options)
    assert stop.value.kind == "budget"
    return stop.value.results


@pytest.mark.parametrize("workers", [[], ["--workers", 2]])
def test_each_run_pays_for_exactly_so_many_calls_and_the_last_finishes(
    cli, provider, jsonl, workers
):
    command = ["run", jsonl(PAIRS), "-m", "openai/judge", "--base-url", provider.url, *workers]
    first = cli(*command, "--max-calls", 40)
    assert (first.returncode, len(provider.requests)) == (3, 40)
    assert "--max-calls 40 is spent" in first.stderr
    assert len(first.rows) >= 18
    second = cli(*command, "--max-calls", 40)
    assert (second.returncode, len(second.rows), len(provider.requests)) == (0, 40, 80)


def test_it_buys_whole_results_and_not_first_stages(judge, provider):
    results = stopped(judge, map(pair, range(300)), strategy="rules+metrics", max_calls=90)
    assert len(provider.requests) == 90
    assert len(results) >= 24  # Of 30 at best.


@pytest.mark.parametrize("workers", [None, 2])
@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (lambda request: error(429, headers={"retry-after": 0}), 13),
        (lambda request: error(504), 10),
        (lambda request: "Hard to say.", 10),
        (lambda request: Response(200, completion(request, "First", cut=True)), 10),
    ],
    ids=["refusal", "lost reply", "follow-up", "larger cap"],
)
def test_only_what_may_be_billed_counts(judge, provider, fault, requests, workers):
    provider.answer = lambda r: fault(r) if r.number in (1, 2, 3) else by_marks(r)
    stopped(judge, PAIRS, max_calls=10, workers=workers)
    assert len(provider.requests) == requests


def test_a_call_that_hedging_hung_up_counts(judge, provider):
    provider.answer = lambda request: HANG if request.number == 1 else by_marks(request)
    stopped(judge, PAIRS[:3], max_calls=6, hedge=0.2, timeout=1)
    assert len(provider.requests) == 6


def test_the_first_of_two_budgets_to_run_out_stops_the_run(judge):
    stopped(judge, PAIRS, price="1,1", max_cost=1, max_calls=5)
    with pytest.raises(RunStopped, match="--max-cost"):
        judge(PAIRS, price="1,1", max_cost=0.005, max_calls=1000)


def test_a_jobs_cap_holds_within_its_sessions(provider):
    with judgeline.Session(model="openai/judge", base_url=provider.url, max_calls=20) as session:
        stopped(session.run, PAIRS, max_calls=6)
        assert len(provider.requests) == 6
        with pytest.raises(UsageError, match="--price"):
            session.run(PAIRS, max_cost=1)
        stopped(session.run, PAIRS, max_calls=100)
        stopped(session.run, PAIRS, max_calls=None)
    assert len(provider.requests) == 20


def test_it_holds_over_all_the_steps_of_a_reward(provider):
    options = {"model": "openai/judge", "base_url": provider.url, "max_calls": 3, "hedge": 0}
    with judgeline.reward(**options) as reward:
        assert reward(prompts=["Write."] * 2, completions=["<q=1>", "<q=10>"]) == [0, 1]
        with pytest.raises(RunStopped, match="--max-calls 3"):
            reward(prompts=["Write."] * 2, completions=["<q=2>", "<q=3>"])
    assert len(provider.requests) == 3


def test_a_dry_run_says_when_they_are_too_few(cli, jsonl, tmp_path):
    def says(calls):
        (tmp_path / "judgeline.toml").write_text(f"[run]\nmax_calls = {calls}")
        return cli("run", jsonl(PAIRS), "-m", "openai/judge", "--dry-run").stderr

    assert "--max-calls 79 is too few" in says(79)
    assert "--max-calls 80 may be too few" in says(80)
    assert "--max-calls" not in says(160)


@pytest.mark.parametrize("calls", [0, -1, 2.5])
def test_it_is_a_whole_number_above_0(judge, calls):
    with pytest.raises(UsageError, match=r"max.calls"):
        judge(PAIRS, max_calls=calls)
