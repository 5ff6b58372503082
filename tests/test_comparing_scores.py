"""Criteria worth 0.1 and 0.2 together tie with one worth 0.3, wherever scores are compared."""

import pytest
from msgspec.structs import replace

import judgeline
from judgeline.analysis.training import Export
from judgeline.common.scores import compare_scores
from judgeline.config.curating import ExportOptions

RUBRIC = [{"criterion": f"Says word{n}.", "points": n / 10} for n in (1, 2, 3, 4)]
OUTPUTS = ["has1 has2", "has3"]
CRITERIA = {"field": "criteria=rubric"}


@pytest.fixture(autouse=True)
def _by_words(provider):
    def answer(request):
        met = any(f"word{n}" in request.prompt and f"has{n}" in request.prompt for n in (1, 2, 3))
        return "yes" if met else "no"

    provider.answer = answer


def case(outputs, **fields):
    return {"input": "Task.", "outputs": outputs, "rubric": RUBRIC, **fields}


def singles(judge, task="Task."):
    rows = [{"input": task, "output": output, "rubric": RUBRIC} for output in OUTPUTS]
    return judge(rows, **CRITERIA)


@pytest.mark.parametrize("options", [{}, {"samples": 3}, {"model": "jury(openai/a,openai/b)"}])
def test_a_pair_and_the_best_of_three_tie(judge, options):
    cases = [case(OUTPUTS), case([*OUTPUTS, "nothing"])]
    two, three = judge(cases, strategy="rules+rate", **CRITERIA, **options)
    assert (two.winner, three.best) == ("tie", (1, 2))


@pytest.mark.parametrize("relative", [True, False])
@pytest.mark.parametrize("outputs", [OUTPUTS, [*OUTPUTS, "has3 too"]])
def test_rewards_are_equal(provider, outputs, relative):
    options = {"model": "openai/judge", "base_url": provider.url, "strategy": "rules+rate"}
    with judgeline.reward(**options, **CRITERIA, relative=relative) as reward:
        rewards = reward(["Task."] * len(outputs), outputs, rubric=[RUBRIC] * len(outputs))
    assert len(set(rewards)) == 1


def test_the_leaderboard_is_level(judge):
    results = [
        replace(result, candidate=model)
        for task in range(6)
        for result, model in zip(singles(judge, f"Task {task}."), "ab", strict=True)
    ]
    first, second = judgeline.report(results, leaderboard=True)
    assert first["rating"] == pytest.approx(second["rating"])


def test_no_preference_is_exported_and_both_reach_the_least_score(judge):
    results = singles(judge)
    assert not list(Export(ExportOptions()).rows(results, print))
    for result in results:
        assert list(Export(ExportOptions(format="sft", min_score=0.1 + 0.2)).rows([result], print))


def test_only_a_rounding_error_is_a_tie():
    pairs = (0.1 + 0.2 - 0.3, 0), (2e-10, 1e-10), (0.3, 0.3000001)
    assert [compare_scores(*pair) for pair in pairs] == [0, 1, -1]
