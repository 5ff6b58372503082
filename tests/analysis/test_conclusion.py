"""No sentence or gate goes against the labels, the unscored cases, length or position."""

import html
import itertools
import math
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

import judgeline
from judgeline.analysis.report.build import report
from judgeline.analysis.report.compare import compare
from judgeline.analysis.stopping import Stopper
from judgeline.config.analysis import CompareOptions, ReportOptions
from judgeline.config.run import StopOptions
from judgeline.records import Case, Label, Problem, Usage, UsageError, Vote, result_of
from runs import many_outputs, questionnaires, rubrics, swapped

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BOTH, FIRST = ((1, 2), (2, 1)), ((1, 2),)
NO, EVERY, EVEN, ODD = (), range(300), range(0, 300, 2), range(1, 300, 2)
CLAIM = "win_rate.low>0.5"


def stamped(case, answered, served="v1", **verdict):
    result = result_of(case, "a/j", "rules", None if answered else Problem("timeout", "No reply."))
    if not answered:
        return result
    votes = tuple(replace(vote, model="a/j", served_by=served) for vote in verdict.pop("votes"))
    return replace(result, votes=votes, usage=Usage(calls=2, full_cost=0.01), **verdict)


def pair(id, winner, label=None, lengths=(9, 9), orders=BOTH, models=("old", "new"), **more):
    texts = tuple(name[0] * length for name, length in zip(models, lengths, strict=True))
    case = Case(f"Task {id}.", texts, id, label, more.pop("labels", ()), models=models)
    votes = [Vote(order, winner=winner) for order in orders]
    return stamped(case, winner, winner=winner, votes=votes, **more)


def rating(id, score, model, length=9, label=None, **more):
    case = Case(f"Task {id}.", (model[0] * length,), id, label, models=(model,))
    result = stamped(case, score, score=score, votes=[Vote((1,), score=score)], **more)
    return replace(result, scale=(1, 10))


def winner(id, percent):
    """Output 2 wins so many in every hundred."""
    return 1 + (id * 37 % 100 < percent)


def made(results, **options):
    return report(results, ReportOptions(**options))


def said(results, **options):
    return made(results, **options).opening[0].text


def by_length(rng, wordy, gap=0.0, models=("old", "new"), size=600):
    """A judge that follows the ratio of the lengths."""
    for id in range(size):
        lengths = [
            round(rng.lognormvariate(6, 0.4) * (wordy if name == "new" else 1)) for name in models
        ]
        lead = 3 * math.log(lengths[1] / lengths[0]) + gap
        yield pair(id, 1 + (rng.random() < 1 / (1 + math.exp(-lead))), None, lengths, models=models)


# Labels


def all_labelled():
    return [pair(id, winner(id, 65), winner(id, 50)) for id in range(400)]


def test_labels_on_every_pair_lead_even_where_they_show_no_difference():
    found = made(all_labelled(), require=CLAIM)

    assert found.opening[0].text.startswith("By the labels, no difference is shown")
    assert found.rows[0]["conclusion"]["overturned_by"] == "labels"
    assert "The labels put it at 50.0%" in found.failures[0]


@pytest.mark.parametrize("count", [4, 30, 200])
def test_labels_on_some_rows_count_towards_accuracy_only(count):
    results = [pair(id, winner(id, 65), 1 if id < count else None) for id in range(400)]

    found = made(results, require=CLAIM)

    assert found.opening[0].text.startswith("new is better than old")
    assert not found.failures
    assert found.rows[0]["labelled"] == count
    assert not {"label_win_rate", "corrected_win_rate"} & found.rows[0].keys()
    assert "--random-labels" in " ".join(found.rows[0]["warnings"])


def test_a_group_of_the_rows_that_were_picked_is_not_fully_labelled():
    results = [pair(id, winner(id, 65), 1 if id < 30 else None) for id in range(400)]

    assert not any("label_win_rate" in row for row in made(results, by="label").rows)


