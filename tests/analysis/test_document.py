"""One declaration of a figure and one document, as the terminal, Markdown and HTML show them."""

import html
import re

import pytest

import runs
from judgeline.analysis.page.render import render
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

declare("rhyme_rate", "lines that rhyme", percent, "outputs", cases={"verdict": "pass"})
declare_breakdown("stanzas", "Stanza", "meta.stanza")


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
