"""Labelling in the page as a person does it, through to `label` and `report`."""

import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
import runs
from browsers import DESKTOP, PHONE
from judgeline.analysis.labelling.readback import labelled
from judgeline.analysis.labelling.review import review_sheet
from judgeline.analysis.page import Page, sample
from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions, ReviewOptions
from judgeline.readers.rows import read_rows
from judgeline.records import Label
from judgeline.suites.benchmarks import suites
from runs import case, judged, pair

pytestmark = pytest.mark.xdist_group("browsers")

LABEL = "#view=label"
ANSWERS = [{"id": id, "input": f"Task {id}", "output": f"<q=3> Answer {id}"} for id in range(8)]


def write(results):
    path, page = Path("report.html").resolve(), Page()
    page.write(path, report(results, ReportOptions(), suites(), page.watch))
    return path


def rated(scale, count=6):
    return [judged(case(id, f"Answer {id}"), score=scale[1], scale=scale) for id in range(count)]


def start(tab, path, name="ann", size=DESKTOP):
    tab.open(path, LABEL, size)
    if tab.texts(".blind"):
        tab.click("button", "Change rater")
    tab.press(*name, "Enter")
    return tab


def read(tab):
    """Take the time over a new case that a person needs at the least."""
    tab.run("() => new Promise(done => setTimeout(done, 420))")


def give(tab, *answers):
    for keys in answers:
        read(tab)
        tab.press(*keys)


def on_view(tab):
    return int(tab.texts(".blind h3")[0].split()[1])


def saved(tab):
    name, content = tab.download("#save")
    Path(name).write_bytes(content)
    return name


def read_back(tab, results):
    """The labels that the page's sheet gives, by the case's id, and what `label` says of it."""
    name, notices = saved(tab), []
    done = labelled(results, {name: read_rows(name)}, notices.append)
    return {one.id: one.labels for one in done if one.labels}, " ".join(notices)


def values(tab):
    return [row["label"] for row in read_rows(saved(tab))]


def run_the_command_shown(tab, cli):
    saved(tab)
    done = cli(*shlex.split(tab.text("main code"))[1:])
    assert done.returncode == 0, done.stderr
    return judgeline.load("results-labelled.jsonl")


def test_two_raters_in_one_browser_add_up_and_correct_the_figures(each_tab, cli):
    """The models change sides from row to row. The judge gives each half, the raters "new" all."""
    results = []
    for id in range(60):
        models = ("old", "new")[:: 1 if id % 3 else -1]
        one = case(id, *(f"Text {len(name) + (name == 'new')}" for name in models), models=models)
        results.append(judged(one, winner=1 + (id % 2 == models.index("new"))))
    judgeline.save(results, "results.jsonl")
    cli("report", "results.jsonl", "--html", "report.html")
    each_tab.open(Path("report.html").resolve()).click("a", "Label a random sample")
    assert not each_tab.texts(".blind")

    keys = []
    for name, count in (("Ann Lee", 12), ("bo", 3)):
        each_tab.press(*name, "Enter")
        assert on_view(each_tab) == 1
        assert not re.search(r"\bold\b|\bnew\b|judge's|Verdict", each_tab.text("main"))
        for number in range(count):
            if number == 5:
                each_tab.reload()
            keys.append("ab"[each_tab.texts(".outputs .text").index("Text 4")])
            give(each_tab, keys[-1])
        done = run_the_command_shown(each_tab, cli)
        each_tab.click("button", "Change rater")

    winners = [
        (label.rater, (one.baseline, one.candidate)[label.value - 1], label.random)
        for one in done
        for label in one.labels
    ]
    assert set(keys) == {"a", "b"}
    assert sorted(winners) == [("Ann Lee", "new", True)] * 12 + [("bo", "new", True)] * 3
    (row,) = cli("report", "results-labelled.jsonl", "--json").rows
    assert (row["win_rate"], row["labelled"]) == (0.5, 12)
    assert row["corrected_win_rate"] == pytest.approx(int(row["candidate"] == "new"), abs=0.1)
    _, *rows = review_sheet(results, ReviewOptions(sample=12))
    assert {row["case"] for row in read_rows("Ann-Lee.csv")} == {row[0] for row in rows}


def test_reports_share_labels_only_on_the_same_question(each_tab, judge, cli):
    """Each report takes the place of the last, since Firefox keeps other files apart anyway."""
    kind = judge(ANSWERS, scale="1-5", rubric="Is it kind?")
    brief = judge(ANSWERS, scale="1-5", rubric="Is it <b>brief</b>?")
    other_judge = judge(ANSWERS, scale="1-5", rubric="Is it kind?", model="openai/other")
    give(start(each_tab, write(kind)), "1", "2")

    start(each_tab, write(brief))
    assert on_view(each_tab) == 1
    assert "Is it <b>brief</b>?" in each_tab.text(".guidance")
    give(each_tab, "5")
    judgeline.save(kind, "kind.jsonl")
    refused = cli("label", "kind.jsonl", saved(each_tab))
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "another question" in refused.stderr
    each_tab.confirm("button", "Clear")

    assert values(start(each_tab, write(other_judge))) == ["1", "2"]