def test_labels_that_are_declared_random_correct_the_figure_and_the_gate(cli):
    results = [pair(id, winner(id, 65), 1 if id < 30 else None) for id in range(400)]
    judgeline.save(results, "results.jsonl")

    done = cli("report", "results.jsonl", "--random-labels", "--require", "win_rate>=0.5")

    assert done.returncode == 1
    assert "By the labels, new is worse than old" in done.stdout
    assert judgeline.report(results, random_labels=True)[0]["conclusion"]["side"] == -1


def test_a_sample_that_we_drew_corrects_the_figure_and_the_inputs_labels_stay_out_of_it():
    def labels(id):
        drawn = (Label(winner(id, 65), "first"),) if id % 4 == 0 else ()
        return drawn + ((Label(1, "second", from_input=True),) if id < 40 else ())

    results = [
        pair(id, winner(id, 65), 1 if id < 40 else None, labels=labels(id)) for id in range(400)
    ]

    (row,) = made(results).rows

    assert row["labels_used"] == 100
    assert row["corrected_win_rate"] == pytest.approx(0.65, abs=0.02)


def test_a_few_random_labels_that_say_nothing_do_not_silence_the_judge():
    labels = [(Label(winner(id, 60)),) if id < 12 else () for id in range(400)]

    found = made([pair(id, winner(id, 60), labels=labels[id]) for id in range(400)], require=CLAIM)

    assert found.rows[0]["corrected_win_rate_ci"][0] < 0.5
    assert found.opening[0].text.startswith("new is better")
    assert not found.failures


@pytest.mark.parametrize(("percent", "start"), [(62, "new against old is too"), (70, "By the")])
def test_a_sample_of_labels_needs_a_wider_margin_where_the_judge_shows_nothing(percent, start):
    labels = [(Label(winner(id, percent)),) if id < 100 else () for id in range(400)]

    found = made([pair(id, 1 + id % 2, labels=labels[id]) for id in range(400)])

    assert found.rows[0]["corrected_win_rate_ci"][0] > 0.5
    assert found.opening[0].text.startswith(start)
    assert ("The labels hint at a difference" in found.opening[0].text) == (percent == 62)


def league(judge, labels, size=200):
    """`judge` and `labels` give the per cent of its pairs that `new` wins. The rest are equal."""
    for id, models in itertools.product(range(size), itertools.combinations(("a", "b", "new"), 2)):
        rates = (judge, labels) if "new" in models else (50, 50)
        yield pair(id, winner(id, rates[0]), labels and winner(id, rates[1]), models=models)


def test_a_leaderboard_follows_the_labels():
    found = made(league(80, 30))

    rows = found.leaderboards[0].models
    assert (rows[-1]["model"], rows[-1]["rank_ci"]) == ("new", [3, 3])
    assert rows[-1]["judge_rating"] > 1100
    assert found.opening[0].text.startswith("By the labels")
    assert "The judge alone would put new first" in found.opening[0].text


def test_a_leaderboard_goes_by_some_labels_only_if_they_are_random():
    results = [replace(one, label=one.label if one.id < 60 else None) for one in league(80, 30)]

    assert said(results).startswith("new is the best")
    assert said(results, random_labels=True).startswith("By the labels")


def test_the_leaderboard_of_a_group_of_picked_rows_does_not_go_by_their_labels():
    results = [
        pair(id, winner(id, 75), 1 if id < 40 else None, models=models)
        for id in range(300)
        for models in itertools.combinations("abc", 2)
    ]

    boards = made(results, by="label").leaderboards

    assert [(board.by_labels, board.models[0]["model"]) for board in boards] == [(False, "c")] * 3


def test_labels_lead_a_comparison_of_ratings():
    first = [rating(id, 4 + id % 3, "old", label=4 + id % 3) for id in range(100)]
    second = [rating(id, 5 + id % 3, "new", label=3 + id % 3) for id in range(100)]

    found = compare(first, second, CompareOptions(require=["difference>=0"]))

    assert found.opening.startswith("By the labels, the second's mean score is lower")
    assert (found.rows[0]["settled"], len(found.failures)) == (False, 1)
    assert said([*first, *second]).startswith("By the labels, old has a higher mean score")


