"""The HTML report in real browsers. `tab` is Chromium, and `each_tab` is Firefox too."""

import itertools
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
import runs
from browsers import DESKTOP, PHONE
from judgeline.analysis.page import Page, sample, tally
from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions
from judgeline.records import (
    Label,
    Message,
    Problem,
    StoredQuestion,
    Usage,
    UsageError,
    Vote,
    result_of,
)
from judgeline.suites.benchmarks import suites
from runs import case, failed, judged, pair

pytestmark = pytest.mark.xdist_group("browsers")


def write(results, **options):
    """The path of the page on these results. Each test has a folder of its own."""
    options, path = ReportOptions(**options), Path("report.html").resolve()
    page = Page(options.by)
    page.write(path, report(results, options, suites(), page.watch))
    return path


def card(name):
    return f'[aria-label="{name}"]'


JUDGE = card("The judge: openai/judge (rules)")


def listed(tab):
    return [int(text.split()[-1].rstrip(".")) for text in tab.texts(".gist")]


def top(tab, css):
    return tab.run("css => document.querySelector(css).getBoundingClientRect().top", css)


def overflowing(tab):
    """What is wider than its place, other than the lines that end in an ellipsis on purpose."""
    return tab.run(
        """() => [...document.querySelectorAll("html, .card, .scroll, th, .text")]
            .filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.className)"""
    )


SHOWN = {
    runs.pairs: ["Verdict: output 2 (new) · Label: output 1 (old)", "in the order 2, 1 → output 2"],
    runs.tournament: ["Output 1 · model-0", "Output 2 · model-1"],
    runs.ratings: ["Verdict: score 1 · Label: score 3", "Fair."],
    runs.categories: ["Verdict: correct", "The reference"],
    runs.rubrics: ["not metSays when to see a doctor safety+3", "Reasons about: Is rude"],
    runs.questionnaires: ["score 4tone label: first: score 2", "passfacts", "casualvoice"],
    runs.retrieval: ["It carries eight lanes.", "unsupportedIt is made of gold."],
    runs.agents: ['refund call-1{"dollars": 9000}', "Failure refund", "example.com/box.png"],
    runs.many_outputs: ["Output 1 · ant · score 1judge's pick", "Output 4 · dog · score 0.333"],
}


@pytest.mark.parametrize("run", SHOWN, ids=lambda run: run.__name__)
def test_each_kind_of_run_leads_with_its_conclusion_and_fits_a_desktop_and_a_phone(each_tab, run):
    results = run()
    opening = report(results, ReportOptions(by=["topic"])).opening

    each_tab.open(write(results, by=["topic"]))

    said = [one.text if one.cases is None else f"{one.text} {one.link}" for one in opening]
    assert each_tab.texts(".opening div p") == [text.replace("`", "") for text in said]
    assert each_tab.texts(".opening div:first-child p:first-of-type a")
    assert top(each_tab, ".opening") < 100
    for part in SHOWN[run]:
        assert part in each_tab.text("article")
    assert not re.search(r"undefined|NaN|null|\[object", each_tab.text("main .card"))
    assert not overflowing(each_tab)
    each_tab.resize(*PHONE)
    assert not overflowing(each_tab)


def test_a_failed_gate_comes_first_then_the_loss_and_the_judge_stands_apart(cli, tab):
    judgeline.save(runs.pairs(), "results.jsonl")

    done = cli("report", "results.jsonl", "--require", "win_rate>0.5", "--html", "report.html")

    tab.open(Path("report.html").resolve())
    assert done.returncode == 1
    assert "must be > 0.5" in tab.texts("main .card")[0]
    assert "new is worse than old: its win rate is 43.0%" in tab.texts("main .card")[1]
    assert "Accuracy" not in tab.text(card("The outputs"))
    assert "Accuracy85.7%" in tab.text(JUDGE)


@pytest.mark.parametrize(("models", "prompts"), [(6, 12), (200, 1)])
def test_the_leaderboard_follows_the_conclusion_and_leads_to_a_models_cases(tab, models, prompts):
    results = runs.tournament(models, prompts)
    ranked = [row["model"] for row in report(results, ReportOptions()).leaderboards[0].models]

    tab.open(write(results))

    assert tab.texts("main h3")[0] == "Leaderboard"
    assert tab.texts(".board tbody th a") == ranked
    assert len(ranked) == models
    tab.click(".board th a", ranked[0])
    tab.choose("outcome", "won")
    won = sum((one.baseline, one.candidate)[one.winner - 1] == ranked[0] for one in results)
    assert tab.text("#kind-") == f"All {won}"


