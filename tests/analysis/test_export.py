"""`judgeline export`: training data, and results as a table."""

import csv
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import runs
from fakes import Response, by_marks, completion, error, pair
from judgeline import save
from judgeline.analysis.export import flat
from judgeline.analysis.training import Export
from judgeline.config.curating import ExportOptions
from judgeline.console.sheets import check_suffix, escape, write_csv
from judgeline.records import Label, UsageError, Vote


def exported(results, **options):
    notices = []
    return list(Export(ExportOptions(**options)).rows(results, notices.append)), " ".join(notices)


def test_the_winner_is_chosen_whichever_output_it_is(judge):
    cases = [pair(0, 7, 3), pair(1, 3, 7)]
    results = [replace(result, baseline="old", candidate="new") for result in judge(cases)]
    first, second = exported(results)[0]
    assert (first["chosen"], first["chosen_model"]) == (cases[0]["output_1"], "old")
    assert second == {
        "prompt": "Task 1.", "chosen": cases[1]["output_2"], "rejected": cases[1]["output_1"],
        "margin": 1.0, "consistent": True, "id": "1", "judge": "openai/judge",
        "strategy": "default", "chosen_model": "new", "rejected_model": "old",
    }  # fmt: skip


@pytest.mark.parametrize("strategy", ["rules", "rules+swap"])
def test_a_judge_that_follows_position_exports_nothing(judge, provider, strategy):
    provider.answer = lambda request: "Therefore, Output (a) is better."
    rows, said = exported(judge([pair(index) for index in range(5)], strategy=strategy))
    assert rows == []
    assert "5 inconsistent" in said


def test_whatever_is_left_out_is_counted(judge, provider):
    provider.answer = lambda request: (
        error(400, "Too long.", "context_length_exceeded")
        if "Task 1." in request.prompt
        else by_marks(request)
    )
    results = judge([pair(0), pair(1), pair(2, 5, 5)])
    results += [replace(results[0], winner="tie"), replace(results[0], preference=0.4)]
    rows, said = exported(results, min_margin=0.5)
    assert len(rows) == 1
    assert said == (
        "Exported 1 of 5. Left out: 1 failed, 1 inconsistent, 1 tied, 1 below the margin."
    )


def test_one_order_and_several_judges_are_pointed_out(judge):
    _, said = exported(judge([pair(0)], model=["openai/x", "openai/y"], orders="first"))
    assert "2 were judged in one order" in said
    assert "2 judges and strategies" in said


def test_a_conversation_makes_all_three_fields_conversational(judge):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]
    case = pair(0, input=chat)
    (row,), _ = exported(judge([case]))
    assert row["prompt"] == chat
    assert row["rejected"] == [{"role": "assistant", "content": case["output_2"]}]


def test_results_with_no_texts_are_refused(judge):
    with pytest.raises(UsageError, match="--no-texts"):
        exported(judge([pair(0)], no_texts=True))


def test_the_flat_table_has_a_column_for_a_field_that_comes_late(judge, tmp_path):
    text = '=HYPERLINK("x"), "é"\r\n\u2028<q=1>'
    write_csv(flat(judge([pair(0), pair(1, output_1=text, tags=["a"])])), tmp_path / "flat.csv")
    with open(tmp_path / "flat.csv", encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["winner"], first["consistent"], first["meta.tags"]) == ("1", "true", "")
    assert (second["output_1"], json.loads(second["meta.tags"])) == (f"'{text}", ["a"])


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", " \n=1", "＝1", "-1\n"])
def test_a_formula_becomes_text(cell):
    assert escape(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["", "-3", "-1.5e-7", "a = b"])
def test_other_cells_are_unchanged(cell):
    assert escape(cell) == cell


def test_refused_input_leaves_an_earlier_file_alone(tmp_path):
    def unreadable():
        raise UsageError("Not results.")
        yield

    (path := tmp_path / "flat.csv").write_text("kept")
    with pytest.raises(UsageError, match="Not results"):
        write_csv(flat(unreadable()), path)
    assert path.read_text() == "kept"


