"""The figures of categories, rubrics, questionnaires and many outputs, and what uses them."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sklearn import metrics

from fakes import error
from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.analysis.report.document.report import report_document
from judgeline.analysis.report.merging import merged
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import CalibrateOptions, CompareOptions, ReportOptions
from judgeline.config.run import StopOptions
from judgeline.console.terminal import terminal
from judgeline.records import Case, Criterion, Label, Problem, UsageError, result_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GRADES = ("correct", "incorrect", "v1.5")
TIMEOUT = Problem("timeout", "No reply.")
CITES, BRIEF = Criterion("Cites a source", 3, ("facts",)), Criterion("Is brief", 1, ("style",))
UNSAFE = Criterion("Is unsafe", -2, ("facts", "safety"))


def blank(index, outputs=1, failed=False, **case):
    case = Case(f"Task {index}.", tuple("x" * (n + 1) for n in range(outputs)), index, **case)
    return result_of(case, "a/judge", "rules", TIMEOUT if failed else None)


def graded(index, choice, label=None, **case):
    """As the engine makes it, a failed result does not know the categories."""
    result = blank(index, failed=choice is None, label=label, **case)
    return replace(result, choice=choice, categories=GRADES) if choice else result


def scored(index, met, criteria=(CITES, BRIEF, UNSAFE), **case):
    result = blank(index, failed=None in met, criteria=criteria, **case)
    result.scores = {one.criterion: answer for one, answer in zip(criteria, met, strict=True)}
    if None not in met:
        earned = sum(one.points * answer for one, answer in zip(criteria, met, strict=True))
        result.score = earned / sum(max(one.points, 0) for one in criteria)
    return result


def ranked(index, scores, **case):
    best = tuple(place for place, score in enumerate(scores, 1) if score == max(scores))
    return replace(blank(index, len(scores), **case), output_scores=scores, best=best)


def made(results, **options):
    found = report(results, ReportOptions(**options))
    assert json.loads(json.dumps(found.rows, allow_nan=False)) == found.rows
    assert max(map(len, terminal(report_document(found)).split("\n"))) <= 80
    return found


def only(results, **options):
    (row,) = made(results, **options).rows
    return row


def test_shares_count_every_category_and_failures_bound_them():
    choices = ["correct"] * 6 + ["incorrect"] * 2 + [None] * 2

    row = only(graded(index, choice) for index, choice in enumerate(choices))

    assert (row["kind"], row["n"], row["ok"]) == ("categories", 10, 8)
    assert row["shares"] == {"correct": 0.75, "incorrect": 0.25, "v1.5": 0}
    assert row["shares_bounds"]["correct"] == [0.6, 0.8]
    assert row["shares_ci"]["v1.5"][1] > 0.3


def test_figures_against_labels_equal_scikit_learns():
    rng = random.Random(0)
    labels = rng.choices(GRADES, k=200)
    choices = [label if rng.random() < 0.7 else rng.choice(GRADES) for label in labels]

    row = only(map(graded, range(200), choices, labels))

    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, choices, labels=GRADES)
    assert row["accuracy"] == pytest.approx(metrics.accuracy_score(labels, choices))
    assert row["kappa"] == pytest.approx(metrics.cohen_kappa_score(labels, choices))
    assert [*row["precision"].values()] == pytest.approx(precision)
    assert [*row["recall"].values()] == pytest.approx(recall)
    matrix = metrics.confusion_matrix(labels, choices, labels=GRADES).tolist()
    assert [[*line.values()] for line in row["confusion"].values()] == matrix


def test_pass_or_fail_has_precision_and_recall():
    pairs = [(1, 1)] * 6 + [(1, 0)] * 2 + [(0, 1)] * 4 + [(0, 0)] * 3
    results = [
        replace(blank(index, label=label), score=score, scale=(0, 1))
        for index, (score, label) in enumerate(pairs)
    ]

    found = made(results)

    assert (found.rows[0]["precision"], found.rows[0]["recall"]) == (0.75, 0.6)
    assert found.rows[0]["confusion"]["pass"] == {"pass": 6, "fail": 4}
    assert found.opening[0].text.startswith("The pass rate is 53.3%")


def test_labels_correct_the_shares_of_a_lenient_judge_and_they_still_sum_to_one():
    def result(index):
        truth = GRADES[index % 3]
        labels = (Label(truth, "one"),) if index < 120 else ()
        return graded(index, "correct" if index % 6 == 1 else truth, labels=labels)

    row = only(map(result, range(600)))

    assert row["shares"]["correct"] == 0.5
    assert row["corrected_shares"] == pytest.approx(dict.fromkeys(GRADES, 1 / 3))


def test_a_label_that_is_no_category_is_named_and_not_counted_as_a_miss():
    row = only([graded(0, "correct", "correct"), graded(1, "correct", "right")])

    assert (row["accuracy"], row["labels_off_scale"]) == (1, 1)
    assert "none of the judge's categories" in " ".join(row["warnings"])


@pytest.mark.parametrize(
    ("gate", "met"),
    [
        ("shares.correct>=0.7", True),
        ("shares.correct.low>=0.7", False),
        ("shares.v1.5.high<0.5", True),
        ("shares_bounds.v1.5.low>=0.25", True),
        ("shares.unknown>=0", False),
        ("shares>=0", False),
    ],
)
def test_a_gate_reaches_a_share_by_name(gate, met):
    results = [graded(index, "correct" if index % 4 else "v1.5") for index in range(40)]

    assert (not made(results, require=gate).failures) == met


def test_a_rubric_has_its_mean_and_figures_by_tag_and_criterion():
    found = made(scored(index, (1, index % 2, index < 8)) for index in range(10))

    (row,) = found.rows
    assert (row["kind"], row["mean_score"]) == ("rubrics", pytest.approx((3 + 0.5 - 1.6) / 4))
    assert row["tags"]["facts"]["mean_score"] == pytest.approx((3 - 1.6) / 3)
    assert "mean_score" not in row["tags"]["safety"]
    assert row["tags"]["safety"]["pass_rate"] == pytest.approx(0.2)
    assert row["criteria"]["Is brief"]["mean_score"] == 0.5
    assert row["weakest_criterion"] == "Is unsafe"
    assert '"Is unsafe", a fault found in 80.0%' in found.opening[1].text


def test_an_unanswered_criterion_bounds_the_mean_by_its_own_points():
    never_asked = blank(2, failed=True, criteria=(CITES, UNSAFE))

    row = only([scored(0, (1, 1, 0)), scored(1, (1, None, 0)), never_asked])

    assert (row["ok"], row["mean_score"]) == (1, 1)
    assert row["mean_score_bounds"] == pytest.approx([(1 + 0.75 - 2 / 3) / 3, 1])
    assert (row["tags"]["facts"]["ok"], row["tags"]["style"]["ok"]) == (2, 1)


def test_thousands_of_distinct_criteria_make_a_short_report():
    def result(index):
        own = (Criterion(f"Says {index} {place}") for place in range(5))
        return scored(index, (1, 0, 1, 0, 1, 1), (*own, BRIEF))

    found = made(map(result, range(600)))

    assert [*found.rows[0]["criteria"]] == ["Is brief"]
    assert len(terminal(report_document(found)).split("\n")) < 60


def test_labels_on_criteria_measure_a_rubrics_judge():
    labels = (Label(1, "one", CITES.criterion), Label(0, "one", BRIEF.criterion))

    row = only(scored(index, (1, index < 3, 0), labels=labels) for index in range(12))

    assert (row["accuracy"], row["precision"], row["recall"]) == (21 / 24, 0.8, 1)


def test_raters_who_are_evenly_split_on_a_criterion_give_it_no_label():
    labels = [Label(1, rater, CITES.criterion) for rater in ("one", "two")]
    labels += [Label(1, "one", BRIEF.criterion), Label(0, "two", BRIEF.criterion)]

    row = only(scored(index, (1, 1, 0), labels=tuple(labels)) for index in range(12))

    assert (row["accuracy"], "accuracy" in row["criteria"]["Is brief"]) == (1, False)


def test_the_longest_output_wins_only_where_one_is_longer_than_the_rest():
    level = [replace(ranked(index, (1, 0, 0)), lengths=(9, 9, 1)) for index in range(6)]
    short_first = [ranked(index, (1, 0, 0) if index % 2 else (0, 0, 1)) for index in range(6, 10)]

    assert only(level + short_first)["longest_rate"] == 0.5


def test_each_question_of_a_questionnaire_is_held_to_its_own_scale():
    def result(index):
        scores = {"tone": 4 + index % 2, "safe": index % 2} | ({"whole": 1} if index < 5 else {})
        return replace(
            blank(index, labels=(Label("warm", "one", "mood"),)),
            score=0.7,
            scale=(0, 1),
            scores=scores,
            scales={"tone": (1, 5), "safe": (0, 1), "whole": (0, 1)},
            choices={"mood": "warm"},
            categories_of={"mood": ("cold", "warm")},
        )

    row = only([*map(result, range(20)), blank(20, failed=True)])

    criteria = row["criteria"]
    assert criteria["tone"]["mean_score_ci"] == pytest.approx([4, 5], abs=0.1)
    assert (criteria["whole"]["n"], criteria["whole"]["ok"]) == (6, 5)
    assert criteria["mood"]["shares"] == {"cold": 0, "warm": 1}
    assert (criteria["mood"]["accuracy"], row["weakest_criterion"]) == (1, "safe")


def test_a_case_that_failed_on_one_question_counts_once_on_each():
    whole = [replace(blank(index), score=3, scores={"tone": 2, "wit": 4}) for index in range(5)]
    halved = replace(blank(5, failed=True), scores={"tone": 2, "wit": None})

    criteria = only([*whole, halved])["criteria"]

    assert [(one["n"], one["ok"]) for one in criteria.values()] == [(6, 6), (6, 5)]


def test_outputs_that_draw_level_share_the_first_place_and_the_credit():
    models = ("a", "b", "b")
    results = [
        ranked(0, (1, 0, 0), label=1, models=models),
        ranked(1, (1, 1, 0), label=1, models=models),
        ranked(2, (0, 1, 1), label=1, models=models),
        blank(3, 3, failed=True, label=1, models=models),
    ]

    row = only(results)

    assert (row["kind"], row["accuracy"], row["tie_rate"]) == ("best_of_n", 0.5, 2 / 3)
    assert row["accuracy_bounds"] == [1.5 / 4, 2.5 / 4]
    assert row["shares"] == {"a": 0.5, "b": 0.5}
    assert [*only([ranked(0, (0, 1, 0))])["shares"]] == ["output 2", "output 1", "output 3"]


@pytest.mark.parametrize(
    ("result", "figure"),
    [
        (lambda index, good: graded(index, GRADES[not good]), "shares.correct"),
        (lambda index, good: scored(index, (good, 0, 0)), "mean_score"),
        (lambda index, good: ranked(index, (good, 0.5, 0), label=1), "accuracy"),
    ],
)
def test_runs_of_each_kind_are_merged_and_compared(result, figure):
    before, after = ([result(index, int(index < good)) for index in range(40)] for good in (10, 30))
    gates = CompareOptions(require=[f"{figure}.difference.low>0"])

    assert only(merged([before, before], print)) == only(before)
    assert not compare(before, after, gates).failures
    assert compare(after, before, gates).failures


MIXED = st.one_of(
    st.tuples(st.just(graded), st.sampled_from([*GRADES, None])),
    st.tuples(st.just(scored), st.tuples(*[st.sampled_from([0, 1, None])] * 3)),
    st.tuples(st.just(ranked), st.tuples(*[st.integers(0, 1)] * 3)),
)


@settings(max_examples=25)
@given(st.lists(MIXED, min_size=1, max_size=6), st.booleans(), st.sampled_from([None, 50]))
def test_any_mix_of_kinds_is_counted_whole(cases, sequential, planned):
    results = [
        replace(
            make(index // 2, answer, meta={"step": index % 3}, source="ab"[index % 2]),
            label=(None, 1, "correct")[index % 3],
            sequential=sequential,
            planned=planned,
        )
        for index, (make, answer) in enumerate(cases * 2)
    ]

    for by in ((), "step"):
        found = made(results, by=by)
        assert {sum(row["n"] for row in rows) for rows in (found.rows, found.overall)} == {
            len(results)
        }


def test_runs_with_other_categories_or_of_another_kind_are_not_compared():
    results = [graded(index, "correct") for index in range(5)]

    with pytest.raises(UsageError, match="categories differ"):
        compare(results, [replace(one, categories=GRADES[:2]) for one in results])
    with pytest.raises(UsageError, match="kinds of answer differ"):
        compare([scored(0, (1, 1, 0))], [replace(blank(0), score=1)])


def test_a_run_of_categories_stops_on_the_first_and_the_report_allows_for_that():
    results = [replace(graded(n, GRADES[n % 5 == 0]), sequential=True) for n in range(400)]
    stopper = Stopper(StopOptions(stop_width=0.3))

    seen = next(count for count, result in enumerate(results, 1) if stopper(result))

    row = only(results[:seen])
    assert "The share of correct is" in stopper.summary()[0]
    assert row["fixed_width"] == "shares"
    assert row["shares_ci"]["correct"] == pytest.approx(stopper.interval(*stopper.tracks.values()))


@pytest.mark.parametrize(
    ("result", "reason"),
    [(scored(0, (1, 1, 0)), "negative points"), (ranked(0, (0, 1, 0)), "judgeline rank")],
)
def test_what_has_no_bounded_figure_cannot_stop_early(result, reason):
    with pytest.raises(UsageError, match=reason):
        Stopper(StopOptions(stop_width=0.1))(result)


def test_categories_and_many_outputs_are_calibrated_and_rubrics_are_refused():
    categories = [graded(index, "correct", "correct") for index in range(60)]
    many = [ranked(index, (0, 0, 1), label=3) for index in range(60)]

    assert 'scale = "correct/incorrect/v1.5"' in calibrate(categories, CalibrateOptions()).config
    assert calibrate(many, CalibrateOptions()).figures["agreement"] == 1
    with pytest.raises(UsageError, match="rubric"):
        calibrate([scored(0, (1, 1, 0), label=1)], CalibrateOptions())


@pytest.mark.parametrize(
    ("case", "options", "reply", "kind"),
    [
        ({"output": "A."}, {"scale": "good/bad/unclear"}, "good", "categories"),
        ({"output": "A.", "checks": ["Is A."]}, {"field": "criteria=checks"}, "yes", "rubrics"),
        ({"outputs": ["A.", "B.", "C."]}, {}, "Output (a)", "best_of_n"),
        ({"output_1": "A.", "output_2": "B."}, {"temperature": 0.2}, "Output (a)", "pairs"),
    ],
)
def test_a_run_through_the_whole_stack_is_one_row_with_its_failures(
    judge, provider, case, options, reply, kind
):
    provider.answer = lambda request: error(400) if "Task 7." in request.prompt else reply
    rows = [{"input": f"Task {index}."} | case for index in range(9)]

    results = judge([*rows, dict.fromkeys(case) | {"input": "Empty."}], **options)

    found = made(results, min_coverage=0.8)
    assert [(row["kind"], row["n"], row["coverage"]) for row in found.rows] == [(kind, 10, 0.8)]
    assert not found.failures
