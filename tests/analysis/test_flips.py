"""The cases that broke or were fixed in `compare`, and the judge's own noise beside them."""

import html
import json
import random
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
from fakes import Response, by_marks, completion, pair
from judgeline import RunStopped, UsageError
from judgeline.records import Case, Criterion, Problem, StoredQuestion, Vote, result_of


def rated(scores, model="old", ids="", scale=(1, 10), **fields):
    """None is a case that failed."""
    results = []
    for at, score in enumerate(scores):
        case = Case(f"Task {at}.", (f"{model} on {at}",), f"{ids}{at}", models=(model,))
        result = result_of(case, "a/judge", "rules")
        votes = (Vote((1,), f"It deserves {score}.", score=score),)
        result = replace(result, score=score, scale=scale, votes=votes, **fields)
        if score is None:
            result = replace(result, status="error", error=Problem("timeout", ""))
        results.append(result)
    return results


def won(winners, models, **fields):
    cases = (Case(f"Task {at}.", models, at, models=models) for at in range(len(winners)))
    return [
        replace(result_of(case, "a/judge", "rules"), winner=winner, **fields)
        for case, winner in zip(cases, winners, strict=True)
    ]


def counts(*sides, **options):
    rows = judgeline.compare(*sides, flips="flips.jsonl", **options)
    return {row["figure"]: (row["broke"], row["fixed"]) for row in rows}


def written():
    return [json.loads(line) for line in Path("flips.jsonl").read_text("utf-8").splitlines()]


def ways():
    return [(line["id"], line["flip"]) for line in written()]


def test_a_whole_point_counts_and_jitter_and_failures_do_not():
    before, after = [8, 8, 8, 8.1, 3, None, 9, 5], [7, 2, 8, 7.8, 6, 1, None, 5.45]

    assert counts(rated(before), rated(after, "new")[::-1]) == {"mean_score": (2, 2)}

    assert ways() == [("1", "broke"), ("0", "broke"), ("4", "fixed"), ("7", "fixed")]
    worst = written()[0]
    assert (worst["first_value"], worst["second_value"]) == (8, 2)
    assert worst["second"] == {
        "id": "1",
        "answer": "score 2",
        "models": ["new"],
        "input": "Task 1.",
        "outputs": ["new on 1"],
        "reasons": ["It deserves 2."],
    }


def test_with_no_flips_the_file_is_emptied():
    Path("flips.jsonl").write_text("stale")

    assert counts(rated([1, 2], scale=None), rated([1, 2], scale=None)) == {"mean_score": (0, 0)}
    assert written() == []


def test_with_no_scale_a_move_is_measured_by_the_range_of_the_scores():
    sides = rated([0, 100, 50], scale=None), rated([4, 100, 40], "new", scale=None)

    assert counts(*sides) == {"mean_score": (1, 0)}


def test_a_tie_lies_between_a_win_and_a_loss_whichever_side_the_baseline_is_on():
    before = won([2, 2, "tie", 1, "tie"], ("base", "old"))
    after = won([2, "tie", 2, 1, "tie"], ("new", "base"))

    assert counts(before, after) == {"win_rate": (3, 1)}
    assert ways() == [(0, "broke"), (1, "broke"), (2, "broke"), (3, "fixed")]


def test_an_unparsed_pair_is_wrong_in_the_accuracy_but_did_not_break():
    before = won([1, 1, 1, 2], ("a", "b"), label=1)
    after = won([None, 2, 1, 1], ("a", "b"), label=1, strategy="cot")
    after[0].status = "unparsed"

    assert counts(before, after)["accuracy"] == (1, 1)
    assert [(line["figure"], line["id"]) for line in written()] == [
        ("accuracy", 1),
        ("accuracy", 3),
    ]


def test_an_error_that_grows_broke():
    sides = rated([5, 5, 9], label=5), rated([8, 9, 5], label=5, strategy="cot")

    assert counts(*sides) == {"mean_score": (1, 2), "mean_error": (2, 1)}


def sorted_into(choices, values=None):
    names = ("right", "wrong", "unsure")
    question = StoredQuestion("categories", values and (0, 1), names)
    return [
        replace(one, choice=name, score=values and values[name], question=question, scale=None)
        for one, name in zip(rated([0] * len(choices)), choices, strict=True)
    ]