def graded(model, by_judge, by_labels, size=300):
    """Two categories with scores. So many in every hundred are good."""
    for id in range(size):
        choice, label = (("bad", "good")[winner(id, one) - 1] for one in (by_judge, by_labels))
        case = Case(f"Task {id}.", (model,), id, label, models=(model,))
        result = stamped(case, choice, choice=choice, votes=[Vote((1,), choice=choice)])
        yield replace(
            result, categories=("good", "bad"), score=2 * (choice == "good"), scale=(0, 2)
        )


@pytest.mark.parametrize("by_judge", [70, 100])
def test_labels_lead_the_mean_score_of_categories(by_judge):
    old, new = list(graded("old", 50, 60)), list(graded("new", by_judge, 60))

    assert said(old + new).startswith("By the labels, no difference is shown")
    assert "The labels put it at 1.20" in made(new, require="mean_score.low>1.25").failures[0]
    assert compare(old, new, CompareOptions(require=["mean_score.difference.low>0"])).failures
    assert said([*old, *new, *graded("mid", 50, 90)]).startswith("By the labels: mid is the best")


def test_labels_lead_the_shares_of_first_places():
    first = [replace(one, label=3) for one in many_outputs()]
    second = [replace(one, best=(1,), output_scores=(1, 0, 0, 0)) for one in first]

    assert compare(first, second).opening.startswith("By the labels, no difference")
    assert "The labels put it at 0.0%" in made(second, require="shares.ant.low>0.5").failures[0]


def test_labels_on_one_question_lead_its_gate_though_another_has_none():
    (failure,) = made(questionnaires(), require="criteria.tone.mean_score>3").failures

    assert "The labels put it at 2.41" in failure


@pytest.mark.parametrize(
    ("gate", "by_labels"), [("second_value>7", "it at 4.00"), ("p<0.05", "the gap at 0.0")]
)
def test_labels_overturn_any_gate_of_a_comparison(gate, by_labels):
    def run(model, least):
        return [rating(id, least + id % 3, model, label=3 + id % 3) for id in range(90)]

    found = compare(run("old", 3), run("new", 7), CompareOptions(require=[gate, "first_value>3"]))

    (failure,) = found.failures
    assert f"The labels put {by_labels}" in failure


def test_a_mean_that_the_labels_contradict_gives_way_and_fails_its_gate():
    results = [rating(id, 7 + id % 3, "new", label=4 + id % 3) for id in range(100)]

    found = made(results, require="mean_score>=7")

    assert found.opening[0].text.startswith("By the labels, the mean score of new is 4.99")
    assert "The labels put it at 4.99" in found.failures[0]


# Length and position


def test_a_lead_that_goes_with_length_does_not_stand():
    found = made(by_length(random.Random(0), 1.5, gap=-0.5), require=[CLAIM, "win_rate>0.55"])

    (row,) = found.rows
    assert row["lc_win_rate_ci"][1] < 0.5 < row["win_rate_ci"][0]
    assert "The lead goes with length" in found.opening[0].text
    assert row["conclusion"]["next_step"]["action"] == "label"
    assert len(found.failures) == 2


def test_a_lead_that_outlasts_length_stands():
    assert said(by_length(random.Random(0), 1.5, gap=1)).startswith("new is better")


def test_lengths_that_hardly_overlap_give_no_figure_and_no_claim():
    found = made(by_length(random.Random(0), 4))

    assert "lc_win_rate" not in found.rows[0]
    assert "length and quality cannot be told apart" in found.opening[0].text


def test_a_leaderboard_makes_no_claim_that_goes_with_length():
    rng = random.Random(0)
    met = itertools.combinations(("a", "b", "new"), 2)

    found = made([one for models in met for one in by_length(rng, 1.5, models=models)])

    assert found.leaderboards[0].models[0]["rank_ci"] == [1, 3]
    assert "goes with length" in found.opening[0].text


