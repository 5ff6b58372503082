"""A label belongs to a question, a case and a rater, and a random sample stays one."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
from judgeline.analysis.labelling.readback import labelled
from judgeline.analysis.labelling.review import review_sheet
from judgeline.analysis.labelling.skipping import unbiased_length
from judgeline.config.analysis import ReviewOptions
from judgeline.records import Label, UsageError
from runs import case, judged

CASES = [{"id": id, "input": f"Task {id}", "output": f"<q=3> Answer {id}"} for id in range(4)]
KIND = {"scale": "1-5", "rubric": "Is it kind?"}
OTHER_QUESTIONS = [
    KIND | {"rubric": "Is it brief?"},
    KIND | {"scale": "1-10"},
    {"scale": "1-5"},
    {"scale": "warm/cold"},
]
SAME_QUESTION = [KIND | {"model": "openai/other"}, KIND | {"strategy": "plain", "samples": 2}]
RATED = [judged(case(id, f"Answer {id}"), score=3, scale=(1, 5)) for id in range(100)]
RELEASE = Path(__file__).parents[2] / "fixtures/releases/dad5bc3"


def sheet(results, *labels, rater="", **options):
    """The first rows get `labels`, and the rest stay blank."""
    header, *rows = review_sheet(results, ReviewOptions(**options))
    rows = [dict(zip(header, row, strict=True)) | {"rater": rater} for row in rows]
    for row, label in zip(rows, labels, strict=False):
        row["label"] = label
    return rows


def read(results, notice=print, **sheets):
    return list(labelled(results, {f"{name}.csv": rows for name, rows in sheets.items()}, notice))


def labels(results):
    return sorted((one.rater, one.value) for result in results for one in result.labels)


def write(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


class TestQuestions:
    @pytest.mark.parametrize("options", SAME_QUESTION)
    def test_another_judge_of_the_same_question_shares_sheets_and_labels(self, judge, options):
        first, second = judge(CASES, **KIND), judge(CASES, **options)
        judgeline.save(read(first, ann=sheet(first, *"2222")), "labelled.jsonl")

        assert sheet(first) == sheet(second)
        assert [one.labels for one in judge("labelled.jsonl", **options)] == [
            (Label(2, "ann"),)
        ] * 4

    @pytest.mark.parametrize("options", OTHER_QUESTIONS)
    def test_another_question_shares_neither(self, judge, options, caplog):
        first, second = judge(CASES, **KIND), judge(CASES, **options)
        rows = sheet(first, *"2222")
        judgeline.save(read(first, ann=rows), "labelled.jsonl")

        with pytest.raises(UsageError, match=r"ann\.csv is about these cases, but answers another"):
            read(second, ann=rows)
        again = judge("labelled.jsonl", **options)
        assert [(one.lengths, one.labels) for one in again] == [(one.lengths, ()) for one in first]
        assert "answer another question" in caplog.text

    def test_a_case_that_fails_takes_no_labels_of_another_question(self, judge):
        first = judge(CASES, **KIND)
        judgeline.save(read(first, ann=sheet(first, *"2222")), "labelled.jsonl")
        again = judge("labelled.jsonl", scale="1-10", offline=True)
        assert [(one.status, one.labels) for one in again] == [("error", ())] * 4

    def test_labels_from_the_input_stay_under_any_question(self, judge):
        judgeline.save(judge([CASES[0] | {"labels": [4]}], **KIND), "results.jsonl")
        (again,) = judge("results.jsonl", scale="1-5")
        assert again.labels == (Label(4, "1", from_input=True),)

    def test_results_on_two_questions_get_a_row_and_a_label_for_each(self, judge):
        results = judge(CASES, scale="1-5", rubric=["Is it kind?", "Is it brief?"])
        rows = [row | {"label": 1 + ("kind" in row["question"])} for row in sheet(results)]

        done = read(results, ann=rows)

        given = {(one.question.rubric, one.labels[0].value) for one in done}
        assert given == {("Is it kind?", 2), ("Is it brief?", 1)}
        unkeyed = [row | {"case": row["case"][:21], "label": 1} for row in rows]
        with pytest.raises(UsageError, match="does not say which question"):
            read(results, ann=unkeyed)

    def test_tune_does_not_mix_the_labels_of_two_questions(self, judge, cli):
        results = judge(CASES, scale="1-5", rubric=["Is it kind?", "Is it brief?"])
        judgeline.save(read(results, ann=sheet(results, *"12121212")), "labelled.jsonl")
        done = cli("tune", "labelled.jsonl", "-m", "openai/judge", "--offline", "-o", "t.toml")
        assert "labelled on two questions" in done.stderr

    def test_merged_files_keep_the_labels_of_other_questions_and_criteria_apart(self, judge, cli):
        def by(criterion):
            cases = [one | {"criteria": [criterion]} for one in CASES]
            return judge(cases, field={"criteria": "criteria"})

        kind, brief = by("Is kind"), by("Is brief")
        judgeline.save(read(kind, ann=sheet(kind, *["yes"] * 4)), "kind.jsonl")
        judgeline.save(brief, "brief.jsonl")

        rows = cli("export", "kind.jsonl", "brief.jsonl", "--format", "csv").stdout.splitlines()

        read_back = [
            (row["labels.ann"], "brief" in row["criteria"]) for row in csv.DictReader(rows)
        ]
        assert sorted(read_back) == [("", True)] * 4 + [("1.0", False)] * 4
        with pytest.raises(UsageError, match="another question"):
            read(brief, ann=sheet(kind, "yes"))

    def test_a_rubric_that_changed_keeps_only_the_answers_on_its_old_criteria(self, judge, jsonl):
        fields = {"criteria": "criteria"}
        results = judge([CASES[0] | {"criteria": ["Is kind", "Is brief"]}], field=fields)
        judgeline.save(read(results, ann=sheet(results, "yes", "no")), "labelled.jsonl")
        row = json.loads(Path("labelled.jsonl").read_bytes())

        (again,) = judge(jsonl([row | {"criteria": ["Is kind", "Is true"]}]), field=fields)

        assert again.labels == (Label(1, "ann", "Is kind"),)

    def test_results_of_an_earlier_release_are_told_apart_by_their_setup(self, cli):
        shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
        stored = judgeline.load("ratings/results.jsonl")
        cli("run", "--sweep", "ratings", "--offline", "-o", "today.jsonl")
        rows = sheet(stored, "2")

        assert ("ann", 2) in labels(read(judgeline.load("today.jsonl"), ann=rows))
        with pytest.raises(UsageError, match="another question"):
            read([replace(one, setup="0123abcd") for one in stored], ann=rows)

    def test_a_sheet_has_the_wording_rubric_and_anchors(self, judge):
        Path("questions.toml").write_text(
            'task = "Read as a customer."\n[criteria.tone]\nquestion = "How warm is it?"\n'
            'scale = "1-5"\nanchors = { 1 = "cold", 5 = "glowing" }\n'
        )
        results = judge(CASES[:1], questionnaire=Path("questions.toml"), rubric="Ignore typos.")

        (row,) = sheet(results)

        assert row["question"] == "Task:\nRead as a customer.\n\nRubric:\nIgnore typos."
        assert row["question: tone"] == (
            "How warm is it?\n- 1: cold\n- 5: glowing\n"
            "Write a number from 1 (lowest) to 5 (highest)."
        )

    def test_a_file_that_lost_the_wording_says_so_and_still_fits_the_sheet(self, judge):
        whole = judge(CASES, **KIND)
        cut = [replace(one, question=one.question.abridged()) for one in whole]
        assert "lost the wording" in sheet(cut)[0]["question"]
        assert labels(read(cut, ann=sheet(whole, "2"))) == [("ann", 2)]


class TestRaters:
    def test_the_name_in_a_sheet_goes_before_the_files_and_the_later_sheet_wins(self):
        first, second = sheet(RATED, "1", "2", rater="Ann"), sheet(RATED, "1", "5")
        second[1]["rater"] = "ann"
        assert labels(read(RATED, one=first, two=second)) == [("Ann", 1), ("Ann", 5)]

    def test_one_file_may_hold_several_raters(self):
        rows = sheet(RATED, "1", rater="ann") + sheet(RATED, "2", rater="bo")
        assert labels(read(RATED, all=rows)) == [("ann", 1), ("bo", 2)]
        with pytest.raises(UsageError, match="row 202 has no rater"):
            read(RATED, all=rows + sheet(RATED, "3"))

    @pytest.mark.parametrize("names", [("ann", "ann (1)"), ("ann (2)", "Ann(1)")])
    def test_a_second_download_without_a_name_is_no_second_rater(self, names):
        first, second = ({name: sheet(RATED, "1")} for name in names)
        with pytest.raises(UsageError, match="may be another download"):
            read(RATED, **first, **second)
        with pytest.raises(UsageError, match="may be another download"):
            read(read(RATED, **first), **second)
        named = {names[1]: sheet(RATED, "2", rater="bo")}
        assert labels(read(RATED, **first, **named)) == [(names[0], 1), ("bo", 2)]

    def test_one_command_for_each_rater_adds_up(self, cli):
        judgeline.save(RATED, "results.jsonl")
        for name, given in (("ann", "12"), ("bo", "3"), ("ann", "4")):
            path = write(f"{name}.csv", sheet(RATED, *given))
            done = cli("label", "results.jsonl", path, "-o", "labelled.jsonl")

        assert labels(judgeline.load("labelled.jsonl")) == [("ann", 4), ("bo", 3)]
        assert "Removed 1 label " in done.stderr

    def test_it_says_when_one_answer_replaces_another(self):
        first, notices = read(RATED, review=sheet(RATED, *"12")), []
        second = read(first, notices.append, review=sheet(RATED, *"15"))
        list(labelled(second, {"bo.csv": sheet(RATED, "3")}, notices.append, replaced=first))

        assert "1 of them replaced another answer that review gave before." in notices
        assert "disagreed on 1 label," in notices[-1]

    def test_an_older_output_does_not_replace_the_inputs_labels(self):
        results = [replace(RATED[0], labels=(Label(4, "1", from_input=True),))]
        older = [replace(RATED[0], labels=(Label(2, "1"),))]

        (done,) = labelled(results, {"ann.csv": sheet(results, "3")}, print, replaced=older)

        assert done.labels == (*results[0].labels, Label(3, "ann"))

    @pytest.mark.parametrize(
        ("cases", "options"), [(CASES, OTHER_QUESTIONS[0]), (CASES[:3], KIND), (CASES[1:], KIND)]
    )
    def test_an_output_is_refused_if_labels_in_it_would_be_lost(self, judge, cli, cases, options):
        def label(rater, results):
            judgeline.save(results, "results.jsonl")
            path = write(f"{rater}.csv", sheet(results, *"2222"))
            return cli("label", "results.jsonl", path, "-o", "labelled.jsonl")

        label("ann", judge(CASES, **KIND))
        before = Path("labelled.jsonl").read_bytes()
        done = label("bo", judge(cases, **options))

        assert (done.returncode, Path("labelled.jsonl").read_bytes()) == (2, before)
        assert "Give -o another name" in " ".join(done.stderr.split())
        assert label("bo", judge(CASES, **KIND)).returncode == 0
        assert labels(judgeline.load("labelled.jsonl")) == [("ann", 2)] * 4 + [("bo", 2)] * 4

    @pytest.mark.parametrize(
        ("paths", "results", "output"),
        [
            (["a b.jsonl"], "'a b.jsonl'", "'a b-labelled.jsonl'"),
            (["run-labelled.jsonl"], "run-labelled.jsonl", "run-labelled-2.jsonl"),
            (["{here}/run.out"], "run.out", "run-labelled.jsonl"),
            (["a.jsonl", "b.jsonl"], "results.jsonl", "results-labelled.jsonl"),
        ],
    )
    def test_the_pages_command_names_its_own_files(self, cli, paths, results, output):
        paths = [path.format(here=Path.cwd()) for path in paths]
        for path in paths:
            judgeline.save(RATED[:3], path)
        cli("report", *paths, "--html", "page.html")
        wanted = f'"labelFiles":{{"results":"{results}","output":"{output}"}}'
        assert wanted in Path("page.html").read_text("utf-8")

    def test_an_erased_label_goes_even_if_it_was_the_last(self):
        done = read(RATED, ann=sheet(RATED, "1"), bo=sheet(RATED, "2"))
        assert labels(read(done, ann=sheet(RATED))) == [("bo", 2)]

    def test_a_sheet_that_was_never_filled_in_removes_nothing(self, cli):
        judgeline.save(RATED, "results.jsonl")
        command = ("label", "results.jsonl", "ann.csv", "-o", "labelled.jsonl")
        write("ann.csv", sheet(RATED, *"123", sample=3))
        cli(*command)
        write("ann.csv", sheet(RATED, sample=40))

        done = cli(*command)

        assert (done.returncode, "would remove the 3" in done.stderr) == (2, True)
        assert labels(judgeline.load("labelled.jsonl")) == [("ann", 1), ("ann", 2), ("ann", 3)]

    @pytest.mark.parametrize("relabels", [True, False])
    def test_the_blanks_of_a_larger_sample_remove_nothing(self, relabels):
        small = sheet(RATED, *"1" * 20, sample=20)
        large, codes = sheet(RATED, sample=40), {row["case"] for row in small}
        for row in large[:25]:
            row["label"] = "1" if relabels or row["case"] not in codes else ""

        done = RATED
        for rows in (small, large, large, small, large):
            done = read(done, ann=rows)

        assert len(labels(done)) == len(codes | {row["case"] for row in large[:25]})
        assert all(label.random for one in done for label in one.labels)
        struck_out = [row | {"label": row["label"] or "-"} for row in large]
        assert len(labels(read(done, ann=struck_out))) == sum(bool(row["label"]) for row in large)


class TestSkipping:
    @pytest.mark.parametrize(
        ("marks", "length"),
        [("xxx--", 3), ("x-xx", 1), ("-x", 0), ("x-" + "x" * 15, 17), ("x--" + "x" * 15, 1)],
    )
    def test_a_sample_ends_where_skips_could_bias_it(self, marks, length):
        assert unbiased_length(mark == "x" for mark in marks) == length

    def test_rows_picked_by_hand_are_no_sample(self):
        done = read(RATED, ann=sheet(RATED, *["", "", "", "1"] * 10))
        assert [label.random for one in done for label in one.labels] == [False] * 10

    def test_raters_may_share_a_sheet(self):
        halves = {"ann": sheet(RATED, *["1", ""] * 5), "bo": sheet(RATED, *["", "2"] * 5)}
        assert [label.random for one in read(RATED, **halves) for label in one.labels] == [
            True
        ] * 10

    def test_a_label_that_is_erased_leaves_a_gap_too(self):
        done = read(read(RATED, ann=sheet(RATED, *"123")), ann=sheet(RATED, "1", "", "3"))
        assert {one.value: one.random for each in done for one in each.labels} == {
            1: True,
            3: False,
        }
