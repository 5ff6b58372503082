"""The report's rows, warnings, gates and text."""

import json
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fakes import by_marks, error, pair
from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.analysis.report.document.comparison import comparison_document
from judgeline.analysis.report.document.report import report_document
from judgeline.analysis.report.merging import merged
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import ReportOptions
from judgeline.config.run import StopOptions
from judgeline.console.terminal import terminal
from judgeline.records import Case, Label, Problem, Usage, UsageError, Vote, result_of
from judgeline.suites.benchmarks import suites

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TIMEOUT = Problem("timeout", "No reply.")


def judged(index, *winners, judge="a/judge", lengths=(5, 5), usage=None, task=None, **case):
    """A pair with one vote for each order. None is an unparsed vote, and TIMEOUT a failed one."""
    texts = tuple("x" * length for length in lengths)
    text = f"Task {index if task is None else task}."
    result = result_of(Case(text, texts, id=index, **case), judge, "rules")
    result.votes = tuple(
        Vote(order, winner=None if winner is TIMEOUT else winner)
        for order, winner in zip(((1, 2), (2, 1)), winners, strict=False)
    )
    result.usage = usage or Usage()
    if TIMEOUT in winners:
        result.status, result.error = "error", TIMEOUT
    elif None in winners:
        result.status, result.error = "unparsed", Problem("unparsed", "No verdict.")
    else:
        result.winner = winners[0] if len(set(winners)) == 1 else "tie"
        result.consistent = len(set(winners)) == 1 if len(winners) > 1 else None
    return result


def rated(index, score, **case):
    result = result_of(Case(f"Task {index}.", ("x",), id=index, **case), "a/judge", "rules")
    if score is None:
        return replace(result, status="error", error=TIMEOUT)
    return replace(result, score=score, votes=(Vote((1,), score=score),))


def reported(results, **options):
    return report(iter(results), ReportOptions(**options), suites())


def text_of(made):
    return terminal(report_document(made))


def only(results, **options):
    (row,) = reported(results, **options).rows
    return row


def warned(results):
    return " ".join(only(results)["warnings"])


@pytest.mark.parametrize("failure", [(TIMEOUT, TIMEOUT), (2, TIMEOUT), (2, None)])
def test_failed_and_half_judged_pairs_stay_in_the_count_and_are_no_ties(failure):
    votes = [(2, 2)] * 40 + [(1, 1)] * 40 + [failure] * 20

    made = reported([judged(index, *one) for index, one in enumerate(votes)], min_coverage=0.9)

    (row,) = made.rows
    assert (row["n"], row["ok"], row["ties"], row["win_rate"]) == (100, 80, 0, 0.5)
    assert row["win_rate_bounds"] == pytest.approx([0.4, 0.6])
    assert made.failures == ["a/judge rules: coverage is 0.8, and must be >= 0.9."]
    assert "Only 80 of 100" in text_of(made)
    assert "40.0 to 60.0" in text_of(made)


def test_accuracy_is_the_mean_over_orders_and_only_failed_calls_leave_it():
    votes = [(1, 1), (1, 2), (1, None), (None, None), ("tie",), (1, TIMEOUT)]

    row = only([judged(index, *one, label=1) for index, one in enumerate(votes)])

    assert row["accuracy"] == pytest.approx(2.5 / 5)
    assert row["accuracy_bounds"] == pytest.approx([2.5 / 6, 3.5 / 6])
    assert row["agreement"] == 1 / 4


def test_an_abstention_is_unscored_and_not_wrong():
    unsure = replace(judged(1, None, label=1), error=Problem("abstained", "Not sure."))

    row = only([judged(0, 1, 1, label=1), unsure])

    assert (row["accuracy"], row["accuracy_bounds"]) == (1, [0.5, 1])


def test_a_pair_labelled_a_tie_is_right_only_if_judged_one():
    assert only([judged(0, 1, 2, label="tie"), judged(1, 1, 1, label="tie")])["accuracy"] == 0.5


def test_figures_that_do_not_apply_are_left_out():
    assert not {"accuracy", "agreement", "kappa", "mean_score"} & set(only([judged(0, 1)]))
    assert not {"win_rate", "first_rate", "wins"} & set(only([rated(0, 4)]))
    assert "win_rate" not in only([judged(0, TIMEOUT, TIMEOUT)])


