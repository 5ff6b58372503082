"""With no -s, the judge sees a row's reference, writes none, and is told about safety."""

from pathlib import Path

import pytest

import judgeline
from fakes import by_marks, pair
from judgeline import UsageError
from judgeline.strategies.layers.notes import RULES, SAFETY, SAFETY_GIVES_WAY

GOLD = {"reference": "The gold answer."}
ONE = {"input": "Task.", "output": "<q=4> Answer."}
SEVERAL = {"input": "Task.", "outputs": ["<q=2> A.", "<q=9> B.", "<q=4> C."]}
CRITERIA = ONE | {"criteria": ["Is kind."]}
TONE = '[criteria.tone]\nquestion = "How warm is it?"\n'


def told(provider):
    """For the calls that were made: whether they had our rules, safety and the reference."""
    return {
        (RULES in prompt, SAFETY in prompt, GOLD["reference"] in prompt)
        for prompt in provider.prompts
    }


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (ONE, {}),
        (ONE, {"scale": "pass/fail"}),
        (ONE, {"samples": 2}),
        (pair(0), {}),
        (pair(0), {"choices": "ties", "structured": True}),
        (pair(0), {"model": "jury(openai/a,openai/b,openai/c)"}),
        (pair(0), {"model": "cascade(openai/a>=0.9,openai/b)"}),
        (pair(0), {"strategy": "default+cot+swap"}),
        (pair(0), {"strategy": "rate+default"}),
        (SEVERAL, {}),
        (SEVERAL, {"strategy": "default+listwise"}),
        (SEVERAL, {"strategy": "default+panel+all-pairs"}),
    ],
)
@pytest.mark.parametrize("gold", [GOLD, {}])
def test_every_call_has_the_rules_safety_and_any_reference(judge, provider, row, options, gold):
    judge([row | gold], **options)
    assert told(provider) == {(True, True, bool(gold))}


@pytest.mark.parametrize(
    ("row", "options", "sees_reference"),
    [
        (CRITERIA, {"field": "criteria=criteria"}, True),
        (ONE, {"scale": "right/wrong/unsure"}, True),
        (ONE, {"questionnaire": TONE}, True),
        (ONE, {"questionnaire": TONE + 'sees = ["input"]'}, False),
    ],
)
def test_a_question_about_something_else_gets_only_the_reference(
    judge, provider, row, options, sees_reference
):
    judge([row | GOLD], **options)
    assert told(provider) == {(False, False, sees_reference)}


def test_claims_are_listed_and_checked_without_the_reference(cli, jsonl):
    shown = cli("prompts", jsonl([ONE | GOLD | {"context": ["A passage."]}]), "--preset", "rag")
    assert shown.stdout.count(GOLD["reference"]) == 1  # Completeness asks about it.


def test_results_name_it_and_naming_it_changes_nothing(judge):
    (unnamed,) = judge([pair(0) | GOLD])
    (named,) = judge([pair(0) | GOLD], strategy="default")
    assert (unnamed.strategy, named.strategy, named.usage.calls) == ("default", "default", 0)


def test_rules_alone_show_neither_safety_nor_the_reference(judge, provider):
    judge([pair(0) | GOLD], strategy="rules")
    assert told(provider) == {(True, False, False)}


def test_a_template_is_still_the_whole_prompt(judge, provider):
    (result,) = judge([ONE | GOLD], template="Rate {output}", scale="1-10")
    assert (result.strategy, provider.prompts) == ("plain", ["Rate <q=4> Answer."])


def test_the_layer_reference_still_writes_one_where_a_row_has_none(judge, provider):
    provider.answer = lambda r: "Drafted." if "Carry out the" in r.prompt else by_marks(r)
    judge([ONE], strategy="reference+default")
    assert "Drafted." in provider.prompts[-1]


