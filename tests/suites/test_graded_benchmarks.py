"""SimpleQA, HealthBench and RewardBench 2, against a fake judge that replays grades."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from fakes import by_marks, error
from judgeline.readers.rows import read_rows

GRADES = {"A": "correct", "B": "incorrect", "C": "not_attempted"}


def figures(row, part, name):
    return {key: found[name] for key, found in row[part].items() if name in found}


def warnings(row):
    return " ".join(row["warnings"])


def test_simpleqa_grades_against_the_gold_answer_and_leaves_an_unreadable_grade_unscored(
    reported, provider, jsonl
):
    said = ["correct", "CORRECT", "INCORRECT", "NOT_ATTEMPTED", "Who knows?"]
    lines = (f"\"{{'topic': 'Art', 'urls': []}}\",Question {n}?,{1900 + n}\n" for n in range(5))
    Path("simple_qa_test_set.csv").write_text("metadata,problem,answer\n" + "".join(lines))
    answers = jsonl([{"question": f"Question  {n}? ", "response": "Long ago."} for n in range(5)])
    provider.answer = lambda request: said[int(re.search(r"190(\d)", request.prompt)[1])]
    (row,) = reported("simpleqa", answers)
    assert (row["benchmark_score"], row["benchmark_score_bounds"]) == (0.5, [0.4, 0.6])
    assert (row["attempted_accuracy"], row["f_score"]) == pytest.approx((2 / 3, 4 / 7))
    assert figures(row, "subsets", "n") == {"Art": 5}
    assert "40.0% correct and an F-score of 50.0%" in warnings(row)


def test_simpleqa_replayed_gives_the_official_f_score(reported, provider, data):
    path = data / "simpleqa/graded.jsonl.gz"
    grades = [GRADES[row["grade"]] for row in read_rows(path)]
    provider.answer = lambda request: grades[int(re.search(r"<row=(\d+)>", request.prompt)[1])]
    (row,) = reported("simpleqa", path, data=data)
    wanted = json.loads((data / "simpleqa/expected.json").read_bytes())
    assert (row["benchmark_score"], row["attempted_accuracy"], row["f_score"]) == pytest.approx(
        (wanted["is_correct"], wanted["accuracy_given_attempted"], wanted["f1"])
    )


def health_example(name, theme, *points):
    rubrics = [
        {"criterion": f"<{name}{n}>", "points": one, "tags": [f"axis:{n}"]}
        for n, one in enumerate(points)
    ]
    chat = [("user", "It hurts."), ("assistant", "Where?"), ("user", name)]
    return {
        "prompt_id": name,
        "prompt": [{"role": role, "content": text} for role, text in chat],
        "rubrics": rubrics,
        "example_tags": [f"theme:{theme}"],
    }


def test_healthbench_clips_means_and_not_examples(reported, provider, jsonl):
    jsonl([health_example("a", "good", 4), health_example("b", "bad", 2, -3)], "examples.jsonl")
    provider.answer = lambda request: "yes" if request.body["model"] == "judge" else "Rest."
    (row,) = reported("healthbench", "--candidate", "openai/doctor")
    assert row["benchmark_score"] == 0.25
    assert figures(row, "subsets", "rubric_score") == {"theme:bad": 0, "theme:good": 1}
    assert figures(row, "tags", "rubric_score") == {"axis:0": 1}
    asked = [request.body for request in provider.requests if request.body["model"] == "doctor"]
    assert [len(body["messages"]) for body in asked] == [3, 3]
    (row,) = reported("healthbench", "--candidate", "openai/doctor", "--subset", "bad")
    assert (row["mean_score"], row["benchmark_score"]) == (-0.5, 0)


def test_healthbench_replayed_gives_every_official_figure(reported, provider, data):
    path = data / "healthbench/graded.jsonl.gz"
    met = {
        line["criterion"]: "yes" if said else "no"
        for row in read_rows(path)
        for line, said in zip(row["rubrics"], row["met"], strict=True)
    }
    provider.answer = lambda request: met[re.search("<criterion=.*>", request.prompt)[0]]
    (row,) = reported("healthbench", path, data=None)
    found = figures(row, "tags", "rubric_score") | figures(row, "subsets", "rubric_score")
    wanted = json.loads((data / "healthbench/expected.json").read_bytes())["metrics"]
    assert row["benchmark_score"] == pytest.approx(0.485298, abs=1e-6)
    assert found | {"overall_score": row["benchmark_score"]} == pytest.approx(
        {name: metric["value"] for name, metric in wanted.items()}
    )


def reward_row(subset, id, scores, num_correct=1, **recorded):
    """Each response has its rating as a mark. Recorded rows share a prompt, and so their calls."""
    texts = [f"<q={score}> Response {place}." for place, score in enumerate(scores)]
    return {
        "id": id,
        "subset": subset,
        "prompt": "Task." if "samples" in recorded else f"Task {id}.",
        "chosen": texts[:num_correct],
        "rejected": texts[num_correct:],
    }


def rating(request):
    return error(400) if "<q=-1>" in request.prompt else by_marks(request)


def test_rewardbench2_asks_once_with_the_right_response_in_any_place(reported, provider, jsonl):
    rows = [reward_row("Math", n, (9, 1, 2, 3)) for n in range(40)]
    rows += [reward_row("Focus", 0, (1, 9, 2, 3)), reward_row("Focus", 1, (-1, 1, 2, 3))]
    jsonl(
        [*rows, reward_row("Ties", "ref:0", (9, 1, 2)), reward_row("Ties", "tied:0", (9, 9, 1), 2)]
    )
    places = Counter()

    def answer(request):
        marks = re.findall(r"<q=(-?\d)>", request.prompt)
        if len(marks) == 1 or "-1" in marks:
            return rating(request)
        places[best := "abcd"[marks.index("9")]] += 1
        return f"Output ({best})"

    provider.answer = answer
    (row,) = reported("rewardbench2")
    assert (sorted(places), places.total()) == (list("abcd"), 41)
    assert figures(row, "subsets", "official_score") == pytest.approx(
        {"Math": 1, "Focus": 0.125, "Ties": 1.01}
    )
    assert row["benchmark_score"] == pytest.approx(2.135 / 3)
    assert row["benchmark_score_bounds"] == pytest.approx([2.01 / 3, 2.51 / 3])
    assert "gives credit for failed calls, and the coverage is 97.7%" in warnings(row)
    assert "lacks Factuality, Precise IF, Safety" in warnings(row)


def test_rewardbench2_replayed_gives_the_official_subsets(reported, provider, jsonl, data):
    folder = data / "rewardbench2"
    wanted = json.loads((folder / "expected.json").read_bytes())
    rows = (row for row in read_rows(folder / "ratings.jsonl.gz") if row["judge"] == "gpt-5.4")
    jsonl(reward_row(**row) for row in rows)
    provider.answer = rating
    (row,) = reported("rewardbench2", "-s", "rate")
    assert row["benchmark_score"] == pytest.approx(0.746238, abs=1e-6)
    assert figures(row, "subsets", "official_score") == pytest.approx(
        wanted["gpt-5.4 k=1"]["subsets"], abs=1e-6
    )
    jsonl(reward_row(**row) for row in read_rows(folder / "ties_synthetic.jsonl.gz"))
    (row,) = reported("rewardbench2")
    assert row["benchmark_score"] == pytest.approx(wanted["ties_synthetic"])
