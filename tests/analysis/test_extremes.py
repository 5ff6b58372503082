"""The highest and the lowest of several parts are named only if they differ by more than chance."""

import random

import pytest
from msgspec.structs import replace

import runs
from judgeline.analysis.report.build import report
from judgeline.config.analysis import ReportOptions
from judgeline.records import Criterion, Label, Problem, Usage, Vote
from judgeline.suites.benchmarks import suites

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CHANCE = "no more than chance"


def made(results, **options):
    return report(results, ReportOptions(**options), suites())


def said(results, **options):
    return " ".join(sentence.text for sentence in made(results, **options).opening)


def rated(id, score, group=None, **case):
    one = runs.case(id, "Answer", **{"meta": {"group": group}} | case)
    return runs.judged(one, score=score, scale=(1, 5))


def grouped(seed, shift=lambda group: 0, name="g{}".format, size=30):
    draw = random.Random(seed)
    return [
        rated(group * size + at, min(max(draw.gauss(3 + shift(group), 0.8), 1), 5), name(group))
        for group in range(20)
        for at in range(size)
    ]


def graded(id, rubric, met):
    scores = {line.criterion: int(one) for line, one in zip(rubric, met, strict=True)}
    points = sum(line.points * scores[line.criterion] for line in rubric)
    score = points / sum(max(line.points, 0) for line in rubric)
    return runs.judged(runs.case(id, "Answer", criteria=rubric), score=score, scores=scores)


@pytest.mark.parametrize("name", ["g{}".format, int])
def test_equal_groups_and_steps_are_seldom_said_to_differ(name):
    texts = [said(grouped(seed, name=name, size=10), by="group") for seed in range(20)]
    assert sum(CHANCE not in text for text in texts) <= 2


def test_one_low_group_is_named_as_the_only_one():
    text = said(grouped(0, lambda group: -1.2 * (group == 7)), by="group")
    assert 'Only group "g7" stands out' in text
    assert CHANCE not in text


def test_copies_of_a_prompt_make_no_finding():
    copies = [replace(one, id=f"{one.id}-{n}") for one in grouped(0, size=4) for n in range(10)]
    assert CHANCE in said(copies, by="group")


def test_a_slow_rise_is_a_trend_and_one_bad_step_is_not():
    rise = said(grouped(0, lambda step: step / 40, int), by="group")
    dip = said(grouped(0, lambda step: -1.5 * (step == 10), int), by="group")
    assert "The mean score goes from" in rise
    assert CHANCE not in rise
    assert "no steady trend" in dip
    assert "Only group 10 stands out" in dip


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize(
    ("judged", "true", "words"),
    [
        ((2, 4), (3, 3), f"By the labels, the spread among the 2 groups is {CHANCE}"),
        ((2, 4), (4, 2), 'at group "b" to 4.'),
        ((3, 3), (4, 2), 'at group "b" to 4.'),
        ((2, 4), (2, 4), 'at group "a" to 4.'),
    ],
)
def test_the_sentence_on_groups_never_goes_against_random_labels(every, judged, true, words):
    results = []
    for id in range(288):
        side, noise = id % 2, id // 2 % 3 - 1
        labels = (Label(true[side] + noise, "rater"),) if id // 6 % every == 0 else ()
        results.append(rated(id, judged[side] + noise, "ab"[side], labels=labels))
    assert words in said(results, by="group")


@pytest.mark.parametrize(("rate", "real"), [(0.7, False), (0.2, True)])
def test_the_weakest_criterion_is_in_the_json_whether_or_not_it_stands_out(rate, real):
    draw, rubric = random.Random(1), tuple(Criterion(f"c{number}") for number in range(20))
    rates = [rate if number == 5 else 0.7 for number in range(20)]
    results = [graded(id, rubric, [draw.random() < one for one in rates]) for id in range(60)]

    (row,), text = made(results).rows, said(results)

    assert row["weakest_criterion"] == row["extremes"]["criteria"]["name"]
    assert row["extremes"]["criteria"]["beyond_chance"] is real
    assert ('The weakest criterion is "c5"' in text, CHANCE in text) == (real, not real)


def test_the_weakest_question_follows_the_labels():
    def answered(id):
        labels = (Label(4 + id % 2, "rater", "tone"), Label(1 + id % 2, "rater", "facts"))
        return replace(rated(id, 3, labels=labels), scores={"tone": 2, "facts": 4})

    results = [*map(answered, range(40))]
    assert made(results).rows[0]["weakest_criterion"] == "facts"
    assert 'By the labels, the weakest criterion is "facts"' in said(results)


