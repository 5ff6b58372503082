"""`judgeline tune`, against a judge that does better once its rubric says what matters."""

import json
import re
import zlib
from pathlib import Path

import pytest

import judgeline
from fakes import pair
from judgeline import Reply, RunStopped, UsageError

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


def test_a_search_does_not_stop_early():
    with pytest.raises(UsageError, match="cannot stop early"):
        tune(labelled(60), Models(), stop_when_decided=True)


def test_a_judge_that_gives_no_reply_has_no_agreement_to_start_from(caplog):
    with pytest.raises(UsageError, match=r"validation part could be judged.*--offline"):
        tune(labelled(50), Models(), offline=True)
    assert "0.0%" not in caplog.text
