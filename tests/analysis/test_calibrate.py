"""`judgeline calibrate`: the cascade that it writes, and the agreement that it promises."""

import random
import runpy
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from fakes import by_marks, pair
from judgeline.analysis.calibrate import calibrate
from judgeline.config.analysis import CalibrateOptions
from judgeline.records import Label, Usage, UsageError, Vote

SIMULATED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "guarantees.py"))
EASY = {"dear": (1.0, 1), "cheap": (1.0, 1)}
HARD = {"dear": (1.0, 1), "cheap": (0.6, 0)}
HOPELESS = {"dear": (0.5, 0), "cheap": (0.6, 0)}


def results(*kinds, count=200):
    return list(SIMULATED["labelled_run"](kinds, count, random.Random(0)))


def model(rows, **options):
    return tomllib.loads(calibrate(rows, CalibrateOptions(**options)).config)["run"]["model"]


@pytest.mark.parametrize(
    ("world", "least_given"), [("Every cascade just misses", 0), ("Overconfident cheap tier", 0.7)]
)
def test_a_cascade_misses_its_target_about_as_rarely_as_promised(world, least_given):
    given, missed, _ = SIMULATED["calibration"](world, 60, 300)
    assert given >= least_given
    assert missed <= 7 / 60  # At a risk of 5%, more has a chance below 1%.


def test_the_cheap_tier_gets_the_cases_that_it_is_sure_of():
    done = calibrate(results(EASY, HARD), CalibrateOptions())
    assert done.figures["model"] == "cascade(cheap>=1.0,dear)"
    assert done.figures["cost"] == pytest.approx(0.001 + 0.02 * done.figures["tiers"]["dear"])


def test_it_abstains_where_no_tier_is_sure():
    done = calibrate(results(EASY, HARD, HOPELESS), CalibrateOptions())
    assert done.figures["model"] == "cascade(cheap>=1.0,dear>=1.0)"
    assert done.figures["answered"] == pytest.approx(2 / 3, abs=0.1)
    assert f"abstained on {1 - done.figures['answered']:.1%}" in done.summary()[2]


def test_a_tier_that_adds_nothing_is_left_out():
    assert model(results(EASY)) == "cheap"
    assert model(results(HARD)) == "dear"


def test_a_failed_call_goes_to_the_next_tier():
    rows = [
        replace(row, status="error", winner=None) if row.judge == "cheap" and row.id % 2 else row
        for row in results(EASY)
    ]
    assert model(rows) == "cascade(cheap>=1.0,dear)"


def test_the_number_of_labels_that_it_asks_for_is_enough_for_a_faultless_judge():
    with pytest.raises(UsageError, match=r"Too few labels.* takes 43 .* there are 42"):
        model(results(EASY, count=42))
    assert model(results(EASY, count=43)) == "cheap"


def test_cases_that_share_an_instruction_count_once():
    with pytest.raises(UsageError, match="there are 10"):
        model([replace(row, cluster=str(row.id % 10)) for row in results(EASY)])


def test_judges_that_are_not_good_enough_get_no_config():
    with pytest.raises(UsageError, match=r"No cascade can promise 90%.*better judge"):
        model(results({"cheap": (1.0, 0.7), "dear": (1.0, 0.8)}))


def test_raters_labels_count_only_from_a_random_sample():
    def rated(sampled):
        labels = tuple(Label(value, random=sampled) for value in (2, 1, 1))
        return [replace(row, label=None, labels=labels) for row in results(EASY)]

    assert model(rated(True)) == "cheap"
    with pytest.raises(UsageError, match="labels on 200 cases are not random"):
        model(rated(False))


def test_the_order_of_the_results_changes_nothing():
    rows = results(*SIMULATED["WORLDS"]["Honest confidences"], count=600)
    assert calibrate(rows, CalibrateOptions()) == calibrate(rows[::-1], CalibrateOptions())


def test_with_no_prices_the_tiers_must_be_named():
    rows = [replace(row, usage=Usage(full_cost=None)) for row in results(EASY, HARD)]
    with pytest.raises(UsageError, match="cheap to dear"):
        model(rows)
    done = calibrate(rows, CalibrateOptions(model=["cheap", "dear"]))
    assert (done.figures["model"], done.figures["cost"]) == ("cascade(cheap>=1.0,dear)", None)


