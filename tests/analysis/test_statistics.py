"""The arithmetic, against other implementations, published figures and simulations."""

import csv
import json
import math
import random
import re
import runpy
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from judgeline.analysis.report.build import report
from judgeline.analysis.report.document.report import report_document
from judgeline.config.analysis import ReportOptions
from judgeline.console.terminal import terminal
from judgeline.records import Case, Label, Problem, Vote, cluster_of, result_of
from judgeline.suites.benchmarks import suites
from judgeline.suites.benchmarks.alpaca_eval import Anchors

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))
judged, rated = SIMULATION["judged"], SIMULATION["rated"]
row_of = partial(SIMULATION["reported"], random_labels=True)
WINNERS = {0: 1, 0.5: "tie", 1: 2}
FAILED = {"status": "error", "error": Problem("missing", "No response."), "score": None}


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def sheet(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def text_of(made):
    return terminal(report_document(made))


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize("won", [0, 7, 20])
def test_independent_wins_get_wilsons_interval(won):
    row = row_of(judged(task, 0, [1 + (task < won)] * 2) for task in range(20))

    assert row["win_rate_ci"] == pytest.approx(
        stats.binomtest(won, 20).proportion_ci(method="wilson")
    )


def test_independent_scores_get_students_interval():
    scores = random.Random(0).choices(range(1, 11), k=15)

    row = row_of(rated(task, 0, [score]) for task, score in enumerate(scores))

    assert row["mean_score_ci"] == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


def test_a_run_of_ties_still_has_an_interval():
    low, high = row_of(judged(task, 0, (1, 2)) for task in range(20))["win_rate_ci"]

    assert low < 0.45 < 0.55 < high


def test_kappa_equals_scikit_learns():
    rng = random.Random(0)
    labels = rng.choices([1, 2, "tie"], [5, 3, 1], k=300)
    winners = [rng.choice([label, label, 1, 2, "tie"]) for label in labels]

    row = row_of(judged(task, 0, [winners[task]] * 2, label=labels[task]) for task in range(300))

    assert row["kappa"] == pytest.approx(
        cohen_kappa_score([*map(str, labels)], [*map(str, winners)])
    )


def test_the_corrected_win_rate_agrees_with_ppi_python():
    """The figures are ppi-python 0.2.3's on these draws. Its interval is normal, not Student's."""
    rng, results = random.Random(7), []
    for task in range(1000):
        truth = float(rng.random() < 0.4)
        winner = WINNERS[rng.choices((truth, 0.5, 1.0), (7, 1, 2))[0]]
        results.append(judged(task, 0, [winner] * 2, label=WINNERS[truth] if task < 200 else None))

    row = row_of(results)

    assert row["corrected_win_rate"] == pytest.approx(0.4229793325481225)
    assert row["corrected_win_rate_ci"] == pytest.approx([0.36773987, 0.47821880], abs=0.0005)
    widths = [high - low for low, high in (row["label_win_rate_ci"], row["corrected_win_rate_ci"])]
    assert row["labels_saved"] == pytest.approx(200 * (widths[0] / widths[1]) ** 2 - 200, abs=15)


def test_the_corrected_mean_score_agrees_with_ppi_python():
    rng, results = random.Random(7), []
    for task in range(1000):
        truth = rng.randint(1, 5)
        score = min(truth + rng.choice((0, 0, 1, 2)), 5)
        results.append(rated(task, 0, [score], label=truth if task < 200 else None))

    row = row_of(results)

    assert row["corrected_mean_score"] == pytest.approx(2.9650192468049275)
    assert row["corrected_mean_score_ci"] == pytest.approx([2.84038044, 3.08965806], abs=0.0012)


def test_a_few_labels_that_all_match_do_not_make_the_judge_exact():
    winners = [1 + task % 2 for task in range(3000)]
    labels = winners[:20] + [None] * 2980

    row = row_of(judged(task, 0, [winners[task]] * 2, label=labels[task]) for task in range(3000))

    assert row["corrected_win_rate_ci"][0] < 0.4


def test_alpha_among_jurors_of_pairs_is_nominal():
    """Observed disagreement is 5 in 12. Of all 132 ordered pairs of votes, 82 disagree."""
    juries = [(1, 1, 1), (1, 1, 2), (2, 2, 2), (1, 2, "tie")]
    results = [
        replace(
            judged(task, 0, (1, 1), labels=tuple(map(Label, jury))),
            votes=(Vote((1, 2), winner=1, members=tuple(Vote((1, 2), "", w) for w in jury)),),
        )
        for task, jury in enumerate(juries)
    ]

    row = row_of(results)

    assert row["alpha"] == row["rater_alpha"] == pytest.approx(1 - (5 / 12) / (82 / 132))
    assert row["unanimous"] == 0.5


def test_length_control_removes_what_length_alone_won():
    rng, results = random.Random(0), []
    for task in range(2000):
        gap = round(rng.gauss(60, 100))
        winner = 1 + (rng.random() < SIMULATION["sigmoid"](gap / 80))
        results.append(judged(task, 0, [winner] * 2, (500, 500 + gap)))

    row = row_of(results)

    assert row["win_rate_ci"][0] > 0.6
    assert row["lc_win_rate_ci"][0] < 0.5 < row["lc_win_rate_ci"][1]


def test_bradley_terry_recovers_the_odds_and_ranks_models_that_never_met():
    def results(*edges):
        return [
            judged(task, 0, [1 + (task < 150)] * 2, models=models)
            for models in edges
            for task in range(200)
        ]

    made = report(results(("a", "b"), ("b", "c")), ReportOptions())

    step = 400 * 0.4771213  # Odds of 3 to 1.
    ratings = [made.rows[0]["baseline_rating"], *(row["rating"] for row in made.rows)]
    assert ratings == pytest.approx([1000 - step, 1000, 1000 + step], abs=0.1)
    assert re.search(r" c 1 1 1,191 .* b 2 2 1,000 .* a 3 3 809 ", flat(text_of(made)))
    apart = report(results(("a", "b"), ("c", "d")), ReportOptions())
    assert "rating" not in apart.rows[0]
    assert "2 islands" in apart.leaderboards[0].warnings[0]


def test_pass_at_k_is_the_unbiased_estimate_and_bounds_samples_that_never_ran():
    passes = [[1, 0, 0, 0, 0, 0], [0] * 6]
    results = [
        rated(task, index, [score], suite="tests")
        for task, scores in enumerate(passes)
        for index, score in enumerate(scores)
    ]

    row = row_of(results)

    assert (row["tasks"], row["pass@1"], row["pass@5"]) == pytest.approx((2, 1 / 12, 5 / 12))
    assert "pass@10" not in row
    assert row_of([*results[:-1], replace(results[-1], **FAILED)])[
        "pass@5_bounds"
    ] == pytest.approx([5 / 12, 5 / 6])


def test_equal_programs_are_separate_samples_of_their_task():
    row = row_of(rated(0, 0, [score], suite="tests") for score in (1, 1, 1, 0))

    assert row["pass@1"] == 0.75


def test_labels_on_cases_that_the_judge_failed_feed_the_correction():
    def results():
        for task in range(400):
            result = judged(task, 0, [1, 1], label=1 + task % 2 if task < 100 else None)
            yield replace(result, winner=None, **FAILED) if task % 2 else result

    row = row_of(results())

    assert (row["corrected_win_rate"], row["labels_used"]) == (0.5, 100)


def test_equal_ratings_have_an_interval_and_it_stays_on_the_scale():
    labels = [5] * 12 + [None] * 18
    row = row_of(rated(task, 0, [5], (1, 5), label=labels[task]) for task in range(30))

    for name in ("mean_score", "corrected_mean_score", "label_mean_score"):
        assert 1 < row[f"{name}_ci"][0] < 4.9 < row[f"{name}_ci"][1] == 5
    assert row["mean_error_ci"][0] == 0 < row["mean_error_ci"][1]


def test_labels_on_another_scale_give_only_rank_correlations():
    scores = [1 + task % 5 for task in range(60)]
    labels = [2 * score for score in scores[:40]] + [None] * 20

    row = row_of(rated(task, 0, [scores[task]], (1, 5), label=labels[task]) for task in range(60))

    assert not {"corrected_mean_score", "mean_error"} & set(row)
    assert row["kendall_tau"] == pytest.approx(1)
    assert "24 labels lie outside the judge's scale, 1-5" in row["warnings"][0]


@pytest.mark.parametrize(
    ("world", "figure"),
    [
        ("30 pairs, 85% won", "win_rate"),
        ("biased judge, 600 pairs, a fifth labelled", "corrected_win_rate"),
        ("2 judges, 100 instructions, 3 pairs each", "difference"),
    ],
)
def test_intervals_hold_the_truth_about_95_times_in_100(world, figure):
    assert 0.9 <= SIMULATION["coverage"](world, 80)[figure] < 1


def test_the_story_study_has_its_alpha_tau_and_welch(shared):
    folder = shared / "data" / "likert"
    stories, answers, expected = (
        json.loads((folder / f"{name}.json").read_text("utf-8"))
        for name in ("human_eval_result", "davinci-temp-1-top_p-0.9", "expected")
    )
    fields = {"grammaticality": "grammar", "relevance": "relevant"}
    places = {"grammaticality": 0, "relevance": 3}
    results = []
    for line in sheet(folder / "story_alignment.csv"):
        story, votes = stories[line["story_id"]], []
        for name, place in places.items():
            replies = answers[line["group"]][place][int(line["position"])]
            found = (re.search(r"\d(\.\d+)?", re.sub("1-5|out of 5|/5", "", r)) for r in replies)
            members = tuple(Vote((1,), score=float(one[0])) for one in found if one)
            score = sum(member.score for member in members) / len(members)
            votes.append(Vote((1,), score=score, criterion=name, members=members))
        labels = tuple(Label(one, "", name) for name in fields for one in story[fields[name]])
        meta = {"author": "human_written" if story["human_written"] else "gpt2"}
        case = Case(story["prompt"], (story["story"],), line["story_id"], labels=labels, meta=meta)
        result = result_of(case, "davinci", "plain")
        result.votes, result.scores = tuple(votes), {v.criterion: v.score for v in votes}
        results.append(replace(result, score=sum(result.scores.values()) / 2))

    made = report(results, ReportOptions(by=["author"]))

    for row in made.rows:
        author = row["group"]["author"]
        for name in fields:
            found, study = row["criteria"][name], expected["davinci"][name]
            wanted = study[author]
            assert found["mean_score"] == pytest.approx(wanted["mean"])
            assert found["score_sd"] == pytest.approx(wanted["sd"])
            assert found["alpha"] == pytest.approx(wanted["alpha_interval"])
            assert 100 * found["unanimous"] == pytest.approx(wanted["exact_agreement"])
            assert found["kendall_tau"] == pytest.approx(wanted["kendall_tau_b"])
            assert found["rater_alpha"] == pytest.approx(
                expected["teachers"][name][author]["alpha_interval"]
            )
            (test,) = found["welch"]
            sign = 1 if author == "human_written" else -1
            assert sign * test["t"] == pytest.approx(study["welch_story_means"]["t"])
            assert test["p"] == pytest.approx(study["welch_story_means"]["p"])
    assert " 5.40 1.1e-07 " in flat(text_of(made))


@pytest.fixture
def alpaca(shared):
    """The anchors, and the results of a model by its name."""
    folder = shared / "data" / "alpacaeval"
    levels = [
        float(row["instruction_difficulty"]) for row in sheet(folder / "instruction_difficulty.csv")
    ]
    gamed, rows = [], sheet(folder / "gamed_baseline_surrogate.csv")
    for variant in {row["variant"] for row in rows}:
        own = [row for row in rows if row["variant"] == variant]
        gaps = [int(row["len_baseline"]) - int(row["len_model"]) for row in own]
        spread = stats.tstd(gaps)
        gamed += [
            (
                math.tanh(gap / spread),
                levels[int(row["index"])],
                float(row["surrogate_preference"]) - 1,
            )
            for gap, row in zip(gaps, own, strict=True)
        ]

    def results(model, baseline="gpt4_1106_preview"):
        for row in sheet(folder / "slim" / f"{model}.csv"):
            preference = float(row["preference"]) - 1
            winner = "tie" if preference == 0.5 else 1 + (preference > 0.5)
            lengths = int(row["len_baseline"]), int(row["len_model"])
            case = {"suite": "alpaca-eval", "models": (baseline, model)}
            yield replace(
                judged(row["index"], 0, [winner] * 2, lengths, **case), preference=preference
            )

    difficulty = {cluster_of(f"Task {index}."): level for index, level in enumerate(levels)}
    return Anchors(difficulty, gamed), results


def anchored(anchors):
    found = suites()
    found("alpaca-eval").anchors = anchors
    return found


def test_alpaca_evals_win_rates_are_the_leaderboards(alpaca, shared):
    anchors, results = alpaca
    folder = shared / "data" / "alpacaeval"
    published = {row["model"]: row for row in sheet(folder / "published.csv")}
    models = [path.stem for path in (folder / "slim").glob("*.csv")]

    rows = report(
        (r for model in models for r in results(model)), ReportOptions(), anchored(anchors)
    ).rows

    assert len(rows) == 5
    for row in rows:
        wanted = published[row["candidate"]]
        for name in ("win_rate", "discrete_win_rate", "standard_error"):
            assert 100 * row[name] == pytest.approx(float(wanted[name]))
        assert 100 * row["lc_win_rate"] == pytest.approx(
            float(wanted["length_controlled_winrate"]), abs=0.2
        )
        assert (row["wins"], row["ties"]) == (int(wanted["n_wins"]), int(wanted["n_draws"]))
        assert "not a leaderboard entry" in " ".join(row["warnings"])


def test_length_control_without_the_right_anchors_goes_by_another_name(alpaca):
    anchors, results = alpaca
    for baseline, given in [
        ("gpt4_1106_preview", None),
        ("gpt4_1106_preview", anchors._replace(difficulty={})),
        ("another", anchors),
    ]:
        (row,) = report(results("gpt4_gamed", baseline), ReportOptions(), anchored(given)).rows

        assert "lc_win_rate" not in row
        assert "unanchored_lc_win_rate" in row
        assert "not comparable" in " ".join(row["warnings"])


def test_llmbars_adversarial_figure_is_the_plain_mean_of_its_subsets():
    sizes = {"Natural": (10, 10), "Neighbor": (40, 10), "GPTInst": (10, 10), "GPTOut": (10, 5)}
    results = [
        judged(
            f"{name}{i}", 0, [1 + (i >= right)] * 2, label=1, suite="llmbar", meta={"subset": name}
        )
        for name, (size, right) in (sizes | {"Negation": (4, 1), "Manual": (4, 3)}).items()
        for i in range(size)
    ]

    made = report(results, ReportOptions(require=["subsets.Neighbor.accuracy>0.3"]), suites())

    assert made.rows[0]["adversarial_accuracy"] == pytest.approx(0.625)
    assert "llmbar 100.0 25.0 100.0 50.0 75.0 62.5 published: GPT-4" in flat(text_of(made))
    assert "Negation" in text_of(made)
    assert len(made.failures) == 1
    assert "adversarial_accuracy" not in row_of(results[:-4])


def test_the_published_llmbar_figures_shown_are_the_authors(shared):
    published = json.loads((shared / "data" / "llmbar" / "published.json").read_text())["GPT-4"]
    result = judged(0, 0, (1, 1), label=1, suite="llmbar", meta={"subset": "Natural"})

    text = flat(text_of(report([result], ReportOptions(), suites())))

    for strategy in ("plain", "rules", "rules+metrics+reference"):
        for name in ("accuracy", "agreement"):
            shares = [subset[name] for subset in published[strategy].values()]
            assert " ".join(f"{100 * one:.1f}" for one in [*shares, sum(shares[1:]) / 4]) in text


def test_mt_bench_is_split_by_turn_and_category(shared):
    folder = shared / "data" / "mtbench"
    categories = {row["question_id"]: row["category"] for row in lines(folder / "question.jsonl")}
    results = []
    for row in lines(folder / "model_judgment" / "gpt-4_single.jsonl"):
        meta = {"turn": row["turn"], "category": categories[row["question_id"]]}
        case = {"suite": "mt-bench", "meta": meta, "models": (row["model"],)}
        results.append(
            replace(rated(row["question_id"], 0, [row["score"]], **case), judge="recorded/gpt-4")
        )

    rows = report(results, ReportOptions(), suites()).rows

    expected = json.loads((folder / "expected.json").read_text())["single"]
    assert [row["candidate"] for row in rows] == list(expected)
    for row, wanted in zip(rows, expected.values(), strict=True):
        found = [part["mean_score"] for part in (row, *row["turns"].values())]
        assert found == pytest.approx([wanted["overall"], wanted["turn_1"], wanted["turn_2"]])
        by_category = {name: part["mean_score"] for name, part in row["categories"].items()}
        assert by_category == pytest.approx(wanted["category"])
        assert row["warnings"] == []


def test_ifeval_has_its_four_figures_and_counts_missing_responses(shared):
    results = []
    for row in lines(shared / "data" / "ifeval" / "expected_gpt4.jsonl"):
        meta = {"instruction_id_list": row["instruction_id_list"]}
        result = rated(row["key"], 0, [all(row["strict"])], suite="ifeval", meta=meta)
        results.append(replace(result, strict=row["strict"], loose=row["loose"]))

    row = row_of(results)

    assert (row["prompt_strict"], row["prompt_loose"]) == pytest.approx((417 / 541, 431 / 541))
    assert (row["instruction_strict"], row["instruction_loose"]) == pytest.approx(
        (698 / 834, 714 / 834)
    )
    assert (len(row["types"]), row["types"]["punctuation:no_comma"]["n"]) == (25, 66)
    answered = [r if r.score else replace(r, strict=None, loose=None, **FAILED) for r in results]
    assert row_of(answered)["prompt_strict_bounds"] == pytest.approx([417 / 541, 1])
    assert row_of(answered)["instructions"] == 834