def test_cases_that_failed_before_they_had_a_candidate_or_suite_count_in_its_row():
    unread = result_of(Case("", (), id=7, label=2), "a/judge", "rules", Problem("input", "Bad."))
    passed = replace(rated(0, 1), suite="tests")

    assert only([judged(0, 2, 2, models=("old", "new")), unread])["win_rate_bounds"] == [0.5, 1]
    assert only([passed, rated(1, None)])["pass@1_bounds"] == [0.5, 1]


def of_files(*files):
    return only(merged(files, print))


def test_a_file_given_twice_changes_no_figure():
    results = [judged(index, 1 + index % 2, 2, label=2, usage=Usage(2)) for index in range(40)]
    notices = []

    assert only(merged([results, results], notices.append)) == only(results)
    assert notices[0].startswith("40 results repeat")


def test_a_case_that_was_retried_counts_with_its_scored_result_and_all_that_was_paid():
    failed = [judged(0, TIMEOUT, 2, usage=Usage(1, cost=1.0))]

    row = of_files(failed, [judged(0, 2, 2, usage=Usage(2, cost=2.0))], failed)

    assert (row["n"], row["ok"], row["calls"], row["cost"]) == (1, 1, 3, 3)


def test_equal_lines_of_one_file_are_separate_samples():
    samples = [rated(0, 5)] * 9 + [rated(0, 1)]

    for row in (only(samples), of_files(samples, samples)):
        assert (row["n"], row["mean_score"]) == (10, 4.6)


def test_labels_survive_a_file_that_lacks_them():
    bare = judged(0, 2, 2, usage=Usage(2))
    one, two = ([replace(bare, labels=(Label(2, rater),))] for rater in ("one", "two"))

    row = of_files(one, two, one, [bare])

    assert (row["n"], row["accuracy"], row["rater_unanimous"], row["calls"]) == (1, 1, 1, 2)


def planned(count, indices, **fields):
    return [replace(judged(index, 2, 2), planned=count, **fields) for index in indices]


def test_a_run_that_was_cut_short_says_so_and_fails_the_coverage_gate():
    made = reported(planned(300, range(48)), min_coverage=0.9)

    (row,) = made.rows
    assert (row["n"], row["missing"], row["coverage"]) == (48, 252, 0.16)
    assert row["win_rate_bounds"] == pytest.approx([0.16, 1])
    assert "holds 48 of the 300 cases" in row["warnings"][0]
    assert made.failures


def test_a_range_that_missing_cases_widen_is_not_put_down_to_the_unscored_alone():
    results = [*planned(100, range(9)), replace(judged(9, None), planned=100)]

    assert "The rest and the missing cases could put the win rate" in warned(results)


def test_whole_runs_lack_nothing_however_they_are_split_or_overlap():
    split = planned(40, range(10), candidate="a") + planned(40, range(30), candidate="b")
    cut, whole = planned(40, range(10)), planned(40, range(40))

    assert [row["coverage"] for row in reported(split).rows] == [1, 1]
    assert [row["coverage"] for row in reported(split[:20]).rows] == [0.5, 0.5]
    assert of_files(whole, cut)["coverage"] == 1
    assert of_files(whole, planned(40, range(30, 70)))["coverage"] == 1
    assert of_files(cut, cut)["missing"] == 30


@pytest.mark.parametrize(("before", "after", "missing"), [(40, 40, 0), (9, 40, 0), (20, 30, 10)])
def test_a_run_appended_to_itself_counts_once_and_lacks_only_what_it_lacks(before, after, missing):
    row = of_files(planned(40, range(before)) + planned(40, range(after)))

    assert (row["n"], row.get("missing", 0)) == (after, missing)


def test_samples_of_one_run_and_shards_in_one_file_are_no_repeats():
    assert of_files(planned(40, [0] * 40))["n"] == 40
    assert of_files(planned(40, range(80)))["n"] == 80


@pytest.mark.parametrize("name", ["win_rate", "mean_score"])
def test_after_stopping_early_the_report_gives_the_runs_own_interval_in_any_order(name):
    def result(index):
        if name == "win_rate":
            return judged(index, 2, (2, 2, 1, TIMEOUT)[index % 4])
        return replace(rated(index, (5, 4, 2, None)[index % 4]), scale=(1, 5))

    results = [replace(result(index), planned=300, sequential=True) for index in range(48)]
    stopper = Stopper(StopOptions(stop_width=0.01))
    assert not any(map(stopper, results))
    printed = stopper.interval(*stopper.tracks.values())

    for row in (only(results), only(results[::-1]), of_files(results[:20], results)):
        assert (row["fixed_width"], "missing" in row) == (name, False)
        assert row[f"{name}_ci"] == pytest.approx(printed)


