"""Paired comparisons."""

import json
import random

import pytest
from msgspec.structs import replace
from scipy import stats

import judgeline
from judgeline.analysis.report.compare import compare
from judgeline.analysis.report.document.comparison import comparison_document
from judgeline.config.analysis import CompareOptions
from judgeline.console.terminal import terminal
from judgeline.records import Case, Problem, UsageError, result_of


def text_of(made):
    return terminal(comparison_document(made))


def run(scores, judge="a/judge", strategy="rules", model="old", ids=""):
    cases = (Case(f"Task {i}.", ("x",), f"{ids}{i}", models=(model,)) for i in range(len(scores)))
    return [
        replace(result_of(case, judge, strategy), score=score)
        for case, score in zip(cases, scores, strict=True)
    ]


def draws(count, gain, seed=0):
    rng = random.Random(seed)
    before = [rng.gauss(5, 2) for _ in range(count)]
    return before, [score + rng.gauss(gain, 1) for score in before]


def test_independent_cases_get_the_paired_t_test_in_any_order():
    before, after = draws(50, 0.5)

    made = compare(run(before), run(after)[::-1])

    (row,) = json.loads(json.dumps(made.rows, allow_nan=False))
    test = stats.ttest_rel(after, before)
    assert (row["figure"], row["n"], row["settled"]) == ("mean_score", 50, True)
    assert row["p"] == pytest.approx(test.pvalue)
    assert row["difference_ci"] == pytest.approx(test.confidence_interval())
    assert text_of(made).startswith("The second's mean score is higher than the first's")


def test_the_size_that_would_settle_it_has_a_power_of_four_fifths():
    before, after = draws(40, 0.1)
    gains = [new - old for old, new in zip(before, after, strict=True)]

    made = compare(run(before), run(after))

    (row,) = made.rows
    shift = abs(stats.tmean(gains)) / stats.tstd(gains) * row["needed"] ** 0.5
    more = float(f"{row['needed'] - 40:.2g}")
    assert not row["settled"]
    assert stats.norm.sf(1.96 - shift) == pytest.approx(0.8, abs=0.03)
    assert f"about {more:,.0f} more cases would settle it" in made.opening


def test_three_straight_wins_settle_nothing():
    (row,) = compare(run([0, 0, 0]), run([1, 1, 1])).rows

    assert not row["settled"]


def test_only_cases_that_both_scored_are_compared_and_the_rest_are_counted():
    second = run([2, 3, 9, 5])
    second[2] = replace(second[2], status="error", score=None, error=Problem("timeout", ""))

    made = compare(run([2, 2, 7, 3]), second)

    assert (made.rows[0]["n"], made.rows[0]["difference"]) == (3, 1)
    assert "3 cases that both sides scored are compared, of 4 and 4" in made.notes[0]


def test_candidates_with_their_own_ids_are_paired_by_instruction():
    (row,) = compare(run([2, 3, 4], model="a") + run([3, 5, 7], model="b", ids="b"), None).rows

    assert (row["unit"], row["difference"]) == ("instructions", 2)


def test_pick_chooses_the_sides_and_their_order():
    sweep = [*run([2, 3]), *run([4, 6], strategy="cot"), *run([7, 9], "jury(b,c)")]

    def difference(*pick, second=None):
        return compare(sweep, second, CompareOptions(pick=pick)).rows[0]["difference"]

    assert difference("jury(b,c)", "cot") == -3
    assert difference("a/judge rules", "cot") == 2.5
    assert difference("cot", second=run([5, 8])) == 1.5
    for pick in [(), ("cot",), ("cot", "cot"), ("rules", "cot"), ("cot", "none"), ("a", "b", "c")]:
        with pytest.raises(UsageError, match="--pick"):
            difference(*pick)


def test_sides_with_nothing_in_common_are_refused():
    others = [replace(result, cluster=f"other {result.id}") for result in run([2, 3])]

    with pytest.raises(UsageError, match="in common"):
        compare(run([2, 3]), others)
    with pytest.raises(UsageError, match="second file"):
        compare(run([2, 3]), None)


def test_unequal_scales_are_refused_and_unequal_setups_are_named():
    def scaled(high, setup=""):
        return [replace(result, scale=(1, high), setup=setup) for result in run([2, 3])]

    with pytest.raises(UsageError, match="scales differ: 1-5 and 1-10"):
        compare(scaled(5), scaled(10))
    text = text_of(compare(scaled(5), scaled(5, "abc")))
    assert "first: a/judge rules old default setup\n- second: a/judge rules old setup abc" in text


def test_two_ratings_that_each_rose_a_point_settle_nothing():
    before, after = ([replace(one, scale=(1, 5)) for one in run([s, s])] for s in (4, 5))

    assert compare(before, after).rows[0]["difference_ci"] == [-4, 4]


def test_ifeval_runs_are_compared_on_ifevals_figures():
    def checked(*strict):
        return [
            replace(result, suite="ifeval", strict=one, loose=(True,) * len(one))
            for result, one in zip(run([*map(all, strict)]), strict, strict=True)
        ]

    made = compare(checked((True, False, False), (False,)), checked((True,) * 3, (False,))[::-1])

    assert {row["figure"]: (row["difference"], row["n"]) for row in made.rows} == {
        "prompt_strict": (0.5, 2),
        "instruction_strict": (0.5, 4),
        "prompt_loose": (0, 2),
        "instruction_loose": (0, 4),
    }


def test_samples_that_share_an_id_are_averaged_and_not_said_to_be_left_out():
    before, after = draws(20, 0.5)

    notes = " ".join(compare(run(before) * 2, run(after) * 2).notes)

    assert "averaged" in notes
    assert "Only the" not in notes


def test_an_unsettled_comparison_needs_more_cases_than_it_has():
    (row,) = compare(run([5, 5, 5]), run([6, 7, 8.5])).rows

    assert not row["settled"]
    assert row["needed"] > 3


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("old", ["a.jsonl (a/judge rules old)", "b.jsonl (a/judge rules old)"]),
        ("new", ["a/judge rules old", "a/judge rules new"]),
    ],
)
def test_sides_that_have_the_same_name_go_by_their_files(cli, model, names):
    before, after = draws(10, 1)
    judgeline.save(run(before), "a.jsonl")
    judgeline.save(run(after, model=model), "b.jsonl")
    text = cli("compare", "a.jsonl", "b.jsonl").stdout
    assert f"first: {names[0]}" in text
    assert f"second: {names[1]}" in text
