"""Files as people really save them give the cases of a clean one, or a message with the cause."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgeline
from judgeline import Message, UsageError, Verdict, Vote

ROWS = [
    {"id": 1, "input": 'Say, "hi"; twice.', "output_1": "hi\nhi", "output_2": "nan", "label": 1},
    {
        "id": 2,
        "input": "Café\u2028\x85?",
        "output_1": "x" * 200_000,
        "output_2": "",
        "label": "tie",
    },
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


async def first_wins(brief):
    pair = len(brief.case.outputs) == 2
    return Verdict(tuple(Vote(v, winner=1) if pair else Vote(v, score=1) for v in brief.views))


def read(content, name="cases.jsonl", **options):
    if not isinstance(content, list):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return judgeline.run(
        content if isinstance(content, list) else name, model=first_wins, **options
    )


def table(separator=",", header=tuple(ROWS[0]), end="\n"):
    text = io.StringIO()
    rows = [header, *(row.values() for row in ROWS)]
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


SAVED = {
    "plain.jsonl": JSONL,
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "unended.jsonl": JSONL.rstrip("\n"),
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS, indent=1),
    "indented.json": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "from-jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "plain.csv": table(),
    "no-suffix": table(),
    "excel.csv": "\ufeffsep=;\r\n" + table(";").replace("\n", "\r\n"),
    "mac.csv": table().replace("\n", "\r"),
    "titled.csv": "Results, week 3,,,\n,,,,\n" + table() + ",,,,\n\n",
    "renamed.CSV": table(header=[" ID", "Prompt ", "Response A", "response-b", "Human Label"]),
    "tabs.tsv": table("\t"),
    "zipped.csv.gz": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_cases(name):
    results = read(SAVED[name], name)
    assert [{field: getattr(result, field) for field in ROWS[0]} for result in results] == ROWS
    assert [result.meta for result in results] == [{}, {}]


def test_parquet_is_read():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist([ROWS[0] | {"tags": ["a"]}]), "cases.parquet")
    (result,) = judgeline.run("cases.parquet", model=first_wins)
    assert (result.output_1, result.label, result.meta) == ("hi\nhi", 1, {"tags": ["a"]})


def chat(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"prompt": "p", "chosen": "c", "rejected": "r"}, {"output_1": "c", "label": 1}),
        (
            {"prompt": "p", "chosen": chat("p", "c"), "rejected": chat("p", "r")},
            {"input": "p", "output_1": "c", "output_2": "r"},
        ),
        (
            {
                "conversation_a": chat("p", "a", "q", "b"),
                "conversation_b": chat("p", "c", "q", "d"),
                "winner": "model_b",
                "model_a": "x",
                "model_b": "y",
            },
            {
                "input": "p",
                "label": 2,
                "baseline": "x",
                "candidate": "y",
                "output_2": (
                    Message("assistant", "c"),
                    Message("user", "q"),
                    Message("assistant", "d"),
                ),
            },
        ),
        (
            {"messages": chat("p", "a", "q", "b")},
            {
                "output": "b",
                "input": (Message("user", "p"), Message("assistant", "a"), Message("user", "q")),
            },
        ),
        (
            {"instruction": "Sum.", "input": "1 2", "output": 3},
            {"input": "Sum.\n\n1 2", "output": "3"},
        ),
        ({"instruction": "Sum.", "input": "", "output": "3"}, {"input": "Sum.", "meta": {}}),
        (
            {"question": "q", "response": "r", "answer": "a"},
            {"output": "r", "meta": {"answer": "a"}},
        ),
        ({"input": "i", "outputs": ["a", "b"], "label": " b "}, {"output_2": "b", "label": 2}),
        ({"input": "i", "output_1": True, "output_2": False}, {"output_1": "true"}),
        ({"input": "i", "output": "o", "label": "2.5E+00"}, {"label": 2.5}),
        ({"input": "i", "output": "o", "label": "4,5"}, {"label": 4.5}),
        ({"input": "i", "output": "o", "label": float("nan")}, {"label": None, "id": 1}),
        (
            {"input": "i\ud83d", "output": "o", "x": ["\ud83d"]},
            {"input": "i\ufffd", "meta": {"x": ["\ufffd"]}},
        ),
    ],
)
def test_usual_layouts_are_recognised_in_files_and_in_dicts(row, expected):
    for result in (*read([row]), *read(json.dumps(row)), *read(json.dumps([row]), "a.json")):
        assert {field: getattr(result, field) for field in expected} == expected


def test_labels_know_whether_they_came_with_the_input():
    row = {"input": "i", "output": "o", "labels": [4, {"value": 5, "rater": "ann"}]}
    stored = [{"value": 4, "from_input": True}, {"value": 5, "rater": "ann"}]
    judged_again = row | {"v": 1, "judge": "j", "status": "ok", "labels": stored}

    origins = [[one.from_input for one in case.labels] for case in read([row, judged_again])]

    assert origins == [[True, True], [True, False]]


def test_several_raters_labels_are_kept():
    (result,) = read([{"input": "i", "output": "o", "labels": {"tone": [4, None, 5]}}])
    assert [(label.value, label.rater, label.criterion) for label in result.labels] == [
        (4, "1", "tone"),
        (5, "3", "tone"),
    ]


def test_any_field_can_be_mapped():
    row = {"task": {"text": "t"}, "runs": [{"said": "a"}, {"said": "b"}], "Gold Pick": "B"}
    fields = ["input=task.text", "output_1=runs.0.said", "output_2=runs[1].said", "label=gold pick"]
    (result,) = read(json.dumps(row), field=fields)
    assert (result.input, result.output_1, result.output_2, result.label) == ("t", "a", "b", 2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"input": "i", "output_1": "a", "output_2": null}', "output_2 is missing or null"),
        ('{"input": "i", "response_a": NaN, "response_b": "b"}', "response_a is nan"),
        ('{"input": "i", "output_1": "a"}', "output_2"),
        ('{"input": " ", "output": "a"}', "input is empty"),
        ('{"task": "i", "output": "a"}', "--field input=task"),
        ('{"prompt": "i", "question": "j", "output": "a"}', "could be the input"),
        ('{"input": "i", "output": {"text": "a"}}', "output must be text"),
        ('{"input": "i", "output_1": "a", "output_2": "b", "label": 0}', "counts from 0"),
        ('{"input": "i", "output": "a", "label": "good"}', "label"),
        ('{"input": "i", "output": "a",', "not JSON"),
        ("[1, 2]", "JSON object"),
        pytest.param(
            '{"input": "i", "output": "a", "x": ' + "[" * 70 + "]" * 70 + "}", "nested", id="deep"
        ),
        pytest.param('{"x": ' + "[" * 100_000, "nested", id="deeper"),
        pytest.param('{"input": "' + "x" * (33 << 20), "32 MB", id="large"),
        (b'{"input": "caf\xe9", "output": "a"}', "UTF-8"),
    ],
)
def test_a_bad_row_names_its_line_and_the_run_goes_on(line, words):
    good = b'{"input": "i", "output": "o"}\n'
    results = read(
        good + b"\n" + (line if isinstance(line, bytes) else line.encode()) + b"\n" + good
    )
    assert [result.status for result in results] == ["ok", "error", "ok"]
    assert results[1].error.message.startswith("cases.jsonl:3: ")
    assert words in results[1].error.message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"i,one, two", "3 cells"),
        (b"i", "output is missing"),
        (b'i,"a"b', "quote"),
        (b"\xe9,o", "UTF-8"),
    ],
)
def test_a_bad_row_of_a_table_names_its_line(line, words):
    results = read(b'Title\ninput,output\ni,"two\nlines"\n' + line + b"\ni,o\n", "t.csv")
    assert [result.status for result in results] == ["ok", "error", "ok"]
    assert results[1].error.message.startswith("t.csv:5: ")
    assert words in results[1].error.message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("empty.jsonl", b"", "no cases"),
        ("wide.csv", table().encode("utf-16"), "UTF-16"),
        ("book.xlsx", b"PK\x03\x04", "workbook"),
        ("pointer.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("cases.yaml", b"- input: i\n  output: o\n", "is not JSONL"),
        ("twice.csv", b"input,output,output\n", "Two columns"),
        ("cut.json", json.dumps(ROWS, indent=1)[:-9], "ends in the middle"),
        ("comma.json", '[{"input": "i",\n}]', "comma.json:2: This is not JSON"),
        ("unclosed.json", json.dumps(ROWS)[:-1], "ends in the middle"),
        ("cut.jsonl.gz", gzip.compress(JSONL.encode())[:-30], "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(name, content, words):
    with pytest.raises(UsageError, match=words):
        read(content, name)


PIECES = [*'{}[]",:;\t\r\n\\ \ufeff', "input", "output", "label", "null", "1", "\\ud83d", "role"]


@given(
    st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from(["a.json", "a.jsonl", "a.csv"])
)
def test_no_file_raises_anything_but_a_usage_error(pieces, name):
    try:
        results = read("".join(pieces), name)
    except UsageError as refusal:
        assert name in str(refusal)  # noqa: PT017 - Either outcome is right.
    else:
        assert all(result.status == "ok" or result.error.kind == "input" for result in results)


def outputs(name, *ids, **fields):
    rows = [{"id": i, "prompt": f"Task {i}.", "response": f"{name} on {i}"} | fields for i in ids]
    Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return f"{name}.jsonl"


class TestJoining:
    @pytest.mark.parametrize("by", ["id", "instruction"])
    def test_unmatched_rows_get_results_and_are_named(self, caplog, by):
        base, new = outputs("base", 1, 2, 3), outputs("new", 3, 1, 4)
        results = judgeline.run(new, baseline=base, join=by, model=first_wins)
        assert {r.id: r.error.kind if r.error else (r.output_1, r.output_2) for r in results} == {
            1: ("base on 1", "new on 1"),
            2: "unmatched",
            3: ("base on 3", "new on 3"),
            4: "unmatched",
        }
        assert {(result.baseline, result.candidate) for result in results} == {("base", "new")}
        assert (
            "1 row(s) have no partner in new.jsonl: " + ("2" if by == "id" else "'Task 2")
            in caplog.text
        )

    def test_all_against_all_uses_the_names_in_the_files(self):
        files = [outputs(name, 1, model=name.upper()) for name in "abc"]
        results = judgeline.run(files, all_pairs=True, model=first_wins)
        assert [result.baseline + result.candidate for result in results] == ["AB", "AC", "BC"]

    @pytest.mark.parametrize(
        ("ids", "fields", "words"),
        [((1,), {"prompt": "Other."}, "different instructions"), ((1, 1), {}, "2 rows")],
    )
    def test_rows_that_may_not_belong_together_are_not_judged(self, ids, fields, words):
        base, new = outputs("base", 1), outputs("new", *ids, **fields)
        (result,) = judgeline.run(new, baseline=base, model=first_wins)
        assert words in result.error.message


class TestSelecting:
    ROWS = [{"input": f"Task {i // 2}.", "output": "o"} for i in range(60)]

    def ids(self, **options):
        return [result.id for result in read(self.ROWS, **options)]

    @pytest.mark.parametrize("first", [0, 1])
    def test_shards_cover_every_case_once_and_keep_an_instruction_together(self, first):
        shards = [self.ids(shard=f"{index}/3") for index in range(first, first + 3)]
        assert sorted(i for shard in shards for i in shard) == list(range(1, 61))
        assert all(shard and {i + 1 for i in shard if i % 2} <= set(shard) for shard in shards)

    def test_a_random_sample_follows_its_seed(self):
        assert self.ids(limit=3) == [1, 2, 3]
        drawn = self.ids(limit=9, shuffle=True)
        assert drawn == self.ids(limit=9, shuffle=True) != self.ids(limit=9, shuffle=True, seed=1)


def test_a_dialogue_in_one_text_and_lists_in_cells_are_read():
    chosen, rejected = (f"\n\nHuman: p\n\nAssistant: {reply}" for reply in "cr")
    (dialogue,) = read([{"chosen": chosen, "rejected": rejected}])
    assert (dialogue.input, dialogue.output_1, dialogue.output_2) == ("p", "c", "r")
    (cells,) = read(f'messages,labels\n"{chat("p", "a")}","[4, 5]"\n', "pandas.csv")
    assert (cells.output, [label.value for label in cells.labels]) == ("a", [4, 5])


def test_a_stray_quote_in_tsv_does_not_swallow_rows_silently():
    (result,) = read('input\toutput\ni\t"a\nj\tb"\n', "t.tsv")
    assert "swallowed" in result.error.message


CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        (["One.", "Two."], "Why?", "One.\n\nTwo.\n\nWhy?"),
        (12, "Why?", "12\n\nWhy?"),
        (None, "Why?", "Why?"),
        ("Be kind.", CHAT[:1], (Message("system", "Be kind."), Message("user", "Hi"))),
        (CHAT, "Why?", tuple(Message(**said) for said in [*CHAT, CHAT[0] | {"content": "Why?"}])),
    ],
)
def test_both_fields_of_a_joined_input_reach_the_judge(first, second, joined):
    (result,) = read([{"a": first, "b": second, "output": "So."}], field=["input=a+b"])
    assert result.input == joined


def test_a_field_that_cannot_be_joined_is_an_error():
    (result,) = read([{"a": {"x": 1}, "b": "Why?", "output": "So."}], field=["input=a+b"])
    assert "a must be text" in result.error.message


ARENA = {"prompt": "Hi", "response_a": "x", "response_b": "y", "model_a": "old", "model_b": "new"}


@pytest.mark.parametrize("more", [[], ["model_1=model_b", "model_2=model_a"]])
def test_labels_and_names_go_with_outputs_that_change_sides(more):
    row = ARENA | {"winner": "model_b", "labels": ["A", "tie"]}
    (result,) = read([row], field=["output_1=response_b", "output_2=response_a", *more])
    assert (result.output_1, result.baseline, result.label) == ("y", "new", 1)
    assert [label.value for label in result.labels] == [2, "tie"]


def test_one_output_that_changes_sides_does_not_take_the_others_name():
    row = ARENA | {"third": "z"}
    (result,) = read([row], field=["output_1=response_b", "output_2=third"])
    assert "'model_a' may not fit" in result.error.message


def test_a_row_without_an_id_does_not_take_that_of_another():
    rows = [ROWS[0] | {"id": 2}, ROWS[0] | {"id": None}, "no row", ROWS[0] | {"id": 3}]
    assert [result.id for result in read(rows)] == [2, "row-2", "row-3", 3]


def test_chats_read_the_same_from_a_data_frame_and_from_its_csv():
    import numpy
    import pandas

    frame = pandas.DataFrame({"messages": [numpy.array(CHAT)]})
    for results in (judgeline.run(frame, model=first_wins), read(frame.to_csv(), "chats.csv")):
        assert [(result.input, result.output) for result in results] == [("Hi", "Hello")]


def test_a_table_with_half_a_pair_is_refused_whole():
    with pytest.raises(UsageError, match="No field holds the output_2"):
        read("prompt,response_0,response_1\nHi,x,y\n", "cases.csv")


def test_a_case_from_a_program_is_checked_like_a_row():
    cases = [judgeline.Case("Hi", ("x", "y"), label=label) for label in ("B", "best")]
    good, unfit = read(cases)
    assert (good.label, unfit.status) == (2, "error")
    assert "list of texts" in read([judgeline.Case("Hi", "xy")])[0].error.message