def test_categories_go_by_the_first_unless_they_have_values():
    before, after = ["right", "right", "wrong", "wrong"], ["wrong", "unsure", "unsure", "right"]

    assert counts(sorted_into(before), sorted_into(after)) == {
        "shares.right": (2, 1),
        "shares.wrong": (1, 1),
        "shares.unsure": (1, 0),
    }
    values = {"right": 0, "wrong": 1, "unsure": 0.5}
    found = counts(sorted_into(before, values), sorted_into(after, values))
    assert (found["mean_score"], found["shares.right"]) == ((2, 2), (1, 2))
    assert ways() == [("3", "broke"), ("2", "broke"), ("0", "fixed"), ("1", "fixed")]


def test_checks_count_by_case():
    def checked(*strict):
        results = rated([float(all(one)) for one in strict], scale=(0, 1), suite="ifeval")
        return [replace(r, strict=s, loose=s) for r, s in zip(results, strict, strict=True)]

    found = counts(checked((True, True, False), (False,)), checked((False,) * 3, (True,)))

    assert (found["prompt_strict"], found["instruction_strict"]) == ((0, 1), (1, 1))
    assert ways() == [("1", "fixed")]


def test_a_rubric_shows_the_criteria_that_changed(judge, provider, cli):
    provider.answer = lambda request: (
        "no" if re.search("(?s)rude.*polite", request.prompt) else "yes"
    )
    criteria = (Criterion("Is polite."), Criterion("Is short."))
    for name, outputs in (("a", ("Hello.", "Hi.")), ("b", ("Hello.", "A rude word."))):
        cases = [Case(f"Task {i}", (one,), i, criteria=criteria) for i, one in enumerate(outputs)]
        judgeline.save(judge(cases), f"{name}.jsonl")

    text = cli("compare", "a.jsonl", "b.jsonl", "--flips", "flips.jsonl").stdout

    assert written()[0]["second"]["parts"] == {"Is polite.": "not met", "Is short.": "met"}
    assert ("Is polite.: not met" in text, "Is short" in text) == (True, False)


def test_repeats_and_instructions_are_one_line_with_the_results_that_tell_most():
    before = rated([9, 5, 5]) + rated([7, 5, 5], ids="x")
    after = rated([8, 6, 2], "new", "y") + rated([2, 4, None], "new", "z")

    assert counts(before, after) == {"mean_score": (1, 0)}

    (line,) = written()
    assert (line["first_value"], line["second_value"], line["first"]["results"]) == (8, 5, 2)
    assert (line["first"]["id"], line["second"]["id"]) == ("0", "z0")


@pytest.mark.parametrize("way", ["files", "one file", "stdin", "resumed", "cut", "array"])
def test_the_counts_the_file_and_the_page_agree(cli, way):
    rng = random.Random(0)
    before, after = ([rng.randint(1, 10) for _ in range(150)] for _ in range(2))
    sides = [
        [replace(one, run=model, index=at) for at, one in enumerate(rated(scores, model))]
        for scores, model in ((before, "old"), (after, "new"))
    ]
    mixed = [*sides[0], *sides[1], *rated(before, "other")]
    rng.shuffle(mixed)
    for name, results in zip("abc", (*sides, mixed), strict=True):
        judgeline.save(results, name)
    text, arguments = Path("b").read_text(), ["a", "b"]
    if way == "one file":
        arguments = ["c", "--pick", "old", "--pick", "new"]
    elif way == "stdin":
        arguments = ["a", "-"]
    elif way == "resumed":
        Path("b").write_text("".join(text.splitlines(True)[:40]) + text)
    elif way == "cut":
        Path("b").write_text(f"{text[:60]}{text}\n{text[:60]}")
    elif way == "array":
        Path("b").write_text(json.dumps(judgeline.as_dicts(sides[1])))

    options = "--json", "--flips", "flips.jsonl", "--html", "page.html"
    (row,) = cli("compare", *arguments, *options, stdin=text).rows

    moves = {str(at): new - old for at, (old, new) in enumerate(zip(before, after, strict=True))}
    assert dict(ways()) == {at: "broke" if by < 0 else "fixed" for at, by in moves.items() if by}
    assert row["broke"] == sum(by < 0 for by in moves.values())
    assert row["broke"] + row["fixed"] == len(written())
    for line in written():
        assert line["first"]["outputs"] == [f"old on {line['id']}"]
        assert line["second"]["answer"] == f"score {after[int(line['id'])]}"
    page = Path("page.html").read_text("utf-8")
    assert len(re.findall(r">Case \d+ went", page)) == 100
    assert re.findall(r"(\d+) more are left out", page) == [
        str(row[key] - 50) for key in ("broke", "fixed")
    ]


