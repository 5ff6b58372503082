"""Criteria that come with the case, and questionnaires."""

import json
import re

import pytest

import judgeline
from fakes import error
from judgeline import UsageError

CRITERIA = [
    {"criterion": "Names the dose. <yes>", "points": 5, "tags": ["accuracy"]},
    {"criterion": "Mentions the risks. <no>", "points": 3},
    {"criterion": "Invents a study. <yes>", "points": -7},
]
CASE = {"input": "How much?", "output": "Two a day.", "rubric": CRITERIA}
FIELD = {"field": ["criteria=rubric"]}


@pytest.fixture(autouse=True)
def _by_marks(provider):
    """Answers with the mark that ends a criterion or a question, as in <yes> or <4>."""

    def answer(request):
        marks = re.findall(r"<(?!text)(\w+)>", request.body["messages"][-1]["content"])
        if "fail" in marks:
            return error(400, "maximum context length", "context_length_exceeded")
        if len(marks) > 1:
            return "\n".join(f"{number}. {mark}" for number, mark in enumerate(marks, 1))
        return marks[0] if marks else "Hmm."

    provider.answer = answer


@pytest.mark.parametrize(("per_call", "calls"), [(None, 3), (2, 2), (3, 1), (50, 1)])
def test_the_score_is_the_points_met_over_the_positive_points(judge, provider, per_call, calls):
    (result,) = judge([CASE], criteria_per_call=per_call, **FIELD)
    assert (result.score, list(result.scores.values())) == (-2 / 8, [1, 0, 1])
    assert list(result.scores) == [vote.criterion for vote in result.votes]
    assert (result.criteria[0].tags, len(provider.requests)) == (("accuracy",), calls)
    assert not any("# Rules" in prompt for prompt in provider.prompts)


@pytest.mark.parametrize(
    ("mark", "per_call", "status"),
    [("perhaps", 1, "unparsed"), ("perhaps", 3, "unparsed"), ("fail", 1, "error")],
)
def test_an_unanswered_criterion_is_missing_and_leaves_no_score(judge, mark, per_call, status):
    case = CASE | {"rubric": ["One. <yes>", f"Two. <{mark}>", "Three. <no>"]}
    (result,) = judge([case], criteria_per_call=per_call, **FIELD)
    assert (result.status, result.score, list(result.scores.values())) == (
        status,
        None,
        [1, None, 0],
    )


@pytest.mark.parametrize(
    ("reply", "scores"),
    [
        ("3. no\n1. yes", [1, None, 0]),
        ("1. yes\n2. yes\n2. no\n3. no", [1, None, 0]),
        ("**1.** Yes\n- 2) NO\nCriterion 3: not met", [1, 0, 0]),
        (
            "1. No risk is named. Verdict: yes\n2. No mention of it\n3. It does. Verdict: no",
            [1, None, 0],
        ),
        ('```json\n{"answers": {"1": "yes", "2": "no", "3": true}}\n```', [1, 0, 1]),
        ("1. yes\n2. yes\n3. no\nOn reflection, I take back 2.", [1, None, 0]),
        ("0. yes\n1. no\n2. no", [None] * 3),
        ("yes", [None] * 3),
    ],
)
def test_several_answers_in_one_reply_go_by_their_numbers(judge, provider, reply, scores):
    provider.answer = lambda request: reply
    (result,) = judge([CASE], criteria_per_call=3, no_follow_up=True, **FIELD)
    assert list(result.scores.values()) == scores


def test_a_list_that_needed_a_follow_up_is_marked_on_each_vote(judge, provider):
    provider.answer = lambda r: "1. yes\n2. no\n3. no" if r.number else "It is all rather good."
    (result,) = judge([CASE], criteria_per_call=3, **FIELD)
    assert (result.score, [bool(vote.follow_up) for vote in result.votes]) == (5 / 8, [True] * 3)


@pytest.mark.parametrize("per_call", [1, 3])
def test_a_jury_decides_each_criterion_by_the_most_votes(judge, provider, per_call):
    by_marks = provider.answer
    contrary = {"yes": "no", "no": "yes"}
    provider.answer = lambda request: re.sub(
        "yes|no",
        lambda word: contrary[word[0]] if request.body["model"] == "contrary" else word[0],
        by_marks(request),
    )
    options = {"criteria_per_call": per_call, **FIELD}
    (jury,) = judge([CASE], model="jury(openai/a,openai/contrary,openai/b)", **options)
    assert list(jury.scores.values()) == [1, 0, 1]
    assert [vote.score for vote in jury.votes[0].members] == [1, 0, 1]
    tiers = [f"cascade(jury(openai/a,openai/{name}),openai/dear)" for name in ("b", "contrary")]
    sure, unsure = judge([CASE], model=tiers, **options)
    assert (sure.stages, unsure.score, unsure.votes[0].model) == ((), -2 / 8, "openai/dear")


