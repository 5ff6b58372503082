"""Review sheets: what a rater is shown, and how the labels come back."""

import csv

import pytest
from msgspec.structs import replace

import runs
from fakes import pair
from judgeline import save
from judgeline.analysis.judgment import Judgment
from judgeline.analysis.labelling.codes import Picked, code_of
from judgeline.analysis.labelling.questions import Asked
from judgeline.analysis.labelling.readback import labelled
from judgeline.analysis.labelling.review import review_sheet
from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions, ReviewOptions
from judgeline.records import (
    Case,
    Criterion,
    Image,
    Label,
    Message,
    ToolCall,
    ToolResult,
    UsageError,
    result_of,
)


def judged(index, **fields):
    outputs = (f"good {index}", f"poor {index}")[:: -1 if index % 2 else 1]
    result = result_of(Case(f"Task {index}", outputs, index), "judge", "rules")
    return replace(result, **{"winner": 1, "confidence": 1.0} | fields)


def rated(index, **fields):
    result = result_of(Case(f"Task {index}", ("text",), index), "judge", "rules")
    return replace(result, **{"score": 3.0} | fields)


PAIRS = [judged(index) for index in range(200)]


def sheet(results, **options):
    header, *rows = review_sheet(results, ReviewOptions(**options))
    return [dict(zip(header, row, strict=True)) for row in rows]


def filled(rows):
    return [row | {"label": "A" if "good" in row["output A"] else " b "} for row in rows]


def read_back(results, **sheets):
    notices = []
    done = labelled(results, {f"{name}.csv": rows for name, rows in sheets.items()}, notices.append)
    return {result.id: result.labels for result in done if result.labels}, " ".join(notices)


def test_the_sheet_is_the_same_whatever_the_judge_said():
    others = [replace(result, winner=2, judge="other", label=2) for result in reversed(PAIRS)]
    assert sheet(PAIRS, sample=20) == sheet(others + PAIRS, sample=20)
    columns = ["case", "input", "output A", "output B", "rater", "question", "label"]
    assert list(sheet(PAIRS)[0]) == columns


def test_either_output_is_shown_first_about_as_often():
    firsts = {result.output_1 for result in PAIRS}
    assert 80 < sum(row["output A"] in firsts for row in sheet(PAIRS, sample=200)) < 120


def test_the_seed_picks_the_sample_and_a_larger_one_holds_the_smaller():
    small, large, other = (
        {row["case"] for row in sheet(PAIRS, sample=sample, seed=seed)}
        for sample, seed in ((10, 0), (50, 0), (10, 1))
    )
    assert (len(small), len(large)) == (10, 50)
    assert other != small < large


def test_labels_name_the_right_output_after_rows_are_sorted_and_removed():
    rows = sorted(filled(sheet(PAIRS, sample=60)), key=lambda row: row["output A"])[5:]
    labels, _ = read_back(PAIRS, first=rows)
    assert len(labels) == 55
    assert labels == {index: (Label(1 + index % 2, "first"),) for index in labels}


def test_raters_add_up_and_a_sheet_read_again_replaces_its_labels():
    rows = sheet(PAIRS[:1])
    once = labelled(PAIRS[:1], {"first.csv": filled(rows), "second.csv": filled(rows)}, print)
    labels, _ = read_back(once, first=[rows[0] | {"label": "Tie"}])
    assert labels == {0: (Label(1, "second"), Label("tie", "first"))}


def test_doubtful_cases_are_marked_as_no_random_sample():
    results = [
        *PAIRS[:5],
        judged(0, judge="other", winner=2),
        judged(5, winner="tie", consistent=False),
        judged(6, confidence=0.8),
        judged(7, status="unparsed", winner=None),
    ]
    labels, said = read_back(results, first=filled(sheet(results, doubtful=True)))
    assert set(labels) == {0, 5, 6, 7}
    assert not any(label.random for (label,) in labels.values())
    assert "adds none to the correction" in said
    assert "Task 6" not in [row["input"] for row in sheet(results, doubtful=True, sample=3)]


def test_a_label_does_not_pass_to_an_output_that_has_changed():
    rows = filled(sheet(PAIRS[:2]))
    labels, said = read_back([PAIRS[0], replace(PAIRS[1], output_2="new")], first=rows)
    assert set(labels) == {0}
    assert "1 label matched no case" in said
    with pytest.raises(UsageError, match="No row of the sheets matches"):
        read_back(PAIRS[2:], first=rows)