def test_ratings_that_follow_length_get_the_same_check():
    rng, sides = random.Random(0), {"old": [], "new": []}
    for id, model in itertools.product(range(300), sides):
        length = round(rng.lognormvariate(6, 0.4) * (1.4 if model == "new" else 1))
        score = 5 + 3 * (math.log(length) - 6) + rng.gauss(0, 0.7)
        sides[model].append(rating(id, min(max(round(score), 1), 10), model, length))

    (row,) = made(sides["new"]).rows

    assert row["length_correlation"] == pytest.approx(0.83, abs=0.04)
    assert "mostly follows length" in " ".join(row["warnings"])
    assert "goes with length" in said([*sides["old"], *sides["new"]])
    assert "goes with length" in compare(*sides.values()).opening


def test_one_order_cannot_tell_a_model_from_its_place():
    found = made([pair(id, winner(id, 65), orders=FIRST) for id in range(400)], require=CLAIM)

    step = found.rows[0]["conclusion"]["next_step"]
    assert "with --orders both, for about $4.00" in found.opening[0].text
    assert (step["action"], step["cases"], step["calls"]) == ("judge_both_orders", 400, 800)
    assert found.failures


def test_one_order_is_enough_where_it_was_drawn_at_random():
    results = [pair(id, winner(id, 65), orders=BOTH[id % 2 :][:1]) for id in range(400)]

    assert said(results).startswith("new is better")


def test_a_leaning_to_one_place_is_named_from_its_interval():
    def judged(id):
        votes = tuple(Vote(order, winner=order[id % 100 >= 69]) for order in BOTH)
        return replace(pair(id, "tie"), votes=votes)

    (row,) = made(map(judged, range(700))).rows

    assert "69% of its votes go to the output shown first" in " ".join(row["warnings"])


# Cases that were not scored


def test_failures_that_leave_it_open_are_what_to_mend():
    results = [pair(id, winner(id, 50) if id % 100 >= 15 else None) for id in range(400)]

    found = made(results)

    assert "The failures prevent settling it" in found.opening[0].text
    assert found.rows[0]["conclusion"]["next_step"]["cases"] == 60


def half_of_its_losses_fail(one):
    lost = one.candidate == "new" and one.winner == 1 and one.id % 2
    return pair(one.id, None, models=(one.baseline, "new")) if lost else one


def test_failures_on_one_side_make_no_best_model_and_settle_no_comparison():
    results = list(map(half_of_its_losses_fail, league(50, None, 300)))
    against_a = (
        [one for one in results if (one.baseline, one.candidate) == ("a", name)]
        for name in ("b", "new")
    )
    first, second = against_a
    first = [replace(one, winner=winner(one.id + 1, 50)) for one in first]

    found, difference = made(results), compare(first, second)

    assert found.leaderboards[0].models[0]["rank_ci"] == [1, 3]
    assert "could overturn" in found.opening[0].text
    assert not any(row["settled"] for row in difference.rows)


def test_a_clear_lead_withstands_a_few_failures():
    results = [
        pair(one.id, None, models=("a", "new")) if one.id % 30 == 0 else one
        for one in league(97, None)
    ]

    assert said(results).startswith("new is the best")


def test_an_unfinished_run_makes_no_claim_that_the_rest_could_overturn():
    results = [replace(one, run="r", planned=3000) for one in league(70, None)]

    assert "could overturn" in said(results)
    assert judgeline.report(results, leaderboard=True)[0]["rank_ci"] == [1, 3]


# The next step


@pytest.mark.parametrize(
    ("run", "gate"),
    [
        (questionnaires, "criteria.facts.mean_score.low>0.5"),
        (rubrics, "criteria.Names the dose.mean_score.low>0.5"),
        (rubrics, "tags.accuracy.mean_score_bounds.low>0.5"),
    ],
)
def test_missing_cases_count_against_a_claim_on_a_criterion_or_a_tag(run, gate):
    whole = [replace(one, labels=(), run="r", index=at) for at, one in enumerate(run())]
    unfinished = [replace(one, planned=600) for one in whole]

    assert not made(whole, require=gate).failures
    assert made(unfinished, require=gate).failures


def test_a_gap_that_is_shown_to_be_small_asks_for_no_more_pairs():
    results = [pair(id, 2 if id < 8 else winner(id, 50)) for id in range(1000)]

    assert said(results).endswith("Any gap is under five points.")