def test_the_config_keeps_the_strategy_that_was_chosen():
    rows = results(EASY)
    rows += [replace(row, strategy="cot") for row in rows]
    with pytest.raises(UsageError, match="rules, cot"):
        model(rows)
    config = tomllib.loads(calibrate(rows, CalibrateOptions(strategy="cot")).config)
    assert config["run"] == {"model": "cheap", "strategy": "cot"}


@pytest.mark.parametrize(
    "options", [{"samples": 2, "orders": "random"}, {"choices": "five"}, {"keep_thinking": True}]
)
def test_the_config_keeps_the_options_that_the_results_show(judge, provider, options):
    if "choices" in options:
        provider.answer = lambda request: "[[A>>B]]" if "(a)" in by_marks(request) else "[[B>>A]]"
    cases = [pair(i, label=1, output_2=f"<think>Hm.</think><q=1> {i}") for i in range(15)]
    config = calibrate(judge(cases, **options), CalibrateOptions(target=0.5)).config
    run = tomllib.loads(config)["run"]
    assert {name: run[name] for name in run.keys() - {"model", "strategy"}} == options


def test_tiers_must_have_judged_the_same_cases():
    with pytest.raises(UsageError, match="different cases"):
        model(results(EASY)[:-1])
    with pytest.raises(UsageError, match="No labelled results by other"):
        model(results(EASY), model=["cheap", "other"])


def test_run_takes_the_config_and_answers_as_calibrated(judge, provider, tmp_path):
    def answer(request):
        lost = request.body["model"] == "small" and "<q=4>" in request.prompt
        return "Output (a)" if lost else by_marks(request)

    provider.answer = answer
    cases = [pair(i, *[(7, 3), (4, 5), (6, 6)][i % 3], label=[1, 2, 1][i % 3]) for i in range(45)]
    tiers = ["openai/small", "openai/large"]
    done = calibrate(judge(cases, model=tiers), CalibrateOptions(model=tiers, target=0.75))
    (tmp_path / "cascade.toml").write_text(done.config)
    paid = len(provider.requests)

    again = judge(cases, model=None, config="cascade.toml")

    assert again[0].judge == "cascade(openai/small>=1.0,openai/large>=1.0)"
    assert [result.winner for result in again] == [1, 2, None] * 15
    assert again[2].error.kind == "abstained"
    assert len(provider.requests) == paid


def test_one_judges_setups_are_not_pooled():
    with pytest.raises(UsageError, match="two setups"):
        model(results(EASY) + [replace(row, setup="abc") for row in results(EASY)])


def test_the_summary_accounts_for_cases_that_share_an_instruction():
    rows = results(EASY)
    shared = [replace(row, cluster="one") if row.id < 3 else row for row in rows]

    assert "instructions" not in calibrate(rows, CalibrateOptions()).summary()[2]
    assert "share 198 instructions" in calibrate(shared, CalibrateOptions()).summary()[2]


def test_the_promise_is_for_cases_where_a_few_hard_prompts_are_common():
    """One case of each instruction gives 99.5%, and all cases 87.5%."""
    rows = [row for row in results(EASY, count=800) if row.judge == "dear"]
    for row in rows[:200]:
        row.cluster, row.winner = str(row.id % 3), 1 + row.id % 2

    with pytest.raises(UsageError, match="the promise is for cases"):
        model(rows)
    for row in rows:
        row.winner = 1
    assert model(rows) == "dear"


def test_labels_on_some_rows_promise_only_for_cases_picked_like_them():
    rows = [replace(row, label=None) if row.id % 2 else row for row in results(EASY)]

    assert "only on cases picked like" in calibrate(rows, CalibrateOptions()).summary()[1]
    assert "drawn like these" in calibrate(rows, CalibrateOptions(random_labels=True)).summary()[1]


def test_calls_that_failed_could_all_have_been_wrong():
    rows = [
        replace(row, status="error", winner=None) if row.id % 5 == 0 else row
        for row in results(EASY)
    ]
    with pytest.raises(UsageError, match=r"Failed calls left.*judge those 28 labelled cases again"):
        model(rows)


def test_a_judge_that_changed_gets_no_promise():
    rows = [
        replace(
            row, votes=(Vote((1, 2), winner=1, model=row.judge, served_by=f"v{row.id // 150}"),)
        )
        for row in results(EASY)
    ]
    with pytest.raises(UsageError, match=r"The judge changed: cheap .* v0 in 150 .* one fixed"):
        model(rows)
