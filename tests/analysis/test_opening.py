"""What a report or a comparison leads with, in the terminal and in Markdown."""

import random

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

import judgeline
from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.judgment import Judgment
from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.analysis.report.document.report import report_document
from judgeline.config.analysis import CalibrateOptions, CompareOptions, ReportOptions
from judgeline.console.markdown import markdown
from judgeline.console.terminal import terminal
from judgeline.records import Case, Label, Problem, Usage, UsageError, Vote, result_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TIMEOUT = Problem("timeout", "No reply.")


def judged(index, winner, label=None, judge="a/judge", models=("old", "new"), **case):
    case = Case(f"Task {index}.", ("x", "y"), index, label, models=models, **case)
    result = result_of(case, judge, "rules", None if winner else TIMEOUT)
    return replace(
        result, winner=winner, votes=(Vote((1, 2), winner=winner), Vote((2, 1), winner=winner))
    )


def wins(won, size, **case):
    return [judged(index, 1 + (index * won % size < won), **case) for index in range(size)]


def rated(index, score, text="x", **case):
    case = Case(f"Task {index}.", (text,), index, **case)
    if score is None:
        return result_of(case, "a/judge", "rules", TIMEOUT)
    return replace(result_of(case, "a/judge", "rules"), score=score, scale=(1, 5))


def made(results, **options):
    return report(results, ReportOptions(**options))


def text_of(results, **options):
    return " ".join(terminal(report_document(made(results, **options))).split())


def test_a_loss_comes_before_the_judges_accuracy_which_carries_the_judges_name():
    results = [replace(one, label=one.winner) for one in wins(113, 300)]

    models, judge = made(results).opening

    assert models.text.startswith("new is worse than old: its win rate is 37.7% (95% interval")
    assert (models.about, judge.about) == ("outputs", "judge")
    assert judge.text.startswith("The judge a/judge (rules) matches 100.0%")
    assert text_of(results).startswith(models.text)


def test_a_close_call_says_how_many_more_pairs_would_settle_it():
    close, even = (made(wins(won, 100)).opening[0].text for won in (57, 50))

    assert "too close to call" in close
    assert "about 280 more pairs" in close
    assert made(wins(217, 380)).opening[0].text.startswith("new is better")
    assert "would show whether any gap is under five points" in even


def test_a_win_that_the_failed_pairs_could_overturn_says_so():
    results = wins(41, 50) + [judged(index, None) for index in range(50, 100)]

    assert "could overturn" in made(results).opening[0].text


def test_ten_labels_stand_beside_the_raw_figure_with_how_many_would_help():
    results = [replace(one, label=one.winner) if one.id < 10 else one for one in wins(211, 300)]

    found = made(results, random_labels=True)

    said, needed = found.opening[0].text, found.rows[0]["labels_needed"]
    assert said.index("70.3%") < said.index("Corrected by 10 labels")
    assert f"About {needed} random labels" in said
    assert 30 < needed < 300


def test_labels_that_overrule_the_judge_lead():
    results = [judged(index, 2, 1 if index < 60 else None) for index in range(300)]

    said = made(results, random_labels=True).opening[0].text

    assert said.startswith("By the labels, new is worse than old")


def test_a_failed_gate_comes_first():
    text = text_of(wins(37, 100), require="win_rate>0.5")

    assert text.startswith("FAILED")
    assert text.index("must be > 0.5") < text.index("new is worse")


def test_the_judge_to_use_is_chosen_on_the_whole_run_with_how_much_worse_it_could_be():
    def results(judge, price, wrong):
        for index in range(120):
            meta = {"topic": "law" if index < 20 else ""}
            result = judged(index, 1 + (index in wrong), 1, judge, (), meta=meta)
            yield replace(result, usage=Usage(full_cost=price))

    sweep = [*results("dear", 9, range(3)), *results("cheap", 2, range(1, 6))]
    sweep += results("lawyer", 1, range(20, 50))

    found = made(sweep, by="topic")

    assert found.opening[0].text.startswith("Recommended: cheap")
    assert "could be worse by 5.0 points" in found.opening[0].text
    assert [(row["n"], row["group"]) for row in found.overall] == [(120, {})] * 3
    assert [row["judge"] for row in found.overall if row["recommended"]] == ["cheap"]
    assert "(empty) 100" in text_of(sweep, by="topic")