def test_the_whole_run_comes_before_its_groups_and_an_empty_group_has_its_cases(tab):
    tab.open(write([pair(id, 1 + (id % 3 == 2)) for id in range(30)], by=["topic"]))

    assert tab.texts("main > div > section > h2") == [
        "The outputs",
        "The judge: openai/judge (rules)",
        "By topic",
        "Cases and cost",
        "Cases",
    ]
    assert "Accuracy66.7%" in tab.text(JUDGE)
    tab.click(f"{card('The judge by topic')} tr a", "0.0%")
    assert tab.texts(f"{card('The judge by topic')} tbody th")[0] == "(empty)"
    assert listed(tab) == [*range(2, 30, 3)]
    assert 0 <= top(tab, "#cases") < 400


def test_a_criterion_in_a_group_leads_to_its_cases_with_the_reasons_open(tab):
    tab.open(write(runs.rubrics(), by=["topic"]))

    tab.click(f"{card('Criteria by topic')} tr:nth-child(3) td[data-name=law] a", "0.0%")

    assert listed(tab) == [*range(0, 36, 3)]
    assert tab.texts("details[open] .text") == ["Reasons about: Says when to see a doctor"]
    assert tab.texts("#menu-verdict option") == ["Any verdict", "not met (12)"]


def test_each_cell_of_the_confusion_matrix_leads_to_as_many_cases_as_it_counts(tab):
    results = runs.categories()
    ids = [one.id for one in results if (one.label, one.choice) == ("incorrect", "correct")]
    tab.open(write(results))

    tab.click(".confusion tr:nth-child(2) td[data-name=correct] a", str(len(ids)))

    assert listed(tab) == ids


def test_a_charts_menu_shows_another_figure_and_the_first_again(tab):
    tab.open(write(runs.rubrics()))

    def values():
        return tab.texts(f"{card('Tags')} td a")

    assert values() == ["100.0%", "66.7%", "75.0%"]
    tab.choose("Tags", "mean score")
    assert values() == ["1.00", "0.667"]
    tab.choose("Tags", "pass rate")
    assert values() == ["100.0%", "66.7%", "75.0%"]


@pytest.mark.parametrize("value", [1e-06, 0.1 + 0.2, True, None, ["a", "b"], "a&b=c #d"])
def test_a_group_leads_to_its_cases_whatever_its_value(tab, value):
    results = [pair(id, 1 + (id < 3), meta={"x": value if id < 3 else "z"}) for id in range(9)]
    tab.open(write(results, by=["x"]))

    tab.click(f"{card('The outputs by x')} a", "100.0%")

    assert listed(tab) == [0, 1, 2]


def test_verdicts_are_counted_for_each_judge_and_recall_leads_to_the_missed_cases(tab):
    ours = runs.pairs()
    tab.open(write([*ours, *(replace(one, judge="z/other") for one in ours[:10])]))
    assert tab.texts(f"{card('Verdicts')} td a") == ["180", "120"]
    tab.choose("Verdicts", "z/other")
    tab.click(f"{card('Verdicts')} a", "4")
    assert listed(tab) == [0, 1, 2, 3]

    tab.open(write(runs.categories()))
    tab.run("css => document.querySelector(css).remove()", card("The outputs"))
    tab.choose("Categories", "recall")
    tab.click(f"{card('Categories')} a", "80.0%")
    assert listed(tab) == [5, 30, 40]


def test_counts_follow_the_filter(tab):
    results = [pair(0), pair(1, 2, words="No is safer."), pair(2, 1, 2), failed(3), pair(4, 2)]
    tab.open(write(results, by=["topic"]))

    def kinds():
        return tab.texts("[id^=kind-]")

    assert kinds() == ["All 5", "Wrong 2", "Inconsistent 1", "Unjudged 1"]
    tab.choose("topic", "maths")
    assert (kinds(), listed(tab)) == (["All 2", "Wrong 2", "Inconsistent 0", "Unjudged 0"], [1, 4])
    tab.press("/", *"SAFER no")
    assert (kinds()[:2], listed(tab)) == (["All 1", "Wrong 1"], [1])
    tab.click("button", "Clear filters")
    tab.click("#kind-failed")
    assert "timeout: No reply." in tab.text("article")