def test_clear_touches_one_raters_labels_of_one_question(each_tab, judge):
    results = judge(ANSWERS, scale="1-5", rubric=["Is it kind?", "Is it brief?"])
    path = write(results)
    give(start(each_tab, path, "bo"), "1")
    start(each_tab, path)
    rubrics = []
    for key in "23":
        rubrics.append(each_tab.text(".guidance .text"))
        give(each_tab, key)

    each_tab.confirm("button", "Clear question 1")

    done = labelled(results, {"ann.csv": read_rows(saved(each_tab))}, print)
    given = [(one.question.rubric, label.value) for one in done for label in one.labels]
    assert given == [(rubrics[1], 3)]
    assert values(start(each_tab, path, "BO")) == ["1"]


QUESTIONNAIRE = """
task = "Read the reply as a customer."
[criteria.tone]
question = "How warm is it?"
scale = "1-5"
anchors = { 1 = "cold", 5 = "glowing" }
[criteria.clear]
question = "How clear is it?"
scale = "1-5"
[criteria.brief]
question = "How brief is it?"
scale = "1-5"
"""


def test_a_questionnaire_is_shown_as_the_judge_saw_it_and_waits_for_every_answer(each_tab, judge):
    Path("questions.toml").write_text(QUESTIONNAIRE)
    results = judge(ANSWERS, questionnaire=Path("questions.toml"))
    start(each_tab, write(results))
    for words in ("as a customer", "How warm is it?", "5: glowing", "How brief is it?"):
        assert words in each_tab.text(".blind")

    each_tab.click("fieldset:last-child button", "4")
    each_tab.press("2")
    assert on_view(each_tab) == 1
    each_tab.press("3")

    assert on_view(each_tab) == 2
    (labels,) = read_back(each_tab, results)[0].values()
    assert {one.criterion: one.value for one in labels} == {"tone": 2, "clear": 3, "brief": 4}


def test_no_case_is_labelled_unseen(each_tab):
    start(each_tab, write(rated((0, 10), 8)))

    each_tab.double_click(".form button", "7")
    give(each_tab, "10", ["1", "Enter"], "1")
    assert on_view(each_tab) == 4
    give(each_tab, "0")
    read(each_tab)
    each_tab.hold("5", 20)

    assert on_view(each_tab) == 6
    assert values(each_tab) == ["7", "10", "1", "10", "5"]


def test_a_key_that_comes_before_the_case_can_be_read_is_no_label(tab):
    start(tab, write(runs.categories()))
    tab.run("() => { performance.now = () => 0; }")

    tab.press(*"correct")

    assert values(tab) == ["correct"]


def test_a_typed_score_is_kept_however_the_field_is_left(each_tab):
    results = rated((0, 2000))
    start(each_tab, write(results)).press(*"2,5")
    each_tab.click(".blind button", "→")
    each_tab.press(*"60")
    each_tab.reload()
    each_tab.click(".blind button", "→")
    each_tab.press(*"1,000")
    each_tab.click(".blind button", "→")
    assert on_view(each_tab) == 3
    each_tab.press(*["Backspace"] * 5, *"70")

    labels, _ = read_back(each_tab, results)

    assert sorted(label.value for (label,) in labels.values()) == [2.5, 60, 70]


def test_a_removed_label_goes_and_the_later_download_wins(each_tab, cli):
    judgeline.save(results := rated((1, 5)), "results.jsonl")
    give(start(each_tab, write(results)), "1", "2", "3")
    run_the_command_shown(each_tab, cli)
    give(each_tab, ["ArrowLeft"])
    each_tab.click("button", "Remove")
    give(each_tab, ["ArrowLeft", "5"])

    done = run_the_command_shown(each_tab, cli)

    both = cli("label", "results.jsonl", "ann-2.csv", "ann.csv").rows
    assert sorted(label.value for one in done for label in one.labels) == [1, 5]
    assert sorted(label["value"] for row in both for label in row.get("labels", ())) == [1, 5]


def test_two_tabs_lose_nothing_and_a_key_goes_to_the_case_on_view(each_tab):
    path = write(rated((1, 5)))
    start(each_tab, path)
    with each_tab.second_tab() as other:
        give(start(other, path), "1", "2")
    each_tab.run(
        """() => new Promise(done => {
            const check = () => document.querySelector("#random").textContent.includes("2 of")
                ? done() : setTimeout(check, 20);
            check();
        })"""
    )

    assert on_view(each_tab) == 1
    give(each_tab, "4")

    assert values(each_tab) == ["4", "2"]


FILL_STORAGE = """() => {
    for (let size = 2 ** 22, name = 0; size >= 1; ) {
        try { localStorage.setItem(name++, "x".repeat(size)); } catch { size = size >> 1; }
    }
}"""
FORBID_STORAGE = """() => {
    const get = () => { throw new DOMException("No", "SecurityError"); };
    for (const name of ["localStorage", "sessionStorage"]) {
        Object.defineProperty(window, name, { get, configurable: true });
    }
}"""


