"""The checks as a judge, and as a layer over a language model."""

import csv
import json

import pytest

import judgeline
from judgeline.records import StackError

CHECKS = {
    "input": "Answer in double quotes, with no commas.",
    "instruction_id_list": ["startend:quotation", "punctuation:no_comma"],
    "kwargs": [{}, {}],
}


def pair(first, second):
    return CHECKS | {"output_1": first, "output_2": second}


def test_one_output_scores_1_only_if_it_follows_everything_strictly():
    cases = [CHECKS | {"output": text} for text in ('"Yes."', 'Well,\n"Yes."', '"Yes, sir."')]
    results = judgeline.run(cases, model="ifeval")
    assert [(r.score, r.strict, r.loose, r.usage.calls) for r in results] == [
        (1, (True, True), (True, True), 0),
        (0, (False, False), (True, True), 0),
        (0, (True, False), (True, False), 0),
    ]
    assert "Use no commas: not followed (found 1)." in results[2].votes[0].text


def test_the_output_that_follows_more_wins():
    cases = [pair('"a"', "a"), pair("a, b", "a"), pair('"a, b"', "a")]
    assert [result.winner for result in judgeline.run(cases, model="ifeval")] == [1, 2, "tie"]


def test_a_questionnaire_is_refused():
    with pytest.raises(StackError, match="questionnaire"):
        judgeline.run([CHECKS | {"output": "a"}], model="ifeval", preset="stories")


def test_a_cascade_asks_the_model_only_about_ties(judge, provider):
    cases = [pair('"<q=1> clear"', "<q=9> clear"), pair("<q=1> even", "<q=9> even")]
    results = judge(cases, model="cascade(ifeval>=0.9,openai/judge)")
    assert [result.winner for result in results] == [1, 2]
    assert ["even" in prompt for prompt in provider.prompts] == [True, True]


def test_a_bad_instruction_is_an_error_and_the_run_goes_on(cli, jsonl):
    good = CHECKS | {"output": '"a"'}
    path = jsonl([good | {"instruction_id_list": ["made:up", "punctuation:no_comma"]}, good])
    done = cli("run", path, "-m", "ifeval", "--ordered")
    assert done.returncode == 1
    assert [(row["status"], row["score"]) for row in done.rows] == [("error", None), ("ok", 1)]


def test_csv_cells_hold_json_and_padded_kwargs_are_read(cli, tmp_path):
    kwargs = [{"num_words": 3.0, "relation": "at least", "keywords": None}]
    with open(tmp_path / "cases.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["input", "output", "instruction_id_list", "kwargs"])
        for text in ("a b c", "a b"):
            writer.writerow(
                ["Go.", text, '["length_constraints:number_words"]', json.dumps(kwargs)]
            )
    done = cli("run", "cases.csv", "-m", "ifeval", "--ordered")
    assert [row["strict"] for row in done.rows] == [[True], [False]]


def test_a_candidates_thinking_is_not_checked():
    texts = ('<think>well, so</think>"Fine."', 'well, so</think>"Fine."')
    results = judgeline.run([CHECKS | {"output": text} for text in texts], model="ifeval")
    assert [(result.score, result.thinking) for result in results] == [(1, "removed")] * 2


def test_the_layer_labels_its_findings_as_the_outputs_are_shown(judge, provider):
    (result,) = judge([pair("<q=9> one, two", "<q=1> three")], strategy="checks")
    assert (result.winner, len(provider.prompts)) == (1, 2)
    for prompt in provider.prompts:
        commas_first = prompt.index("<q=9>") < prompt.index("<q=1>")
        found_first = prompt.index("commas: not followed") < prompt.index("commas: followed")
        assert commas_first == found_first


def test_a_rating_sees_only_the_findings_on_its_own_output(judge, provider):
    judge([pair("<q=9> one, two", "<q=1> three")], strategy="checks+rate")
    seen = {("<q=9>" in p, "commas: not followed" in p) for p in provider.prompts}
    assert seen == {(True, True), (False, False)}


def test_the_layer_pays_for_no_call_on_a_case_it_cannot_check(judge, provider):
    (result,) = judge([{"input": "Go.", "output": "<q=5> a"}], strategy="checks")
    assert (result.status, result.error.kind, provider.requests) == ("error", "input", [])
