"""Stopping at a width, with about the textbook's sample, and the report on such a run."""

import random
import runpy
from pathlib import Path

import pytest
from msgspec.structs import replace

from fakes import pair
from judgeline.analysis.report.build import report
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import ReportOptions
from judgeline.config.run import StopOptions

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "width.py"))
SCENES, Scene, wins = (SIMULATED[name] for name in ("SCENES", "Scene", "wins"))


def stopped(scene, seed=0):
    """The results of a run, its stopper and its closing sentence."""
    options = {"stop_risk": scene.risk, "stop_when_decided": scene.decided}
    stopper, results = Stopper(StopOptions(stop_width=scene.width, **options)), []
    for result in SIMULATED["results"](scene, random.Random(seed)):
        results.append(replace(result, sequential=True))
        if stopper(results[-1]):
            break
    return results, stopper, stopper.summary()[0]


def row_of(results):
    (row,) = report(results, ReportOptions()).rows
    return row


@pytest.mark.parametrize(
    "name", ["Win rate 25%, wide", "Win rate 98%", "Scores, bell-shaped", "`--stop-risk 0.2`"]
)
def test_the_width_is_reached_with_about_the_textbooks_sample(name):
    scene = SCENES[name]
    covered, reached, cases = SIMULATED["simulated"](scene, 60)
    assert reached == 1
    assert covered >= 1 - 2 * scene.risk
    assert cases < 1.3 * scene.textbook


@pytest.mark.parametrize("chances", [{0: 1}, {0: 0, 0.5: 1}, {9: 1}])
def test_a_run_of_equal_answers_leaves_room_for_one_that_was_not_seen(chances):
    results, stopper, _ = stopped(Scene(chances, 0.1, rows=1000))
    low, high = stopper.interval(*stopper.tracks.values())
    assert len(results) > 35
    assert 0.09 < high - low <= 0.1


@pytest.mark.parametrize(
    "name",
    [
        "Win rate 60%, with 40% ties",
        "Scores near 9, and 3% of 1",
        "3% fail, all of them losses",
        "1,000 prompts, which decide the winner",
        "Win rate 50%, or when decided",
    ],
)
def test_the_report_repeats_the_runs_interval(name):
    results, stopper, said = stopped(scene := SCENES[name])

    row = row_of(results)

    low, high = row[f"{row['fixed_width']}_ci"]
    assert (low, high) == pytest.approx(stopper.interval(*stopper.tracks.values()))
    assert 0.9 * scene.width < high - low <= scene.width
    assert "anytime" not in said


def test_repeated_prompts_count_for_less():
    alone, repeated = (len(stopped(Scene(wins(0.5), 0.1, prompts=n))[0]) for n in (0, 1000))
    assert repeated > 1.3 * alone


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("15% fail, all of them losses", "For the judged cases alone"),
        ("50 prompts, which decide the winner", "For these instructions alone"),
    ],
)
def test_a_run_gives_up_on_a_width_that_more_cases_would_not_reach(name, reason):
    results, stopper, said = stopped(scene := SCENES[name])
    low, high = stopper.interval(*stopper.tracks.values())
    assert len(results) < 1.5 * scene.textbook
    assert low < scene.truth < high
    assert "--stop-width 0.1 was not reached" in said
    assert reason in said


def test_a_judge_that_always_fails_is_not_asked_about_the_whole_file():
    results, _, said = stopped(Scene({0: 1}, 0.1, failing=1, rows=1000))
    assert len(results) < 110
    assert "nothing is known" in said


def test_a_file_that_runs_out_gets_the_width_that_it_allows():
    results, _, said = stopped(SCENES["A file of 200 cases"])
    assert len(results) == 200
    assert "was not reached: the width is 0.129" in said
    assert "hardly help" not in said


def test_at_another_risk_the_run_says_what_the_report_will_give():
    results, _, said = stopped(SCENES["`--stop-risk 0.2`"])
    assert "(80%)" in said
    assert "95% interval, {:.1%} to {:.1%}.".format(*row_of(results)["win_rate_ci"]) in said


def test_a_run_that_stops_on_a_winner_keeps_its_confidence_sequence():
    results, stopper, said = stopped(Scene(wins(0.75), 0.05, decided=True))
    row = row_of(results)
    assert "output 2 wins" in said
    assert "anytime-valid" in said
    assert row["anytime_valid"] == "win_rate"
    assert row["win_rate_ci"] == pytest.approx(stopper.interval(*stopper.tracks.values()))


def test_with_both_options_only_the_confidence_sequence_names_a_winner():
    lead = SCENES["Win rate 56%, or when decided"]
    rows = ((seed, row_of(stopped(lead, seed)[0])) for seed in range(20))
    seed = next(seed for seed, row in rows if "fixed_width" in row and row["win_rate_ci"][0] > 0.5)

    assert "narrow enough after" in stopped(lead, seed)[2]
    assert "output 2 wins" in stopped(lead._replace(decided=False), seed)[2]


def test_results_that_do_not_say_how_they_stopped_get_a_confidence_sequence():
    results, _, _ = stopped(SCENES["Win rate 50%, wide"])
    row = row_of([replace(result, stop_rule=None) for result in results])
    low, high = row["win_rate_ci"]
    assert (row["anytime_valid"], "fixed_width" in row) == ("win_rate", False)
    assert high - low > 0.25


def test_a_run_fills_its_window_until_it_nears_its_width():
    stopper, room = Stopper(StopOptions(stop_width=0.05)), []
    for result in SIMULATED["results"](Scene(wins(0.5), 0.05), random.Random(0)):
        if stopper(result):
            break
        room.append(stopper.ahead())
    assert min(room[50:1000]) > 200
    assert max(taken + ahead for taken, ahead in enumerate(room, 1)) < 1.04 * len(room)


def test_the_command_pays_for_little_more_than_the_textbooks_calls(cli, provider, jsonl, tmp_path):
    cases = jsonl(pair(i) if i % 2 else pair(i, 3, 7) for i in range(1000))
    judges = ("-m", "openai/one", "-m", "openai/two", "--base-url", provider.url)

    done = cli("run", cases, *judges, "--stop-width", "0.2", "-o", tmp_path / "out.jsonl")
    shown = cli("report", tmp_path / "out.jsonl")

    assert (done.returncode, done.stderr.count("(95%)")) == (0, 2)
    assert len(provider.requests) < 1.25 * 96 * 2 * 2  # Two judges, in both orders.
    assert "could stop at a width" in shown.stdout
