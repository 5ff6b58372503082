"""`audit --drift` judges stored results afresh, and tells a changed judge from its noise."""

import json
import random
import re
from pathlib import Path

import pytest

import judgeline
from fakes import Response, by_marks, completion, error, pair
from judgeline.strategies.setup import setup_of


def cases(count):
    return [{"id": n, "input": f"Task {n}.", "output": f"<q={3 + n % 5}>"} for n in range(count)]


def moved(by):
    """A judge whose scores differ from the marks by `by(number of the task)`."""

    def answer(request):
        number = int(re.search(r"Task (\d+)", request.prompt)[1])
        return str(int(by_marks(request)) + by(number))

    return answer


@pytest.fixture
def drift(provider):
    def check(results, **options):
        provider.requests.clear()
        (row,) = judgeline.audit(results, drift=True, base_url=provider.url, **options)
        return row

    return check


@pytest.fixture
def command(cli, provider):
    return lambda *words: cli("audit", "old.jsonl", "--drift", "--base-url", provider.url, *words)


def test_the_gate_passes_until_the_judge_changes_and_leaves_the_cache_as_it_was(
    command, cli, judge, provider
):
    judgeline.save(old := judge(cases(400)), "old.jsonl")
    stored = cli("cache", "stats").rows[0]["replies"]

    same = command("--json")
    provider.answer = moved(lambda number: -1)
    provider.requests.clear()
    changed = command("--json")

    assert (same.returncode, same.rows[0]["changed"], same.rows[0]["difference"]) == (0, False, 0)
    (row,) = changed.rows
    assert (changed.returncode, row["changed"], row["difference"]) == (1, True, -1)
    assert row["calls"] == len(provider.requests) == 50
    assert "openai/judge has changed" in changed.stderr
    assert "`judgeline cache prune --model openai/judge`" in changed.stderr
    assert [one.score for one in judge(cases(400))] == [one.score for one in old]
    assert cli("cache", "stats").rows[0]["replies"] == stored


def test_changes_that_cancel_out_in_the_mean_are_found(drift, judge, provider):
    old = judge(cases(200))
    provider.answer = moved(lambda number: 1 if number % 2 else -1)

    row = drift(old)

    assert row["difference_ci"][0] < 0 < row["difference_ci"][1]
    assert (row["changed"], row["disagreement"], row["noise"]) == (True, 1, 0)


def test_noise_is_no_drift(drift, judge, provider):
    draws = {}

    def noise(number):
        return draws.setdefault(number, random.Random(number)).choice((-1, 0, 1))

    provider.answer = moved(noise)
    row = drift(judge(cases(500)))

    assert (row["changed"], row["calls"]) == (False, 600)
    assert row["noise"] == pytest.approx(2 / 3, abs=0.1)


def test_the_judge_is_rebuilt_from_the_results_whatever_the_config_says(drift, judge, provider):
    options = {"rubric": "Be strict.", "scale": "0-9", "temperature": 0.3, "strategy": "rules+cot"}
    thinking = [case | {"output": f"<think>Hm.</think>{case['output']}"} for case in cases(10)]
    old = judge(thinking, **options)
    sent = {request.raw for request in provider.requests}
    Path("judgeline.toml").write_text('[run]\nmodel = "openai/other"\nscale = "1-5"\n')

    assert drift(old)["changed"] is False
    assert {request.raw for request in provider.requests} == sent


def test_pairs_drift_in_their_win_rate(drift, judge, provider):
    old = judge([pair(n) for n in range(40)])
    provider.answer = lambda request: "Output (a)"

    row = drift(old)

    assert (row["changed"], row["figure"], row["difference"]) == (True, "win_rate", 0.5)


def test_a_judge_that_no_longer_gives_a_verdict_has_changed(drift, judge, provider):
    old = judge(cases(40))
    provider.answer = lambda request: "I would rather not."

    row = drift(old)

    assert (row["changed"], row["difference"]) == (True, None)
    assert "100.0% of the fresh replies hold no verdict" in row["text"]


def test_another_model_behind_the_name_is_a_change(drift, judge, provider):
    old = judge(cases(40))
    provider.answer = lambda request: Response(
        200, completion(request, by_marks(request)) | {"model": "judge-2"}
    )

    row = drift(old)

    assert (row["changed"], row["new_models"]) == (True, ["judge-2"])


def test_calls_that_fail_do_not_pass_the_gate(command, judge, provider):
    judgeline.save(judge(cases(100)), "old.jsonl")
    too_long = error(400, "Too long.", "context_length_exceeded")
    provider.answer = lambda request: too_long if "<q=3>" in request.prompt else by_marks(request)

    done = command("--json")

    assert (done.returncode, done.rows[0]["changed"]) == (1, None)
    assert "is not known" in done.stderr