def test_wrong_counts_any_criterion_or_rater_and_is_not_offered_without_labels(tab):
    assert tab.open(write(runs.questionnaires())).text("#kind-wrong") == "Wrong 47"
    tab.choose("criterion", "facts")
    assert tab.text("#kind-wrong") == "Wrong 0"
    said = {0: (1, 1, 2), 1: (1, 2, 2), 2: ()}
    rated = [pair(id, label=None, labels=tuple(map(Label, said[id]))) for id in said]
    assert listed(tab.open(write(rated), "#kind=wrong")) == [1]
    assert tab.open(write(runs.rubrics())).texts("[id^=kind-]") == ["All 36"]


def test_cases_are_sorted_and_narrowed_by_score_and_an_id_is_found_first(tab):
    tab.open(write(runs.rubrics()), "#sort=lowest&min=0.2&max=0.7")
    assert listed(tab)[:7] == [4, 8, 16, 20, 28, 32, 3]

    tab.open(write(runs.rubrics()[::-1]), "#search=3")
    assert listed(tab)[:2] == [3, 35]


def test_the_address_holds_the_view_and_the_case_reached_by_keyboard(each_tab):
    path = write(runs.pairs())
    each_tab.open(path).click(f"{JUDGE} a", "85.7%")

    each_tab.click("#next")
    each_tab.press("j", "j", "k", "ArrowUp")

    address = each_tab.run("() => location.hash")
    assert address == "#view=cases&kind=wrong&case=84&result=85"
    each_tab.open(path, address)
    assert each_tab.texts("article h4")[0] == "Case 84wrong"
    assert each_tab.text("[role=status]") == "13–24 of 43"
    assert "not among these" in each_tab.open(path, "#case=nine&sort=x&criterion=").text("article")


def test_on_a_phone_chats_are_listed_by_their_last_question_and_a_tap_shows_one(each_tab):
    each_tab.open(write(runs.agents()), "#view=cases", PHONE)

    each_tab.click(".list a", "Refund order 2.")

    assert each_tab.texts("article h4")[0] == "Case 2"
    assert 0 <= top(each_tab, "article") < 200
    assert each_tab.run("() => [...document.images].map(one => one.naturalWidth)") == [1]


def test_print_holds_every_row_and_the_end_of_every_text(each_tab):
    long = "A line of the output.\n" * 80 + "The very end."
    vote = Vote((1, 2), "Because.", 1, thinking="A folded thought.")
    first = judged(case(0, long, "No.", models=("model-0", "model-1")), winner=1, votes=(vote,))
    each_tab.open(write([first, *runs.tournament(40, 1)]))
    *rows, _ruler = each_tab.texts(".board tbody tr")

    paper = each_tab.printed()

    assert len(rows) == 40
    for text in (*rows, "The very end.", "A folded thought."):
        assert "".join(text.split()) in paper


MARKUP = "</script><!--<script><b class=mine>$data ${script}</b> &amp; \u2028"


def test_users_text_stays_text(tab):
    text = MARKUP
    one = case(0, text, text, input=text, meta={text: text}, models=(text, "b"), context=(text,))
    result = result_of(replace(one, id=text), text, text, Problem(text, text))

    tab.open(write([replace(result, votes=(Vote((1, 2), text),))], by=[text]))

    assert tab.texts("article .text") == [text] * 5
    tab.click("#markdown")
    assert tab.texts("article .text") == [text] * 5
    assert not tab.texts(".mine")
    tab.click("nav a", "Label")
    tab.press(*"ann", "Enter")
    assert tab.texts(".blind .text") == [text] * 4