@pytest.mark.parametrize("field", ["source", "models"])
def test_two_files_or_candidates_are_told_apart_on_the_same_instructions(field):
    rng = random.Random(0)
    levels = [rng.randint(1, 4) for _ in range(40)]
    results = [
        rated(
            index,
            level + (name == "b" and index % 2),
            **{field: name if field == "source" else (name,)},
        )
        for name in "ab"
        for index, level in enumerate(levels)
    ]

    assert made(results).opening[0].text.startswith("b has a higher mean score than a, by 0.500")
    assert compare(results, None).rows[0]["difference"] == 0.5


def test_files_keep_one_row_and_can_be_split(judge, jsonl):
    files = [
        jsonl([{"input": f"Task {n}.", "output": f"<q={mark}>"} for n in range(3)], name)
        for name, mark in (("a.jsonl", 2), ("b.jsonl", 4))
    ]

    results = judge(files, scale="1-5")

    (row,) = judgeline.report(results)
    assert [one["mean_score"] for one in row["sources"].values()] == [2, 4]
    assert [one["mean_score"] for one in judgeline.report(results, by="source")] == [2, 4]


def test_shards_that_share_a_prompt_are_not_ranked_against_each_other():
    results = [
        rated(shard * 20 + index, 1 + index % 5, source=f"{shard}.jsonl")
        for shard in range(3)
        for index in range(23)
    ]

    assert made(results).opening[0].text.startswith("The mean score is")
    assert made(results[:46]).opening[0].text.startswith("The mean score is")


def test_two_unfinished_runs_do_not_pass_for_one_whole_run():
    halves = [replace(one, planned=40, run=f"run {one.id // 20}") for one in wins(21, 40)]

    assert made(halves).rows[0]["coverage"] == 0.5


def test_an_unreadable_case_counts_in_the_row_of_its_own_run():
    unread = result_of(Case("", (), 9), "a/judge", "rules", Problem("input", "Bad."))
    results = [replace(judged(0, 2, models=("old", new)), run=new) for new in "ab"]

    rows = made([*results, replace(unread, run="b")]).rows

    assert [(row["candidate"], row["n"]) for row in rows] == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(("steps", "line"), [(5, " 3 4 4 40 "), (50, " 2 to 3 8 4 1.16 35 ")])
def test_a_training_log_shows_reward_length_and_failures_by_step(steps, line):
    results = [
        rated(
            index,
            None if step == 3 else 1 + 4 * step / steps,
            "x" * 10 * (step + 1),
            meta={"step": step},
        )
        for step in range(steps)
        for index in range(4)
    ]

    text = text_of(results, by="step")

    assert len(made(results, by="step").overall) == 1
    assert "The mean score goes from 1.00" in text
    assert line in text[text.index("By step") :]


def test_a_rewards_own_log_leads_with_the_rewards_that_were_given(provider):
    reward = judgeline.reward(model="openai/j", base_url=provider.url, scale="1-5", log="log.jsonl")
    for step, marks in enumerate([(1, 3), (5, 5)]):
        reward(prompts=["Task."] * 2, completions=[f"<q={mark}>" for mark in marks], step=step)
    reward.close()

    found = made(judgeline.load("log.jsonl"), by="step")

    assert [(row["mean_reward"], row["mean_length"]) for row in found.rows] == [(0.25, 5), (1, 5)]
    assert found.opening[1].text.startswith("The mean reward goes from 0.250")


def test_long_names_that_differ_in_the_middle_are_shown_whole():
    names = [f"{'checkpoint-' * 5}{step}{'-of-the-run' * 5}" for step in (100, 200)]
    results = [one for name in names for one in wins(21, 40, models=("old", name))]

    table = terminal(report_document(made(results))).partition("Leaderboard")[2]

    column = "".join(line.split()[0] for line in table.split("\n") if line.strip())
    assert all(name in column for name in names)


@pytest.mark.parametrize(
    "name",
    ["**a** | `b` <img src=x>", "[x](http://a.b) ![y](z)", "# a\nb &amp; \\", "1. ~~a~~", "- _a_"],
)
def test_users_text_stays_text_in_markdown(name):
    results = [one for new in (name, "z") for one in wins(39, 40, models=("old", new))]
    parser = MarkdownIt().enable(["table", "strikethrough"])

    tokens = parser.parse(markdown(report_document(made([*results[:40], *results[40:43]]))))

    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inline]
    assert name.replace("\n", "\\n") in texts
    assert [tokens[0].type, "table_open" in {one.type for one in tokens}] == [
        "paragraph_open",
        True,
    ]


