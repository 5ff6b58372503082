"""A user's column is never a figure, whatever it is called."""

import random

import pytest
from msgspec.structs import replace

import judgeline
import runs
from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions
from judgeline.suites.benchmarks import suites

COLUMNS = {
    "step": lambda draw: draw.randrange(3),
    "reward": lambda draw: draw.choice([0, 1.0]),
    "rewards": lambda draw: draw.sample([0.0, 1.0], 2),
    "turn": lambda draw: draw.randrange(2),
    "test_list": lambda draw: [f"assert {draw.random()}"],
    "entry_point": lambda draw: "main",
    "test": lambda draw: str(draw.random()),
    "instruction_id_list": lambda draw: ["punctuation:no_comma"],
    "subset": lambda draw: draw.choice(["Ties", "Math"]),
    "category": lambda draw: draw.choice(["math", "coding"]),
    "num_correct": lambda draw: 1,
    "style": lambda draw: [1, 2],
}
KINDS = runs.pairs, runs.ratings, runs.categories, runs.rubrics, runs.many_outputs


def said(results):
    found = report(results, ReportOptions(), suites())
    return found.rows, found.opening


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_renaming_the_columns_changes_nothing(kind, seed):
    """Ids and prompts repeat, so that whatever tells cases apart shows in the intervals."""
    draw, named, renamed = random.Random(seed), [], []
    for index, result in enumerate(kind()[:40]):
        meta = {name: value(draw) for name, value in COLUMNS.items()}
        result = replace(result, id=index // 2, cluster=str(index // 4), index=index)
        result.strict = result.loose = (index % 2 == 0,) if kind is runs.ratings else None
        named.append(replace(result, meta=meta))
        renamed.append(replace(result, meta={f"my_{name}": meta[name] for name in meta}))
    assert said(named) == said(renamed)


def test_columns_called_step_and_reward_are_no_training_log(judge):
    cases = [{"input": f"Task {n}.", "output": "<q=10>", "step": n, "reward": 1.0} for n in (1, 2)]
    results = judge(cases)
    assert said(results)[1][0].text.startswith("The mean score is 10.00")
    assert [row["group"] for row in judgeline.report(results, by="step")] == [
        {"step": 1},
        {"step": 2},
    ]


def test_a_log_keeps_the_data_sets_own_step_and_reward_apart_from_the_trainers(provider):
    with judgeline.reward(model="openai/j", base_url=provider.url, log="log.jsonl") as reward:
        reward(["Task."] * 2, ["<q=10>", "<q=1>"], step=["warm", "warm"], reward=[7, 7])

    (row,) = judgeline.report("log.jsonl", by="step")

    assert (row["group"], row["mean_reward"]) == ({"step": 0}, 0.5)
    assert [one.meta for one in judgeline.load("log.jsonl")] == [{"step": "warm", "reward": 7}] * 2


def older(rewards, **fields):
    """Ratings of 1, 3 and 5 and a failure, as earlier releases stored them: with no `index`."""
    results = [runs.ratings()[id] for id in (0, 1, 2)]
    results.append(replace(results[0], status="error", score=None))
    return [
        replace(result, meta={"reward": reward, "step": 4, "topic": at}, run="a", **fields)
        for at, (result, reward) in enumerate(zip(results, rewards, strict=True))
    ]


def test_an_older_log_still_reports_its_rewards():
    (row,) = judgeline.report(older([0.0, 0.5, 1.0, 0.1]), by="step")
    assert (row["group"], row["mean_reward"]) == ({"step": 4}, 0.4)


def test_an_older_log_of_groups_still_reports_its_rewards():
    group = replace(runs.many_outputs()[0], meta={"rewards": [1.0, 0.0, 0.0, 0.0], "step": 0})
    assert judgeline.report([group])[0]["mean_reward"] == 0.25


@pytest.mark.parametrize(
    "results", [older([0.0, 1.0, 1.0, 1.0]), older([0.0, 0.5, 1.0, 0.5], planned=4)]
)
def test_older_cases_with_such_columns_have_no_rewards_in_any_group(results):
    assert not any("mean_reward" in row for row in judgeline.report(results, by="topic"))
