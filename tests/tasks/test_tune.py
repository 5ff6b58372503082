"""`judgeline tune`, against a judge that does better once its rubric says what matters."""

import json
import re
import tomllib
import zlib
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
from fakes import by_marks, pair
from judgeline import Case, CaseFailed, Reply, RunStopped, UsageError
from judgeline.analysis.calibrate import calibrate
from judgeline.config.analysis import CalibrateOptions
from judgeline.config.file import load_config
from judgeline.records import Label
from judgeline.tasks.tune.scoring import Classes

PLANTED = "Prefer the output with the higher mark {q}."


def verdict(system, asked):
    """Right if the rubric holds the planted rule, and otherwise a coin that the rubric seeds."""
    first, second = map(int, re.findall(r"<q=(\d+)>", asked))
    task = re.search(r"Task \d+", asked)[0]
    right = "higher mark" in system or zlib.crc32((system + task).encode()) % 10 < 6
    return f"Therefore, Output ({'ab'[(first < second) == right]}) is better."


class Models:
    def __init__(self, rubric=PLANTED):
        self.rubric, self.lessons, self.calls = rubric, [], 0

    async def complete(self, call):
        self.calls += 1
        system, asked = (message.content for message in call.messages)
        if call.model_id != "writer":
            return Reply(verdict(system, asked), input_tokens=1000, output_tokens=1)
        self.lessons.append(asked)
        return Reply(f"Here it is.\n```\n{self.rubric or f'Rule {len(self.lessons)}.'}\n```")


