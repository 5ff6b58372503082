"""A result says what was asked, and one view reads it."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pandas
import pytest
from msgspec.structs import replace

import judgeline
from fakes import pair
from judgeline import UsageError

ROOT = Path(__file__).parents[1]
RUBRIC = "Prefer the output that names its sources. " * 40
QUESTIONNAIRE = """
[criteria.voice]
question = "Which voice does it have?"
categories = { formal = "As in a contract", casual = "As among friends" }
[criteria.tone]
question = "How warm is it?"
weight = 2
anchors = { 1 = "Cold", 5 = "Warm" }
"""


def one(id, **more):
    return {"id": id, "input": f"Task {id}", "output": f"<q={1 + id % 5}> Done."} | more


def three(id):
    return {"id": id, "input": f"Task {id}", "outputs": [f"<q={n + id % 2}>" for n in (3, 1, 2)]}


def lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


async def longest(brief):
    return judgeline.Verdict((judgeline.Vote((1,), score=brief.case.id * 7.5),))


async def broken(brief, inner):
    raise RuntimeError("It broke.")


RUNS = {
    "pair": (pair, {}, {"kind": "best"}),
    "three": (three, {}, {"kind": "best"}),
    "scale": (one, {"scale": "1-5"}, {"kind": "scale", "scale": [1, 5]}),
    "pass": (one, {"scale": "pass/fail"}, {"kind": "pass_fail", "scale": [0, 1]}),
    "categories": (one, {"scale": "a/b/c"}, {"kind": "categories", "categories": ["a", "b", "c"]}),
    "criteria": (
        lambda id: one(id, rubric=["Is done."]),
        {"field": "criteria=rubric"},
        {"kind": "rubric"},
    ),
    "no scale": (one, {"model": longest}, {"kind": "scale"}),
}


@pytest.fixture
def answering(provider):
    """Gives the first answer that a prompt offers, and otherwise goes by the marks."""
    by_marks = provider.answer

    def answer(request):
        offered = re.search(r'(?:Reply with|Answer in) [\w ,]*"(?!Output)(\w+)"', request.prompt)
        return offered[1] if offered else by_marks(request)

    provider.answer = answer


@pytest.mark.usefixtures("answering")
@pytest.mark.parametrize("name", RUNS)
def test_a_result_says_what_was_asked_whether_or_not_its_case_failed(judge, name):
    make, options, question = RUNS[name]

    results = judge([make(0)], **options) + judge([make(0)], strategy=broken, **options)

    assert [result.status for result in results] == ["ok", "error"]
    assert [row["question"] for row in judgeline.as_dicts(results)] == [question] * 2


def test_a_row_that_cannot_be_read_was_asked_nothing(judge):
    _, unread = judge([one(0), {"id": 1, "input": "No output."}])

    assert (unread.error.kind, unread.question) == ("input", None)


@pytest.mark.usefixtures("answering")
def test_a_questionnaire_gives_each_question_as_the_judge_saw_it(judge):
    (result,) = judge([one(0)], questionnaire=QUESTIONNAIRE)

    voice, tone = result.question.parts
    assert (voice.criterion, voice.wording) == ("voice", "Which voice does it have?")
    assert (voice.categories, "As among friends" in voice.legend) == (("formal", "casual"), True)
    assert (tone.scale, tone.weight, tone.legend) == ((1, 5), 2, "- 1: Cold\n- 5: Warm")


def test_a_pair_that_is_rated_says_on_what(judge):
    (result,) = judge([pair(0)], strategy="rate", scale="1-20")

    assert (result.question.kind, result.question.parts[0].scale) == ("best", (1, 20))


def test_a_file_holds_long_wording_once_for_each_question_and_loading_gives_it_back(judge):
    cases = [pair(id) for id in range(3)]
    results = judge(cases, rubric=RUBRIC) + judge(cases, rubric="Be brief.")

    judgeline.save(results, "results.jsonl")

    stored = [row["question"].get("rubric") for row in lines("results.jsonl")]
    assert stored == [results[0].question.rubric, None, None, "Be brief.", None, None]
    assert stored[0].strip() == RUBRIC.strip()
    assert judgeline.load("results.jsonl") == results


def test_a_line_that_has_lost_the_wording_does_not_hide_that_of_a_later_one(judge, jsonl):
    results = judge([pair(id) for id in range(3)], rubric=RUBRIC)
    judgeline.save(results, "whole.jsonl")
    first, second, third = lines("whole.jsonl")

    assert judgeline.load(jsonl([second, first, third], "sorted.jsonl"))[-1] == results[-1]


@pytest.mark.usefixtures("answering")
@pytest.mark.parametrize("name", [*RUNS, "questionnaire"])
def test_figures_are_the_same_without_the_wording_or_with_no_question_at_all(judge, name):
    make, options, _ = RUNS.get(name, (one, {"questionnaire": QUESTIONNAIRE}, None))
    results = judge(map(make, range(12)), rubric=RUBRIC, **options)
    filtered = [replace(result, question=result.question.abridged()) for result in results]
    older = [replace(result, question=None) for result in results]

    (row,) = judgeline.report(results)

    assert row["ok"] == 12
    assert judgeline.report(filtered) == judgeline.report(older) == [row]


def test_a_file_that_was_reordered_keeps_its_wording(judge, jsonl):
    results = judge(map(pair, range(3)), rubric=RUBRIC)
    judgeline.save(results, "results.jsonl")

    assert judgeline.load(jsonl(lines("results.jsonl")[::-1])) == results[::-1]


def test_a_pipe_that_lacks_the_wording_is_read_once_beside_a_file_named_like_it(judge, cli):
    judgeline.save(judge(map(pair, range(400)), rubric=RUBRIC), "results.jsonl")
    _, *rest = Path("results.jsonl").read_text("utf-8").splitlines(keepends=True)
    Path("-").touch()

    (row,) = cli("report", "-", "--json", stdin="".join(rest)).rows

    assert row["n"] == 399


def test_older_and_newer_results_that_went_through_pandas_give_their_figures(judge):
    results = judge([*map(pair, range(6)), {"id": 6, "input": "No output."}])
    results[:3] = [replace(result, question=None, index=None) for result in results[:3]]
    frame = pandas.DataFrame(judgeline.as_dicts(results))
    frame.to_json("again.jsonl", orient="records", lines=True)

    (row,), (again,) = judgeline.report(results), judgeline.report("again.jsonl")

    assert (again["n"], again["agreement"]) == (7, row["agreement"])
    assert [one.index for one in judgeline.load("again.jsonl")] == [None] * 3 + [3, 4, 5, 6]


def test_an_older_result_opens_with_a_users_own_fields_of_the_new_names(judge, jsonl):
    (row,) = judgeline.as_dicts(judge([pair(0)]))

    (result,) = judgeline.load(jsonl([row | {"question": "Why?", "index": "first"}]))

    assert (result.winner, result.question, result.index) == (1, None, None)


def test_a_kind_of_answer_that_is_not_known_is_refused(judge):
    (row,) = judgeline.as_dicts(judge([one(0)]))

    with pytest.raises(UsageError, match=r"kind 'essay'.*Upgrade"):
        judgeline.report([row | {"question": {"kind": "essay"}}])


def test_only_the_view_and_the_writers_of_results_know_the_fields_that_depend_on_the_kind():
    fields = re.compile(
        r"\bresult\.(winner|scores?|choices?|best|preference|scales?|categories\w*|label|models"
        r"|output\w*)\b(?![\w., ]* = )"
    )
    parts = ("analysis", "console", "rewards", "server", "suites", "tasks")
    sources = (path for part in parts for path in (ROOT / part).rglob("*.py"))

    readers = {path.name for path in sources if fields.search(path.read_text("utf-8"))}

    assert readers == {"judgment.py", "older.py"}


def test_the_manuals_new_kind_of_answer_takes_two_files(cli, provider, jsonl):
    """It goes through the run, the report, the page and a review sheet."""
    unwanted = shutil.ignore_patterns(".*", "tests", "docs", "fixtures", "build", "*.egg-info")
    shutil.copytree(ROOT, "site/judgeline", ignore=unwanted)
    manual = (ROOT / "docs/extending.md").read_text("utf-8")
    files = dict(re.findall(r"^```py\n# (\S+/kinds/\w+\.py)\n(.*?)^```", manual, re.M | re.S))
    assert len(files) == 2
    for name, code in files.items():
        Path("site/judgeline", name).write_text(code, "utf-8")
    provider.answer = lambda request: "80%" if "How likely" in request.prompt else "Wrong prompt."

    def run(*arguments):
        done = cli(*arguments, env=os.environ | {"PYTHONPATH": "site"})
        assert done.returncode == 0, done.stderr
        return done

    cases = [one(0, label="50%"), *map(one, range(1, 6))]
    options = ("-m", "openai/judge", "--base-url", provider.url, "--price", "1,1")
    run("run", jsonl(cases), *options, "--scale", "chance", "-o", "results.jsonl")
    sheet = csv.DictReader(run("review", "results.jsonl").stdout.lstrip("\ufeff").splitlines())
    rows = "".join(f"{row['case']},50%\n" for row in sheet)
    Path("rater.csv").write_text(f"case,label\n{rows}", "utf-8")
    run("label", "results.jsonl", "rater.csv", "-o", "labelled.jsonl")
    (row,) = run("report", "labelled.jsonl", "--json", "--html", "page.html").rows

    assert lines("results.jsonl")[0]["question"] == {"kind": "chance", "scale": [0, 1]}
    assert {one["id"]: one["label"] for one in lines("results.jsonl")}[0] == 0.5
    assert (row["mean_score"], row["brier"]) == pytest.approx((0.8, 0.09))
    page = Path("page.html").read_text("utf-8")
    expected = ("Brier score", "about 80%", "about 50%", "such as 70%")
    assert [words for words in expected if words not in page] == []
