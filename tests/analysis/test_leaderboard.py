"""Leaderboards, from pairs, ratings and cases with many outputs."""

import csv
import gzip
import itertools
import json
import math
import random

import pytest
from msgspec.structs import replace

import judgeline
from judgeline.analysis.report import collect, contests
from judgeline.analysis.report.build import leaderboards, report
from judgeline.analysis.report.document.report import report_document
from judgeline.config.analysis import ReportOptions
from judgeline.console.terminal import terminal
from judgeline.records import Case, Problem, UsageError, result_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def result(prompt, models, texts=None, **fields):
    texts = texts or ("x",) * len(models)
    case = Case(f"Task {prompt}.", texts, prompt, models=models, meta={"half": prompt % 2})
    return replace(result_of(case, "a/judge", "rules"), **fields)


def all_pairs(strengths, prompts):
    rng = random.Random(0)
    for prompt, (one, other) in itertools.product(
        range(prompts), itertools.combinations(strengths, 2)
    ):
        chance = 1 / (1 + math.exp(strengths[one] - strengths[other]))
        yield result(prompt, (one, other), winner=1 + (rng.random() < chance))


def board(results, **options):
    (found,) = leaderboards(results, ReportOptions(**options))
    return found


def ranks(found):
    return {row["model"]: row["rank_ci"] for row in found.models}


def test_the_command_prints_an_object_for_each_model_best_first(cli):
    results = list(all_pairs({"weak": 0, "twin": 0, "strong": 2}, 100))
    judgeline.save(results, "results.jsonl")

    rows = cli("report", "results.jsonl", "--leaderboard", "--json").rows

    assert [(row["rank"], row["rank_ci"]) for row in rows] == [
        (1, [1, 1]),
        (2, [2, 3]),
        (3, [2, 3]),
    ]
    assert (rows[0]["model"], rows[1]["tied_with"]) == ("strong", [rows[2]["model"]])
    assert all(row["rating_ci"][0] < row["rating"] < row["rating_ci"][1] for row in rows)
    from_python = judgeline.report(results, leaderboard=True)
    assert [row["rating"] for row in from_python] == [row["rating"] for row in rows]


def test_a_report_on_all_pairs_opens_with_the_winner_and_the_leaderboard():
    made = report(all_pairs({f"m{n}": n * 1.5 for n in range(6)}, 60), ReportOptions())

    lines = terminal(report_document(made)).split("\n")

    assert lines[0].startswith("m5 is the best of 6 models")
    assert any(line.startswith("m5 ") for line in lines[8:13])
    assert len(lines) < 70
    assert (len(made.rows), [row["n"] for row in made.overall]) == (15, [900])
    assert "win_rate" not in made.overall[0]


def test_equal_models_are_too_close_to_call():
    made = report(all_pairs(dict.fromkeys("abcd", 0), 50), ReportOptions())

    assert "too close to call" in made.opening[0].text
    assert ranks(made.leaderboards[0]) == {model: [1, 4] for model in "abcd"}


def test_more_pairings_than_there_can_be_rows_still_get_a_leaderboard(monkeypatch):
    monkeypatch.setattr(collect, "MAX_ROWS", 20)
    results = list(all_pairs({f"m{n}": n / 10 for n in range(12)}, 3))

    made = report(results, ReportOptions(min_coverage=1))

    assert [(row["n"], row["pooled"]) for row in made.rows] == [(198, True)]
    assert (len(made.leaderboards[0].models), made.failures) == (12, [])
    assert "share one" in made.notes[0]


def test_pairs_ratings_and_many_outputs_with_the_same_outcomes_give_the_same_ratings(monkeypatch):
    monkeypatch.setattr(contests, "CHUNK", 7)
    rng, models = random.Random(0), ("a", "b", "c", "d")
    scores = [{name: rng.randint(0, 3 + n) for n, name in enumerate(models)} for _ in range(30)]
    rated, many, pairs = [], [], []
    for prompt, given in enumerate(scores):
        rated += [result(prompt, (name,), score=score) for name, score in given.items()]
        many.append(result(prompt, models, output_scores=(*given.values(),), best=(1,)))
        for one, other in itertools.combinations(models, 2):
            winner = "tie" if given[one] == given[other] else 1 + (given[other] > given[one])
            pairs.append(result(prompt, (one, other), winner=winner))

    first, *others = (
        [number for row in board(one).models for number in (row["rating"], *row["rating_ci"])]
        for one in (pairs, rated, many)
    )

    assert others == [pytest.approx(first)] * 2