def test_texts_stay_text_and_the_worst_few_are_printed(cli):
    hostile = "<script>alert(1)</script> \x1b[2J [a](b)"
    judgeline.save(rated([9] * 6), "a.jsonl")
    judgeline.save(rated([8, 7, 1, 6, 5, 10], "new", output=hostile), "b.jsonl")

    text = cli("compare", "a.jsonl", "b.jsonl", "--html", "page.html").stdout
    marked = cli("compare", "a.jsonl", "b.jsonl", "--markdown").stdout

    assert "5 cases broke and 1 was fixed" in text
    assert re.findall(r"Case (\d) went", text) == re.findall(r"Case (\d) went", marked) == [*"243"]
    assert ("\x1b" in text, "<script>" in marked) == (False, False)
    assert html.escape(hostile[:25]) in Path("page.html").read_text("utf-8")


def test_the_page_shows_the_two_outputs_side_by_side(tab, tmp_path):
    judgeline.compare(rated([9, 9]), rated([1, 9], "new"), html="page.html")

    tab.open(tmp_path / "page.html")

    script = """() => [...document.querySelectorAll(".panels > *")]
        .map(one => [one.getBoundingClientRect().top, one.checkVisibility()])"""
    first, second, reason, _ = tab.run(script)
    assert (first, reason[0] > first[0]) == ([second[0], True], True)


def test_a_gate_can_be_on_the_cases_that_broke(cli):
    judgeline.save(rated([9, 9, 1]), "a.jsonl")
    judgeline.save(rated([1, 9, 9], "new"), "b.jsonl")

    def status(gate):
        return cli("compare", "a.jsonl", "b.jsonl", "--require", gate).returncode

    assert [status(gate) for gate in ("broke<=0", "mean_score.broke<=1", "broke<5%")] == [1, 0, 2]


def test_a_gate_that_names_no_figure_is_on_the_flips_that_are_listed(cli):
    values = {"right": 1, "wrong": 0, "unsure": 0.5}
    judgeline.save(sorted_into(["right", "unsure", "unsure"], values), "a.jsonl")
    judgeline.save(sorted_into(["right", "wrong", "wrong"], values), "b.jsonl")

    done = cli("compare", "a.jsonl", "b.jsonl", "--require", "broke<=1")

    assert (done.returncode, "2 cases broke" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    "after", [rated([1, 9, 9, None, None], "new"), rated([1, 9, 9], "new", planned=5, run="r")]
)
def test_a_gate_on_flips_allows_for_cases_that_failed_or_are_missing(cli, after):
    judgeline.save(rated([9] * 5), "a.jsonl")
    judgeline.save(after, "b.jsonl")

    met, unmet = (cli("compare", "a.jsonl", "b.jsonl", "--require", f"broke<={n}") for n in (3, 2))

    assert (met.returncode, unmet.returncode) == (0, 1)
    assert "could make it 3" in " ".join((unmet.stdout + unmet.stderr).split())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--flips", "a.jsonl"], "overwrite the input"),
        (["--html", "a.jsonl"], "overwrite the input"),
        (["--flips", "-"], "give --flips a file"),
        (["--flips", "x", "--html", "x"], "the same file"),
        (["--max-cost", "1"], "goes with --noise"),
        (["--noise", "--offline"], "fresh replies"),
        (["--noise", "-m", "openai/other"], "the judge that gave the results"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, judge, provider, options, problem):
    judgeline.save(judge(outputs(4, "old")), "a.jsonl")

    done = cli("compare", "a.jsonl", "a.jsonl", *options)

    assert (done.returncode, len(provider.requests)) == (2, 4)
    assert problem in done.stderr


def test_plain_compare_reads_no_config_and_its_help_has_no_engine_options(cli):
    Path("judgeline.toml").write_text("not toml")

    assert counts(rated([1, 2]), rated([2, 2])) == {"mean_score": (0, 1)}
    assert "--concurrency" not in cli("compare", "--help").stdout


def outputs(count, version, same=0, quality=5):
    """The first `same` do not depend on the version."""
    texts = (f"<q={quality}> {version}" if at >= same else "<q=5> kept" for at in range(count))
    return [{"id": at, "input": f"Task {at}.", "output": text} for at, text in enumerate(texts)]


