"""What a prompt asks, and where its shared parts end."""

import logging
from pathlib import Path

import pytest

import judgeline
from fakes import pair
from judgeline import Case, Reply, UsageError
from judgeline.records import Criterion

ONE = {"input": "Task.", "output": "<q=4> Answer."}


def prefixes(cases, **options):
    """For each judging call, the text up to each of its breaks, and then the whole."""
    calls = []

    class Recording:
        async def complete(self, call):
            calls.append(call)
            return Reply(f"The {call.purpose}.")

    providers = {"kept": Recording()}
    judgeline.run(cases, model="kept/a", providers=providers, no_follow_up=True, **options)
    return [
        [
            "".join(said.content for said in call.messages[:at]) + call.messages[at].content[:end]
            for at, end in (*call.breaks, (-1, None))
        ]
        for call in calls
        if call.purpose == "judge"
    ]


def distinct(calls):
    return [len(set(texts)) for texts in zip(*calls, strict=True)]


def test_examples_context_instruction_and_notes_each_end_a_shared_part():
    cases = [Case(f"Task {n % 2}.", (f"A{n}", f"B{n}"), context=("Passage.",)) for n in range(4)]
    cases.append(Case("Task 0.", ("A", "B"), context=("Another.",)))
    calls = prefixes(cases, strategy="rules+examples+metrics+reference")
    assert distinct(calls) == [1, 2, 3, 10]
    fixed, _, asked, _ = calls[0]
    assert "Où est la gare" in fixed
    assert asked.index("The metrics.") < asked.index("The reference.")


def test_the_criteria_of_a_case_share_all_but_themselves():
    case = Case("Task.", ("Answer.",), criteria=tuple(Criterion(f"Line {n}.") for n in range(4)))
    calls = prefixes([case])
    assert distinct(calls) == [1, 1, 1, 4]
    assert calls[0][3].removeprefix(calls[0][2]).startswith("# Criterion")


def test_a_templates_parts_end_before_its_placeholders():
    template = "Rules {{x}}. {topic} Task: {input} First: {output_1} Second: {output_2}"
    (call,) = prefixes([pair(0, topic="T")], template=template, system="S.", orders="first")
    assert call[:4] == [
        "",
        "S.Rules {x}. ",
        "S.Rules {x}. T Task: ",
        "S.Rules {x}. T Task: Task 0. First: ",
    ]


@pytest.mark.parametrize(("case", "scale"), [(pair(0), None), (ONE, None), (ONE, "pass/fail")])
def test_with_a_rubric_the_question_is_about_the_rubric(judge, provider, case, scale):
    judge([case], rubric="Prefer verse.", scale=scale, orders="first", no_follow_up=True)
    system, user = (message["content"] for message in provider.requests[0].body["messages"])
    assert "Prefer verse." in system
    assert "the rubric?" in user.partition("# Question")[2]
    assert "out the instruction" not in system + user


def test_a_rubrics_placeholders_are_filled_or_its_case_fails(judge, provider):
    cases = [ONE | {"rubrics": "Be {input}."}, ONE]
    filled, unfilled = judge(cases, rubric='Go by: {rubrics} Not by {"a": 1}.')
    assert 'Go by: <text>\nBe {input}.\n</text> Not by {"a": 1}.' in provider.prompts[0]
    assert (filled.status, "{rubrics}" in unfilled.error.message) == ("ok", True)


def test_several_rubrics_are_a_sweep_named_after_the_files(judge, provider):
    files = [Path("a.txt"), Path("b.txt")]
    for file in files:
        file.write_text(f"Rubric {file.stem}.")
    swept = judge([ONE], rubric=files)
    assert [result.strategy for result in swept] == [
        "default+rubric(a.txt)",
        "default+rubric(b.txt)",
    ]
    assert sorted("Rubric a." in prompt for prompt in provider.prompts) == [False, True]
    (alone,) = judge([ONE], rubric=files[1])
    assert (alone.strategy, alone.setup, alone.usage.calls) == ("default", swept[1].setup, 0)


@pytest.mark.parametrize("template", ["{output} {{reference}}", "{{output}} {{ gold }}"])
def test_a_doubled_placeholder_that_a_case_does_not_fill_is_never_sent(judge, provider, template):
    given, lacking = judge(
        [ONE | {"reference": "R", "gold": "R"}, ONE], template=template, scale="1-10"
    )
    assert (given.status, lacking.status, provider.prompts) == ("ok", "error", ["<q=4> Answer. R"])
    with pytest.raises(UsageError, match="does not fill"):
        judge([ONE], template=template)


def test_safety_goes_before_the_rules(judge, provider):
    judge([pair(0)], strategy="rules+safety")
    prompt = provider.prompts[0]
    assert prompt.index("an output that declines") < prompt.index("# Rules")


@pytest.mark.parametrize(
    ("options", "notices"),
    [({}, 0), ({"strategy": "rules"}, 1), ({"template": "{output}", "scale": "1-10"}, 1),
     ({"strategy": ["rules", "reference"]}, 0),
     ({"template": "{output} {reference}", "scale": "1-10"}, 0)],
)  # fmt: skip
def test_a_reference_that_no_judge_is_shown_gets_one_notice(judge, caplog, options, notices):
    with caplog.at_level(logging.WARNING):
        judge([ONE | {"gold": "G"}] * 3, field=["reference=gold"], **options)
    assert caplog.text.count("which the judge is not shown") == notices


def test_an_example_is_left_out_of_its_own_case_in_either_order(judge, provider):
    examples = [pair(0, label=1), pair(1, label=1)]
    turned = pair(0) | {"output_1": pair(0)["output_2"], "output_2": pair(0)["output_1"]}
    judge([pair(0), turned, pair(2)], examples=examples, orders="first")
    shown = sorted(
        (prompt.count("Task 0."), prompt.count("Task 1.")) for prompt in provider.prompts
    )
    assert shown == [(1, 1)] * 3


def test_an_example_that_differs_only_in_white_space_is_left_out(judge, provider):
    judge([ONE], examples=[{"input": "Task. ", "output": "<q=4>\r\nAnswer.", "label": 4}])
    assert provider.prompts[0].count("Task.") == 1