def test_wildbench_gets_evalicas_strengths(shared):
    folder = shared / "data" / "ranking"
    with gzip.open(folder / "wildbench_scores.csv.gz", "rt") as file:
        results = [
            result(prompt, (model,), score=float(score))
            for prompt, row in enumerate(csv.DictReader(file))
            for model, score in row.items()
            if score and model != "session_id"
        ]
    expected = json.loads((folder / "expected.json").read_text())["wildbench_bt"]

    rows = board(results).models

    strengths = {row["model"]: (row["rating"] - 1000) * math.log(10) / 400 for row in rows}
    assert strengths == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("control", "padded"), [("length", "x" * 300), ("markdown", "# A\n- **b**\n- c")]
)
def test_control_takes_away_what_style_alone_won(control, padded):
    rng, results = random.Random(0), []
    for prompt in range(400):
        styled = rng.random() < 0.8
        texts = ("x" * 15, padded) if styled else (padded, "x" * 15)
        winner = 1 + (rng.random() < (0.85 if styled else 0.15))
        results.append(result(prompt, ("plain", "showy"), texts, winner=winner))

    assert board(results).models[0]["rating_ci"][0] > 1000
    assert ranks(board(results, control=control))["showy"] == [1, 2]
    with pytest.raises(UsageError, match="--no-texts"):
        board([replace(results[0], output_1=None, output_2=None)], control="markdown")


def test_models_that_never_met_are_not_ranked_against_each_other():
    results = [*all_pairs({"a": 0, "b": 2, "c": 4}, 60), *all_pairs({"x": 0, "y": 2}, 60)]

    made = report(results, ReportOptions())

    (found,) = made.leaderboards
    assert [(row["model"], row["island"]) for row in found.models[2:4]] == [("a", 1), ("y", 2)]
    assert (ranks(found)["c"], ranks(found)["y"]) == ([1, 3], [1, 4])
    assert made.opening[0].text.startswith("None of the 5 models can be called the best")
    assert not any("rating" in row for row in made.rows)


@pytest.mark.parametrize(("prompts", "best"), [(2, [1, 3]), (60, [1, 1])])
def test_an_unbeaten_model_is_marked_and_wins_only_on_enough_prompts(prompts, best):
    results = list(all_pairs({"a": 0, "b": 0, "unbeaten": 99}, prompts))

    found = board([*results, result(0, ("a", "b"), winner="tie")])

    assert [row["model"] for row in found.models if row.get("unbounded")] == ["unbeaten"]
    assert ranks(found)["unbeaten"] == best
    assert "not by how many points" in found.warnings[0]


def test_a_model_with_no_scored_comparison_is_named_and_could_have_any_rank():
    failed = result(0, ("a", "lost"), status="error", error=Problem("timeout", ""))

    found = board([*all_pairs({"a": 0, "b": 3}, 60), failed])

    assert ranks(found) == {"b": [1, 2], "a": [2, 3]}
    assert "no rating, for lost" in found.warnings[0]


def test_the_whole_run_comes_before_its_groups_and_judges_are_kept_apart():
    results = list(all_pairs(dict.fromkeys("abc", 0), 10))
    results += [replace(one, judge="other") for one in results]

    found = leaderboards(results, ReportOptions(by="half"))

    assert [(one.judged["judge"], one.judged["group"]) for one in found[:3]] == [
        ("a/judge", {}),
        ("other", {}),
        ("a/judge", {"half": 0}),
    ]


def test_outputs_with_no_authors_get_no_leaderboard_and_a_reason():
    with pytest.raises(UsageError, match="named models"):
        board([result(0, (), ("x", "y"), winner=1)])


def test_a_case_whose_last_model_wrote_nothing_counts_as_not_scored():
    models, silent = ("a", "b", "c", "d"), Problem("refusal", "d wrote no response.")
    results = [result(n, models, output_scores=(1, 0.5, 0.5, 0), best=(1,)) for n in range(9)]
    results.append(result(9, models, ("x", "y", "z"), status="error", error=silent))

    assert "1 of 10 results were not scored" in " ".join(board(results).warnings)


def test_a_pair_whose_winner_was_removed_by_hand_is_no_comparison():
    results = list(all_pairs({"weak": 0, "twin": 0, "strong": 2}, 20))
    edited = replace(results[0], winner=None, preference=1.0)

    assert board([*results, edited]).models == board(results).models
