"""Pairs whose models change sides from row to row."""

import random

import pytest
from msgspec.structs import replace

from judgeline.analysis.judgment import Judgment
from judgeline.analysis.report.build import report
from judgeline.analysis.report.collect import collect
from judgeline.analysis.report.sides import flipped
from judgeline.config.analysis import ReportOptions
from judgeline.records import Case, Label, Problem, Vote, result_of
from judgeline.suites.benchmarks import suites

OTHER = {1: 2, 2: 1, "tie": "tie", None: None}


def played(index, swapped, models=("old", "new"), judge="a/judge"):
    """The same pair for the same index, from either side: with a jury, labels and some failures."""
    draw = random.Random(index)

    def side(winner):
        return OTHER[winner] if swapped else winner

    def pick():
        return side(draw.choice([1, 2, 2, "tie"]))

    step = -1 if swapped else 1
    outputs = ("x" * draw.randint(1, 50), "y" * draw.randint(1, 80))[::step]
    labels = tuple(Label(pick(), rater=name, random=True) for name in "ab" if index % 3)
    case = Case(f"Task {index}.", outputs, index, models=models[::step], labels=labels)
    result = result_of(replace(case, meta={"topic": "abc"[index % 5 % 3]}), judge, "rules")
    result.index = index
    if index % 17 == 16:
        return replace(result, status="error", error=Problem("timeout", "No reply."))
    orders = [(1, 2)[::step], (2, 1)[::step]]
    result.votes = tuple(
        Vote(order, winner=pick(), members=tuple(Vote(order, winner=pick()) for _ in range(3)))
        for order in orders
    )
    first, second = (vote.winner for vote in result.votes)
    result.winner, result.consistent = first if first == second else "tie", first == second
    preference = draw.randrange(9) / 8
    result.preference = 1 - preference if swapped else preference
    return result


def rows(results, **options):
    return report(iter(results), ReportOptions(**options), suites()).rows


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(one) for key, one in value.items()}
    if isinstance(value, list):
        return [rounded(one) for one in value]
    return pytest.approx(value, abs=1e-6) if isinstance(value, float) else value


@pytest.mark.parametrize("by", [(), ("topic",)])
@pytest.mark.parametrize("seed", range(3))
def test_swapped_sides_give_the_rows_of_fixed_sides_in_any_order(seed, by):
    draw, judges = random.Random(seed), ("a/judge", "b/judge")
    fixed = [played(index, False, judge=judge) for index in range(200) for judge in judges]
    mixed = [played(one.index, one.index and draw.random() < 0.7, judge=one.judge) for one in fixed]
    draw.shuffle(mixed)
    assert rows(mixed, by=by) == rounded(rows(fixed, by=by))


def test_a_flipped_table_is_that_of_the_swapped_results():
    (ours,), (theirs,) = (
        collect(Judgment.of(played(index, swapped)) for index in range(60))
        for swapped in (False, True)
    )
    other = flipped(ours)
    assert other.key == theirs.key
    for column in set(other.cases.dtype.names) - {"flipped"}:
        assert other.cases[column] == pytest.approx(theirs.cases[column], nan_ok=True), column
    assert flipped(other).cases.tobytes() == ours.cases.tobytes()


@pytest.mark.parametrize(
    ("swapped", "candidate"),
    [([False, True, True], "old"), ([True, False, False], "new"), ([False, True], "old")],
)
def test_without_places_the_commoner_way_round_decides_and_then_the_names(swapped, candidate):
    results = [replace(played(*one), index=None) for one in enumerate(swapped)]
    for ordered in (results, results[::-1]):
        assert [row["candidate"] for row in rows(ordered)] == [candidate]


def test_a_benchmark_keeps_its_baselines():
    results = [replace(played(index, index % 2), suite="alpaca-eval") for index in range(8)]
    assert [table.key.models for table in collect(map(Judgment.of, results))] == [
        ("new", "old"),
        ("old", "new"),
    ]


def test_a_row_of_many_pairings_counts_the_outputs_as_they_stood():
    pairings = [("a", "b"), ("b", "c"), ("c", "a")]
    results = [played(index, index % 2, pairings[index % 3]) for index in range(90)]
    unnamed = [replace(one, candidate=None, baseline=None) for one in results]
    made = report(iter(results), ReportOptions(), suites())
    assert len(made.rows) == 3
    assert made.overall[0]["confusion"] == rows(unnamed)[0]["confusion"]