def test_a_spent_budget_does_not_pass_the_gate(command, judge, provider):
    judgeline.save(judge(cases(200)), "old.jsonl")

    done = command("--json", "--max-calls", 60)

    assert (done.returncode, done.rows[0]["changed"], done.rows[0]["calls"]) == (3, None, 60)
    assert ("start afresh" in done.stderr, "To resume" in done.stderr) == (True, False)


def test_a_dry_run_counts_nothing_as_cached(drift, judge, provider):
    estimate = drift(judge(cases(40)), dry_run=True)

    assert (estimate["calls"][0], provider.requests) == (80, [])


def test_another_model_can_be_held_against_the_results(command, judge, provider):
    judgeline.save(judge(cases(40)), "old.jsonl")
    provider.answer = moved(lambda number: 2)

    text = " ".join(command("-m", "openai/cheap").stdout.split())

    assert text.startswith("With the model openai/cheap in place of openai/judge, the judge does")
    assert re.search(r"had score \d, and now has score \d", text)


def test_of_several_judges_one_must_be_picked(drift, judge, provider):
    old = judge(cases(10), model=["openai/a", "openai/b"])

    with pytest.raises(judgeline.UsageError, match="--pick with: 'openai/a default"):
        drift(old)
    for choice in ({"pick": "openai/b"}, {"model": "openai/b"}):
        drift(old, **choice)
        assert {request.model for request in provider.requests} == {"b"}


@pytest.mark.parametrize(
    "fields",
    [
        {"judge": "trap:judge"},
        {"judge": "tests", "strategy": "plain"},
        {"judged_with": {"model": ["trap:judge"]}},
        {"judged_with": {"strategy": ["trap:layer"]}},
        {"judged_with": {"temperature": "hot"}},
    ],
)
def test_a_file_of_results_runs_no_code(fields, command, judge):
    Path("trap.py").write_text("open('sprung', 'w')\n")
    fields = fields | {"setup": setup_of(fields.get("judged_with", {}))}
    lines = (json.dumps(row | fields) + "\n" for row in judgeline.as_dicts(judge(cases(10))))
    Path("old.jsonl").write_text("".join(lines))

    done = command()

    assert (done.returncode, "with -m" in done.stderr, Path("sprung").exists()) == (2, True, False)


@pytest.mark.parametrize(("task", "options"), [("audit", {"drift": True}), ("explain", {})])
def test_what_was_judged_on_the_users_server_is_not_sent_to_the_provider(task, options, judge):
    with pytest.raises(judgeline.UsageError, match="server of your own"):
        getattr(judgeline, task)(judge(cases(20)), dry_run=True, **options)


def test_results_from_workers_say_which_models_were_on_the_users_server(cli, jsonl, provider):
    options = "-m", "openai/judge", "--base-url", provider.url, "--workers", 2

    rows = cli("run", jsonl(cases(4)), *options).rows

    assert [row["own_servers"] for row in rows] == [["openai/judge"]] * 4


def test_too_few_cases_to_tell_do_not_pass_the_gate(drift, judge, provider):
    provider.answer = lambda request: "PASS"
    old = judge(cases(5), scale="pass/fail")
    provider.answer = lambda request: "FAIL"

    assert drift(old)["changed"] is None


def test_cases_that_share_a_written_reference_count_as_one(drift, judge):
    shared = [case | {"input": f"Task {case['id'] % 12}."} for case in cases(60)]

    row = drift(judge(shared, strategy="reference"))

    assert (row["cases"], row["calls"]) == (12, 48)


def test_pairs_that_share_the_rating_of_a_baseline_count_as_one(drift, judge):
    shared = [pair(n % 12, output_2=f"<q=5> Candidate {n}.") for n in range(60)]

    assert drift(judge(shared, strategy="default+rate"))["cases"] == 12


def test_a_programs_own_judge_is_given_again():
    async def own(brief):
        return judgeline.Verdict((judgeline.Vote((1,), score=len(brief.case.input)),))

    old = judgeline.run(cases(20), model=own)

    with pytest.raises(judgeline.UsageError, match="cannot be rebuilt"):
        judgeline.audit(old, drift=True)
    assert judgeline.audit(old, drift=True, model=own)[0]["changed"] is False


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        ({"no_texts": True}, {}, "no texts"),
        ({}, {"offline": True}, "fresh replies"),
        ({}, {"scale": "1-5"}, "another question"),
        ({}, {"limit": 5}, "leave out --limit"),
        ({"limit": 3}, {}, "at least 5"),
    ],
)
def test_what_cannot_be_checked_is_refused(run, options, message, drift, judge, provider):
    with pytest.raises(judgeline.UsageError, match=message):
        drift(judge(cases(10), **run), **options)
    assert not provider.requests