def test_a_single_prompt_puts_no_infinity_in_a_sentence():
    pairs = [pair(0, 2, 1, models=models) for models in itertools.combinations("abc", 2)]

    (failure,) = made([rating(0, 3, "new", label=9)], require="mean_score<5").failures

    assert failure.endswith("The labels put it at 9.00.")
    assert said(pairs).endswith("-588. It takes more cases to put an interval on the gap.")


def test_more_pairs_come_with_their_price():
    assert "280 more pairs would settle it, for about $2.80" in said(
        [pair(id, winner(id, 57)) for id in range(100)]
    )


# A judge that changed


def test_a_changed_judge_is_named_first_and_fails_the_gates():
    results = [pair(id, winner(id, 70), served="v1" if id < 200 else "v2") for id in range(400)]

    found = made(results, require=[CLAIM, "coverage>=1"])

    assert found.opening[0].text.startswith("The judge changed: a/j was answered by v1 in 200")
    assert found.rows[0]["conclusion"]["overturned_by"] == "changed_judge"
    assert len(found.failures) == 1


def test_a_change_between_two_runs_is_no_gain():
    first = [rating(id, 4 + id % 3, "old") for id in range(100)]
    second = [rating(id, 5 + id % 3, "new", served="v2") for id in range(100)]

    found = compare(first, second, CompareOptions(require=["difference.high>=0"]))

    assert found.opening.startswith("The judge changed")
    assert not found.rows[0]["settled"]
    assert "The judge changed" in found.failures[0]


# Comparisons


def test_the_coverage_of_a_comparison_is_the_share_compared(cli):
    for name, start in (("first", 0), ("second", 280)):
        judgeline.save([rating(start + n, 4 + n % 3, name) for n in range(300)], f"{name}.jsonl")

    done = cli("compare", "first.jsonl", "second.jsonl", "--min-coverage", 0.95, "--json")

    assert (done.returncode, done.rows[0]["coverage"]) == (1, pytest.approx(20 / 300))
    assert "Only 6.7% of the cases could be compared" in done.stderr


def test_equal_outputs_differ_by_nothing():
    results = [rating(id, 1 + id % 10, "new") for id in range(30)]
    others = [replace(one, output="Another text.") for one in results]

    found = compare(results, results, CompareOptions(require=["difference.low>=-0.5"]))

    assert (found.rows[0]["difference_ci"], found.failures) == ([0, 0], [])
    assert compare(results, others).rows[0]["difference_ci"][0] < -0.5


def test_a_comparison_turns_round_pairs_whose_baseline_is_on_the_other_side():
    first = [pair(id, winner(id, 70)) for id in range(100)]
    second = [pair(id, 3 - winner(id, 70), models=("new", "old")) for id in range(100)]

    assert compare(first, second).rows[0]["difference"] == 0


@pytest.mark.parametrize(
    "turned", [(EVERY, NO), (NO, EVERY), (EVEN, EVEN), (EVEN, ODD), (ODD, EVEN), (EVERY, EVEN)]
)
def test_a_comparison_takes_the_shared_model_for_the_baseline_on_whichever_side_it_stood(turned):
    def run(model, percent, turned):
        for id in range(300):
            result = replace(pair(id, winner(id, percent), models=("base", model)), index=id)
            yield swapped(result) if id in turned else result

    (row, *_) = compare(run("old", 40, turned[0]), run("new", 70, turned[1])).rows

    assert (row["first_value"], row["second_value"]) == pytest.approx((0.4, 0.7))
    assert (row["first"]["candidate"], row["second"]["candidate"]) == ("old", "new")


@pytest.mark.parametrize("gate", ["difference.low>=-10%", "mean_score.second_value>=70%"])
def test_a_limit_in_per_cent_is_refused_for_a_figure_that_is_no_share(gate):
    results = [rating(id, 1 + id % 10, "new") for id in range(30)]

    with pytest.raises(UsageError, match="own units"):
        compare(results, results, CompareOptions(require=[gate]))
    for own in ("mean_score.low>=70%", "error<=5%"):
        with pytest.raises(UsageError, match="own units"):
            made(results, require=own)