@pytest.mark.parametrize("spoil", [FILL_STORAGE, FORBID_STORAGE], ids=["full", "forbidden"])
def test_without_storage_the_rater_is_told_and_the_sheet_is_whole(each_tab, spoil):
    each_tab.open(write(rated((1, 5))), LABEL).run(spoil)
    each_tab.press(*"ann", "Enter")
    give(each_tab, "1")
    each_tab.run("() => dispatchEvent(new StorageEvent('storage'))")
    give(each_tab, "2")

    assert "Save the sheet before you leave" in each_tab.text(".fault")
    assert values(each_tab) == ["1", "2"]
    each_tab.reload()


def test_labels_that_an_earlier_release_left_are_claimed_by_one_rater(each_tab):
    results = [pair(0, label=None)]
    name = "judgeline case-{} label A,B,tie "
    _, row = review_sheet(results, ReviewOptions())
    path = write(results)
    each_tab.open(path).run("name => localStorage.setItem(name, 'tie')", name.format(row[0][5:21]))

    start(each_tab, path).click("button", "They are mine")

    assert read_back(each_tab, results)[0] == {0: (Label("tie", "ann"),)}
    assert "They are mine" not in start(each_tab, path, "bo").text("main")


def test_labels_after_a_skip_are_no_random_sample_until_it_is_labelled(tab):
    results = rated((1, 5))
    give(start(tab, write(results)), "1", ["ArrowRight", "3"])

    labels, said = read_back(tab, results)
    assert {one.value: one.random for (one,) in labels.values()} == {1: True, 3: False}
    assert "1 label came after skipped cases" in said

    tab.click("button", "Go to the first skipped")
    give(tab, "2")
    assert [one.random for (one,) in read_back(tab, results)[0].values()] == [True] * 3


def test_a_case_picked_by_its_address_is_no_random_sample(tab):
    results = rated((1, 5))
    tab.open(write(results), f"{LABEL}&at=1").press(*"ann", "Enter")
    tab.open(tab.path, f"{LABEL}&at=5").press("3")

    ((label,),) = read_back(tab, results)[0].values()

    assert not label.random


def test_doubtful_cases_and_those_seen_with_their_verdict_are_not_random(tab):
    results = [pair(0), pair(1, 1, 2), pair(2)]
    tab.open(write(results), "#view=cases&case=2")
    tab.click("summary", "Label this case")
    tab.click(".own-label input")
    tab.press(*"ann", "Enter")
    tab.click(".own-label button", "Output 2")
    tab.click("nav a", "Label")
    tab.click("#doubtful")
    tab.press("t")

    labels, said = read_back(tab, results)

    assert labels == {1: (Label("tie", "ann", random=False),), 2: (Label(2, "ann", random=False),)}
    assert "The 1 given with the verdict in view" in said
    assert "labelled this case blind" in tab.open(write(results), "#case=1").text("article")


@pytest.mark.parametrize(
    ("run", "keys", "said"),
    [
        (runs.ratings, "4", {None: 4}),
        (runs.categories, "n", {None: "not_attempted"}),
        (runs.agents, "f", {None: 0}),
        (
            runs.questionnaires,
            ["1", "Backspace", *"2pf"],
            {"tone": 2, "facts": 1, "voice": "formal"},
        ),
        (runs.retrieval, [*"0.5", "Enter", "p"], {"faithfulness": 0.5, "relevance": 1}),
        (runs.many_outputs, "t", {None: "tie"}),
        (
            runs.rubrics,
            "yny",
            {"Names the dose": 1, "Says when to see a doctor": 0, "Is rude": 1, None: 1 / 8},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_kind_of_case_is_labelled_from_the_keyboard(tab, run, keys, said):
    results = [replace(one, labels=()) for one in run()]
    start(tab, write(results), size=PHONE)

    tab.press(*keys)

    assert on_view(tab) == 2
    assert not tab.run(
        """() => [...document.querySelectorAll("html, .card, .text")]
            .some(one => one.scrollWidth > one.clientWidth + 1)"""
    )
    (labels,) = read_back(tab, results)[0].values()
    assert {label.criterion: label.value for label in labels if label.random} == said


def test_each_raters_own_label_is_shown(tab):
    scores = replace(rated((1, 5))[0], labels=(Label(2.0, "ann"), Label(3.5, "bo")))
    winners = pair(0, label=None, labels=(Label(1, "ann"), Label(2, "bo")))

    assert "Label: ann: score 2, bo: score 3.5" in tab.open(write([scores])).text(".verdict")
    assert "Label: ann: output 1, bo: output 2" in tab.open(write([winners])).text(".verdict")


def test_labelled_cases_and_the_random_sample_stay_in_a_page_that_is_too_large(tab, monkeypatch):
    monkeypatch.setattr(sample, "MEGABYTES", 0.05)
    results = [
        pair(id, label=None if id % 3 else 1, labels=() if id % 20 else (Label(1, "ann"),))
        for id in range(600)
    ]

    tab.open(write(results))

    held = tab.run("() => JSON.parse(document.getElementById('data').textContent)")
    assert set(range(0, 600, 20)) < {int(one["id"]) for one in held["cases"]}
    assert len(held["cases"]) < 200
    assert len(held["queues"]["random"]) == 500