@pytest.fixture
def noisy(provider):
    """A judge that gives a point more one time in five, so that 32% of cases flip by noise."""
    asked = {}

    def answer(request):
        with provider.lock:
            times = asked[request.prompt] = asked.get(request.prompt, 0) + 1
        luck = random.Random(f"{times}{request.prompt}").random()
        return str(int(by_marks(request)) + (luck < 0.2))

    provider.answer = answer


def measured(provider, *sides, **options):
    (row,) = judgeline.compare(*sides, noise=True, base_url=provider.url, **options)
    return row


@pytest.mark.usefixtures("noisy")
def test_the_cache_and_a_copy_are_no_evidence_of_a_steady_judge(judge, cli):
    judgeline.save(judge(outputs(40, "old", same=30)), "a.jsonl")
    judgeline.save(judge(outputs(40, "new", same=30)), "b.jsonl")

    for second in ("a.jsonl", "b.jsonl"):
        done = cli("compare", "a.jsonl", second, "--json")

        assert (done.rows[0]["noise_flips"], done.rows[0]["beyond_noise"]) == (None, None)
        assert "unknown. To measure it, add --noise" in done.stderr


@pytest.mark.usefixtures("noisy")
def test_cases_that_were_really_judged_twice_are_evidence_only_on_themselves(judge):
    before = judge(outputs(40, "old", same=30))

    (row,) = judgeline.compare(before, judge(outputs(40, "old", same=30), cache="second"))
    (partly,) = judgeline.compare(before, judge(outputs(40, "new", same=30), cache="third"))

    flips = row["broke"] + row["fixed"]
    assert row["noise"] == {"source": "repeats", "flipped": flips, "trials": 40, "exposed": 40}
    assert (row["noise_flips"], row["beyond_noise"], partly["noise"]) == (flips, False, None)


@pytest.mark.usefixtures("noisy")
@pytest.mark.parametrize(
    ("field", "options", "is_read"),
    [
        ("log", {"template": "{input} {output} {log}", "scale": "1-10"}, True),
        ("log", {"template": "{input} {output}", "system": "{meta.log}", "scale": "1-10"}, True),
        ("log", {"rubric": "Go by {log}."}, True),
        ("log", {"rubric": "Go by {input}."}, False),
        ("log", {}, False),
        ("tools", {"field": "tools=tools"}, True),
    ],
)
def test_a_case_is_a_repeat_only_if_all_that_the_judge_read_is(judge, field, options, is_read):
    def judged(version):
        value = [{"name": version, "description": "Does it."}] if field == "tools" else version
        return judge([one | {field: value} for one in outputs(12, "")], cache=version, **options)

    sides = judged("old"), judged("new")
    sides[1][0].score = 1

    assert all(one.status == "ok" for one in sides[0])
    assert (judgeline.compare(*sides)[0]["noise"] is None) == is_read


def test_thinking_that_the_judge_never_read_exposes_no_case_to_noise(judge, provider):
    def judged(version):
        cases = outputs(10, version, same=7)
        return judge(
            [one | {"output": f"<think>{version}</think>{one['output']}"} for one in cases]
        )

    assert measured(provider, judged("old"), judged("new"))["noise"]["exposed"] == 3


@pytest.mark.parametrize(("authors", "exposed"), [(("new", "base"), 2), (("base", "new"), 6)])
def test_a_pair_is_the_same_if_its_models_changed_sides_with_their_outputs(
    judge, provider, authors, exposed
):
    texts = [("<q=1> Base.", f"<q=2> {at}") for at in range(6)]
    turned = [(own + "!" * (at < 2), base) for at, (base, own) in enumerate(texts)]
    sides = [
        judge([Case(f"Go {at}.", one, at, models=models) for at, one in enumerate(pairs)])
        for pairs, models in ((texts, ("base", "old")), (turned, authors))
    ]

    row, *_ = judgeline.compare(*sides, noise=True, base_url=provider.url)

    assert row["noise"]["exposed"] == exposed


def test_samples_that_split_evenly_when_dealt_out_again_are_no_evidence(judge, provider):
    provider.answer = lambda request: (
        "bad" if re.search("(?s)Task 1.*new", request.prompt) else "good"
    )
    sides = [judge(outputs(20, one), samples=2, scale="good/bad") for one in ("old", "new")]

    row, *_ = judgeline.compare(*sides)

    assert (row["broke"], row["noise"], row["beyond_noise"]) == (11, None, None)