def test_a_presumed_bias_fails_only_a_gate_that_asks_for_a_lead():
    results = [pair(id, winner(id, 80), lengths=(300, 900)) for id in range(200)]

    assert "cannot be told apart" in said(results)
    assert made(results, require="win_rate>0.5").failures
    assert not made(results, require="win_rate.low>0.45").failures


def test_nothing_is_presumed_of_long_answers_that_pass():
    def graded(model, percent, length):
        results = (rating(id, 1, model, length) for id in range(200))
        return [replace(one, score=winner(one.id, percent) - 1, scale=(0, 1)) for one in results]

    assert compare(graded("old", 34, 20), graded("new", 89, 900)).rows[0]["settled"]


def test_a_judge_that_changed_between_two_models_fails_the_gates_of_both():
    first = [rating(id, 5 + id % 3, "old") for id in range(100)]
    second = [rating(id, 5 + id % 3, "new", served="v2") for id in range(100)]

    assert len(made([*first, *second], require="mean_score.low>4").failures) == 2


@pytest.mark.parametrize(
    ("status", "kind", "action", "words"),
    [
        ("error", "timeout", "retry", "judge those 100 pairs again, for about $1.00"),
        ("unparsed", "abstained", "label", "label about"),
        (None, None, "finish", "finish the run"),
    ],
)
def test_the_step_for_unscored_cases_goes_by_their_cause(status, kind, action, words):
    results = [pair(id, winner(id, 62)) for id in range(300)]
    if status:
        rest = (pair(id, None) for id in range(300, 400))
        results += [replace(one, status=status, error=Problem(kind, "")) for one in rest]

    (row,) = made([replace(one, run="r", planned=400) for one in results]).rows

    assert row["conclusion"]["next_step"]["action"] == action
    assert words in row["conclusion"]["text"]


def test_failures_in_one_group_make_no_gap_between_groups():
    def rated(id, topic):
        score = 3 + id % 5
        return replace(
            rating(id, None if topic == "b" and score < 5 else score, "new"), meta={"topic": topic}
        )

    found = made([rated(id, "ab"[id >= 200]) for id in range(400)], by="topic")

    assert found.opening[1].text.endswith("The cases that were not scored could account for that.")


def best_of_three(id, best, lengths=(9, 9, 9), models=()):
    texts = tuple("x" * length for length in lengths)
    case = Case(f"Task {id}.", texts, id, models=models)
    scores = tuple(float(number == best) for number in (1, 2, 3))
    votes = [Vote((1, 2, 3), winner=best)]
    return stamped(case, True, votes=votes, best=(best,), output_scores=scores)


@pytest.mark.parametrize("models", [(), ("a", "b", "c")])
def test_the_first_of_many_outputs_does_not_win_by_its_place(models):
    results = [best_of_three(id, (1, 1, 1, 2, 3)[id % 5], models=models) for id in range(200)]

    found = made(results, require=f"shares.{'a' if models else 'output 1'}.low>0.4")

    assert "position" in found.opening[0].text
    assert found.failures


def test_a_run_that_stops_early_names_no_winner_that_a_report_would_deny():
    def last_line(results):
        stop = Stopper(StopOptions(stop_when_decided=True))
        return any(map(stop, results)), stop.summary()[0]

    by_place = last_line(pair(id, winner(id, 75), orders=FIRST) for id in range(400))
    padded = last_line(by_length(random.Random(0), 1.5))
    deserved = last_line(by_length(random.Random(0), 1.5, gap=1.5))

    assert by_place[0]
    assert "no winner" in by_place[1]
    assert "goes with length" in padded[1]
    assert deserved[0]
    assert "new wins" in deserved[1]


# Properties


