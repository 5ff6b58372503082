"""One declaration of a figure and one document, as the terminal, Markdown and HTML show them."""

import html
import re

import pytest
from msgspec.structs import replace

import runs
from judgeline.analysis.page.render import render
from judgeline.analysis.report import catalogue
from judgeline.analysis.report.build import report
from judgeline.analysis.report.catalogue import decimal, declare, declare_breakdown, percent
from judgeline.analysis.report.compare import compare
from judgeline.analysis.report.document.comparison import comparison_document
from judgeline.analysis.report.document.leaderboards import leaderboard_document
from judgeline.analysis.report.document.report import report_document
from judgeline.analysis.report.suite import Suite
from judgeline.config.analysis import ReportOptions
from judgeline.console.markdown import markdown
from judgeline.console.terminal import terminal


@pytest.fixture(autouse=True)
def _declared_for_this_test_alone():
    declare("rhyme_rate", "lines that rhyme", percent, "outputs", cases={"verdict": "pass"})
    declare_breakdown("stanzas", "Stanza", "meta.stanza")
    yield
    del catalogue._FIGURES["rhyme_rate"], catalogue.BREAKDOWNS["stanzas"]


class Poems(Suite):
    def figures(self, table, row):
        own = {"rhyme_rate": 0.25, "rhyme_rate_ci": [0.125, 0.5], "undeclared": 0.987}
        return row | own | {"stanzas": {"last": {"n": 4, "rhyme_rate": 0.75}}}


def poems():
    return report_document(report(runs.ratings(), ReportOptions(), lambda name: Poems()))


def words(renderer, document):
    """What a reader sees, without the marks of any one format."""
    text = renderer(document)
    if renderer is render:
        text = html.unescape(re.sub("<[^>]*>", " ", text))
    return " ".join(re.sub(r"[|\\]", "", text).lower().split())


@pytest.mark.parametrize("renderer", [terminal, markdown, render])
def test_a_figure_and_a_breakdown_need_only_be_declared_to_be_shown(renderer):
    text = words(renderer, poems())

    assert "lines that rhyme 25.0% [12.5, 50.0]" in text
    assert re.search(r"last (4 )?75\.0%", text)
    assert "undeclared" not in text


def test_a_declared_figure_leads_to_the_cases_that_it_names():
    page = render(poems())

    assert '<a href="#view=cases&amp;verdict=pass">25.0%</a>' in page
    assert '<a href="#view=cases&amp;verdict=pass&amp;meta.stanza=last">75.0%</a>' in page


def test_a_key_cannot_be_declared_in_two_ways():
    with pytest.raises(ValueError, match="'win_rate' is already declared"):
        declare("win_rate", "win rate", decimal, "outputs")


@pytest.mark.parametrize("renderer", [terminal, markdown, render])
def test_comparisons_and_leaderboards_are_documents_for_every_renderer(renderer):
    comparison = comparison_document(compare(runs.pairs(), runs.pairs()))
    boards = leaderboard_document(report(runs.tournament(), ReportOptions()).leaderboards)

    assert "win rate 40.0% 40.0% 0.0% [" in words(renderer, comparison)
    assert re.search("best of 6 models.*leaderboard.*model-5.*model-0", words(renderer, boards))


@pytest.mark.parametrize("renderer", [terminal, markdown, render])
def test_a_figure_may_be_a_number_in_one_row_and_an_object_by_name_in_another(renderer):
    passes = [runs.judged(runs.case(id, "Yes.", label=1), score=1, scale=(0, 1)) for id in range(9)]

    document = report_document(report([*passes, *runs.categories()], ReportOptions()))

    assert "precision" in words(renderer, document)


def shown(results, **options):
    return words(terminal, report_document(report(results, ReportOptions(**options))))


def rated(id, score, **meta):
    return runs.judged(runs.case(id, "Answer.", meta=meta), score=score, scale=(1, 5))


def test_numbered_groups_that_share_a_line_count_by_their_sizes():
    """Each even step has three scores of 5, and each odd step one score of 1."""
    scores = [(step, score) for step in range(50) for score in ([1] if step % 2 else [5] * 3)]

    text = shown(
        [rated(id, score, step=step) for id, (step, score) in enumerate(scores)], by=["step"]
    )

    assert re.findall(r"\d+ to \d+ (\d+) 0 ([\d.]+)", text) == [("4", "4.00")] * 25


def test_welchs_test_names_each_pair_of_groups_once_with_the_higher_first():
    results = [rated(id, 1 + id % 3 + 2 * (id < 9), team="ab"[id < 9]) for id in range(18)]

    text = shown(results, by=["team"])

    assert re.findall(r'"(\w)" against \w+ "(\w)" (\S+)', text) == [("b", "a", "+2.00")]


def test_a_long_list_of_unmet_requirements_says_how_many_it_leaves_out():
    results = [replace(runs.pair(0), judge=f"a/judge-{number}") for number in range(23)]

    text = shown(results, require="win_rate>0.5")

    assert (text.count("must be"), "and 3 more." in text) == (20, True)


def test_a_warning_names_the_judges_that_it_concerns_unless_that_is_all():
    whole = [replace(runs.pair(id), judge="a/steady") for id in range(10)]
    halved = [replace(runs.failed(id), judge="a/flaky") for id in range(5)]
    halved += [replace(runs.pair(id), judge="a/flaky") for id in range(5, 10)]

    assert "a/flaky: only 5 of 10" in shown(whole + halved)
    assert re.search("(?<!: )only 5 of 10", shown(halved))


@pytest.mark.parametrize("renderer", [terminal, markdown])
def test_a_leaderboard_names_each_tie_once(renderer):
    made = report(runs.tournament(6, 30), ReportOptions())

    ties = re.findall(r"- (\S+) is tied with (.+)\.", renderer(report_document(made)))

    assert ties == [("model-5", "model-4"), ("model-2", "model-1")]


def test_head_to_head_in_text_is_the_whole_runs_also_under_by():
    results = runs.changing_sides(runs.tournament(3, 12))

    lines = [
        re.findall(r"model-\d vs model-\d(?: \S+){6}", shown(results, by=by))
        for by in ([], ["topic"])
    ]

    assert (len(lines[0]), lines[0]) == (3, lines[1])


@pytest.mark.parametrize(("pairings", "prompts"), [("ab bc cd", 30), ("ab cd", 20)])
def test_a_leaderboards_title_counts_the_prompts_of_all_its_models(pairings, prompts):
    results = [
        runs.pair(10 * place + id, 1 + id % 2, label=None, models=tuple(models))
        for place, models in enumerate(pairings.split())
        for id in range(10)
    ]

    assert f"leaderboard: openai/judge (rules), {prompts} prompts" in shown(results)


@pytest.mark.parametrize("renderer", [terminal, markdown, render])
def test_a_leaderboard_that_follows_the_labels_says_so_beside_the_judges_ratings(renderer):
    results = [replace(one, label=3 - one.winner) for one in runs.tournament(3, 40)]
    made = report(results, ReportOptions())

    text = words(renderer, report_document(made))

    assert "the ratings, ranks and win rates are by the labels." in text
    assert f"{made.leaderboards[0].models[0]['judge_rating']:,.0f}" in text