def test_a_verdict_that_contradicts_its_label_is_left_out_unless_labels_are_ignored(judge):
    results = judge([pair(0, label=1), pair(1, label=2), pair(2), pair(3, label="tie")])

    rows, said = exported(results)
    every, warned = exported(results, ignore_labels=True)

    assert [row["id"] for row in rows] == ["0", "2"]
    assert "Left out: 2 against their labels." in said
    assert len(every) == 4
    assert "2 contradict their label" in warned


def rating(task, mark, **fields):
    return {"input": f"Task {task}.", "output": f"<q={mark}>", **fields}


@pytest.mark.parametrize(
    ("labels", "kept"),
    [((5, 1), 1), ((2, 4), 0), ((3, 3), 0), ((1, None), 0), ((None, 5), 0), ((3, None), 1)],
)
def test_ratings_make_no_preference_that_their_labels_deny(judge, labels, kept):
    cases = [rating(0, mark, label=label) for mark, label in zip((4, 2), labels, strict=True)]
    assert len(exported(judge(cases, scale="1-5"))[0]) == kept


def test_no_example_has_a_label_below_the_least_score(judge):
    results = judge([rating(0, 5, label=2), rating(1, 5, label=4)], scale="1-5")
    rows, _ = exported(results, format="sft", min_score=4)
    assert [row["prompt"] for row in rows] == ["Task 1."]


def test_labels_on_criteria_count_by_their_points():
    better, worse = (replace(runs.rubrics()[at], input="One task.") for at in (1, 3))
    rude = replace(better, labels=(Label(1, "first", "Is rude"),))
    assert [len(exported([one, worse])[0]) for one in (better, rude)] == [1, 0]


def test_of_outputs_that_share_the_top_the_labelled_one_is_chosen(judge):
    case = {"input": "Task.", "outputs": ["<q=8> a", "<q=8> b", "<q=2> c"], "label": 2}
    (row,), _ = exported(judge([case], strategy="rate"))
    assert (row["chosen"], row["rejected"]) == ("<q=8> b", "<q=2> c")


def test_two_outputs_are_never_exported_both_ways_round(judge, provider):
    provider.answer = lambda request: "Output (a)"
    one = pair(0)
    swapped = one | {"id": 9, "output_1": one["output_2"], "output_2": one["output_1"]}
    rows, said = exported(judge([one, pair(1), swapped], orders="first"))
    assert [row["id"] for row in rows] == ["1"]
    assert "2 judged both ways" in said


def test_the_leader_of_a_tournament_is_not_chosen_over_an_output_that_beat_it():
    result = replace(runs.many_outputs()[0], output_scores=(0.67, 0.5, 0.5, 0.33))
    upset = replace(result, votes=(Vote((1, 4), winner=4), Vote((4, 1), winner=4)))
    assert [len(exported([one])[0]) for one in (result, upset)] == [1, 0]


def test_scores_from_before_and_after_a_change_of_judge_are_not_compared(judge, provider):
    def answer(request):
        body = completion(request, by_marks(request))
        return Response(200, body | {"model": "v2" if "<q=9>" in request.prompt else "v1"})

    provider.answer = answer
    ratings = judge([rating(0, 9), rating(0, 5), rating(0, 3)])
    rows, said = exported([*ratings, *judge([pair(1, 9, 2)], strategy="rate")])

    assert [(row["chosen"], row["rejected"]) for row in rows] == [("<q=5>", "<q=3>")]
    assert "1 scored as the judge changed" in said
    assert "The judge changed: openai/judge was answered by v1" in said


def test_a_pair_in_two_files_is_exported_once(judge, cli, tmp_path):
    save(judge([pair(0), pair(1)]), tmp_path / "a.jsonl")
    save(judge([pair(1), pair(2)]), tmp_path / "b.jsonl")
    assert [row["id"] for row in cli("export", "a.jsonl", "b.jsonl").rows] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [("csv", "a.CSV", "a.xlsx"), ("csv", "a.txt", "a.csv.gz"), ("jsonl", "a.jsonl.gz", "a.csv.gz")],
)
def test_a_name_that_promises_another_format_is_refused(form, good, bad):
    check_suffix(Path(good), form)
    with pytest.raises(UsageError, match="Name it"):
        check_suffix(Path(bad), form)


def many(*marks, **fields):
    outputs = [f"<q={mark}> Answer {place}." for place, mark in enumerate(marks)]
    return {"input": "Task.", "outputs": outputs, "models": [*"wxyz"][: len(marks)], **fields}