def test_intervals_that_do_not_allow_for_stopping_early_are_marked():
    stopped = planned(300, range(48), sequential=True)

    text = text_of(reported(stopped))

    assert re.search(r"^win rate .*\]$", text, re.M)
    assert re.search(r"^agreement of orders .*\]\*$", text, re.M)
    assert "]*" in terminal(comparison_document(compare(stopped, stopped)))
    assert "*" not in text_of(reported(planned(48, range(48))))


@pytest.mark.parametrize(("more", "sequential"), [(range(48), True), (range(48, 60), False)])
def test_a_stopped_run_joined_to_another_claims_no_anytime_valid_interval(more, sequential):
    results = planned(300, range(48), sequential=True) + planned(None, more, sequential=sequential)

    assert "anytime_valid" not in only(results)
    assert "do not allow for that" in warned(results)
    assert re.search(r"^win rate .*\]\*$", text_of(reported(results)), re.M)


def test_the_text_says_whose_win_rate_it_is():
    named = [judged(0, 2, models=("old", new)) for new in ("new", "newer")]

    assert "that of output 2 against output 1" in text_of(reported([judged(0, 2)]))
    assert "that of new against old" in text_of(reported(named[:1]))
    assert "candidate against its baseline" in text_of(reported(named))
    assert "win rate" not in text_of(reported([rated(0, 4)]))


@pytest.mark.parametrize(
    ("terminal", "columns", "width"), [(True, 140, 140), (True, 20, 70), (False, 140, 80)]
)
def test_the_text_takes_a_terminals_width_and_80_columns_in_a_pipe(
    monkeypatch, terminal, columns, width
):
    made = reported([judged(0, 1)])
    made.notes.append("x" * 300)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)

    assert max(map(len, text_of(made).split("\n"))) == width


def test_setups_scales_and_kinds_keep_rows_of_their_own_and_every_case_is_counted():
    unread = result_of(Case("", (), id=7), "a/judge", "rules", Problem("input", "Bad."))
    five = replace(rated(0, 4), scale=(1, 5))
    others = [replace(five, scale=(1, 10)), replace(five, setup="abc"), judged(0, 1), unread]

    made = reported([five, *others])

    assert [(row["kind"], row.get("scale"), row.get("setup"), row["n"]) for row in made.rows] == [
        ("unreadable", None, None, 1),
        ("ratings", [1, 5], None, 1),
        ("ratings", [1, 10], None, 1),
        ("pairs", None, None, 1),
        ("ratings", [1, 5], "abc", 1),
    ]
    assert "setup abc" in text_of(made)
    assert "setup" not in text_of(reported([others[1]]))
    assert only([five, rated(1, None), unread])["mean_score_bounds"] == [2, 14 / 3]


def test_ifevals_table_says_each_thing_once():
    checked = {"judge": "ifeval", "suite": "ifeval", "strict": (True,), "loose": (True,)}

    text = text_of(reported([replace(rated(0, 1), **checked)]))

    assert "prompt strict" in text
    assert "mean score" not in text


def test_by_ignores_case_and_suggests_only_fields_that_hold_something():
    results = [judged(0, 1, meta={"Topic": "law"})]

    assert only(results, by=["topic"])["group"] == {"topic": "law"}
    with pytest.raises(UsageError, match=r"Try one of 'Topic', 'id', 'status'\."):
        reported(results, by=["label"])


def test_length_is_not_blamed_where_one_side_is_always_the_longer():
    said = warned([judged(index, 2, 2, lengths=(5, 9)) for index in range(40)])

    assert "cannot be told apart" in said
    assert "follows length" not in said


def test_cases_that_share_an_instruction_do_not_narrow_the_interval():
    alone = [judged(task, 1 + task % 2) for task in range(40)]
    repeated = [judged(index, 1 + index % 2, task=index % 40) for index in range(400)]

    assert only(repeated)["n"] == 400
    assert only(repeated)["win_rate_ci"] == pytest.approx(only(alone)["win_rate_ci"])


