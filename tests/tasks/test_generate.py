"""`run --candidate`: models write the outputs for a user's own prompts."""

from pathlib import Path

import pytest

import judgeline
from fakes import by_marks, error

PROMPT = {"id": 1, "input": "Write."}


@pytest.fixture(autouse=True)
def _candidates(provider):
    """The model q7 writes an output of quality 7."""

    def answer(request):
        model = request.body["model"]
        if model == "judge":
            return by_marks(request)
        return error(400) if model == "broken" else f"<q={model[1:]}> By {model}."

    provider.answer = answer


def written(provider):
    return [one.body["messages"] for one in provider.requests if one.body["model"] != "judge"]


def matchups(results):
    return [(result.baseline, result.candidate, result.winner) for result in results]


def test_one_candidate_is_rated_and_is_not_paid_twice(cli, provider, jsonl):
    command = ["run", jsonl([PROMPT]), "--candidate", "openai/q7", "-m", "openai/judge"]
    first, again = (cli(*command, "--base-url", provider.url).rows[0] for _ in range(2))
    assert (first["candidate"], first["output"], first["score"]) == ("openai/q7", "<q=7> By q7.", 7)
    assert (first["usage"]["calls"], again["usage"]["calls"], again["score"]) == (2, 0, 7)


def test_a_candidate_sees_the_chat_and_the_context_but_not_the_reference(judge, provider):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When?"}]
    row = {"messages": chat, "passages": ["In 1815."], "reference": "SECRET"}
    (result,) = judge([row], candidate="openai/q5", field={"context": "passages"})
    ((system, user),) = written(provider)
    assert (system, result.score) == (chat[0], 5)
    assert [text in user["content"] for text in ("In 1815.", "When?", "SECRET")] == [1, 1, 0]


def test_each_candidate_meets_the_rows_output_and_the_old_label_is_dropped(judge):
    row = PROMPT | {"output": "<q=5>", "label": 5}
    results = judge([row], candidate=["openai/q3", "openai/q7"])
    assert matchups(results) == [("baseline", "openai/q3", 1), ("baseline", "openai/q7", 2)]
    assert {result.label for result in results} == {None}


def test_a_blank_output_is_no_baseline(judge):
    Path("prompts.csv").write_text("input,output\nWrite.,\n")
    assert [result.score for result in judge("prompts.csv", candidate="openai/q4")] == [4]


def test_a_baseline_file_is_joined_and_a_prompt_without_a_partner_costs_nothing(
    judge, provider, jsonl
):
    prompts = jsonl([{"input": "One."}, {"input": "Two."}])
    old = jsonl([{"input": "Two.", "output": "<q=5>"}], "old.jsonl")
    results = judge(prompts, candidate="openai/q7", baseline=old)
    assert set(matchups(results)) == {("old", "openai/q7", 2), ("old", "openai/q7", None)}
    assert written(provider) == [[{"role": "user", "content": "Two."}]]


def test_several_candidates_meet_each_other(judge, provider):
    models = ["openai/q3", "openai/q9", "openai/q5"]
    assert matchups(judge([PROMPT], candidate=models[:2])) == [(*models[:2], 2)]
    (result,) = judge([PROMPT], candidate=models)
    assert (result.models, result.best) == (tuple(models), (2,))
    assert [one.winner for one in judge([PROMPT], candidate=models, all_pairs=True)] == [2, 2, 1]
    assert len(written(provider)) == 3


def test_on_a_scale_each_candidate_is_graded_alone(judge):
    results = judge([PROMPT], candidate=["openai/q2", "openai/q4"], scale="1-5")
    assert [(one.candidate, one.score) for one in results] == [("openai/q2", 2), ("openai/q4", 4)]


def test_a_candidate_that_fails_loses_to_nobody(judge):
    (result,) = judge([PROMPT], candidate=["openai/q3", "openai/broken", "openai/q5"])
    assert (result.status, result.best, result.candidate) == ("error", (), None)
    assert result.error.message.startswith("openai/broken wrote no response")


def test_a_prompt_with_tools_is_refused_and_not_sent_without_them(judge, provider):
    row = PROMPT | {"tools": [{"name": "search", "parameters": {}}]}
    (result,) = judge([row], candidate="openai/q3", field={"tools": "tools"})
    assert ("cannot use tools" in result.error.message, provider.requests) == (True, [])


def test_an_estimate_counts_the_candidates_calls(provider):
    options = {"model": "openai/judge", "base_url": provider.url, "no_follow_up": True}
    estimate = judgeline.estimate([PROMPT], candidate=["openai/q1", "openai/q2"], **options)
    assert (estimate["calls"], provider.requests) == ([4, 4], [])


def test_the_config_files_candidates_are_for_benchmarks_alone(judge, provider):
    Path("judgeline.toml").write_text('[run]\ncandidate = ["openai/q9"]\n')
    (result,) = judge([PROMPT | {"output": "<q=5>"}])
    assert (result.score, written(provider)) == (5, [])
