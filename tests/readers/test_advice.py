"""What the judge will not see is named before any call, and a refusal says what would mend it."""

import re
import shlex

import pytest

ASK, SAID, OTHER = "What is the capital?", "It is Lima, I think.", "It must be Cusco."
ROW = {"input": ASK, "output": SAID}
USER, REPLY = {"role": "user", "content": ASK}, {"role": "assistant", "content": SAID}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"question": ASK, "response": SAID, "answer": OTHER}, "--field reference=answer"),
        (ROW | {"raw output": OTHER}, "--field 'output=raw output'"),
        (ROW | {"retrieved_contexts": [OTHER]}, "--field context=retrieved_contexts"),
        (ROW | {"rubrics": [{"criterion": "Short"}]}, "--field criteria=rubrics"),
        (ROW | {"x": ["a.png"]}, "--field image=x"),
        (ROW | {"x": [{"name": "f", "parameters": {}}]}, "--field tools=x"),
        (ROW | {"x": "利马是秘鲁的首都"}, "and not x."),
        (ROW | {"output": "4", "x": "five"}, "and not x."),
        ({"question": ASK, "answer": SAID, "x": 5}, "Only kept in meta: x."),
        (ROW | {"output": " "}, "output is blank in each of the first 2 rows"),
        ({"messages": [USER, REPLY], "output": OTHER}, "--field 'input=messages[:-1]'"),
        ({"input": '["A?", "B?"]', "output": '["A.", "B."]'}, "lists written as text"),
    ],
)
def test_what_may_be_missed_is_pointed_out(read, row, words):
    assert [case.problem for case in read([row, row])] == [None, None]
    assert " ".join(read.notices).count(words) == 1


def test_a_field_is_named_once_wherever_it_first_holds_something(read, jsonl):
    rows = [ROW | {"x": None}, ROW | {"x": OTHER}, ROW | {"x": OTHER, "y": OTHER}]
    jsonl(rows, "a.jsonl"), jsonl(rows, "b.jsonl")
    read("a.jsonl b.jsonl")
    assert re.findall(r"and not (\w+)\.", " ".join(read.notices)) == ["x", "y"]


def test_short_answers_that_vary_are_no_tags(read):
    read([ROW | {"topic": "maps", "x": city} for city in ("Lima", "Oslo", "Rome", "Bern", "Riga")])
    assert "and not x. To change that, use --field. Only kept in meta: topic." in read.notices[0]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (ROW | {"id": "a-1", "topic": "maps", "seed": 4, "label": 3}, {}),
        (ROW | {"prompt_copy": ASK}, {}),
        (ROW | {"contexts": [OTHER]}, {"template": "{input} {contexts} {output}"}),
        (ROW | {"test_list": ["assert f(1) == 2"]}, {"model": ["tests"]}),
        (ROW | {"instruction_id_list": ["a", "b"]}, {"strategy": ["rules+checks"]}),
    ],
)
def test_nothing_is_said_where_nothing_is_left_out(read, row, options):
    read([row], **options)
    assert read.notices == []


def test_the_notice_comes_before_the_first_call(judge, provider, caplog):
    provider.answer = lambda request: "9" if "and not context" in caplog.text else "1"
    assert judge([ROW | {"context": OTHER}])[0].score == 9


@pytest.mark.parametrize(
    ("row", "outputs"),
    [
        ({"prompt": {"label": "x", "raw": ASK}, "response": {"output": SAID}}, [SAID]),
        ({"doc": {"question": ASK, "answer": OTHER}, "resps": [[SAID]]}, [SAID]),
        ({"input": ASK, "ideal": OTHER, "sampled": SAID}, [SAID]),
        ({"prompt": ASK, "answer_id": "k2", "text": SAID}, [SAID]),
        ({"inputs": {"question": ASK}, "outputs": {"answer": SAID, "source": OTHER}}, [SAID]),
        ({"prompt": ASK, "response_0": SAID, "response_1": OTHER}, [SAID, OTHER]),
        ({"history": ASK, "human_ref_A": SAID, "human_ref_B": OTHER}, [SAID, OTHER]),
        ({"prompt": ASK, "completions": [{"response": SAID}] * 3}, [SAID] * 3),
        ({"input": {"messages": [USER]}, "output": [SAID]}, [SAID]),
    ],
)
def test_following_the_refusals_gives_the_right_case(read, row, outputs):
    fields = []
    while (case := read([row], *fields)[0]).problem:
        advice = re.search(r"Try (--field .*?)(, or |\. |\.$)", case.problem.message)[1]
        assert set(shlex.split(advice)[1::2]).isdisjoint(fields)
        fields += shlex.split(advice)[1::2]
    assert (case.input, list(case.outputs)) == (ASK, outputs)


def test_a_trajectory_that_the_user_ends_can_be_cut_short(read):
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "args": {}}]}
    row = {"messages": [USER, call, USER]}
    assert [said.role for said in read([row])[0].outputs[0]] == ["assistant", "user"]
    assert read([row], "input=messages[:-1]")[0].outputs[0][0].parts[0].name == "f"


def test_outputs_that_were_named_are_not_second_guessed(read):
    read([{"prompt": ASK, "completion": SAID, "output": OTHER * 9}], "output=completion")
    (notice,) = read.notices
    assert ("and not output" in notice, "--field output" in notice) == (True, False)


def test_files_of_one_layout_get_one_notice(read):
    read([{"prompt": ASK, "response": SAID, "topic": 1}])
    read("cases.jsonl cases.jsonl")
    assert len(read.notices) == 1


def test_one_short_output_does_not_make_tags_look_like_outputs(read):
    read([ROW | {"output": output, "kind": "plain"} for output in ("Lima.", SAID)])
    assert read.notices == []