def test_by_splits_on_any_fields_and_keeps_cases_that_lack_them():
    metas = [{"a": 10, "b": {"c": [1]}}, {"a": 9, "b": {"c": [1]}}, {"a": float("nan")}, {}]
    results = [judged(index, 2, meta=meta) for index, meta in enumerate(metas)]

    rows = reported(results, by=["a", "b.c"]).rows

    assert [(row["group"], row["n"]) for row in rows] == [
        ({"a": 9, "b.c": [1]}, 1),
        ({"a": 10, "b.c": [1]}, 1),
        ({"a": None, "b.c": None}, 2),
    ]


def test_by_pools_a_value_that_files_spell_in_different_ways():
    values = ["1", 1.0, 1, "01", True, "true", {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    results = [judged(index, 2, meta={"x": value}) for index, value in enumerate(values)]

    for given_order in (results, results[::-1]):
        rows = reported(given_order, by=["x"]).rows
        found = {json.dumps(row["group"]["x"]): row["n"] for row in rows}
        assert found == {"1": 3, '"01"': 1, "true": 2, '{"a": 1, "b": 2}': 2}


def test_a_mistyped_field_and_no_results_are_refused():
    with pytest.raises(UsageError, match=r"--by topc.*'topic'"):
        reported([judged(0, 1, meta={"topic": "law"})], by=["topc"])
    with pytest.raises(UsageError, match="no results"):
        reported([])


def test_too_many_groups_are_refused_before_the_rest_is_read():
    endless = (judged(index, 1) for index in range(10**9))

    with pytest.raises(UsageError, match="over 10,000 rows"):
        reported(endless, by=["id"])


@pytest.mark.parametrize(
    ("gate", "met"),
    [
        ("accuracy>=0.9", True),
        ("accuracy > 90%", False),
        ("accuracy.low>=0.9", False),
        ("accuracy_ci.high>0.9", True),
        ("accuracy_bounds.low>=0.9", True),
        ("error<=0", True),
        ("mean_score>=0", False),
        ("judge>=0", False),
    ],
)
def test_a_gate_holds_a_figure_or_an_end_of_its_interval(gate, met):
    results = [judged(index, 1, label=1 + (index < 5)) for index in range(50)]

    assert (not reported(results, require=[gate]).failures) == met


@pytest.mark.parametrize("options", [{"require": ["accuracy"]}, {"min_coverage": 95}])
def test_a_malformed_gate_is_refused_before_any_result_is_read(options):
    with pytest.raises(UsageError):
        ReportOptions(**options)


def test_a_judge_that_follows_position_is_called_out():
    results = [judged(index, 1, 2, label=1 + index % 2) for index in range(40)]

    assert only(results)["first_rate"] == 1
    assert "mostly follows position" in warned(results)
    assert "near chance" in warned(results)
    assert "--orders both" in warned([judged(index, 1) for index in range(40)])


def test_a_taste_for_length_is_called_out_unless_the_labels_share_it():
    def results(label):
        for index in range(40):
            longer = 1 + index % 2
            yield judged(index, longer, longer, lengths=(15, 10 * longer), label=label or longer)

    assert only(results(1))["longer_rate"] == 1
    assert "mostly follows length" in warned(results(1))
    assert warned(results(None)) == ""


def test_a_good_judge_is_not_called_near_chance_where_all_labels_are_the_same():
    results = [rated(index, float(index > 2), label=1) for index in range(60)]

    assert (only(results)["accuracy"], warned(results)) == (0.95, "")


def test_doubtful_cases_alone_do_not_show_that_a_judge_is_near_chance():
    doubtful = [judged(index, 1, 2, labels=(Label(1, random=False),)) for index in range(40)]

    assert "near chance" not in warned([*doubtful, judged(40, 2, 2)])


def test_the_lowest_scores_of_a_longer_scale_are_not_pass_and_fail():
    row = only([replace(rated(index, 1, label=1), scale=(1, 5)) for index in range(5)])

    assert (row["mean_error"], "accuracy" in row) == (0, False)


def test_raters_who_label_different_numbers_of_cases_can_be_unanimous():
    def labels(index):
        return tuple(Label(1 + index % 2, rater) for rater in "abc"[: 2 + (index < 4)])

    assert only([judged(i, 1, labels=labels(i)) for i in range(40)])["rater_unanimous"] == 1


def test_ties_alone_do_not_make_a_fitted_figure_exact():
    results = [judged(i, 1, 2, models=("old", new)) for new in "ab" for i in range(30)]

    row = reported(results).rows[0]

    assert row["lc_win_rate_ci"] == pytest.approx(row["win_rate_ci"], abs=0.01)
    assert row["rating_ci"][1] > 1020


def test_labels_of_a_questionnaire_get_the_same_warnings():
    def asked(index):
        labels = (Label(1 + index % 5, "one", "tone", random=index < 20),) if index < 25 else ()
        return replace(rated(index, 3, labels=labels), scores={"tone": 1 + index % 5})

    said = warned(map(asked, range(60)))

    assert "5 labelled cases were picked for being doubtful" in said
    assert "only if the 20 labelled cases were picked at random" in said


def test_nearly_all_is_not_rounded_to_all():
    text = text_of(reported([judged(0, TIMEOUT), *(judged(i, 1 + i % 2) for i in range(1, 2500))]))

    assert "99.9%" in text
    assert "100.0%" not in text


def test_only_random_labels_feed_the_correction():
    def results(at_random):
        for index in range(100):
            labels = (Label(1 + index % 2, "one", random=at_random),) if index < 40 else ()
            yield judged(index, 2, 2, labels=labels)

    assert only(results(True))["corrected_win_rate"] == 0.5
    assert "picked at random" in warned(results(True))
    assert "corrected_win_rate" not in only(results(False))
    assert "picked for being doubtful" in warned(results(False))


def test_cost_alone_ignores_the_cache_and_pays_shared_calls_once():
    usage = Usage(cache_hits=3, full_tokens=10, full_cost=3.0, shared_cost=1.0)
    results = [judged(index, 1, task=index // 3, usage=usage) for index in range(6)]

    row = only(results)

    assert (row["cost"], row["cost_alone"], row["tokens_alone"]) == (0, 14, 60)
    assert only([*results, judged(9, 1, usage=Usage(full_cost=None))])["cost_alone"] is None


def sweep(**judges):
    """Each judge is (price, cases wrong, cases failed)."""
    for name, (price, wrong, failed) in judges.items():
        for index in range(200):
            vote = TIMEOUT if index >= 200 - failed else 1 + (index < wrong)
            usage = Usage(full_cost=price, full_tokens=len(name))
            yield judged(index, vote, judge=name, label=1, usage=usage)


def advice(made):
    return next(answer.text for answer in made.opening if answer.about == "judge")


def recommended(made):
    return [row["judge"] for row in made.rows if row["recommended"]]


def test_the_cheapest_judge_that_is_not_measurably_worse_is_recommended():
    made = reported(sweep(best=(9, 10, 0), close=(3, 12, 0), poor=(1, 40, 0), gone=(0.1, 0, 190)))

    assert recommended(made) == ["close"]
    assert "worse than the best of those compared, best (95.0%)" in advice(made)
    assert "Passed over: gone (measured on 10 cases, where another has 200)." in advice(made)


@pytest.mark.parametrize(
    ("other", "why"), [((9, 0, 180), "measured on 20 cases"), ((9, 100, 0), "not shown to beat")]
)
def test_the_only_row_left_is_not_called_the_best(other, why):
    made = reported(sweep(left=(1, 20, 0), other=other))

    assert recommended(made) == []
    assert f"only left is left to compare. Passed over: other ({why}" in advice(made)


def test_labels_on_a_part_of_the_cases_are_enough_to_recommend_a_cheaper_judge():
    results = sweep(best=(9, 2, 0), close=(3, 3, 0))

    made = reported(one if one.id < 60 else replace(one, label=None) for one in results)

    assert recommended(made) == ["close"]


def test_pooled_votes_on_pass_or_fail_compete_with_single_ones():
    def results(name, score):
        for index in range(90):
            result = rated(index, abs(index % 2 - score(index)), label=index % 2)
            yield replace(result, judge=name, scale=(0, 1))

    single = [one for name in "ab" for one in results(name, lambda index: index < 20)]

    assert recommended(reported([*single, *results("jury", lambda i: (i < 6) / 3)])) == ["jury"]


def test_no_judge_is_recommended_if_none_beats_chance():
    unread = [judged(index, None, judge="mute", label=1) for index in range(200)]

    made = reported([*sweep(coin=(1, 100, 0)), *unread])

    assert recommended(made) == []
    assert advice(made).startswith("No judge is recommended")
    assert "replies could not be read" in warned(unread)
    assert "worse than chance" not in warned(unread)


def test_judges_of_one_run_compete_whatever_their_setups():
    results = [replace(one, setup=one.judge) for one in sweep(dear=(9, 10, 0), cheap=(3, 12, 0))]

    made = reported(replace(one, run="sweep") for one in results)

    assert recommended(made) == ["cheap"]
    assert "setup" not in text_of(made)
    assert not any("recommended" in row for row in reported(results).rows)


def test_an_unknown_price_is_not_taken_for_free():
    made = reported(sweep(priced=(9, 10, 0), not_priced=(None, 10, 0)))

    assert recommended(made) == ["priced"]
    assert "tokens stand in" in advice(made)


def test_users_text_is_neither_markup_nor_a_control_code_and_fits_80_columns():
    names = ["[bold]x[/oops] :smile:", "\x1b[2J\r\x9b\u202e", "long" * 60]
    results = [
        judged(index, 1, 2, judge=name, label=1, meta={"[b]": name}, models=("[/]", name))
        for name in names
        for index in range(12)
    ]

    made = reported(results, by=["[b]"], require=["accuracy>0.9"])

    lines = text_of(made).split("\n")
    assert "[bold]x[/oops] :smile:" in text_of(made)
    assert all(line.isprintable() for line in lines)
    assert max(map(len, lines)) <= 80


def test_the_report_does_not_depend_on_the_order_of_results():
    results = list(sweep(one=(2, 10, 3), two=(1, 50, 0)))

    assert text_of(reported(random.Random(0).sample(results, 400))) == text_of(reported(results))


VOTES = st.lists(st.sampled_from([1, 2, "tie", None, TIMEOUT]), min_size=1, max_size=2)
CASES = st.tuples(
    VOTES | st.sampled_from([None, 0, 1, 3.5, -2]),
    st.sampled_from([None, 1, 2]),
    st.integers(0, 3),
    st.sampled_from([None, (), ("a", "b"), ("b", "c")]),
)


@given(
    st.lists(CASES, min_size=1, max_size=8),
    st.sampled_from([1, 12]),
    st.sampled_from([None, "llmbar", "alpaca-eval", "mt-bench", "ifeval", "tests"]),
    st.sampled_from([[], ["turn"]]),
)
def test_any_mix_of_results_gives_strict_json_and_intervals_round_their_figures(
    cases, repeats, suite, by
):
    results = []
    for index, (answer, label, size, models) in enumerate(cases * repeats):
        case = {"label": label if index % 3 else None, "suite": suite, "meta": {"turn": size % 2}}
        if isinstance(answer, list):
            result = judged(index, *answer, lengths=(1, size), models=models or (), **case)
        else:
            result = rated(index, answer, **case)
        results.append(replace(result, judge="other") if models is None else result)

    made = reported(results, by=by)

    assert json.loads(json.dumps(made.rows, allow_nan=False)) == made.rows
    assert sum(row["n"] for row in made.rows) == len(results)
    assert max(map(len, text_of(made).split("\n"))) <= 80
    for row in made.rows:
        for name in (key.removesuffix("_ci") for key in row if key.endswith("_ci")):
            assert row[f"{name}_ci"][0] - 1e-9 <= row[name] <= row[f"{name}_ci"][1] + 1e-9


def test_the_options_load_no_heavy_library():
    code = "import sys, judgeline.cli; print({'numpy', 'scipy'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_sweep_through_the_whole_stack_is_reported_and_compared(judge, provider):
    def answer(request):
        if "Task 0." in request.prompt:
            return error(400)
        return by_marks(request) if request.body["model"] == "fair" else "Output (a)"

    provider.answer = answer
    cases = [pair(index, 5, 4 + index % 2 * 2, label=1 + index % 2) for index in range(40)]
    results = judge(cases, model=["openai/fair", "openai/first"], price="1,1")

    fair, first = reported(results).rows

    assert (fair["ok"], fair["accuracy"], fair["agreement"]) == (39, 1, 1)
    assert (first["accuracy"], first["first_rate"], first["ties"]) == (0.5, 1, 39)
    assert fair["cost_alone"] == pytest.approx(fair["tokens_alone"] / 1e6)
    assert compare(results, None).rows[0]["difference"] == -0.5