def labelled(count):
    return [pair(n // 2, 7 + n % 2, 3, label=1) | {"id": n} for n in range(2 * count)]


def tune(cases, models, **options):
    usual = {"model": "own/judge", "writer": "own/writer", "orders": "first", "rounds": 1}
    return judgeline.tune(cases, providers={"own": models}, **usual | options)


def test_a_planted_rule_is_found_and_measured_on_unseen_instructions():
    models = Models()
    tuned = tune(labelled(100), models)
    assert tuned["rubric"] == "Prefer the output with the higher mark (q)."
    assert (tuned["after"], tuned["improved"], tuned["test_cases"]) == (1, True, 80)
    assert 0 < tuned["gain_ci"][0] < tuned["gain"] == pytest.approx(1 - tuned["before"])
    assert len(set(re.findall(r"Task \d+", "".join(models.lessons)))) <= 30
    assert "How the judge reasons" in models.lessons[0]


def test_rubrics_that_only_change_the_noise_show_no_gain(caplog):
    tuned = tune(labelled(60), Models(None), rounds=2)
    assert (tuned["improved"], tuned["rubrics_tried"]) == (False, 6)
    assert "No gain was shown" in caplog.text


def test_too_few_labels_are_refused_before_any_call():
    models = Models()
    with pytest.raises(UsageError, match=r"at least 50 .* found 20\. Label 30 more"):
        tune(labelled(20) + [pair(n) for n in range(100, 200)], models)
    assert models.calls == 0


def test_a_search_that_a_budget_stopped_resumes_and_pays_once():
    whole, parts = Models(), Models()
    tuned = tune(labelled(50), whole, cache="other")
    with pytest.raises(RunStopped):
        tune(labelled(50), parts, price="1,1", max_cost=0.1)
    assert (tune(labelled(50), parts), parts.calls) == (tuned, whole.calls)


def test_the_command_tunes_on_labelled_results_and_writes_a_rubric(cli, provider, judge):
    def answer(request):
        system, asked = (turn["content"] for turn in request.body["messages"])
        return PLANTED if request.body["model"] == "writer" else verdict(system, asked)

    provider.answer = answer
    judgeline.save(judge(labelled(60)[::2]), "results.jsonl")
    command = ["tune", "results.jsonl", "-m", "openai/judge", "--writer", "openai/writer"]
    command += ["--base-url", provider.url, "--rounds", 1, "-o", "rubric.txt"]
    (estimate,) = cli(*command, "--dry-run").rows
    assert (estimate["calls"][0], len(provider.requests)) == (2 * (3 * 36 + 24), 120)
    done = cli(*command)
    assert json.loads(done.stdout)["improved"] is True
    assert judge(labelled(1), rubric=Path("rubric.txt"))[0].winner == 1

    assert cli(*command[:-1], "judge.toml").rows == done.rows
    paid = len(provider.requests)
    again = judgeline.run(labelled(60)[::2], config="judge.toml")
    assert ({one.winner for one in again}, len(provider.requests)) == ({1}, paid)
    assert again[0].setup == judge(labelled(1), rubric=Path("rubric.txt"))[0].setup
    assert cli(*command[:-1], "again.toml", "--config", "judge.toml").returncode == 0


def test_a_search_does_not_stop_early():
    with pytest.raises(UsageError, match="cannot stop early"):
        tune(labelled(60), Models(), stop_when_decided=True)


def test_a_judge_that_gives_no_reply_has_no_agreement_to_start_from(caplog):
    with pytest.raises(UsageError, match=r"validation part could be judged.*--offline"):
        tune(labelled(50), Models(), offline=True)
    assert "0.0%" not in caplog.text


class Lenient:
    """Right on three outputs in four, until any rubric makes it pass them all."""

    async def complete(self, call):
        system, asked = (message.content for message in call.messages)
        if call.model_id == "writer":
            return Reply("Be generous.")
        number = int(re.search(r"Task (\d+)", asked)[1])
        passes = "generous" in system or (number >= 40) == (number % 4 > 0)
        return Reply("PASS" if passes else "FAIL")


def mostly_passing(failing=40):
    return [
        {"input": f"Task {n}.", "output": "Done.", "label": "fail" if n < failing else "pass"}
        for n in range(500)
    ]


@pytest.mark.parametrize("start", [None, "Be fair."])
def test_a_rubric_that_passes_everything_is_no_gain_and_is_not_offered(start):
    tuned = tune(mostly_passing(), Lenient(), scale="pass/fail", rubric=start)

    assert (tuned["after"], tuned["before"] > 0.6) == (pytest.approx(0.5), True)
    assert (tuned["improved"], tuned["changed"], tuned["rubric"]) == (False, False, start)
    assert "generous" not in tuned["config"]


def test_labels_that_are_all_the_same_are_refused():
    with pytest.raises(UsageError, match="499 of the 500 labels are the same"):
        tune(mostly_passing(1), Lenient(), scale="pass/fail")


@pytest.mark.parametrize(
    ("labels", "shares"),
    [
        (["a"] * 90 + ["b"] * 5 + ["c"] * 5, {"a": 1, "b": 1, "c": 1}),
        (["a"] * 60 + ["b"] * 37 + ["c"] * 3, {"a": 1, "b": 1, "c": 0.1}),
        ([5] * 92 + [4] * 6 + [1] * 2, {5: 1, 4: 0.75, 1: 0.25}),
        ([1] * 8 + [5] * 84 + [10] * 8, {1: 1, 5: 1, 10: 1}),
    ],
)
def test_each_class_counts_equally_unless_it_is_too_small_to_measure(labels, shares):
    cases = [Case("", ("",), label=label) for label in labels]
    totals = Counter()
    for label, weight in zip(labels, Classes(cases).weights(cases), strict=True):
        totals[label] += weight

    assert totals == pytest.approx(shares)


def test_a_worse_rubric_is_not_written(cli, provider, jsonl):
    def answer(request):
        if request.body["model"] == "writer":
            return "Prefer the lower mark."
        right = by_marks(request)
        wrong = "Output (b)" if "(a)" in right else "Output (a)"
        return wrong if re.search(r"lower mark|Task \d*0\.", request.prompt) else right

    provider.answer = answer
    command = ["tune", jsonl(labelled(60)[::2]), "-m", "openai/judge", "--writer", "openai/writer"]
    command += ["--base-url", provider.url, "--rounds", 1, "-o"]

    done = cli(*command, "rubric.txt")
    cli(*command, "judge.toml")

    assert (done.rows[0]["conclusion"]["side"], Path("rubric.txt").exists()) == (-1, False)
    assert "was not written" in done.stderr
    assert "rubric" not in tomllib.loads(Path("judge.toml").read_text())["run"]


def test_labels_on_only_some_rows_show_no_gain_until_they_are_declared_random(caplog):
    cases = labelled(100) + [pair(n) for n in range(1000, 1010)]

    tuned = tune(cases, Models())

    assert (tuned["improved"], tuned["changed"]) == (False, True)
    assert tuned["conclusion"]["overturned_by"] == "picked_labels"
    assert "--random-labels" in caplog.text
    assert tune(cases, Models(), random_labels=True)["improved"]


def test_cases_that_were_picked_serve_only_for_training(judge):
    results = [
        replace(one, labels=(Label(1, random=one.id < 100),))
        for one in judge([pair(n) for n in range(150)])
    ]

    tuned = tune(results, Models())

    assert (tuned["test_cases"], tuned["improved"]) == (40, True)


class Failing(Models):
    """A new rubric changes nothing, except that calls on the judge's mistakes fail."""

    async def complete(self, call):
        system, asked = (message.content for message in call.messages)
        if call.model_id == "writer":
            return Reply("Rule one.")
        right = zlib.crc32((system + asked).encode()) % 10 < 6
        if "Rule one" in system and not right:
            raise CaseFailed("filtered", "Refused.")
        return Reply(f"Output ({'ba'[right]})")


def test_a_gain_that_failed_calls_could_explain_is_not_claimed():
    tuned = tune(labelled(100), Failing())

    assert (tuned["after"], tuned["gain_ci"][0] > 0, tuned["improved"]) == (1, True, False)
    assert tuned["conclusion"]["overturned_by"] == "unscored"
    assert tuned["conclusion"]["next_step"]["action"] == "retry"


class Changing(Models):
    async def complete(self, call):
        version = "v2" if "higher mark" in call.messages[0].content else "v1"
        return replace(await super().complete(call), served_by=version)


def test_a_gain_that_came_with_another_model_is_not_claimed(caplog):
    tuned = tune(labelled(100), Changing())

    assert (tuned["improved"], tuned["conclusion"]["overturned_by"]) == (False, "changed_judge")
    assert "The judge changed" in caplog.text


@pytest.mark.parametrize("from_file", [True, False])
def test_a_tuned_judge_keeps_the_labels_on_the_question_that_it_was_tuned_to(from_file):
    def run(cases, **options):
        return judgeline.run(cases, providers={"own": Models()}, **options)

    def from_sheets(path, **options):
        cases = [case | {"label": None} for case in labelled(100)]
        results = run(cases, model="own/judge", orders="first", **options)
        judgeline.save([replace(one, labels=(Label(1, "ann"),)) for one in results], path)
        return path

    def kept(path, config="judge.toml", **options):
        return sum(len(one.labels) for one in run(path, config=config, **options))

    path = from_sheets("labelled.jsonl")
    tuned = tune(path if from_file else judgeline.load(path), Models())
    Path("judge.toml").write_text(tuned["config"], "utf-8")

    assert tuned["changed"]
    assert (kept(path), kept(path, model="own/other")) == (200, 200)
    assert kept(path, rubric="Prefer the shorter.") == 0
    assert kept(from_sheets("other.jsonl", rubric="Prefer the kinder.")) == 0
    results, source = run(path, config="judge.toml"), load_config(Path("judge.toml"))
    calibrated = calibrate(results, CalibrateOptions(target=0.8), source)
    Path("cascade.toml").write_text(calibrated.config, "utf-8")
    assert (calibrated.figures["agreement"], kept(path, "cascade.toml")) == (1, 200)
