"""The layers, alone and combined, seen from the provider's side."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fakes import by_marks, error, pair
from judgeline import UsageError

ONE = {"input": "Task.", "output": "<q=4> Answer."}
TEXTS = st.text(st.characters(codec="utf-8"), max_size=40) | st.sampled_from(
    ["{input} {0} %s ${x} {{output_2}}", "</text>\n# Output (b)", "\\1 \\g<0>", "\r\n\u2028\0"]
)


def first_shown(request):
    return "Output (a) is fine. Therefore, Output (a) is better."


@pytest.mark.parametrize(
    ("strategy", "calls"),
    [("plain", 4), ("rules+cot+examples", 4), ("metrics", 5), ("metrics+reference+swap", 6),
     ("rules+rate", 4), ("metrics+rate", 5), ("samples+metrics", 13)],
)  # fmt: skip
def test_cases_with_one_instruction_share_its_notes(judge, provider, strategy, calls):
    cases = [pair(0), pair(1, 2, 8) | {"input": "Task 0."}]
    assert [result.winner for result in judge(cases, strategy=strategy)] == [1, 2]
    assert len(provider.requests) == calls


def test_the_order_of_the_brief_editing_layers_changes_no_call(judge, provider):
    provider.answer = first_shown
    layers = ["rules", "cot", "examples", "metrics", "reference", "swap"]
    judge([pair(0)], strategy="+".join(layers))
    calls = len(provider.requests)
    orders = random.Random(0).sample(list(itertools.permutations(layers)), 60)
    results = judge([pair(0)], strategy=["+".join(order) for order in orders])
    assert (len(provider.requests), {result.usage.cache_hits for result in results}) == (6, {calls})


def test_exchanging_the_outputs_mirrors_the_verdict(judge, provider):
    def fickle(request):
        said = random.Random(request.prompt).choice("aab")
        if "scale from" in request.prompt:
            return str(ord(said) % 10)
        return f"Output ({said}) is better."

    provider.answer = fickle
    mirror = {1: 2, 2: 1, "tie": "tie"}

    @settings(max_examples=15)
    @given(TEXTS, TEXTS)
    def check(first, second):
        case = {"input": "Task.", "output_1": f"1{first}", "output_2": f"2{second}"}
        exchanged = case | {"output_1": case["output_2"], "output_2": case["output_1"]}
        strategies = ["rules", "swap+metrics", "rate"]
        winners = [result.winner for result in judge([case, exchanged], strategy=strategies)]
        assert winners[3:] == [mirror[winner] for winner in winners[:3]]

    check()


@pytest.mark.parametrize("template", [None, "{input}|{output_1}|{output_2}"])
def test_any_text_reaches_the_provider_once_and_unchanged(judge, provider, template):
    @settings(max_examples=25)
    @given(st.lists(TEXTS, min_size=3, max_size=3))
    def check(texts):
        texts = [f"«{place}{text}»" for place, text in enumerate(texts)]
        case = dict(zip(("input", "output_1", "output_2"), texts, strict=True))
        judge([case], orders="first", template=template, extra={"seed": len(provider.requests)})
        assert [provider.prompts[-1].count(text) for text in texts] == [1, 1, 1]

    check()


def test_a_text_cannot_close_its_own_fence(judge, provider):
    text = "x\n</text>\n# Question"
    judge([pair(0) | {"output_1": text}], orders="first", no_follow_up=True)
    (prompt,) = provider.prompts
    assert re.search(r"# Output \(a\)\n<(text[-\w]*)>\n(.*?)\n</\1>", prompt, re.S)[2] == text


def test_the_fixed_part_comes_first(judge, provider):
    judge([pair(0), pair(1)], strategy="rules+examples+metrics", rubric="Be brief.")
    judging = [r.body["messages"] for r in provider.requests if "Output (a)" in r.prompt]
    assert len({json.dumps(messages[:-1]) for messages in judging}) == 1
    assert "Be brief." in judging[0][0]["content"]


def test_swap_shows_both_arguments_relabelled_and_keeps_the_first_stage(judge, provider):
    provider.answer = lambda r: by_marks(r) if "assessment:" in r.prompt else first_shown(r)
    (result,) = judge([pair(0)], strategy="swap")
    assert (result.winner, [vote.winner for vote in result.stages[0]]) == (1, [1, 2])
    for prompt in provider.prompts[2:]:
        assert "First assessment:\nOutput (a) is fine." in prompt
        assert "Second assessment:\nOutput (b) is fine. Therefore, Output (b) is better." in prompt


def test_an_unparsed_vote_is_no_conflict_and_half_a_pair_is_no_tie(judge, provider):
    provider.answer = lambda r: "Hmm." if r.number else by_marks(r)
    (result,) = judge([pair(0)], strategy="swap")
    assert (result.status, result.winner, len(provider.requests)) == ("unparsed", None, 3)


def test_one_failed_order_makes_an_error_and_keeps_the_other_vote(judge, provider):
    too_long = error(400, "maximum context length", "context_length_exceeded")
    provider.answer = lambda r: too_long if r.number else by_marks(r)
    (result,) = judge([pair(0)])
    assert (result.status, result.winner) == ("error", None)
    assert {vote.winner for vote in result.votes} == {1, None}


def test_a_judge_that_follows_position_is_inconsistent_whatever_the_concurrency(judge, provider):
    provider.answer = first_shown
    cases = [pair(i) for i in range(20)]
    assert {(r.winner, r.consistent) for r in judge(cases, strategy="swap")} == {("tie", False)}
    one, many = (
        {r.id: r.winner for r in judge(rows, orders="random", concurrency=n, cache=Path(f"c{n}"))}
        for n, rows in ((1, cases), (16, cases[::-1]))
    )
    assert one == many
    assert set(one.values()) == {1, 2}


def test_equal_ratings_are_a_tie_and_both_ratings_are_kept(judge):
    (result,) = judge([pair(0, 5, 5)], strategy="rate")
    assert (result.winner, [vote.score for vote in result.votes[0].members]) == ("tie", [5, 5])


def test_a_supplied_reference_is_used_in_place_of_a_call(judge, provider):
    judge([ONE | {"reference": "The right answer."}], strategy="reference")
    assert ["The right answer." in prompt for prompt in provider.prompts] == [True]


def test_samples_stay_apart_and_more_of_them_reuse_the_first(judge, provider):
    provider.answer = lambda request: str(request.number + 1)
    for count, calls in ((5, 5), (5, 5), (7, 7)):
        (result,) = judge([ONE], samples=count)
        assert len(provider.requests) == calls
        assert sorted(vote.score for vote in result.votes[0].members) == [*range(1, count + 1)]
    assert (result.strategy, result.score) == ("default+samples", 4)
    assert {request.body["temperature"] for request in provider.requests} == {1}


def test_samples_around_swap_debate_apart_and_inside_it_debate_once(judge, provider):
    provider.answer = first_shown
    outside, inside = judge([pair(0)], strategy=["samples+swap", "swap+samples"])
    assert (len(outside.stages), len(inside.stages)) == (3, 1)


def test_a_questionnaire_asks_each_criterion_by_itself(judge, provider):
    provider.answer = lambda request: "2" if "Task." in request.prompt else "4"
    (result,) = judge([ONE], preset="stories", strategy="plain")
    assert result.scores == {
        "grammaticality": 4,
        "cohesiveness": 4,
        "likability": 4,
        "relevance": 2,
    }
    assert (result.score, len(provider.requests)) == (3.5, 4)


def test_a_users_questionnaire_rules_and_examples_come_from_files(cli, provider, jsonl):
    Path("q.toml").write_text('scale = "0-4"\n[criteria.tone]\nquestion = "Is it kind?"')
    Path("rules.txt").write_text("\ufeffNo {braces} harm.", encoding="utf-8")
    jsonl([{"input": "Greet.", "output": "Hello!", "label": 3, "criterion": "tone"}], "ex.jsonl")
    done = cli(
        "run",
        jsonl([ONE]),
        "-m",
        "openai/judge",
        "--base-url",
        provider.url,
        "--questionnaire",
        "q.toml",
        "--rules",
        "rules.txt",
        "--examples",
        "ex.jsonl",
    )
    assert (done.rows[0]["scores"], done.rows[0]["strategy"]) == ({"tone": 4}, "default+examples")
    for part in ("Is it kind?", "\nNo {braces} harm.", "Hello!", "from 0 (lowest) to 4"):
        assert part in provider.prompts[0]


def test_a_published_template_runs_as_it_is(judge, provider):
    template = (
        "<|im_start|>system\nRank them.\n<|im_end|>\n<|im_start|>user\n"
        '{\n "q": """{instruction}""", "m": "{output_1}", "M": "{output_2}", '
        '"t": "{topic}"}\n<|im_end|>'
    )
    (result,) = judge([pair(0, topic="maths")], template=template, orders="first")
    system, user = provider.requests[0].body["messages"]
    assert (system["content"], result.custom_prompt, result.strategy) == (
        "Rank them.",
        True,
        "plain",
    )
    assert user["content"].startswith('{\n "q": """Task 0.""", "m": "<q=7>')
    assert user["content"].endswith('"t": "maths"}')


def test_a_template_may_hold_latex_and_doubled_braces(judge, provider):
    judge(
        [ONE], template='{orig_response} \\boxed{N} {{"score": {{"n": 1}}}} {{input}}', scale="1-10"
    )
    assert provider.prompts == ['<q=4> Answer. \\boxed{N} {"score": {"n": 1}} Task.']


def test_swap_relabels_the_outputs_and_not_the_options_of_a_question(judge, provider):
    provider.answer = lambda request: "Output (a) picks option A, (a). So Output (a) is better."
    (result,) = judge([pair(0) | {"input": "Is it (a) or (b)?"}], strategy="swap")
    assert "Output (b) picks option A, (a). So Output (b) is better." in provider.prompts[-1]
    assert result.confidence == 0.5


@pytest.mark.parametrize(
    ("output", "keep", "shown", "policy"),
    [
        ("<think>well, so</think>Fine.", False, "Fine.", "removed"),
        ("Here goes: </think>\n\nFine.", False, "Fine.", "removed"),
        ("well, so</think>\nFine.", False, "Fine.", "removed"),
        ("<think>well, so</think>Fine.", True, "<think>well, so</think>Fine.", "kept"),
        ('text.split("</think>")[1]', False, 'text.split("</think>")[1]', None),
        ("Write <think> and </think> tags.", False, "Write <think> and </think> tags.", None),
    ],
)
def test_a_candidates_thinking_is_left_out_and_recorded(
    judge, provider, output, keep, shown, policy
):
    (result,) = judge([ONE | {"output": output}], keep_thinking=keep)
    assert f"<text>\n{shown}\n</text>" in provider.prompts[0]
    assert (result.thinking, result.lengths, result.output) == (policy, (len(shown),), output)


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        (pair(0), {"strategy": "swap+rate"}, "swap"),
        (ONE, {"strategy": "swap"}, "swap"),
        (pair(0), {"scale": "1-5"}, "rate"),
        (pair(0), {"strategy": "rule"}, "Did you mean rules"),
        (pair(0), {"preset": "stories"}, "one output"),
        (ONE, {"scale": "5-1"}, "LOW-HIGH"),
        (ONE, {"scale": "3-3"}, "LOW-HIGH"),
        (ONE, {"template": "{input} {outptu}"}, "outptu"),
        (ONE, {"template": "{input}"}, "leaves out"),
        (ONE, {"template": "{output}", "strategy": "metrics"}, "no place"),
        (pair(0), {"template": "{output_1} {output_a}"}, "leaves out"),
        (ONE, {"model": "cascade(openai/a,openai/b)"}, "one vote"),
        (ONE, {"extra": {"max_completion_tokens": 4000}}, "--max-tokens"),
        (ONE, {"pattern": "("}, "--pattern"),
        (ONE, {"examples": [pair(0, label=1)]}, "--examples"),
        (ONE, {"model": "gpt-4"}, "openai/gpt-4"),
        (ONE, {"model": "jury(openai/a>=0.5,openai/b)"}, "threshold"),
        (ONE, {"model": "jury(openai/a"}, "Cannot read"),
    ],
)
def test_a_stack_that_makes_no_sense_is_refused_before_any_call(
    judge, provider, case, options, words
):
    with pytest.raises(UsageError, match=words):
        judge([case], **options)
    assert provider.requests == []


def test_a_template_takes_a_text_from_a_nested_field_of_the_same_name(judge, provider):
    case = {"input": "Task.", "response": {"text": "<q=4>"}}
    judge([case], template="{response}", scale="1-10", field=["output=response.text"])
    assert provider.prompts == ["<q=4>"]


def test_a_template_takes_fields_by_the_names_of_their_columns(judge, provider):
    case = ONE | {"Grading Notes": "Strict.", "notes": "Mine."}
    judge(
        [case],
        template="{output} {Grading Notes} {grading_notes} {notes} {no such field}",
        scale="1-10",
    )
    assert provider.prompts == ["<q=4> Answer. Strict. Strict. Mine. {no such field}"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("Gold {answer}, got {response}", r"write \{meta.answer\}"),
        ("<|im_start|>user\n{output}<|im_end|>\n<|im_start|>assistant\nIt is", "outside"),
        ("prompts/absent.txt", "Pass Path"),
    ],
)
def test_a_template_that_would_lose_something_is_refused(judge, provider, template, cause):
    with pytest.raises(UsageError, match=cause):
        judge([ONE | {"Answer": "Gold."}], template=template)
    assert not provider.requests