def test_markdown_calls_on_nobody_and_fits_in_a_comment():
    results = [judged(n, 2, models=("@team", "#12"), meta={"n": f"{n}" * 3000}) for n in range(60)]

    text = markdown(report_document(made(results, by="n")))

    assert ("@team" in text, "#12" in text, len(text) < 65_536) == (False, False, True)


def test_compare_fails_a_gate_on_a_small_but_certain_drop(cli):
    before = wins(1000, 2000)
    after = [replace(one, winner=1) if one.id < 80 else one for one in before]
    judgeline.save(before, "before.jsonl")
    judgeline.save(after, "after.jsonl")

    done = cli(
        "compare", "before.jsonl", "after.jsonl", "--require", "difference>=-1%", "--markdown"
    )

    assert done.returncode == 1
    assert done.stdout.startswith("### FAILED")
    assert "win_rate.difference is -0.02, and must be >= -0.01" in done.stderr


@pytest.mark.parametrize(
    ("gate", "met"),
    [
        ("difference.low>-0.3", True),
        ("win_rate.difference.high>=0", False),
        ("win_rate.second_value>=0.4", True),
        ("p>0.05", False),
        ("accuracy.difference>=-1", False),
    ],
)
def test_a_comparisons_gate_names_a_figure_or_takes_the_leading_one(gate, met):
    before = wins(100, 200)
    after = [replace(one, winner=1) if one.id < 40 else one for one in before]

    assert (not compare(before, after, CompareOptions(require=[gate])).failures) == met


def test_a_gate_that_could_mean_a_level_or_a_difference_is_refused():
    with pytest.raises(UsageError, match=r"win_rate\.difference"):
        compare(wins(3, 10), wins(7, 10), CompareOptions(require=["win_rate>=0"]))


def test_a_comparison_can_require_that_most_cases_were_scored():
    before, gate = wins(10, 20), CompareOptions(min_coverage=0.9)
    after = [replace(one, status="error", winner=None) if one.id < 5 else one for one in before]

    assert not compare(before, before, gate).failures
    assert compare(before, after, gate).failures == ["coverage is 0.75, and must be >= 0.9."]


def with_doubtful_labels(sampled, right):
    """The judge is right on half of 100 doubtful cases, and on `right` of `sampled` random ones."""

    def labelled(index, is_right, random):
        winner = 1 + index // 2 % 2
        label = Label(winner if is_right else 3 - winner, "ann", random=random)
        return judged(index, winner, labels=(label,))

    doubtful = [labelled(index, index % 2, False) for index in range(100)]
    return doubtful + [labelled(100 + index, index < right, True) for index in range(sampled)]


@pytest.mark.parametrize(
    ("sampled", "right", "condemned"), [(0, 0, False), (10, 10, False), (40, 20, True)]
)
def test_only_random_labels_can_show_that_a_judge_is_near_chance(sampled, right, condemned):
    text = text_of(with_doubtful_labels(sampled, right))
    assert "no random sample, and any judge does worse" in text
    assert ("better than chance" in text, "near chance" in text) == (condemned, condemned)


@pytest.mark.parametrize("sampled", [0, 4])
def test_calibration_says_that_doubtful_labels_do_not_count(sampled):
    with pytest.raises(UsageError, match="labels on 100 cases are not random"):
        calibrate(with_doubtful_labels(sampled, sampled), CalibrateOptions())


def test_a_probability_of_passing_has_the_accuracy_that_calibration_goes_by():
    scores = [0.9, 0.6, 0.5, 0.2, 0.1, 0.4, 2 / 3, 1.0]
    labels = [1, 1, 1, 1, 0, 0, 0, None]
    raters = tuple(Label(value, f"rater {at}") for at, value in enumerate((1, 1, 0)))
    results = [
        replace(rated(index, score, label=label), scale=(0, 1))
        for index, (score, label) in enumerate(zip(scores, labels, strict=True))
    ]
    results[-1].labels = raters

    (row,) = made(results).rows

    matches = [one.agreement(one.label()) for one in map(Judgment.of, results)]
    assert row["accuracy"] == sum(matches) / 8 == 5.5 / 8
    assert (row["precision"], row["recall"]) == (3 / 4, 3.5 / 5)
    assert row["confusion"]["pass"] == {"pass": 3, "fail": 1, "undecided": 1}
    assert "kendall_tau" in row
    assert not made(results, require=["accuracy>=0.6"]).failures
    compared = {one["figure"]: one["first_value"] for one in compare(results, results).rows}
    assert compared["accuracy"] == row["accuracy"]
    assert "accuracy" not in made([replace(one, label=0.7) for one in results]).rows[0]
