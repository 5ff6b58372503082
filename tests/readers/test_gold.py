"""A gold answer is never judged for the model's, and the judge reads it whatever its type."""

import json
import re
import shlex
from pathlib import Path

import pytest

from judgeline.readers.references import ANY_OF
from judgeline.records import UsageError

ASK, GOLD, SAID = "Who wrote Emma?", "It was Jane Austen.", "It was Charlotte Bronte."
ROW = {"input": ASK, "output": SAID}


def advised(message, which):
    return shlex.split(re.findall(r"use (--field .*?)\.(?: |$)", message)[which])[1::2]


@pytest.mark.parametrize(
    ("gold", "models"),
    [
        ("answer", "predicted_answer"), ("answer", "pred"), ("answer", "llmAnswer"),
        ("answer", "raw_response"), ("answer", "answer_gpt4"), ("Answer", "gpt-4o-mini"),
        ("output", "response"), ("output", "model_output"), ("output", "generated_text"),
        ("output", "model 1 response"), ("output", "prediction"), ("response", "ai_response"),
        ("completion", "generation"),
    ],
)  # fmt: skip
def test_either_could_be_the_output_so_the_run_stops(read, gold, models):
    rows = [{"question": ASK, gold: GOLD, models: said} for said in (GOLD, SAID)]
    with pytest.raises(UsageError, match=f"Both '{gold}' and '{models}'") as stop:
        read(rows)
    case = read(rows, *advised(str(stop.value), 0))[1]
    assert (case.outputs, case.reference) == ((SAID,), GOLD)
    assert read(rows, *advised(str(stop.value), 1))[1].outputs == (GOLD,)


def test_it_stops_before_any_call(judge, provider):
    rows = [{"question": ASK, "answer": "4", "predicted": number} for number in (4, 4, 5)]
    with pytest.raises(UsageError, match="could be the model's output"):
        judge(rows)
    assert not provider.requests


def test_the_last_turn_of_a_conversation_may_be_gold_too(read):
    chat = [{"role": "user", "content": ASK}, {"role": "assistant", "content": GOLD}]
    rows = [{"messages": chat, "generated_text": SAID}]
    with pytest.raises(UsageError, match="the last turn of 'messages'") as stop:
        read(rows)
    (case,) = read(rows, *advised(str(stop.value), 0))
    assert (case.input, case.outputs) == (ASK, (SAID,))
    assert read(rows, *advised(str(stop.value), 1))[0].outputs == (GOLD,)


@pytest.mark.parametrize(
    "other",
    [
        {"answer": GOLD}, {"response": SAID}, {"model_name": "x"}, {"response_time": 3},
        {"completion_tokens": 9}, {"generated": True}, {"gpt4_score": 7}, {"raw_output": GOLD},
        {"judge_response": GOLD}, {"expected_response": GOLD}, {"generation_config": {"n": 1}},
        {"generated_at": "noon"}, {"model": "gpt-4o"},
    ],
    ids=lambda other: next(iter(other)),
)  # fmt: skip
def test_other_fields_and_copies_stop_nothing(read, other):
    assert read([ROW | other])[0].outputs == (SAID,)


@pytest.mark.parametrize("name", ["gt_answer", "gtAnswer", "true_answer", "answer_key", "ref"])
def test_a_gold_field_is_suggested_only_as_the_reference(read, name):
    read([{"query": ASK, "response": SAID, name: GOLD}])
    assert f"use --field reference={name}." in read.notices[0]
    read([{"query": ASK, "response": SAID, "reference": "Austen", name: GOLD}])
    assert "--field output" not in read.notices[0]
    assert f"output={name}" not in read([{"query": ASK, name: GOLD}])[0].problem.message


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["New York", "NYC", None], f"{ANY_OF}\n- New York\n- NYC"),
        ([1969, "MCMLXIX"], f"{ANY_OF}\n- 1969\n- MCMLXIX"),
        (["a\n- b", "c"], f"{ANY_OF}\n\nReference 1:\na\n- b\n\nReference 2:\nc"),
        (["NYC", " "], "NYC"),
        ('["a", "b"]', '["a", "b"]'),
        (0, "0"),
        (False, "false"),
        ({"from": "Oslo", "to": "Rome"}, '{"from":"Oslo","to":"Rome"}'),
        ([[1, 2], [3]], "[[1,2],[3]]"),
        ([], None),
        ({}, None),
        (" ", None),
    ],
)
def test_a_reference_of_any_type_is_read(read, given, shown):
    (case,) = read([ROW | {"reference": given}])
    assert (case.problem, case.reference) == (None, shown)


