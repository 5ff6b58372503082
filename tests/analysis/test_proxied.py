"""Results of a run with a proxy: its answers are never taken for the judge's."""

import csv
import io
import json
import random
import runpy
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
import runs
from fakes import pair
from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.judgment import Judgment
from judgeline.analysis.labelling.review import review_sheet
from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.analysis.training import Export
from judgeline.config.analysis import CalibrateOptions, ReportOptions, ReviewOptions
from judgeline.config.curating import ExportOptions
from judgeline.config.settings import Settings
from judgeline.records import Label, Problem, Usage, UsageError, Vote
from judgeline.tasks.tune.labelled import labelled_cases

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SIMULATED = runpy.run_path(str(BENCHMARKS / "proxy_intervals.py"))
NO_VERDICT = {
    "winner": None, "score": None, "choice": None, "votes": (), "consistent": None, "scores": None,
    "preference": None, "confidence": None, "choices": None, "best": (), "output_scores": (),
}  # fmt: skip


def proxied(full, guess, doubted=lambda one: one.id % 10 == 0, audit=0.15):
    """A full run as one with a proxy would have left it. `guess` gives the proxy's fields.

    The audit takes ten cases at a time, so that it is exact for answers that repeat in tens.
    """
    results = []
    for index, one in enumerate(full):
        one = replace(one, index=index, planned=len(full), run="run")
        stratum = Judgment.of(one).kind.in_words(*guess(one).values(), one.scale)
        if doubted(one):
            one = replace(one, picked="doubt", stratum=stratum if index % 20 else None)
        elif random.Random(index // 10).random() < audit:
            one = replace(one, picked="audit", stratum=stratum)
        else:
            fields = NO_VERDICT | guess(one)
            one = replace(one, **fields, proxy=True, stratum=stratum, usage=Usage())
        results.append(one)
    return results


def graded(id, passes, **parts):
    votes = (Vote((1,), "Because.", score=float(passes)),)
    one = runs.case(id, f"Answer {id}", **parts)
    return runs.judged(one, score=float(passes), scale=(0, 1), votes=votes)


def passing(**parts):
    """Seven in ten pass. The judge fails all that the proxy doubts, and the proxy passes all."""
    return [graded(id, id % 10 > 2, **parts) for id in range(2000)]


def all_pass(one):
    return {"score": 1.0}


def pairs(**parts):
    """Output 2 wins seven in ten."""
    parts = {"label": None} | parts
    return [runs.pair(id, 1 + (id % 10 > 2), **parts) for id in range(2000)]


def second_wins(one):
    return {"winner": 2}


def made(results, **options):
    return report(results, ReportOptions(**options))


def opening(results):
    return " ".join(sentence.text for sentence in made(results).opening)


def holds(row, name, truth):
    low, high = row[f"{name}_ci"]
    return low < truth < high and abs(row[name] - truth) < 0.05


def exported(results, **options):
    said = []
    return list(Export(ExportOptions(**options)).rows(results, said.append)), " ".join(said)


def test_the_typed_view_holds_no_answer_of_the_proxys_unless_asked():
    view = Judgment.of(next(one for one in proxied(pairs(), second_wins) if one.proxy))
    assert (view.ok, view.value, view.preference, view.best) == (False, None, None, ())
    assert view.as_settled().value == 2


def test_the_report_gives_the_judges_mean_in_every_medium(judge, cli):
    full = judge([pair(id, 5, 7 if id % 10 > 2 else 3) for id in range(400)])
    results = proxied(full, second_wins, audit=0.4)
    judgeline.save(results, "results.jsonl")
    settled = sum(one.proxy for one in results)

    (row,) = cli("report", "results.jsonl", "--json").rows
    text = " ".join(cli("report", "results.jsonl", "--html", "page.html").stdout.split())

    assert holds(row, "win_rate", 0.7)
    assert (row["n"], row["proxy"], row["conclusion"]["side"]) == (400, settled, 1)
    assert not row.keys() & {"wins", "lc_win_rate", "first_rate", "longer_rate", "agreement"}
    for shown in (text, Path("page.html").read_text("utf-8")):
        assert f"A proxy settled {settled} of the 400 cases" in shown
        assert "are left out, such as position and length bias" in shown


@pytest.mark.parametrize("guess", [all_pass, lambda one: {"kept": one.id % 2 == 0}])
def test_a_pass_rate_is_neither_the_proxys_nor_that_of_the_judged_cases(guess):
    results = proxied(passing(), guess)
    (row,) = judgeline.report(results)
    assert holds(row, "mean_score", 0.7)
    assert row["passed"] is None
    assert "score_sd" not in row
    assert opening(results).startswith("The pass rate is")


def test_strata_that_were_audited_at_different_rates_keep_their_sizes():
    def kept(one):
        return {"kept": one.score == 1}

    often, seldom = (proxied(passing(), kept, audit=rate) for rate in (0.5, 0.05))
    results = [one if one.id % 10 < 3 else other for one, other in zip(often, seldom, strict=True)]
    assert judgeline.report(results)[0]["mean_score"] == pytest.approx(0.7)


def test_models_that_change_sides_get_the_interval_of_those_that_keep_them():
    def interval(full):
        (row,) = made(proxied(full, lambda one: {"winner": one.winner})).rows
        return row["win_rate_ci"]

    full = pairs(models=("old", "new"))
    changing = [runs.swapped(one) if one.id // 10 % 2 else one for one in full]
    assert interval(changing) == pytest.approx(interval(full))


def test_shares_add_up_to_one():
    full = [replace(one, id=id, label=None) for id, one in enumerate(runs.categories() * 40)]
    (row,), (truth,) = (
        judgeline.report(one) for one in (proxied(full, lambda one: {"choice": "correct"}), full)
    )
    assert sum(row["shares"].values()) == pytest.approx(1)
    for name, (low, high) in row["shares_ci"].items():
        assert low < truth["shares"][name] < high


def test_an_audit_with_no_disagreement_still_widens_the_interval():
    full = passing()
    (row,) = judgeline.report(proxied(full, lambda one: {"score": one.score}, audit=0.03))
    low, high = judgeline.report(full)[0]["mean_score_ci"]
    assert row["mean_score_ci"][0] < low - 0.03
    assert row["mean_score_ci"][1] > high + 0.01


def test_the_interval_tends_to_the_ordinary_one_as_all_cases_are_judged():
    full = passing()
    (row,) = judgeline.report(
        proxied(full, all_pass, doubted=lambda one: one.id not in (1, 5, 11, 15), audit=0.6)
    )
    assert 0 < row["proxy"] < 4
    assert row["mean_score_ci"] == pytest.approx(
        judgeline.report(full)[0]["mean_score_ci"], abs=0.002
    )


@pytest.mark.parametrize("kind", [pairs, passing, runs.tournament])
def test_a_run_whose_proxy_settled_nothing_is_an_ordinary_one(kind):
    marked = proxied(kind(), all_pass, audit=1)
    plain = [replace(one, picked=None, stratum=None) for one in marked]
    assert (made(marked).rows, made(marked).opening) == (made(plain).rows, made(plain).opening)


@pytest.mark.parametrize(
    "results",
    [
        [one for one in proxied(passing(), all_pass) if not one.proxy],
        [one for one in proxied(passing(), all_pass, audit=0.95) if not one.proxy],
        proxied(passing(), all_pass)[:1000],
        proxied(passing(), all_pass, audit=0),
    ],
    ids=["judged cases alone", "nearly all of them", "cut short", "no audit"],
)
def test_where_no_audit_speaks_for_the_rest_there_are_only_bounds(results):
    found = made(results, require=["mean_score>=0"], by=["topic"])
    assert not any("mean_score" in row for row in (*found.overall, *found.rows))
    low, high = found.overall[0]["mean_score_bounds"]
    assert low <= 0.7 <= high
    assert "pass rate cannot be estimated" in found.opening[0].text
    assert found.failures


def test_each_group_goes_by_its_own_audit():
    full = [graded(id, id % 3 > 0) for id in range(1500)]
    rows = judgeline.report(proxied(full, all_pass), by="topic")
    assert {row["group"]["topic"]: row["mean_score"] for row in rows} == {
        "law": 0,
        "maths": 1,
        "": 1,
    }


def test_groups_of_one_case_are_not_pooled_into_a_mean_of_the_judged(cli):
    judgeline.save(proxied(passing()[:100], all_pass), "results.jsonl")
    table = cli("report", "results.jsonl", "--by", "id").stdout.partition("By id")[2]
    assert "0 to 3" in table
    assert table.partition("--json")[0].count("%") == 2  # The judge saw all from 12 to 19.


def test_the_judges_answer_makes_no_groups():
    with pytest.raises(UsageError, match="--by winner goes by the judge's answer"):
        made(proxied(pairs(), second_wins), by=["winner"])


def test_each_model_has_an_estimate_and_there_is_no_leaderboard():
    full = [one for name in "abc" for one in passing(models=(name,))]
    found = made(proxied(full, all_pass))
    assert [holds(row, "mean_score", 0.7) for row in found.rows] == [True] * 3
    assert not found.leaderboards
    assert "There is no leaderboard" in found.notes[0]
    with pytest.raises(UsageError, match="a proxy chose the cases"):
        judgeline.report(proxied(full, all_pass), leaderboard=True)


@pytest.mark.parametrize(
    "kind",
    [
        runs.pairs, runs.changing_sides, runs.tournament, runs.ratings, runs.categories,
        runs.rubrics, runs.questionnaires, runs.retrieval, runs.many_outputs,
    ],
)  # fmt: skip
@pytest.mark.parametrize("audit", [0, 0.5])
def test_rows_that_a_filter_settled_are_reported_whatever_was_asked(kind, audit, cli):
    full = [replace(one, question=Judgment.of(one).question) for one in kind()]
    judgeline.save(proxied(full, lambda one: {"kept": True}, audit=audit), "results.jsonl")
    done = cli("report", "results.jsonl", "--by", "topic", "--html", "page.html")
    assert done.returncode == 0, done.stderr
    assert "A proxy settled" in done.stdout


def test_settled_cases_that_lack_the_scale_stay_in_the_judges_row():
    results = [
        replace(one, scale=None) if one.proxy else one for one in proxied(passing(), all_pass)
    ]
    (row,) = judgeline.report(results)
    assert holds(row, "mean_score", 0.7)


def test_a_failure_in_the_audit_stands_for_others_in_the_bounds():
    failure = NO_VERDICT | {"status": "error", "error": Problem("timeout", "No reply.")}
    results = [
        replace(one, **failure) if one.picked == "audit" and one.id % 10 in (3, 4) else one
        for one in proxied(passing(), all_pass)
    ]
    low, high = judgeline.report(results)[0]["mean_score_bounds"]
    assert high - low == pytest.approx(0.2)


def test_a_gate_must_hold_for_the_whole_interval():
    results = proxied(passing(), all_pass)
    (row,) = judgeline.report(results)
    low, value = row["mean_score_ci"][0], row["mean_score"]
    assert not made(results, require=[f"mean_score>={low - 0.01:.3f}"]).failures
    (failure,) = made(results, require=[f"mean_score>={value - 0.01:.3f}"]).failures
    assert "only an estimate" in failure


def test_a_lead_that_goes_with_length_or_position_does_not_stand():
    def by_length(id):
        longer = id % 10 > 2
        lengths = (200, 400) if longer else (400, 200)
        return replace(runs.pair(id, 1 + longer, label=None), lengths=lengths)

    one_order = [replace(one, votes=one.votes[:1], consistent=None) for one in pairs()]
    for bias, full in {"length": [*map(by_length, range(2000))], "position": one_order}.items():
        (row,) = judgeline.report(proxied(full, second_wins))
        assert (row["conclusion"]["side"], row["conclusion"]["overturned_by"]) == (0, bias)


def test_a_close_call_asks_for_the_settled_cases():
    full = [runs.pair(id, 1 + id // 10 % 2, label=None) for id in range(400)]
    (row,) = judgeline.report(proxied(full, second_wins))
    step = row["conclusion"]["next_step"]
    assert (step["action"], step["cases"]) == ("judge_settled", row["proxy"])


@pytest.mark.parametrize(("kind", "guess"), [(pairs, second_wins), (passing, all_pass)])
def test_accuracy_leaves_the_settled_cases_out_and_meets_no_gate(kind, guess):
    full = [replace(one, label=Judgment.of(one).value) for one in kind()]
    results = proxied(full, guess)
    found = made(results, require=["accuracy>=0.5"])
    assert found.rows[0]["accuracy"] == 1
    assert found.rows[0]["labelled"] == sum(not one.proxy for one in results)
    assert f"leaves out {found.rows[0]['proxy']:,} labelled cases" in opening(results)
    assert "known only on the cases that a proxy picked" in found.failures[0]


def with_labels(results, is_labelled):
    """Raters pass half of the outputs."""
    return [
        replace(one, labels=(Label(int(one.id % 10 > 4), random=True),))
        if is_labelled(one)
        else one
        for one in results
    ]


def test_labels_from_the_whole_run_correct_its_figure():
    (row,) = judgeline.report(with_labels(proxied(passing(), all_pass), lambda one: one.id < 400))
    assert holds(row, "corrected_mean_score", 0.5)


@pytest.mark.parametrize("keeps_all", [True, False])
def test_labels_on_the_judged_cases_alone_correct_nothing(keeps_all):
    results = with_labels(proxied(passing(), all_pass), lambda one: one.picked and one.id < 900)
    (row,) = judgeline.report([one for one in results if keeps_all or one.picked])
    assert not row.keys() & {"corrected_mean_score", "label_mean_score"}
    assert any("they correct no figure" in warning for warning in row["warnings"])


def test_a_sheet_is_drawn_from_all_cases_and_doubts_only_the_judge():
    results, said = proxied(pairs(), second_wins), []
    assert len([*review_sheet(results, ReviewOptions(sample=50), said.append)]) == 51
    assert "do not count towards the judge's accuracy" in said[0]
    other = [replace(one, judge="other") for one in pairs()]
    with pytest.raises(UsageError, match="no doubtful case"):
        [*review_sheet(results + other, ReviewOptions(doubtful=True))]


@pytest.mark.parametrize("keeps_all", [True, False])
def test_compare_refuses_a_side_whose_cases_a_proxy_picked(keeps_all):
    results = [one for one in proxied(passing(), all_pass) if keeps_all or one.picked]
    with pytest.raises(UsageError, match="On the second side, the judge saw only"):
        compare(passing(), results)


@pytest.mark.parametrize("order", [1, -1])
def test_a_full_run_of_the_same_cases_takes_the_proxys_place(order, cli):
    full = [replace(one, index=one.id, planned=2000, run="full") for one in passing()]
    judgeline.save(full, "full.jsonl")
    judgeline.save(proxied(full, all_pass), "proxy.jsonl")
    (row,) = cli("report", *["full.jsonl", "proxy.jsonl"][::order], "--json").rows
    assert (row["n"], row["passed"], "proxy" in row) == (2000, 1400, False)


def test_cases_that_are_judged_later_stay_in_their_stratum():
    failing = [replace(one, index=one.id, run="later") for one in passing() if one.id % 10 == 1]
    results = proxied(passing(), all_pass)
    later = [one for one in failing if results[one.id].proxy]
    (before,), (after,) = judgeline.report(results), judgeline.report(results + later)
    assert after["proxy"] == before["proxy"] - len(later)
    assert after["mean_score"] == pytest.approx(before["mean_score"])


def test_results_that_pandas_wrote_again_give_the_same_report(jsonl):
    results = proxied(pairs(), second_wins)
    rows = judgeline.as_dicts(results)
    for row in rows:
        row |= {"stratum": float(row["stratum"][-1]) if "stratum" in row else None}
        row |= {"proxy": 1.0 if "proxy" in row else None, "picked": row.get("picked")}
    assert judgeline.report(jsonl(rows)) == judgeline.report(results)


def test_a_users_columns_of_the_same_names_are_no_proxy(jsonl):
    own = {"proxy": "gateway", "kept": "maybe", "picked": True, "stratum": ["a"]}
    rows = [row | own for row in judgeline.as_dicts(runs.pairs())]
    assert judgeline.report(jsonl(rows)) == judgeline.report(runs.pairs())


def test_tune_leaves_the_settled_cases_out_and_takes_the_rest_for_picked():
    results, said = proxied(pairs(label=1), second_wins), []
    settings = Settings({"model": ["openai/judge"]})
    found = labelled_cases(settings, results, said.append)
    assert [case.id for case in found.picked] == [one.id for one in results if one.picked]
    assert "settled by a proxy, and are left out" in said[0]
    assert not labelled_cases(settings, [one for one in results if one.picked], said.append).random
    assert len(labelled_cases(settings, pairs(label=1) + results, said.append).random) == 2000


def test_calibrate_leaves_the_settled_cases_out_and_promises_nothing():
    simulated = runpy.run_path(str(BENCHMARKS / "guarantees.py"))
    kinds = [{"dear": (1.0, 1), "cheap": (1.0, 1)}]
    full = list(simulated["labelled_run"](kinds, 600, random.Random(0)))
    dear = proxied([one for one in full if one.judge == "dear"], second_wins)
    done = calibrate([one for one in full if one.judge == "cheap"] + dear, CalibrateOptions())
    settled = sum(one.proxy for one in dear)
    assert (done.figures["proxy"], done.figures["labelled"]) == (settled, 600 - settled)
    assert done.summary()[1].startswith("Nothing is promised.")
    assert "target" not in tomllib.loads(done.config)["measured"]


def test_training_rows_say_which_are_the_proxys():
    results = proxied(pairs(), second_wins)
    rows, said = exported(results)
    assert [row["proxy"] for row in rows] == [one.proxy for one in results]
    assert {row["margin"] for row in rows if row["proxy"]} == {None}
    assert f"{sum(one.proxy for one in results):,} rest on a proxy's answer" in said


@pytest.mark.parametrize("limit", ["min_margin", "min_gap", "min_score"])
def test_a_proxys_answer_is_not_sure(limit):
    results = proxied(pairs(), second_wins)
    rows, said = exported(results, **{limit: 0.5})
    assert [row["id"] for row in rows] == [str(one.id) for one in results if one.picked]
    assert "settled by a proxy" in said


def test_a_row_that_a_filter_settled_has_no_score_to_export():
    results = proxied(passing(), lambda one: {"kept": True})
    rows, said = exported(results, format="sft")
    assert len(rows) == sum(not one.proxy for one in results)
    assert "only kept or dropped by a proxy" in said


def test_a_table_has_a_column_for_the_proxy(cli):
    results = proxied(pairs()[:100], second_wins)
    judgeline.save(results, "results.jsonl")
    done = cli("export", "results.jsonl", "--format", "csv")
    rows = csv.DictReader(io.StringIO(done.stdout.lstrip("\ufeff")))
    assert [json.loads(row["proxy"]) for row in rows] == [one.proxy for one in results]
    assert f"{sum(one.proxy for one in results)} of the rows were settled" in done.stderr


@pytest.mark.xdist_group("browsers")
def test_the_page_marks_the_settled_cases(tab, cli):
    judgeline.save(proxied(pairs()[:100], second_wins), "results.jsonl")
    cli("report", "results.jsonl", "--html", "page.html")
    tab.open(Path("page.html").resolve())
    tab.click("#kind-proxy")
    assert tab.texts("p.verdict") == ["Verdict: output 2, by the proxy"]


@pytest.mark.parametrize("scene", ["A useless proxy", "Confidently wrong on 1%", "A class of 0.1%"])
def test_the_interval_holds_the_judges_mean(scene):
    found = SIMULATED["measured"](scene, 100)
    assert min(found["full run"], found["population"]) >= 0.9
