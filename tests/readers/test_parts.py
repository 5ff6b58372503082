"""Criteria, passages, images, labels and many outputs, from JSON and from a table's cells."""

import base64
import json
import os
from pathlib import Path

import numpy
import pandas
import pytest

from judgeline import UsageError
from judgeline.config.judging import MOST_CRITERIA
from judgeline.readers.limits import LARGEST_IMAGE
from judgeline.records import Criterion, Image
from judgeline.strategies.choosing import MOST_OUTPUTS

ROW = {"input": "Say it.", "output": "It."}
PNG = b"\x89PNG\r\n\x1a\n\xfb\xff pixels"
ENCODED = base64.b64encode(PNG).decode()
PICTURE = Image(f"data:image/png;base64,{ENCODED}")


def both_ways(read, row, *fields, **options):
    """The case of a row in JSON, which its CSV as pandas writes it must give too."""
    pandas.DataFrame([row]).to_csv("cases.csv", index=False)
    (case,) = read([row], *fields, **options)
    assert read("cases.csv", *fields, **options) == [case]
    return case


@pytest.mark.parametrize(
    ("written", "criteria"),
    [
        (["Short.", "Kind."], [("Short.",), ("Kind.",)]),
        ("- Short.\n\n2. Kind.", [("Short.",), ("Kind.",)]),
        ([{"criterion": "Rude.", "points": -2.0, "tags": ["tone"]}], [("Rude.", -2, ("tone",))]),
    ],
)
def test_criteria_are_read_only_when_asked_for(read, written, criteria):
    case = both_ways(read, ROW | {"rubric": written}, "criteria=rubric")
    assert (case.criteria, case.meta) == (tuple(Criterion(*one) for one in criteria), {})
    assert read([ROW | {"criteria": written}])[0].criteria == ()


@pytest.mark.parametrize(
    ("part", "value", "words"),
    [
        ("criteria", [], "x holds no criteria"),
        ("criteria", ["A.", {"points": 1}], "x, item 2: a criterion must be a text"),
        ("criteria", [{"criterion": "A.", "points": "many"}], "points must be a number"),
        ("criteria", [{"criterion": "A.", "points": None}], "points must be a number"),
        ("criteria", ["A."] * (MOST_CRITERIA + 1), f"the limit for one case is {MOST_CRITERIA}"),
        ("criteria", '["Cut', "not a whole list"),
        ("context", None, "x is missing or null"),
        ("tools", [{"type": "function"}], "a tool has no name"),
        ("outputs", ["A."] * (MOST_OUTPUTS + 1), f"the limit for one case is {MOST_OUTPUTS}"),
        ("outputs", ["A.", None, "C."], "x.1 is missing or null"),
        ("outputs", [{"said": "A."}, {"said": "B."}], "--field 'outputs=x.*.said'"),
    ],
)
def test_a_bad_part_is_named_and_the_other_rows_go_on(read, part, value, words):
    bad, good = read([ROW | {"x": value}, ROW | {"x": ["A."]}], f"{part}=x")
    assert bad.problem.message.startswith("cases.jsonl:1: ")
    assert words in bad.problem.message
    assert good.problem is None


def test_a_part_that_no_row_has_stops_the_run_before_it_starts(read):
    with pytest.raises(UsageError, match="there is no 'pics'"):
        read([ROW, ROW], "image=pics")
    assert [case.images for case in read([ROW, ROW | {"pics": ENCODED}], "image=pics")] == [
        (), (PICTURE,),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "row",
    [
        {"user_input": "q", "response": "a", "reference": "r", "retrieved_contexts": ["p", "it's"]},
        {"question": "q", "answer": "a", "ground_truth": "r", "contexts": ["p", "it's"]},
        {"input": "q", "actual_output": "a", "expected_output": "r", "retrieval_context": "p|it's"},
    ],
    ids=["ragas", "older ragas", "deepeval"],
)
def test_the_rag_preset_reads_exports_as_they_are(read, row):
    case = both_ways(read, row, preset="rag")
    assert (case.input, case.outputs, case.reference, case.context) == (
        "q", ("a",), "r", ("p", "it's"),
    )  # fmt: skip


def test_the_rag_preset_finds_the_cases_of_a_deepeval_run(read, jsonl):
    case = {"input": "q", "actualOutput": "a", "retrievalContext": ["p"], "context": ["ideal"]}
    jsonl([{"testRunData": {"testCases": [case]}}], "run.json")
    assert read("run.json", preset="rag")[0].context == ("p",)
    (lacking,) = read([ROW | {"chunks": ["Some long passage."]}], preset="rag")
    assert "--field context=chunks" in lacking.problem.message