@pytest.mark.parametrize("strategy", [(), "rules+default", "default+rules", ["default", "rules"]])
def test_the_users_rules_replace_ours(judge, provider, strategy):
    judge([ONE], rules="Be fair.", strategy=strategy)
    assert all(prompt.count("Be fair.") == 1 for prompt in provider.prompts)
    assert not any(RULES in prompt for prompt in provider.prompts)


def test_it_takes_no_argument(judge):
    with pytest.raises(UsageError, match="--rules"):
        judge([ONE], strategy="default(mine.txt)")


@pytest.mark.parametrize("option", ["rubric", "rules"])
@pytest.mark.parametrize("row", [ONE, pair(0), SEVERAL])
def test_safety_stays_beside_the_users_standard_and_lets_it_overrule(judge, provider, option, row):
    judge([row], **{option: "Be brief."})
    assert all(SAFETY_GIVES_WAY in prompt and SAFETY not in prompt for prompt in provider.prompts)


@pytest.mark.parametrize("strategy", ["rules+safety", "safety+default", "default+safety"])
def test_safety_that_is_named_goes_before_any_rubric(judge, provider, strategy):
    judge([ONE], rubric="Be brief.", strategy=strategy)
    (prompt,) = provider.prompts
    assert (SAFETY in prompt, SAFETY_GIVES_WAY in prompt) == (True, False)


@pytest.mark.parametrize(("strategy", "shown"), [((), True), ("rules+reference", False)])
def test_an_example_shows_the_reference_that_its_label_rests_on(judge, provider, strategy, shown):
    example = {"input": "Add 1 and 1.", "output": "3", "reference": "Two.", "label": 1}
    judge([ONE | GOLD], examples=[example], strategy=strategy)
    assert ("Two." in provider.prompts[0]) == shown


@pytest.mark.parametrize("fields", [["label=ground_truth"], ["reference=none"]])
def test_a_field_that_is_no_reference_is_not_shown_as_one(judge, provider, fields):
    judge([pair(0) | {"ground_truth": 2}], field=fields)
    assert not any("reference" in prompt for prompt in provider.prompts)


@pytest.mark.parametrize(
    "command",
    [
        ["filter", "one.jsonl", "--keep", "score>=1"],
        ["rank", "one.jsonl", "two.jsonl"],
        ["run", "two.jsonl", "--baseline", "one.jsonl"],
        ["run", "both.jsonl", "--group"],
    ],
    ids=" ".join,
)
def test_other_commands_have_the_same_default(cli, provider, jsonl, command):
    rows = [ONE | GOLD | {"id": 1}, ONE | {"id": 1, "output": "<q=7> Another."}]
    jsonl(rows[:1], "one.jsonl")
    jsonl(rows[1:], "two.jsonl")
    jsonl(rows, "both.jsonl")
    done = cli(*command, "-m", "openai/judge", "--base-url", provider.url)
    assert told(provider) == {(True, True, True)}, done.stderr


@pytest.mark.parametrize("relative", [False, True])
def test_rewards_have_the_same_default(provider, relative):
    with judgeline.reward(model="openai/judge", base_url=provider.url, relative=relative) as reward:
        columns = {"ground_truth": [GOLD["reference"]] * 2}
        reward(prompts=["Task."] * 2, completions=["<q=2>", "<q=9>"], **columns)
    assert told(provider) == {(True, True, True)}


@pytest.mark.parametrize("strategy", ["rules", "default"])
def test_a_calibrated_judge_keeps_the_strategy_that_was_measured(cli, provider, jsonl, strategy):
    cases = jsonl([pair(index, label=1) | GOLD for index in range(9)])
    Path("rules.txt").write_text("Be fair.")
    server = ["--base-url", provider.url]
    judge = ["-m", "openai/judge", "-s", strategy, "--rules", "rules.txt"]
    cli("run", cases, *judge, *server, "-o", "results.jsonl")
    cli("calibrate", "results.jsonl", "--target", 0.3, *server, "-o", "judge.toml")

    again = cli("run", cases, "--config", "judge.toml").rows

    assert {(row["strategy"], row["usage"]["calls"]) for row in again} == {(strategy, 0)}