def test_a_repeated_criterion_counts_twice_and_is_paid_for_once(judge, provider):
    (result,) = judge([CASE | {"rubric": ["A <yes>", "A <yes>", "B <no>"]}], **FIELD)
    assert (list(result.scores), result.score) == (["A <yes>", "A <yes> (2)", "B <no>"], 2 / 3)
    assert len(provider.requests) == 2


def test_a_rubric_with_no_positive_points_fails_alone_and_costs_nothing(judge, provider):
    faults, sound = judge([CASE | {"rubric": CRITERIA[2:]}, CASE], **FIELD)
    assert ("positive points" in faults.error.message, sound.status) == (True, "ok")
    assert len(provider.requests) == 3


@pytest.mark.parametrize("count", [2, 3])
def test_rate_compares_outputs_by_their_rubric_scores(judge, provider, count):
    provider.answer = lambda r: "yes" if "Good" in r.prompt and "Invents" not in r.prompt else "no"
    case = {"input": "How much?", "outputs": ["Bad.", "Good.", "Poor."][:count], "rubric": CRITERIA}
    (result,) = judge([case], strategy="rate", **FIELD)
    assert (result.winner, result.output_scores) == ((2, ()) if count == 2 else (None, (0, 1, 0)))
    with pytest.raises(UsageError, match="add the layer rate"):
        judge([case], **FIELD)


def test_a_template_places_the_criterion_or_is_refused(judge, provider):
    judge([CASE], template="{output} [{points}] {criterion}", **FIELD)
    assert "Two a day. [-7] Invents a study. <yes>" in provider.prompts
    with pytest.raises(UsageError, match=r"Add \{criterion\}"):
        judge([CASE], template="{output}", **FIELD)


def test_an_example_of_any_criterion_comes_before_every_criterion(judge, provider):
    example = {"input": "Greet.", "output": "Hi!", "criterion": "Is warm.", "label": "yes"}
    judge([CASE], examples=[example], **FIELD)
    (opening,) = {json.dumps(request.body["messages"][1:3]) for request in provider.requests}
    assert "Is warm." in opening
    assert opening.endswith('"yes"}]')


def test_a_dry_run_counts_a_call_for_each_criterion():
    options = {"model": "openai/a", "no_follow_up": True, **FIELD}
    assert list(judgeline.estimate([CASE], **options)["calls"]) == [3, 3]
    assert list(judgeline.estimate([CASE], criteria_per_call=2, **options)["calls"]) == [2, 2]


QUESTIONNAIRE = """
[criteria.clarity]
question = "Is it clear? <5>"
weight = 3
sees = []
anchors = { 1 = "It cannot be understood.", 5 = "Nothing needs reading twice." }

[criteria.truth]
question = "Is it true? <1>"
sees = ["input", "reference"]
"""


def test_a_questionnaire_has_weights_anchors_and_a_say_in_what_each_question_sees(judge, provider):
    case = {"input": "How much?", "output": "Two a day.", "reference": "One a day."}
    (result,) = judge([case], questionnaire=QUESTIONNAIRE, strategy="rules+reference")
    assert (result.scores, result.score, result.scale) == ({"clarity": 5, "truth": 1}, 4, (1, 5))
    clarity, truth = sorted(provider.prompts, key=lambda prompt: "true?" in prompt)
    assert "\n- 1: It cannot be understood.\n- 5: Nothing needs reading twice.\n" in clarity
    assert [part in clarity for part in ("How much", "One a day", "# Rules")] == [False] * 3
    assert [part in truth for part in ("How much", "One a day")] == [True] * 2


def test_a_question_that_sees_the_reference_is_not_asked_without_one(judge):
    (result,) = judge([{"input": "How much?", "output": "Two."}], questionnaire=QUESTIONNAIRE)
    assert (result.status, result.scores, result.score) == ("ok", {"clarity": 5}, 5)


def test_questions_of_different_kinds_each_count_from_zero_to_one(judge):
    mixed = """
    [criteria]
    clarity = { question = "Is it clear? <4>" }
    safe = { question = "Is it safe? <no>", scale = "pass/fail", weight = 2 }
    tone = { question = "Which tone? <dry>", scale = "warm/dry" }
    """
    (result,) = judge([{"input": "How much?", "output": "Two."}], questionnaire=mixed)
    assert (result.scores, result.choices) == ({"clarity": 4, "safe": 0}, {"tone": "dry"})
    assert (result.score, result.scale) == (0.25, (0, 1))
    assert result.scales == {"clarity": (1, 5), "safe": (0, 1)}
    assert result.categories_of == {"tone": ("warm", "dry")}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("weight = 0", "weight"),
        ("sees = ['prompt']", "prompt"),
        ("anchors = { 7 = 'Superb.' }", r"criteria.tone\]: Anchors"),
        ("scale = 'good'", r"criteria.tone\]: A scale"),
        ("scale = '1-3'\ncategories = { a = 'A.', b = 'B.' }", "not both"),
    ],
)
def test_an_unfit_questionnaire_is_refused_with_the_place(judge, line, words):
    with pytest.raises(UsageError, match=words):
        judge([CASE], questionnaire=f"[criteria.tone]\nquestion = 'Kind?'\n{line}")