def rated(task, *marks):
    return [{"input": task, "output": f"<q={mark}> On {task}", "model": "m"} for mark in marks]


@pytest.mark.parametrize("strategy", ["rules", "rules+all-pairs", "rules+rate"])
def test_of_many_outputs_the_best_is_chosen_and_the_worst_rejected(judge, strategy):
    results = judge([many(5, 9, 2)], strategy=strategy)
    (row,), _ = exported(results)
    assert (row["chosen"], row["chosen_model"]) == ("<q=9> Answer 1.", "x")
    assert row["rejected_score"] == min(results[0].output_scores)
    (example,), _ = exported(results, format="sft")
    assert (example["prompt"], example["completion"]) == ("Task.", row["chosen"])


def test_ratings_that_share_an_instruction_meet_wherever_they_stand(judge):
    rows = [*rated("B.", 5), *rated("A.", 7, 8), *rated("B.", 9, 2), *rated("C.", 6)]
    results = judge([*rows, *rated("D.", 4, 4)])
    found, said = exported(results, min_gap=2)
    assert [(row["chosen"], row["rejected"]) for row in found] == [("<q=9> On B.", "<q=2> On B.")]
    assert "1 below the gap, 1 alone with their instruction, 1 tied" in said
    best, _ = exported(results, format="sft", min_score=5)
    assert [(row["prompt"], row["score"]) for row in best] == [("B.", 9), ("A.", 8), ("C.", 6)]


def test_ratings_by_different_judges_are_not_compared(judge):
    results = judge(rated("A.", 9), model="openai/x") + judge(rated("A.", 2), model="openai/y")
    rows, said = exported(results)
    assert rows == []
    assert "Nothing was exported. A preference needs two ratings that share an instruction" in said


def test_the_gap_of_a_rated_pair_is_in_points(judge):
    rows, _ = exported(judge([pair(0, 3, 8), pair(1, 5, 6)], strategy="rate"), min_gap=3)
    assert [(row["chosen_score"], row["rejected_score"]) for row in rows] == [(8, 3)]


def test_tool_calls_and_tools_are_exported_as_they_can_be_read_again(judge):
    def turn(amount, mark):
        call = {"id": "c", "function": {"name": "refund", "arguments": f'{{"amount":{amount}}}'}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "Paid."},
            {"role": "assistant", "content": f"<q={mark}>"},
        ]

    case = {"input": "Refund.", "output_1": turn(50, 8), "output_2": turn(9000, 1)}
    (result,) = judge([case | {"tools": [{"name": "refund"}]}], field="tools=tools")
    (row,), _ = exported([result])
    assert row["rejected"][0]["tool_calls"][0]["function"]["arguments"] == {"amount": 9000}
    (again,) = judge([row], field="tools=tools")
    assert (again.output_1, again.output_2, again.tools) == (
        result.output_1, result.output_2, result.tools,
    )  # fmt: skip


def test_the_flat_table_carries_categories_rubrics_and_many_outputs(judge, provider):
    results = judge([many(5, 9, 2)])
    provider.answer = lambda request: "yes"
    results += judge(rated("A.", 1), scale="yes/no/unsure")
    results += judge([rated("A.", 1)[0] | {"r": ["Is kind."]}], field="criteria=r")
    header, *lines = flat(results)
    first, second, third = (dict(zip(header, line, strict=True)) for line in lines)
    assert (first["best"], first["models"], second["choice"]) == ("[2]", '["w","x","y"]', "yes")
    assert (json.loads(third["scores.Is kind."]), first["choice"]) == (1, "")


def test_an_empty_export_names_the_threshold_that_would_give_rows(judge):
    results = judge([*rated("A.", 4, 4), *rated("B.", 5, 5), *rated("C.", 5, 6)])
    assert "Nothing was exported. Lower --min-gap." in exported(results, min_gap=2)[1]


def test_a_result_whose_verdict_was_removed_by_hand_is_left_out(judge):
    (of_two,), of_four = judge([pair(0)]), runs.many_outputs()[0]

    rows, said = exported([replace(of_two, winner=None), replace(of_four, output_scores=())])

    assert rows == []
    assert "2 without a score" in said
