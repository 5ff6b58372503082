"""IFEval as a benchmark: the formats of responses, and the official verdicts."""

import json

import pytest

from judgeline.records import UsageError
from judgeline.suites.benchmarks.common.base import Sources
from judgeline.suites.benchmarks.common.data import Data
from judgeline.suites.benchmarks.ifeval import IFEval

PROMPTS = [
    {
        "key": 7,
        "prompt": "No commas.",
        "instruction_id_list": ["punctuation:no_comma"],
        "kwargs": [{}],
    },
    {
        "key": 9,
        "prompt": "Use at least 3 placeholders (an example is [x]).",
        "instruction_id_list": ["detectable_content:number_placeholders"],
        "kwargs": [{"num_placeholders": 3}],
    },
]


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture
def load(jsonl, tmp_path):
    """The cases for some rows of responses. `.notices` is what was said about that file."""
    jsonl(PROMPTS, "input_data.jsonl")

    def run(rows):
        said = []
        path = jsonl(rows, "small-model.jsonl")
        cases = list(IFEval(Data(tmp_path, tmp_path, said.append)).cases(Sources([str(path)])))
        run.notices = [notice for notice in said if "small-model" in notice]
        return cases

    return run


@pytest.mark.parametrize(
    ("model", "counts"),
    [
        ("gpt4", [417, 698, 431, 714]),
        ("qwen05b", [129, 287, 135, 302]),
        ("mistral7b", [255, 492, 278, 529]),
        ("gpt4omini", [434, 716, 453, 739]),
    ],
)
def test_every_stable_verdict_equals_the_official_one(cli, shared, model, counts):
    folder = shared / "data" / "ifeval"
    done = cli("bench", "ifeval", folder / f"responses_{model}.jsonl", "--data", folder)
    assert (done.returncode, len(done.rows)) == (0, 541)
    assert "differs from the official" not in done.stderr
    results = {row["id"]: row for row in done.rows}
    differing = [
        (expected["key"], mode, position)
        for expected in read(folder / f"expected_{model}.jsonl")
        for mode in ("strict", "loose")
        for position, verdict in enumerate(expected[mode])
        if position not in expected["unstable"]
        and results[expected["key"]][mode][position] != verdict
    ]
    assert differing == []
    assert counts == [
        sum(total(row[mode]) for row in done.rows)
        for mode in ("strict", "loose")
        for total in (all, sum)
    ]


@pytest.mark.parametrize(
    "shape",
    [
        lambda row, text: {"prompt": row["prompt"], "response": text},
        lambda row, text: {"prompt": row["prompt"].replace(" ", " \r\n"), "response": text},
        lambda row, text: {"Prompt": row["prompt"], "Response": text},
        lambda row, text: {"key": str(row["key"]), "response": text},
        lambda row, text: row | {"kwargs": [{"letter": None}], "response": text},
        lambda row, text: row | {"prompt": row["prompt"] + " /no_think", "response": text},
        lambda row, text: {"doc": row, "resps": [["raw"]], "filtered_resps": [text]},
        lambda row, text: {"doc": row, "resps": [[text]]},
    ],
    ids=[
        "official",
        "respaced",
        "capitals",
        "key",
        "hugging-face",
        "wrapped",
        "lm-eval",
        "lm-eval-raw",
    ],
)
def test_each_format_gives_the_same_cases_in_the_order_of_the_prompts(load, shape):
    cases = load([shape(PROMPTS[1], "b"), shape(PROMPTS[0], "a")])
    assert [(c.id, c.outputs, c.models, c.suite, c.meta["kwargs"]) for c in cases] == [
        (7, ("a",), ("small-model",), "ifeval", [{}]),
        (9, ("b",), ("small-model",), "ifeval", [{"num_placeholders": 3}]),
    ]
    assert load.notices == []


def test_missing_and_unmatched_responses_are_counted(load):
    draft = {"key": 9, "prompt": "Another draft.", "response": "b"}
    first, second = load([PROMPTS[0] | {"response": "a"}, PROMPTS[1], draft])
    assert (first.problem, second.id, second.problem.kind) == (None, 9, "missing")
    assert load.notices[0].startswith("2 row(s)")
    assert load.notices[1].endswith("lacks 1 of 2 responses of small-model.")


def test_repeated_null_and_reworded_rows_are_used_and_counted(load):
    reworded = {"prompt": "Use at least one placeholder (an example is [x]).", "response": "b"}
    cases = load([{"key": 7, "response": "a"}, {"key": 7, "response": None}, reworded])
    assert [case.outputs for case in cases] == [("",), ("b",)]
    assert [notice[:2] for notice in load.notices] == ["1 "] * 3


@pytest.mark.parametrize("field", ["model", "model_id", "generator"])
def test_each_model_that_a_file_names_gets_every_prompt(load, field):
    cases = load([{"key": 7, "response": "a", field: name} for name in "xy"])
    assert [(c.models, c.id, bool(c.problem)) for c in cases] == [
        ((name,), key, key == 9) for name in "xy" for key in (7, 9)
    ]


@pytest.mark.parametrize(
    ("rows", "said"),
    [(PROMPTS, "`prompt` and `response`"), ([{"key": 7, "response": ["a"]}], "row 1")],
)
def test_a_file_of_another_kind_is_refused(load, rows, said):
    with pytest.raises(UsageError, match=said):
        load(rows)