@pytest.mark.parametrize("template", [None, "{output} {reference}"])
def test_the_judge_is_told_that_any_of_a_list_will_do(judge, provider, template):
    provider.answer = lambda request: "7"
    Path("cases.csv").write_text("input,output,reference\ni,o,\"['New York', 'NYC']\"\n")
    for cases in ("cases.csv", [{"input": "i", "output": "o", "reference": ("New York", "NYC")}]):
        judge(cases, template=template, scale="1-10")
    (request,) = provider.requests
    assert f"{ANY_OF}\n- New York\n- NYC" in request.prompt


@pytest.mark.parametrize(("strategy", "words"), [([], ", "), (["rules"], ". Also read: ")])
def test_the_notice_says_whether_the_judge_sees_the_reference(read, strategy, words):
    read([ROW | {"ground_truth": GOLD}], strategy=strategy)
    assert read.notices == [
        f"The judge sees input=input, output=output{words}reference=ground_truth."
    ]


PAIR = {"input": ASK, "output_1": SAID, "output_2": GOLD}


@pytest.mark.parametrize(
    ("row", "given"),
    [(PAIR, ["model_b"]), (PAIR, ["A>B", None]), (PAIR, [1, 2] * 5), (ROW, ["PASS", "FAIL"])],
)
def test_a_reference_that_is_the_verdict_is_kept_from_the_judge(read, row, given):
    rows = [row | {"ground_truth": verdict} for verdict in given]
    cases = read(rows)
    assert [(case.reference, case.meta["ground_truth"]) for case in cases] == [
        (None, verdict) for verdict in given
    ]
    assert "--field label=ground_truth" in read.notices[0]
    assert not any("reference=" in notice for notice in read.notices)
    assert read(rows, "reference=ground_truth")[0].reference == str(given[0])


def test_a_reference_that_may_be_a_verdict_or_an_answer_is_pointed_out(read):
    assert read([PAIR | {"ground_truth": "B"}])[0].reference == "B"
    assert "--field label=ground_truth" in read.notices[-1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("gpt4o", ["COMPLETE", "DENIAL"]), ("gpt-4", [7, None]), ("claude", ["pass", "fail"]),
        ("gemini", ["evasive", "complete"] * 5), ("generation", [2]), ("response_code", [200]),
        ("generated", ["2024-01-01"]),
    ],
)  # fmt: skip
def test_verdicts_and_counts_under_a_models_name_stop_nothing(read, name, values):
    rows = [ROW | {name: value} for value in values * 2]
    rows.append({"input": ASK, "output": "No.", name: values[0]})
    assert not any(case.problem for case in read(rows))


@pytest.mark.parametrize(
    "row",
    [
        {"output": GOLD, "gpt4o": "Bronte"}, {"output": "YES", "gpt4o": "NO"},
        {"output": "It is the second.", "gpt4o": "C"}, {"answer": "It makes 42.", "gpt4o": 41},
        {"output": "It makes 42.", "pred": 42}, {"output": GOLD, "gpt4o": None},
        {"response": "It makes 42.", "pred": 4, "answer": 42},
    ],
)  # fmt: skip
def test_a_short_answer_of_a_model_still_stops_the_run(read, row):
    with pytest.raises(UsageError, match="could be the model's output"):
        read([{"question": ASK} | row] * (1 if row.get("gpt4o") == "Bronte" else 12))


@pytest.mark.parametrize(
    "other",
    [
        {"pred": "Bronte", "answer": "Austen"},
        {"model_answer": "Charlotte Bronte", "ground_truth": "Austen"},
        {"generation": f"<think>Who?</think>{SAID}"},
    ],
)
def test_an_extract_or_a_raw_copy_of_the_output_stops_nothing(read, other):
    assert read([{"question": ASK, "response": SAID} | other])[0].outputs == (SAID,)


@pytest.mark.parametrize("cell", ["[]", "['a']", "['a', 5.0]", "5.0"])
def test_a_cell_that_lists_no_alternatives_is_the_reference_as_written(read, cell):
    Path("cases.csv").write_text(f'input,output,reference\ni,5.0,"{cell}"\n')
    (case,) = read("cases.csv")
    assert (case.outputs, case.reference) == (("5.0",), cell)


@pytest.mark.parametrize("written", ['{"name":"bolt","parts":3}', '{"name":"Ann","role":"user"}'])
def test_a_reference_that_only_shares_a_key_with_messages_is_json(read, written):
    (case,) = read([{"input": "i", "output": "o", "reference": json.loads(written)}])
    assert case.reference == written
