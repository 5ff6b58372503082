"""Stopping a run early, with no more wrong conclusions than the stated risk."""

import itertools
import random
import runpy
from pathlib import Path

import pytest
from msgspec.structs import replace

import runs
from fakes import pair
from judgeline.analysis.report.build import report
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import ReportOptions
from judgeline.config.run import StopOptions
from judgeline.records import UsageError
from judgeline.suites.benchmarks import suites

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "guarantees.py"))
WON, FAILED = SIMULATED["WON"], SIMULATED["FAILED"]
DECIDED = StopOptions(stop_when_decided=True)


def scored(score):
    return replace(WON[1], winner=None, score=score)


def fed(results, options=DECIDED, scale=None):
    stopper = Stopper(options, suites())
    stopped = any(stopper(replace(result, scale=scale)) for result in results)
    return stopped, stopper


@pytest.mark.parametrize("stream", [name for name in SIMULATED["STREAMS"] if "Equal" in name])
def test_equal_outputs_get_a_winner_no_more_often_than_the_risk(stream):
    stopped, _, _ = SIMULATED["stopping"](stream, 40)
    assert stopped <= 0.05


def test_the_interval_at_the_stop_holds_the_truth():
    stopped, missed, _ = SIMULATED["stopping"]("70% win rate", 10)
    assert stopped == 1
    assert missed <= 0.05


@pytest.mark.parametrize("winner", [1, 2])
def test_a_clear_winner_is_named_early_but_not_before_chance_is_ruled_out(winner):
    stopped, stopper = fed([WON[winner]] * 15)
    assert stopped
    assert 0.5 ** stopper.tracks["judge", "rules"].cases < 0.025
    assert f"output {winner} wins" in stopper.summary()[0]


def test_alpaca_evals_win_rate_is_the_mean_probability():
    result = replace(WON[2], suite="alpaca-eval", preference=0.625)
    _, stopper = fed([result] * 500, StopOptions(stop_width=0.05))
    low, high = stopper.interval(stopper.tracks["judge", "rules"])
    assert 0.575 < low < 0.625 < high < 0.675


def test_ties_decide_nothing():
    stopped, stopper = fed([WON["tie"]] * 500)
    assert not stopped
    assert "not settled after 500 cases" in stopper.summary()[0]


def test_a_width_that_was_missed_is_reported_even_with_a_winner():
    missed, reached = (
        fed([WON[2]] * 50, StopOptions(stop_width=width))[1] for width in (0.02, 0.5)
    )
    assert "--stop-width 0.02 was not reached: the width is 0.07" in missed.summary()[0]
    assert "not reached" not in reached.summary()[0]


def test_failed_cases_could_have_gone_either_way():
    stopped, stopper = fed([WON[2], FAILED] * 500)
    low, high = stopper.interval(stopper.tracks["judge", "rules"])
    assert not stopped
    assert (low < 0.5, high) == (True, 1)
    assert "500 unjudged" in stopper.summary()[0]


def test_a_run_with_no_verdict_claims_nothing():
    assert fed([FAILED] * 50)[1].summary() == [
        "judge, rules: nothing is known, as all 50 cases went unjudged."
    ]


def test_a_sweep_stops_at_the_end_of_a_case_once_its_slowest_judge_is_settled():
    slow = [replace(WON[winner], judge="slow") for winner in (2, 2, 1) * 200]
    stopped, stopper = fed(itertools.chain(*zip(slow, itertools.repeat(WON[2]), strict=False)))
    (alone,) = fed(slow)[1].tracks.values()
    first, second = stopper.tracks.values()
    assert stopped
    assert first.cases == second.cases > alone.cases


def test_the_width_of_ratings_is_in_points():
    scores = [2.0, 3.5, 5.0] * 200
    stopped, stopper = fed(map(scored, scores), StopOptions(stop_width=0.5), (1, 5))
    low, high = stopper.interval(stopper.tracks["judge", "rules"])
    assert stopped
    assert 0.45 < high - low <= 0.5
    assert low < 3.5 < high


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ([scored(1)], DECIDED, "use --stop-width"),
        ([scored(2)], StopOptions(stop_width=0.1), "--scale"),
        ([WON[1]], StopOptions(stop_width=5), "Try 0.1"),
        ([WON[1], scored(1)], DECIDED, "one figure"),
        ([replace(WON[1], candidate=name) for name in "xy"], DECIDED, "each candidate"),
    ],
)
def test_what_cannot_be_settled_is_refused_at_once(results, options, message):
    with pytest.raises(UsageError, match=message):
        fed(results, options)


@pytest.mark.parametrize("options", [{"stop_width": 0}, {"stop_risk": 95}, {"stop_risk": 0}])
def test_senseless_options_are_refused(options):
    with pytest.raises(UsageError, match="must be above"):
        StopOptions(**options)


@pytest.mark.parametrize("seed", range(4))
def test_models_that_change_sides_are_followed_as_the_reports_row_has_them(seed):
    results = [replace(one, sequential=True) for one in runs.changing_sides()]
    random.Random(seed).shuffle(results)

    stopper = Stopper(StopOptions(stop_width=0.01))
    assert not any(map(stopper, results))

    (row,), (said,) = report(results, ReportOptions()).rows, stopper.summary()
    assert stopper.interval(*stopper.tracks.values()) == pytest.approx(row["win_rate_ci"])
    assert "old wins after 300 cases. The win rate of new against old is" in said


def test_the_command_stops_on_a_file_whose_models_change_sides(cli, provider, jsonl):
    weak_first = {"model_a": "weak", "model_b": "strong"}
    strong_first = {"model_a": "strong", "model_b": "weak"}
    cases = jsonl(
        pair(i) | strong_first if i % 2 else pair(i, 3, 7) | weak_first for i in range(400)
    )
    done = cli(
        "run", cases, "-m", "openai/judge", "--base-url", provider.url, "--stop-when-decided"
    )
    assert (done.returncode, "strong wins" in done.stderr) == (0, True)
    assert len(provider.requests) < 200


def test_a_sorted_file_does_not_mislead_the_command(cli, provider, jsonl):
    cases = jsonl(pair(i) if i < 40 else pair(i, 3, 7) for i in range(400))
    target = ("-m", "openai/judge", "--base-url", provider.url)
    done = cli("run", cases, *target, "--stop-when-decided")
    assert done.returncode == 0
    assert "output 2 wins" in done.stderr
    assert len(provider.requests) < 200


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ({"output": "A."}, {"stop_when_decided": True}, "--stop-width"),
        ({"outputs": ["A.", "B.", "C."]}, {"stop_width": 0.1}, "three or more"),
        (
            {"output": "A.", "rubric": ["Good.", {"criterion": "Bad.", "points": -1}]},
            {"stop_width": 0.1, "field": {"criteria": "rubric"}},
            "negative points",
        ),
    ],
)
def test_cases_that_rule_out_an_early_stop_cost_no_call(judge, provider, parts, options, message):
    with pytest.raises(UsageError, match=message):
        judge([{"input": "Task.", **parts}], **options)
    assert not provider.requests