def test_markdown_is_rendered_on_request_and_loads_nothing(tab):
    text = (
        "# Plan\nUse **bold *and* more**, `a*b*c`, snake_case_names and 2 * 3 * 4.\n\n"
        "3. One\n   - Inner\n4. Two\n\n> Quoted\n\n| x | y |\n|---|---|\n| 1 | 2 |\n\n"
        "```py\n# kept\n```\n[site](https://example.com) ![pic](https://example.com/a.png)\n"
    )
    tab.open(write([judged(case(0, text + ">" * 5000), score=1)]))
    assert not tab.texts("article strong")

    tab.click("#markdown")

    found = {
        "h6": ["Plan"],
        "strong": ["bold and more"],
        "em": ["and"],
        "code": ["a*b*c"],
        "ol[start='3'] ul li": ["Inner"],
        "td": ["1", "2"],
        "pre": ["# kept"],
        "small": ["(https://example.com)", "(https://example.com/a.png)"],
        "a": [],
        "img": [],
    }
    assert {css: tab.texts(f".markdown {css}") for css in found} == found


def test_the_policy_lets_no_other_script_run(tab):
    path = write([pair(0)])
    added = b"<script>document.title = 'changed'</script></body>"
    path.write_bytes(path.read_bytes().replace(b"</body>", added))

    assert tab.open(path).run("() => document.title").endswith("judgeline report")
    assert "Content Security Policy" in tab.faults.pop().text


def test_a_rated_conversation_shows_its_turns_each_juror_and_a_long_texts_end(tab):
    words = "x" * 100_000 + " So poor."
    jurors = tuple(Vote((1,), words, score=0, model=f"openai/{name}") for name in "ab")
    one = replace(case(0, "Hi", input=(Message("user", "Hello"),), label=4), id=2**63 - 1)

    tab.open(write([judged(one, score=0, votes=(Vote((1,), score=0, members=jurors),))]))

    for part in (f"Case {2**63 - 1}wrong", "userHello", "openai/b", "70,009 characters left out"):
        assert part in tab.text("article")
    assert tab.text(".vote .text").endswith("So poor.")


def sweep(costs):
    """Judges with long names, each right on a tenth more of the cases than the last."""
    return [
        replace(
            pair(id, 1 + (id % 10 > 6 + place)),
            judge=f"openai/a-long-name-for-a-judge-{place}-that-goes-on-after-the-number",
            usage=Usage(full_tokens=100 * (place + 1), full_cost=cost),
        )
        for place, cost in enumerate(costs)
        for id in range(40)
    ]


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_points_lie_where_their_figures_say_and_long_names_are_told_apart(tab, size):
    tab.open(write(sweep([0.001, 0.01, 0.1])), size=size)

    a, b, c = tab.run(
        """() => [...document.querySelectorAll(".roomy, .narrow")]
            .filter(plot => plot.checkVisibility())
            .flatMap(plot => [...plot.querySelectorAll("circle:not(.ring)")])
            .map(dot => [dot.cx.baseVal.value, dot.cy.baseVal.value])"""
    )
    assert b[0] - a[0] == pytest.approx(c[0] - b[0], abs=0.01)
    assert a[1] - b[1] == pytest.approx(b[1] - c[1], abs=0.01)
    assert (a[0] < c[0], a[1] > c[1]) == (True, True)
    plot = ".roomy" if size == DESKTOP else ".narrow"
    names = tab.texts(f"{plot} .halo")
    assert len(set(names)) == len(names) > 0
    assert not overflowing(tab)
    assert tab.run("css => document.querySelector(css).getScreenCTM().a", plot) > 0.9


def test_an_unknown_price_is_not_plotted_as_free(tab):
    tab.open(write(sweep([None, 0.05])))

    assert len(tab.texts(f"{card('Accuracy against tokens')} .roomy circle:not(.ring)")) == 2
    assert tab.texts("td[data-name='Cost with no cache']") == ["unknown", "$2.00"]


def test_figures_are_rounded_and_marked_as_in_the_terminal(tab):
    results = [pair(id, 1 + (id % 16 < 3), label=1 if id < 16 else None) for id in range(64)]
    tab.open(write([*results, replace(failed(64), label=None)], random_labels=True))

    tiles = tab.texts(".tiles > div")
    assert tiles[0].startswith("Corrected win rate")
    assert re.fullmatch(r"Win rate18.8%\[.*\]with the unscored 18.5 to 20.0", tiles[1])
    assert "Accuracy81.2%[" in "".join(tiles)  # 13 of 16 is an exact half.

    tab.open(write([replace(pair(id, label=None), sequential=True) for id in range(20)]))

    ends = {text.partition("[")[0]: text[-1] for text in tab.texts(".tiles > div")}
    assert (ends["Win rate0.0%"], ends["Agreement of orders100.0%"]) == ("]", "*")