@pytest.mark.usefixtures("noisy")
@pytest.mark.parametrize("samples", [2, 3])
def test_samples_are_evidence_that_a_real_change_does_not_inflate(judge, samples):
    before = judge(outputs(60, "old"), samples=samples)

    (alike,) = judgeline.compare(before, judge(outputs(60, "new"), samples=samples))
    (worse,) = judgeline.compare(before, judge(outputs(60, "bad", quality=1), samples=samples))

    assert (alike["noise"]["source"], alike["noise"]["trials"]) == ("samples", 60)
    assert alike["noise_flips_ci"][0] <= alike["broke"] + alike["fixed"]
    assert (alike["beyond_noise"], worse["beyond_noise"]) == (False, True)


def test_a_judge_that_made_no_call_may_have_been_edited_and_is_no_evidence():
    assert judgeline.compare(rated([1, 5, 9]), rated([2, 5, 3]))[0]["noise"] is None


def test_the_members_of_a_jury_are_no_samples(judge):
    sides = [judge(outputs(5, one), model="jury(openai/a,openai/b)") for one in ("old", "new")]

    assert judgeline.compare(*sides)[0]["noise"] is None


@pytest.mark.usefixtures("noisy")
def test_noise_judges_a_sample_of_the_cases_that_could_flip_past_the_cache(judge, provider):
    before, after = (judge(outputs(200, one, same=80)) for one in ("old", "new"))
    provider.requests.clear()

    (estimate,) = judgeline.compare(
        before, after, noise=True, noise_sample=100, dry_run=True, base_url=provider.url
    )
    row = measured(provider, before, after, noise_sample=100)

    assert len(provider.requests) == row["noise"]["trials"] == 100
    assert (estimate["calls"][0], row["noise"]["exposed"]) == (100, 120)
    assert not any("kept" in prompt for prompt in provider.prompts)
    assert row["noise_flips_ci"][0] < 0.32 * 120 < row["noise_flips_ci"][1]
    assert not row["beyond_noise"]
    again = judge(outputs(200, "new", same=80))
    assert [one.score for one in again] == [one.score for one in after]


@pytest.mark.usefixtures("noisy")
def test_where_the_cache_gave_every_reply_noise_gives_a_rate_and_no_zero(judge, provider):
    row = measured(provider, judge(outputs(20, "old")), judge(outputs(20, "old")))

    assert (row["noise_flips"], row["noise"]["flipped"] > 0) == (None, True)


def test_each_side_is_judged_again_by_its_own_judge_against_its_labels(judge, provider):
    cases = [pair(at, label=1) for at in range(5)]
    sides = judge(cases), judge(cases, model="openai/other", rubric="Be brief.")
    provider.requests.clear()

    row, *_ = judgeline.compare(*sides, noise=True, base_url=provider.url)

    assert (row["figure"], row["noise"]["trials"], row["noise_flips"]) == ("accuracy", 10, 0)
    asked = {(one.model, "Be brief." in one.prompt) for one in provider.requests}
    assert asked == {("judge", False), ("other", True)}


def test_workers_can_judge_the_sample(judge, provider):
    sides = judge(outputs(3, "old")), judge(outputs(3, "new"))

    assert measured(provider, *sides, workers=2)["noise"]["trials"] == 6


def test_a_spent_budget_gives_what_was_measured(judge, provider, cli):
    for name in ("old", "new"):
        judgeline.save(judge(outputs(20, name)), name)

    options = "--noise", "--json", "--base-url", provider.url, "--max-calls", 10
    done = cli("compare", "old", "new", *options)

    assert (done.returncode, done.rows[0]["noise"]["trials"]) == (3, 10)
    with pytest.raises(RunStopped):
        measured(provider, "old", "new", max_calls=3)


@pytest.mark.parametrize("fault", ["no verdict", "another model"])
def test_a_judge_that_fails_or_has_changed_gives_no_figure_for_noise(judge, provider, fault):
    sides = judge(outputs(5, "old")), judge(outputs(5, "new"))
    provider.answer = lambda request: (
        "I cannot say."
        if fault == "no verdict"
        else Response(200, completion(request, "1") | {"model": "judge-2"})
    )

    assert measured(provider, *sides)["noise"] is None


def test_without_texts_flips_have_answers_and_noise_says_what_it_needs(judge, provider):
    sides = [judge(outputs(3, "one", quality=quality), no_texts=True) for quality in (5, 2)]

    assert counts(*map(iter, sides)) == {"mean_score": (3, 0)}
    assert written()[0]["second"] == {"id": 0, "answer": "score 2"}
    with pytest.raises(UsageError, match="--no-texts"):
        measured(provider, *sides)