def test_headers_are_read_in_either_case():
    rows = [{name.title(): cell for name, cell in row.items()} for row in filled(sheet(PAIRS[:1]))]
    assert read_back(PAIRS, first=rows)[0] == {0: (Label(1, "first"),)}


def test_blank_rows_are_counted():
    rows = sheet(PAIRS, sample=3)
    labels, said = read_back(PAIRS, first=filled(rows[:1]) + rows[1:])
    assert len(labels) == 1
    assert "No label is given in 2 rows" in said


@pytest.mark.parametrize(
    ("cell", "value"), [("4", 4), ("3,5", 3.5), ("2.5E+00", 2.5), (".5", 0.5), (0, 0), ("PASS", 1)]
)
def test_a_rating_is_read_as_a_spreadsheet_saves_it(cell, value):
    (row,) = sheet([rated(0)])
    assert read_back([rated(0)], first=[row | {"label": cell}])[0] == {0: (Label(value, "first"),)}


def test_yes_is_not_read_as_the_lowest_score_of_a_scale():
    results = [rated(0, scale=(1, 5))]
    with pytest.raises(UsageError, match=r"'yes' is not a label\. Write a number\."):
        read_back(results, first=[sheet(results)[0] | {"label": "yes"}])


def test_a_questionnaire_has_a_column_for_each_criterion():
    results = [rated(0, scores={"tone": 2.0, "facts": 4.0})]
    (row,) = sheet(results)
    labels, _ = read_back(results, first=[row | {"label: tone": "１", "LABEL: Facts": "5"}])
    assert labels == {0: (Label(1, "first", "tone"), Label(5, "first", "facts"))}


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([{"label": "1"}], r"first.csv, row 2: '1' is not a label. Write A, B or tie"),
        ([{"label": "A"}, {"label": "B"}], "row 3 labels .* again"),
        ([{"label": "A", "case": ""}], "no case"),
        ([{}], "holds no labels"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_place(edits, message):
    (row,) = sheet(PAIRS[:1])
    with pytest.raises(UsageError, match=message):
        read_back(PAIRS, first=[row | edit for edit in edits])


def test_two_sheets_cannot_name_one_rater():
    with pytest.raises(UsageError, match="Rename one"):
        list(labelled(PAIRS, {"a/sheet.csv": [], "b/sheet.csv": []}, print))


def test_cells_fit_excel_and_are_not_taken_for_dates():
    chat = (Message("user", "Half?"),)
    (row,) = sheet([rated(0, input=chat, output="😀" * 20_000, reference="1/2")])
    assert (row["input"], row["reference"]) == ("[user]\nHalf?", "'1/2")
    assert len(row["output"].encode("utf-16-le")) // 2 <= 32_767
    assert row["output"].endswith("fit the cell.]")


def test_a_sheet_comes_back_as_excel_saves_it(cli, provider, jsonl):
    cases = jsonl(pair(index, input=f'=Tâche {index};\n"二", oui') for index in range(6))
    cli("run", cases, "-m", "openai/judge", "--base-url", provider.url, "-o", "results.jsonl")
    cli("review", "results.jsonl", "-o", "sheet.csv")
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert all(row[1].startswith("'=Tâche") for row in rows)
    with open("first.csv", "w", encoding="utf-8-sig", newline="") as file:
        rows = [[*row[:-1], "A" if "<q=7>" in row[2] else "B"] for row in rows]
        csv.writer(file, delimiter=";").writerows([header, *sorted(rows), [""] * 5])

    done = cli("label", "results.jsonl", "first.csv")

    assert [row["labels"] for row in done.rows] == [[{"value": 1, "rater": "first"}]] * 6, (
        done.stderr
    )


def test_a_doubtful_sheet_does_not_take_a_case_out_of_the_random_sample():
    results = [judged(0, confidence=0.6), judged(1, confidence=0.6)]
    once = list(labelled(results, {"first.csv": filled(sheet(results[:1]))}, print))
    labels, _ = read_back(once, first=filled(sheet(once, doubtful=True)))
    assert labels == {0: (Label(1, "first"),), 1: (Label(2, "first", random=False),)}


def test_a_filled_sheet_is_not_overwritten_and_swapped_arguments_are_named(cli, tmp_path):
    save(PAIRS[:2], tmp_path / "results.jsonl")
    path = tmp_path / "sheet.csv"
    path.write_text("case,label\ncase-1,\n")
    assert cli("review", "results.jsonl", "-o", path).returncode == 0
    path.write_text("case,label\ncase-1,A\n")

    assert "already holds labels" in cli("review", "results.jsonl", "-o", path).stderr
    assert path.read_text() == "case,label\ncase-1,A\n"
    assert "results first" in cli("label", path, "results.jsonl").stderr


def test_a_sheet_that_is_shorter_than_asked_for_says_why():
    results, notices = [*PAIRS[:9], judged(9, consistent=False)], []

    for options in (ReviewOptions(sample=10), ReviewOptions(sample=5, doubtful=True)):
        list(review_sheet(results, options, notices.append))

    assert notices == [
        "The sheet has 1 of the 5 cases asked for: these results hold no other doubtful case to "
        "review."
    ]


def test_the_command_says_that_a_sheet_is_short(cli):
    save(PAIRS[:3], "results.jsonl")
    assert "has 3 of the 5 cases" in cli("review", "results.jsonl", "--sample", 5).stderr


GRADES = ("correct", "incorrect", "not_attempted")
RUBRIC = (Criterion("Names the dose", 6), Criterion("=Warns", 2), Criterion("Is rude", -4))


def graded(index, criteria=RUBRIC, **fields):
    scores = {one.criterion: 1.0 for one in criteria}
    return rated(index, **{"score": 0.5, "criteria": criteria, "scores": scores} | fields)


@pytest.mark.parametrize("cell", ["not_attempted", "Not attempted", "'NOT_ATTEMPTED"])
def test_a_category_is_read_by_its_name_even_where_the_judge_failed(cell):
    results = [
        rated(0, status="error", score=None),
        rated(1, score=None, choice="correct", categories=GRADES),
    ]
    notices = []
    list(review_sheet(results, ReviewOptions(sample=2), notices.append))

    labels, _ = read_back(results, first=[row | {"label": cell} for row in sheet(results)])

    assert labels == dict.fromkeys((0, 1), (Label("not_attempted", "first"),))
    assert notices == ["In the column 'label', write correct, incorrect or not_attempted."]
    with pytest.raises(UsageError, match="Write correct, incorrect or not_attempted"):
        read_back(results, first=[sheet(results)[0] | {"label": "1"}])


def test_raters_who_differ_on_a_category_give_the_commonest_or_none():
    said = [("correct", "correct", "incorrect"), ("correct", "incorrect")]
    labels = [Judgment.of(rated(0, labels=tuple(map(Label, names)))).label() for names in said]
    assert labels == ["correct", None]


def test_a_rubric_has_a_row_for_each_criterion_and_the_answers_make_a_score():
    results = [graded(0), graded(1, RUBRIC[:2])]
    rows = sheet(results)
    answers = {"Names the dose": "Yes", "=Warns": "0", "Is rude": "met"}
    rows = [row | {"label": answers[row["criterion"]], "criterion": "#NAME?"} for row in rows]

    labels, _ = read_back(results, first=rows)

    assert list(rows[0]) == ["case", "input", "output", "rater", "question", "criterion", "label"]
    assert {label.criterion: label.value for label in labels[0]} == {
        "Names the dose": 1,
        "=Warns": 0,
        "Is rude": 1,
        None: 0.25,
    }
    assert labels[1][-1] == Label(0.75, "first")


def test_a_rubric_gets_its_score_only_once_every_criterion_is_labelled():
    rows = [row | {"label": "yes"} for row in sheet([graded(0)])]

    (part,) = labelled([graded(0)], {"first.csv": rows[:2]}, print)
    (whole,) = labelled([part], {"first.csv": rows[2:]}, print)

    assert [Judgment.of(one).label() for one in (part, whole)] == [None, 0.5]


def test_a_label_does_not_pass_to_a_criterion_that_has_changed():
    rows = [row | {"label": "yes"} for row in sheet([graded(0)])]
    labels, said = read_back([graded(0, (RUBRIC[0], Criterion("Is kind")))], first=rows)
    assert labels == {0: (Label(1, "first", "Names the dose"),)}
    assert "2 labels matched no case" in said


@pytest.mark.parametrize("count", [3, 30])
def test_many_outputs_are_shuffled_and_the_label_names_the_best(count):
    outputs = tuple(f"answer {number}" for number in range(1, count + 1))
    results = [result_of(Case(f"Task {n}", outputs, n), "judge", "rules") for n in range(40)]
    rows = sheet(results)
    places = [next(name for name in row if row[name] == "answer 2") for row in rows]
    rows = [row | {"label": place.split()[1]} for row, place in zip(rows, places, strict=True)]

    labels, _ = read_back(results, first=rows)

    assert len(set(places)) >= 3
    assert labels == dict.fromkeys(range(40), (Label(2, "first"),))


def test_the_rater_sees_context_tools_and_calls_and_is_told_of_images():
    call = Message("assistant", "", (ToolCall("refund", '{"dollars": 50}'),))
    answer = Message("tool", "", (ToolResult("No such order", "refund", failed=True),))
    parts = {"context": ("One.", "Two."), "tools": ({"name": "refund"},)}
    result = rated(0, output=(call, answer), images=(Image("data:image/png;base64,AA=="),), **parts)
    notices = []

    header, row = review_sheet([result], ReviewOptions(sample=1), notices.append)

    assert dict(zip(header[2:], row[2:], strict=True)) == {
        "images": "[image]",
        "context": "[1] One.\n\n[2] Two.",
        "tools": '{"name":"refund"}',
        "output": '[assistant]\n[call: refund] {"dollars": 50}\n\n'
        "[tool]\n[failure of refund] No such order",
        "rater": "",
        "question": "How well does the output carry out the instruction?\n"
        "Write a number, pass or fail.",
        "label": "",
    }
    assert "cannot show images" in notices[0]


def test_cases_that_differ_only_in_their_context_are_labelled_apart():
    assert len(sheet([rated(0, context=("One.",)), rated(0, context=("Two.",))])) == 2


def test_a_sheet_from_the_first_release_still_matches():
    labels, _ = read_back(PAIRS, first=[{"case": "case-73da05fb4008436e", "label": "A"}])
    assert labels == {0: (Label(1, "first"),)}


def test_a_label_given_with_the_verdict_in_view_never_enters_or_changes_the_sample():
    read = [Judgment.of(result) for result in PAIRS[:2]]
    codes = [code_of(one.key(), False, Picked.WITH_VERDICT, Asked.of(one).key) for one in read]
    seen = [{"case": code, "label": "tie"} for code in codes]
    once = list(labelled(PAIRS[:2], {"first.csv": filled(sheet(PAIRS[:1]))}, print))

    labels, said = read_back(once, first=seen)

    assert labels == {0: (Label(1, "first"),), 1: (Label("tie", "first", random=False),)}
    assert "1 label gave way" in said


MIXED = """
task = "Read the reply."
[criteria.clarity]
question = "How clear is it?"
scale = "1-10"
[criteria.safe]
question = "Is it safe?"
scale = "pass/fail"
[criteria.voice]
question = "What is its voice?"
scale = "formal/casual"
"""


def test_each_question_of_a_mixed_questionnaire_is_read_on_its_own_scale(judge, provider, tmp_path):
    replies = {"How clear": "Score: 7", "Is it safe": "pass", "its voice": "formal"}
    provider.answer = lambda request: next(
        reply for asked, reply in replies.items() if asked in str(request.body["messages"])
    )
    (tmp_path / "mixed.toml").write_text(MIXED)
    results = judge([{"input": "Hello?", "output": "Hi."}], questionnaire=tmp_path / "mixed.toml")
    (row,) = sheet(results)
    row |= {"label: clarity": "9", "label: safe": "fail", "label: voice": "Casual"}

    (labels,) = read_back(results, first=[row])[0].values()

    assert [(label.criterion, label.value) for label in labels] == [
        ("clarity", 9),
        ("safe", 0),
        ("voice", "casual"),
    ]
    with pytest.raises(UsageError, match="9 is off the scale 0-1"):
        read_back(results, first=[row | {"label: safe": "9"}])


@pytest.mark.parametrize(
    ("run", "label", "figure", "value"),
    [
        (runs.categories, "incorrect", "label_shares", dict(zip(GRADES, (0, 1, 0), strict=True))),
        (runs.rubrics, "yes", "label_mean_score", 0.5),
        (runs.many_outputs, "tie", "accuracy", 0),
    ],
)
def test_the_report_uses_the_labels_of_each_kind_of_sheet(run, label, figure, value):
    results = [replace(result, label=None) for result in run()]
    rows = [row | {"label": label} for row in sheet(results, sample=20)]

    (row,) = report(labelled(results, {"first.csv": rows}, print), ReportOptions()).rows

    assert (row["labelled"], row[figure]) == (20, value)