@pytest.mark.parametrize(
    ("value", "passages"),
    [
        (str(numpy.array(["One.", "Two's."])), ("One.", "Two's.")),
        ("[1] A source | with a bar.", ("[1] A source | with a bar.",)),
        ([{"title": "T", "text": "One."}, {"x": 1}], ("T\nOne.", '{"x":1}')),
        ([], ()),
    ],
)
def test_passages_stay_apart_and_whole(read, value, passages):
    assert both_ways(read, ROW | {"found": value}, "context=found").context == passages


class TestImages:
    @pytest.fixture(autouse=True)
    def _files(self):
        Path("set/pics").mkdir(parents=True)
        for name in ("set/pics/a.png", "set/misnamed.jpg", "outside.png"):
            Path(name).write_bytes(PNG)

    @pytest.mark.parametrize(
        "value",
        [
            "pics/a.png",
            "pics\\a.png",
            ["misnamed.jpg"],
            PICTURE.url,
            ENCODED,
            {"path": "pics/a.png"},
        ],
    )
    def test_the_same_picture_is_the_same_however_it_is_given(self, read, jsonl, value):
        jsonl([ROW | {"pic": value}], "set/cases.jsonl")
        assert read("set/cases.jsonl", "image=pic")[0].images == (PICTURE,)

    @pytest.mark.parametrize(
        "part",
        [
            {"type": "image_url", "image_url": {"url": PICTURE.url}},
            {"type": "input_image", "image_url": "outside.png"},
            {"type": "image", "source": {"media_type": "image/png", "data": ENCODED}},
            {"inline_data": {"data": base64.urlsafe_b64encode(PNG).decode()}},
            {"type": "image", "image": "attachment://a"},
        ],
    )
    def test_every_format_of_message_carries_one(self, read, part):
        message = {"role": "user", "content": [part, {"type": "text", "text": "What?"}]}
        (case,) = read([ROW | {"input": [message], "attachments": {"a": PICTURE.url}}])
        assert (case.input[0].content, case.input[0].parts) == ("What?", (PICTURE,))

    def test_an_address_is_passed_on_and_not_fetched(self, read, provider):
        address = f"{provider.root}/a.png"
        (case,) = read([ROW | {"pic": {"url": address, "detail": "low"}}], "image=pic")
        assert (case.images, provider.requests) == ((Image(address, "low"),), [])

    @pytest.mark.parametrize(
        ("name", "words"),
        [
            ("../outside.png", "outside the input's folder"),
            ("link.png", "outside the input's folder"),
            ("cases.jsonl", "not a PNG"),
            ("pipe.png", "no file"),
            ("large.png", "20 MB"),
            ("data:image/png;base64,abc", "base64"),
            ("data:audio/wav;base64,abcd", "audio/wav"),
        ],
    )
    def test_only_an_image_under_the_inputs_folder_is_read(self, read, jsonl, name, words):
        Path("set/link.png").symlink_to("../outside.png")
        os.mkfifo("set/pipe.png")
        Path("set/large.png").write_bytes(PNG)
        os.truncate("set/large.png", LARGEST_IMAGE + 1)
        jsonl([ROW | {"pic": name}], "set/cases.jsonl")
        assert words in read("set/cases.jsonl", "image=pic")[0].problem.message

    def test_a_server_reads_no_path_at_all(self, read):
        rows = [ROW | {"pic": "outside.png"}, ROW | {"pic": PICTURE.url}]
        path, content = read(rows, "image=pic", paths=False)
        assert ("no file is read" in path.problem.message, content.images) == (True, (PICTURE,))

    def test_a_hugging_face_column_fills_the_messages_placeholder(self, read):
        pytest.importorskip("pyarrow")
        asked = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Hm?"}]}]
        row = {"prompt": asked, "output": "A cat.", "images": [{"bytes": PNG, "path": "gone.png"}]}
        pandas.DataFrame([row]).to_parquet("cases.parquet")
        (case,) = read("cases.parquet", "image=images")
        assert (case.input, case.images) == ("Hm?", (PICTURE,))