def test_a_tag_that_holds_only_faults_is_named_with_a_link_to_the_offenders():
    results = [graded(id, runs.RUBRIC, (1, id % 10 > 0, id % 5 > 0)) for id in range(50)]

    found = made(results)

    (sentence,) = (one for one in found.opening if "weakest tag" in one.text)
    assert sentence.text.startswith('The weakest tag is "tone", with its faults avoided in 20.0%')
    assert sentence.cases == {"tag": "tone", "sort": "lowest"}
    assert found.rows[0]["weakest_tag"] == "tone"


@pytest.mark.parametrize(("wins", "real"), [((16, 13, 11), False), ((30, 5, 5), True)])
def test_first_places(wins, real):
    firsts = [number for number, count in enumerate(wins, 1) for _ in range(count)]
    results = [runs.judged(runs.case(id, *"abc"), best=(one,)) for id, one in enumerate(firsts)]
    text = said(results)
    assert ("output 1 has the largest share" in text, CHANCE in text) == (real, not real)


@pytest.mark.parametrize(
    ("leads", "words"),
    [
        ((0, 0, 0), CHANCE),
        ((2, 0, 0), "the highest of the 3."),
        ((2, 2, 0), "the highest of the 3, but cannot be told apart from m"),
    ],
)
def test_the_highest_on_a_benchmark(leads, words):
    draw, case = random.Random(0), {"suite": "mt-bench", "meta": {"turn": 1, "category": "math"}}
    results = [
        replace(rated(id, draw.randint(3, 7) + lead, models=(f"m{at}",), **case), scale=(1, 10))
        for id in range(80)
        for at, lead in enumerate(leads)
    ]
    assert words in said(results)


@pytest.mark.parametrize("planned", [60, 300])
def test_a_benchmarks_score_says_how_much_of_the_run_is_missing(planned):
    case = {"suite": "mt-bench", "meta": {"turn": 1, "category": "math"}, "models": ("m",)}
    run = {"scale": (1, 10), "run": "r", "planned": planned}
    results = [replace(rated(id, 3 + id % 4, **case), index=id, **run) for id in range(60)]
    assert ("Only 20.0% of the cases were scored" in said(results)) == (planned == 300)


def test_a_lead_on_a_benchmark_does_not_stand_across_a_change_of_judge():
    case = {"suite": "mt-bench", "meta": {"turn": 1, "category": "math"}}
    results = [
        replace(
            rated(id, 3 + id % 4 + 2 * at, models=(f"m{at}",), **case),
            scale=(1, 10),
            votes=(Vote((1,), model="a/j", served_by=f"v{at}"),),
        )
        for id in range(80)
        for at in range(2)
    ]
    assert "the highest of the 2, but the change of judge alone" in said(results)


def verdicts(judge, price, wrong=(), unjudged=()):
    for id in range(400):
        label = 1 + id % 2
        result = runs.pair(id, 3 - label if id in wrong else label, label=label)
        if id in unjudged:
            result = replace(result, status="error", winner=None, error=Problem("timeout", ""))
        yield replace(result, judge=judge, usage=Usage(full_cost=price))


def test_choosing_a_judge_gives_the_accuracy_and_cost_of_the_best_and_the_next_cheaper():
    sweep = [*verdicts("dear", 0.01, range(20)), *verdicts("cheap", 0.001, range(80))]
    text = said([*sweep, *verdicts("cheapest", 0.0001, range(120))])

    assert text.startswith("Recommended: dear, with an accuracy of 95.0%")
    assert "at $4.00 for 400 cases" in text
    assert "The next cheaper is cheap, with an accuracy of 80.0%" in text
    assert "at $0.4000 for 400 cases" in text
    assert "output 2" not in text


def test_a_judge_is_not_recommended_for_leaving_the_hard_cases_unjudged():
    shy, sound = verdicts("shy", 0.001, unjudged=range(36)), verdicts("sound", 0.01, range(12))
    text = said([*shy, *sound])
    assert text.startswith("Recommended: sound")
    assert "or 91.0% if the 36 unjudged count as wrong" in text


def test_a_worse_judge_is_not_recommended_for_a_better_ones_timeouts():
    unlucky = verdicts("unlucky", 0.01, range(8), unjudged=range(370, 400))
    assert said([*unlucky, *verdicts("worse", 0.001, range(36))]).startswith("Recommended: unlucky")


def test_scores_on_different_benchmarks_are_not_set_against_each_other():
    results = [
        runs.pair(id, 1 + (id % every == 0), suite=suite, meta={"subset": "Natural"})
        for suite, every in (("llmbar", 10), ("judgebench", 2))
        for id in range(60)
    ]
    text = said(results)
    assert ("on llmbar." in text, "on judgebench." in text) == (True, True)