def test_a_benchmarks_own_breakdown_leads_to_its_cases(tab):
    results = [
        replace(
            pair(id, 1 + (id < 6), meta={"turn": 1, "category": "math" if id < 6 else "prose"}),
            suite="mt-bench",
        )
        for id in range(24)
    ]
    tab.open(write(results))

    tab.click(f"{card('Categories')} a", "100.0%")

    assert listed(tab) == [*range(6)]


def test_over_its_limit_the_page_keeps_every_rare_failure_and_exact_counts(tab, monkeypatch):
    monkeypatch.setattr(sample, "MEGABYTES", 0.2)
    results = [failed(id) if id % 1000 == 0 else pair(id, 1 + id % 2) for id in range(3000)]

    tab.open(write(results, by=["topic"]))

    assert re.search(
        r"holds \d{3} of the 3,000 results, as its limit is 0.2 MB", tab.text("#cases")
    )
    kept = json.loads(tab.text("#data"))["cases"]
    assert min(Counter(int(one["id"]) // 1000 for one in kept).values()) > len(kept) / 5
    assert tab.texts(".confusion td") == ["1,497", "1,500"]
    tab.click("#kind-failed")
    assert listed(tab) == [0, 1000, 2000]
    tab.choose("topic", "law")
    assert tab.texts("[id^=kind-]") == ["All 1,000", "Wrong 500", "Unjudged 1"]
    tab.press("/", "Q")
    assert "cover only the cases in the page" in tab.text("#cases")


@pytest.mark.parametrize(("megabytes", "cells"), [(16, ["150", "150"]), (0.02, [])])
def test_past_the_tallys_limit_verdicts_are_charted_only_if_every_case_is_in_the_page(
    tab, monkeypatch, megabytes, cells
):
    monkeypatch.setattr(tally, "MOST_LINES", 1)
    monkeypatch.setattr(sample, "MEGABYTES", megabytes)

    tab.open(write([pair(id, 1 + id % 2) for id in range(300)]))

    assert tab.texts(".confusion td") == cells


EVERY_LINK = """async () => {
    const plots = [...document.querySelectorAll("template")].map(one => one.content);
    const links = [document, ...plots].flatMap(root => [...root.querySelectorAll("a[href]")])
        .filter(link => link.getAttribute("href").includes("view=cases"))
        .filter(link => !link.closest("nav, #cases"));
    const [found, counts] = [[], new Map()];
    for (const link of links) {
        const href = link.getAttribute("href");
        if (!counts.has(href)) {
            history.replaceState(null, "", href);
            dispatchEvent(new Event("hashchange"));
            const status = document.querySelector(".pager [role=status]").textContent;
            counts.set(href, Number(status.match(/of ([\\d,]+)/)?.[1].replaceAll(",", "") ?? 0));
        }
        const title = link.closest("dd")?.previousSibling.textContent;
        const cell = link.closest(".heats:not(.confusion)") ? "" : link.closest("td")?.dataset.name;
        found.push([title ?? cell ?? "", link.textContent, href, counts.get(href)]);
    }
    return found;
}"""


def with_failures():
    """Two runs of one judge, each on its own model, with every kind of failure and few labels."""
    results = []
    for model, id in itertools.product(("new", "newer"), range(12)):
        one = pair(id, 2 if model == "new" else 1, label=id % 2 or None, models=("old", model))
        if id == 0:
            unread = replace(case(id), input="", meta={})
            one = result_of(unread, runs.JUDGE, "rules", Problem("input", "No output."))
        elif id < 4:
            status = "error" if id == 1 else "unparsed"
            one = replace(one, status=status, winner=None, votes=(), error=Problem(status, "No."))
        results.append(replace(one, run=model))
    return results


def of_several_kinds():
    """One judge's pairs, with and without models, and its ratings on two scales."""
    named = [pair(id, 2, models=("old", "new")) for id in range(5)]
    wider = [replace(one, scale=(1, 10)) for one in runs.ratings()[:7]]
    return [*named, *map(pair, range(9)), *runs.ratings()[:11], *wider]


def shared_first_places():
    """No output has a model, the fourth is never best, and the third never alone."""
    tops = [(1,), (2,), (1, 3)]
    return [replace(one, models=(), best=tops[one.id % 3]) for one in runs.many_outputs()]


def tournament_changing_sides():
    return runs.changing_sides([replace(one, label=1) for one in runs.tournament(3, 12)])


def two_judges_on_opposite_sides():
    ours = runs.changing_sides()[:40]
    return [*ours, *(replace(runs.swapped(one), judge="z/other") for one in ours[:25])]


@pytest.mark.parametrize("by", [[], ["topic"]], ids=["whole", "by topic"])
@pytest.mark.parametrize(
    "run",
    [
        *SHOWN,
        runs.changing_sides,
        tournament_changing_sides,
        two_judges_on_opposite_sides,
        with_failures,
        of_several_kinds,
        shared_first_places,
    ],
    ids=lambda run: run.__name__,
)
def test_every_link_leads_to_cases_and_a_count_to_as_many_as_it_says(tab, run, by):
    links = tab.open(write(run(), by=by)).run(EVERY_LINK)

    assert [link for link in links if not link[3]] == []
    counts = [
        (title, int(text.replace(",", "")), href, found)
        for title, text, href, found in links
        if re.fullmatch(r"[\d,]+", text) and title not in ("", "Mean length", "Rating")
    ]
    assert counts
    assert [one for one in counts if one[1] != one[3]] == []


def two_judges():
    return [
        *runs.pairs(),
        *(replace(one, judge="z/other", label=None) for one in runs.pairs()[:50]),
    ]


def unlabelled(run):
    return lambda: [replace(one, label=None) for one in run()]


@pytest.mark.parametrize(
    ("run", "link", "size", "first"),
    [
        (unlabelled(runs.changing_sides), "See the 180 pairs that new lost", 180, [4, 5, 6]),
        (runs.changing_sides, "See its mistakes", 43, [0, 7, 14]),
        (two_judges, "See the 30 pairs that new lost", 30, [4, 5, 6]),
        (runs.tournament, "See the cases of model-4", 60, [0, 0, 0]),
        (runs.ratings, "See the lowest scores", 60, [0, 5, 10]),
        (runs.ratings, "See its largest errors", 60, [0, 12, 20]),
        (runs.categories, "See those judged correct", 21, [0, 1, 2]),
        (runs.rubrics, "See the lowest scores", 36, [0, 12, 24]),
        (lambda: [failed(0), failed(1)], "See why", 2, [0, 1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_opening_leads_to_the_cases_behind_its_sentences(tab, run, link, size, first):
    tab.open(write(run())).click(".opening a", link)

    assert tab.text("[role=status]").endswith(f" of {size}")
    assert listed(tab)[:3] == first


def test_the_sentence_on_groups_leads_to_the_lowest(tab):
    tab.open(write(runs.rubrics(), by=["topic"])).click(
        ".opening a", 'See the cases of topic "law"'
    )

    assert sorted(listed(tab)) == [*range(0, 36, 3)]


def test_a_cell_that_counts_criteria_leads_to_their_cases_and_says_how_many_they_hold(tab):
    labels = tuple(Label(1, "first", one.criterion) for one in runs.RUBRIC)
    tab.open(write([replace(one, labels=labels) for one in runs.rubrics()]))

    tab.click(".confusion a", "69")

    assert tab.text("[role=status]") == "1–12 of 36 (69 criteria)"


@pytest.mark.parametrize("megabytes", [16, 0.05])
def test_sides_that_change_give_the_charts_and_the_cases_of_fixed_sides(
    each_tab, monkeypatch, megabytes
):
    monkeypatch.setattr(sample, "MEGABYTES", megabytes)
    charts = f".opening, .tiles, .confusion, {card('Verdicts')}, {card('The outputs by topic')}"
    fixed = each_tab.open(write(runs.pairs(), by=["topic"])).texts(charts)

    each_tab.open(write(runs.changing_sides(), by=["topic"]))

    assert each_tab.texts(charts) == fixed
    assert each_tab.texts(f"{card('Verdicts')} tbody th") == ["old wins", "new wins"]
    each_tab.click(f"{card('Verdicts')} a", "120")
    assert each_tab.text("#kind-") == "All 120"
    assert all(id % 10 < 4 for id in listed(each_tab))
    verdicts = {re.search(r"output . \(\w+\)", one)[0] for one in each_tab.texts(".list a")}
    assert verdicts == {"output 1 (new)", "output 2 (new)"}
    each_tab.choose("winner", "old")
    each_tab.choose("winner by label", "new")
    assert each_tab.texts("[id^=kind-]") == ["All 26", "Wrong 26"]


@pytest.mark.parametrize("by", [[], ["topic"]])
def test_head_to_head_counts_both_sides_and_shows_its_intervals_also_under_by(tab, by):
    results, cells = runs.tournament(3, 12), f"{card('Head to head')} td"
    fixed = tab.open(write(results)).texts(cells)

    tab.open(write(runs.changing_sides(results), by=by))

    assert tab.texts(cells) == fixed
    assert sum(bool(re.fullmatch(r"[\d.]+%\[.+, .+\]", cell)) for cell in fixed) == 6
    tab.click(f"{cells} a")
    assert tab.text("#kind-") == "All 12"


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_the_leaderboard_says_who_is_tied_and_hides_no_row(each_tab, size):
    results = runs.tournament(45, 1)
    top = report(results, ReportOptions()).leaderboards[0].models[0]

    each_tab.open(write(results), size=size)

    assert each_tab.texts(".ties")[0].startswith(f"tied with {len(top['tied_with'])} models")
    assert each_tab.run(
        """() => {
            const box = document.querySelector(".board").parentNode;
            return box.scrollHeight <= box.clientHeight + 1;
        }"""
    )


@pytest.mark.parametrize(
    ("chart", "name", "first"),
    [
        ("Criteria", "Says when to see a doctor", [0, 3, 6]),
        ("Criteria", "Is rude", [0, 4, 8]),
        ("Tags", "tone", [0, 4, 8]),
    ],
)
def test_a_criterion_or_a_tag_lists_its_worst_cases_first(tab, chart, name, first):
    tab.open(write(runs.rubrics()))
    line = [name in text for text in tab.texts(f"{card(chart)} tbody th")].index(True)

    tab.click(f"{card(chart)} tr:nth-child({line + 1}) td a")

    assert listed(tab)[:3] == first


@pytest.mark.parametrize("address", ["", "#view=summary", "#view=cases"])
def test_back_returns_to_the_place_that_a_link_was_followed_from(each_tab, address):
    each_tab.open(write(runs.pairs()), address)
    each_tab.run("() => document.querySelector('.confusion').scrollIntoView({block: 'center'})")
    place = top(each_tab, ".confusion")

    each_tab.run("() => document.querySelector('.confusion a').click()")
    each_tab.settle()
    among_cases = top(each_tab, "#cases")
    each_tab.run("() => document.querySelector('nav a:last-child').click()")
    each_tab.settle()

    each_tab.back()
    assert top(each_tab, "#cases") == pytest.approx(among_cases, abs=1)
    each_tab.back()
    assert top(each_tab, ".confusion") == pytest.approx(place, abs=1)


@pytest.mark.parametrize(
    ("run", "first", "second"),
    [
        (runs.tournament, ("model", "model-2"), ("outcome", "won")),
        (runs.rubrics, ("criterion", "Is rude"), ("verdict", "met")),
        (runs.rubrics, ("tag", "safety"), ("verdict", "not met")),
        (runs.questionnaires, ("criterion", "tone"), ("label", "score 2")),
    ],
)
def test_undoing_a_filter_undoes_those_that_rest_on_it(tab, run, first, second):
    everything = tab.open(write(run())).text("[role=status]")
    tab.choose(*first)
    tab.choose(*second)
    assert tab.text("[role=status]") != everything

    tab.choose(first[0], "Any")

    assert tab.text("[role=status]") == everything


def test_the_shares_of_the_verdicts_add_up_and_failures_stand_beside_them(tab):
    tab.open(write([pair(0), pair(1, 2), pair(2, 1, 2), failed(3)]))

    cells = tab.texts(f"{card('Verdicts')} td:last-child")
    assert [cell.strip() for cell in cells] == ["1 (33.4%)", "1 (33.3%)", "1 (33.3%)", "1"]
    tab.click(f"{card('Verdicts')} tr:last-child a")
    assert listed(tab) == [3]


def test_groups_and_fields_are_shown_as_people_write_them(tab):
    tags = [["a"], "a", ["a", "b"], []]
    results = [pair(id, 1 + id % 2, meta={"tags": tags[id % 4]}) for id in range(40)]

    tab.open(write(results, by=["tags"]), "#case=2")

    names = tab.texts(f"{card('The outputs by tags')} tbody th")
    assert sorted(names) == ["(empty)", "a", "a, b"]
    assert "tags: a, b" in tab.text("article")
    assert not re.search(r"tags=|\[['\"]", tab.text("main .card"))


@pytest.mark.parametrize(
    ("run", "title"),
    [
        (runs.changing_sides, "new vs old"),
        (runs.many_outputs, "ant, bee, cat and dog"),
        (runs.ratings, "Judged by openai/judge"),
    ],
)
def test_the_title_names_the_models_except_to_a_rater(tab, run, title):
    assert tab.open(write(run())).run("() => document.title") == f"{title} · judgeline report"
    tab.click("nav a", "Label")
    assert tab.run("() => document.title") == "Label · judgeline"


def test_a_control_of_direction_in_a_name_reverses_nothing_else(each_tab):
    name = "new\u202e"
    results = [
        replace(pair(id, 2, meta={name: name}, models=("old", name)), id=name, output_1=name)
        for id in range(9)
    ]

    each_tab.open(write(results, by=[name])).click(f"{card('Verdicts')} a")

    assert each_tab.texts(".outputs .text")[0] == name
    each_tab.run("() => document.querySelector('.outputs .text').remove()")
    shown = each_tab.text("title, main")
    assert ("\u202e" in shown, r"new\u202e wins" in shown) == (False, True)
    assert each_tab.text("#kind-") == "All 9"


MARKS = [
    *["\n", "\n", "\n\n", "\r", "\u2028", " ", " ", "\n  ", "\n\t", "\\", "!", "[", "](", ")", "|"],
    *["```", "\n```", "\n``` ", "\n~~~", "`", "*", "**", "_", "~~", "](/", "\n# ", "\n> ", "\n- "],
    *["\n7. ", "\n---\n", "\n|-|-|\n", "\n| "],
]


def test_markdown_loses_no_word_of_any_text(each_tab):
    draw = random.Random(0)
    texts = [
        "".join("".join(draw.choices(MARKS, k=draw.randint(1, 3))) + f"w{n}w" for n in range(12))
        for _ in range(400)
    ]
    one = case(0, "Output.", context=tuple(texts))

    each_tab.open(write([judged(one, score=1)]), "#markdown=on")

    words = re.compile(r"w\d+w").findall
    shown = each_tab.texts(".passages .markdown")
    assert [
        text for text, made in zip(texts, shown, strict=True) if words(made) != words(text)
    ] == []


def test_markdown_leaves_code_and_mathematics_as_they_are(tab):
    texts = ("a[i](j)", "f(x)[0](y.z)", "[i](j)", "2**3**4", r"\(x\) and \[y\]", r"\\host\share")
    numbered = "3. Three\n7. Seven"
    tab.open(write([judged(case(0, numbered, context=texts), score=1)]), "#markdown=on")

    assert tab.texts(".passages .markdown") == list(texts)
    assert tab.texts(".outputs li[value='7']") == ["Seven"]


def test_a_path_that_cannot_be_written_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot write .*missing"):
        Page().write(tmp_path / "missing" / "report.html", report([pair(0)], ReportOptions()))


def test_results_without_texts_have_figures_and_nothing_to_label(tab):
    bare = [replace(one, input=None, output_1=None, output_2=None) for one in runs.pairs()]
    assert tab.open(write(bare)).texts(".gist")[0] == "Case 0"
    assert "--no-texts" in tab.open(write(bare), "#view=label").text("main")


def test_the_number_that_passed_leads_to_its_cases_on_a_scale_of_numbers_too(tab):
    question = StoredQuestion("scale", (0, 1))
    scored = (judged(case(id, "Yes."), score=id % 2, scale=(0, 1)) for id in range(6))

    tab.open(write([replace(one, question=question) for one in scored]))
    tab.run(
        """() => [...document.querySelectorAll("dt")]
            .find(one => one.textContent === "Passed").parentNode.querySelector("a").click()"""
    )
    tab.settle()

    assert listed(tab) == [1, 3, 5]