class TestManyOutputs:
    @pytest.mark.parametrize(
        ("row", "fields"),
        [
            ({"outputs": ["A.", "B.", "C."], "models": ["x", "y", "z"], "label": 3}, []),
            ({"outputs": {"x": "A.", "y": "B.", "z": "C."}, "label": "z"}, ["outputs=outputs"]),
            ({"x": "A.", "y": "B.", "z": "C.", "label": "C"}, ["outputs=x+y+z"]),
            (
                {"by": [{"m": m, "t": f"{t}."} for m, t in ("xA", "yB", "zC")], "label": 3.0},
                ["outputs=by.*.t", "models=by.*.m"],
            ),
        ],
    )
    def test_they_come_with_their_models_and_a_label(self, read, row, fields):
        (case,) = read([row := {"input": "Say."} | row], *fields)
        pandas.DataFrame([row]).to_csv("cases.csv", index=False)
        for each in (case, *read("cases.csv", *fields)):
            assert (each.outputs, each.models, each.label) == (("A.", "B.", "C."), (*"xyz",), 3)

    def test_rows_that_share_an_instruction_are_grouped_in_order(self, read):
        rows = [
            {"input": task, "output": model + task, "model": model, "label": mark, "topic": task}
            for model, mark in [("x", 2), ("y", 5), ("z", 1)]
            for task in "BA"
        ]
        first, second, alone, bad = read([*rows, ROW, {}], group=True)
        assert (first.outputs, first.models, first.label) == (("xB", "yB", "zB"), (*"xyz",), 2)
        assert (second.id, second.meta) == (2, {"topic": "A", "rows": [2, 4, 6]})
        assert (alone.problem.kind, bad.problem.kind) == ("unmatched", "input")

    def test_several_files_name_their_rows_and_so_their_outputs(self, read, jsonl):
        jsonl([ROW], "a.jsonl"), jsonl([ROW], "b.jsonl")
        assert [case.source for case in read("a.jsonl b.jsonl")] == ["a.jsonl", "b.jsonl"]
        assert read("a.jsonl b.jsonl", group=True)[0].models == ("a.jsonl", "b.jsonl")
        assert read("a.jsonl")[0].source is None


class TestLabels:
    def pairs(self, *labels):
        return [{"input": "i", "output_1": "a", "output_2": "b", "label": one} for one in labels]

    def test_a_category_is_spelt_as_the_scale_spells_it(self, read):
        rows = [ROW | {"label": label} for label in ("Not attempted", "NONE", "", "wrong")]
        *good, bad = read(rows, scale="correct/none/not_attempted")
        assert [case.label for case in good] == ["not_attempted", "none", None]
        assert "one of correct, none, not_attempted" in bad.problem.message

    def test_comparisons_are_read(self, read):
        cases = read(self.pairs("A>B", "B>A", "[[B>>A]]", "A=B", "A<B"))
        assert [case.label for case in cases] == [1, 2, 2, "tie", 2]

    def test_no_label_survives_from_a_file_that_counts_from_zero(self, read):
        rows = self.pairs(*[1, 2] * 100, 0)
        assert {case.label for case in read(rows)} == {None}
        assert "--map-labels" in read.notices[0]
        mapped = read(rows, map_labels=["0=1,1=2,2=tie"])
        assert [case.label for case in mapped[-3:]] == [2, "tie", 1]
        assert "leaves out" in read(rows, map_labels=["0=1,1=2"])[1].problem.message

    def test_nor_from_a_pipe(self, cli, provider):
        piped = "".join(json.dumps(row) + "\n" for row in self.pairs(1, 2, 0))
        done = cli("run", "-", "-m", "openai/judge", "--base-url", provider.url, stdin=piped)
        assert [row["label"] for row in done.rows] == [None] * 3

    def test_a_zero_that_comes_too_late_to_be_seen_ends_the_run(self, judge):
        with pytest.raises(UsageError, match="labels before it may be off by one"):
            judge(iter(self.pairs(1, 0)))

    def test_raters_in_one_cell_are_told_apart(self, read):
        Path("cases.csv").write_text('input,output,labels\ni,o,"4,5"\ni,o,"[4, 5]"\n')
        assert [[one.value for one in case.labels] for case in read("cases.csv")] == [[4, 5]] * 2

    def test_a_label_that_means_something_else_can_be_left_out(self, read):
        assert "--field label=none" in read(self.pairs("sport"))[0].problem.message
        (case,) = read(self.pairs("sport"), "label=none")
        assert (case.label, case.meta) == (None, {"label": "sport"})