def drawn_run(seed):
    """Pairs of two or three models, with some mix of what can mislead a report."""
    rng = random.Random(seed)
    names = ("old", "new", "other")[: rng.choice((2, 2, 3))]
    gap, wordy = rng.choice((-1, 0, 1)), rng.choice((1, 1, 1.5))
    fails, labelled = rng.choice((0, 0, 0.02, 0.3)), rng.choice((0, 0, 0.1, 1))
    orders, results = rng.choice((BOTH, BOTH, FIRST)), []
    for models in itertools.combinations(names, 2):
        for one in by_length(rng, wordy, gap, models, size=120):
            verdict = None if rng.random() < fails else one.winner
            label = rng.choice((1, 2)) if rng.random() < labelled else None
            results.append(pair(one.id, verdict, label, one.lengths, orders, models))
    size = len(results)
    return [
        replace(one, run="r", index=index, planned=size, meta={"topic": index % 3})
        for index, one in enumerate(results)
    ]


def turned(one):
    """The same pair, shown to the judge in the same way, from a row with its sides exchanged."""
    other = {1: 2, 2: 1, None: None}
    votes = tuple(replace(v, order=v.order[::-1], winner=other[v.winner]) for v in one.votes)
    return replace(
        one, candidate=one.baseline, baseline=one.candidate, output_1=one.output_2,
        output_2=one.output_1, lengths=one.lengths[::-1], winner=other[one.winner],
        label=other[one.label], votes=votes,
    )  # fmt: skip


def conclusion_of(results):
    """Which model is shown to be better than which, and why any claim does not stand."""
    rows = judgeline.report(results)
    if len(rows) > 1:
        board = judgeline.report(results, leaderboard=True)
        return [(row["model"], row["rank_ci"]) for row in board], board[0]["conclusion"][
            "overturned_by"
        ]
    found = rows[0]["conclusion"]
    return [None, rows[0]["candidate"], rows[0]["baseline"]][found["side"]], found["overturned_by"]


@pytest.mark.parametrize("seed", range(25))
def test_the_conclusion_does_not_depend_on_sides_order_copies_or_names(seed):
    results, rng = drawn_run(seed), random.Random(seed)
    expected = conclusion_of(results)

    assert conclusion_of(list(map(turned, results))) == expected
    assert (
        conclusion_of([turned(one) if rng.random() < 0.5 else one for one in results]) == expected
    )
    assert conclusion_of(rng.sample(results, len(results))) == expected
    assert conclusion_of([*results, *results]) == expected
    for name in ("step", "reward", "turn"):
        assert (
            conclusion_of([replace(one, meta={name: one.meta["topic"]}) for one in results])
            == expected
        )


@pytest.mark.parametrize("seed", range(25, 37))
def test_the_terminal_the_page_json_and_the_exit_status_agree_on_a_split_file(seed, cli):
    results = [one for one in drawn_run(seed) if "other" not in (one.candidate, one.baseline)]
    results = [replace(one, planned=len(results)) for one in results]
    judgeline.save(results[::2], "even.jsonl")
    judgeline.save(results[1::2], "odd.jsonl")
    (whole,) = judgeline.report(results)
    command = ("report", "odd.jsonl", "even.jsonl", "--require", CLAIM)

    text, rows = cli(*command, "--html", "page.html"), cli(*command, "--json")

    found = rows.rows[0]["conclusion"]
    assert found["text"] == whole["conclusion"]["text"]
    assert found["text"] in " ".join(text.stdout.split())
    assert found["text"] in html.unescape(Path("page.html").read_text("utf-8"))
    assert ("new is better" in found["text"]) == (found["side"] == 1)
    shown_by_both = found["side"] == 1 and whole["win_rate_ci"][0] > 0.5
    assert text.returncode == rows.returncode == (0 if shown_by_both else 1)


def test_a_few_failures_on_both_sides_do_not_silence_a_comparison():
    def run(model, gain, failing):
        rng = random.Random(model)
        scores = (rng.randint(2, 8) + gain * (id % 10 < 7) for id in range(200))
        return [rating(id, None if id in failing else one, model) for id, one in enumerate(scores)]

    first = run("old", 0, range(6))

    assert compare(first, run("new", 1, range(6, 12))).rows[0]["settled"]
    assert not compare(run("old", 0, ()), run("new", 1, range(16))).rows[0]["settled"]
