"""The typed view of a result, also of one that does not say what was asked."""

import pytest
from msgspec.structs import replace

import judgeline
import runs
from fakes import pair
from judgeline.analysis.calibrate import calibrate
from judgeline.analysis.judgment import Judgment
from judgeline.analysis.page.entries import answers_of
from judgeline.config.analysis import CalibrateOptions
from judgeline.records import Case, Criterion, Label, Message, Problem, Vote, result_of
from judgeline.strategies.kinds.best import Best
from judgeline.strategies.kinds.categories import PassFail
from judgeline.strategies.kinds.scale import Scale
from judgeline.tasks.tune.scoring import agreement as tune_agreement

WHOLE = Case(
    (Message("user", "Refund the order."),),
    ("It is done.",),
    id="refund",
    label=1,
    labels=(Label(0, "rater"),),
    reference="Ask for the order's number first.",
    meta={"topic": "shop"},
    context=("Refunds need a number.",),
    criteria=(Criterion("Asks for the number"),),
    images=(runs.DOT,),
    tools=({"name": "refund"},),
)


def test_the_case_comes_back_whole_to_be_shown_or_judged_again():
    assert Judgment.of(runs.judged(WHOLE, score=1)).case() == WHOLE


@pytest.mark.parametrize("part", ["id", "input", "outputs", "context", "images", "tools"])
def test_a_label_does_not_pass_to_a_case_of_which_any_part_has_changed(part):
    other = {"id": 2, "input": "Cancel it.", "outputs": ("No.",)}.get(part, ())
    before, after = (
        runs.judged(case, score=1) for case in (WHOLE, replace(WHOLE, **{part: other}))
    )

    assert Judgment.of(before).key() != Judgment.of(after).key()
    assert Judgment.of(before).key() == Judgment.of(replace(before, judge="b", score=0)).key()


@pytest.mark.parametrize("status", ["unparsed", "error"])
def test_a_result_that_is_not_ok_has_no_answer_whatever_its_fields_hold(status):
    answered = runs.judged(runs.case(0, "Yes."), score=1, scale=(0, 1))
    failed = Judgment.of(replace(answered, status=status))

    assert Judgment.of(answered).agreement(1) == 1
    assert (failed.value, failed.score, failed.reward(), failed.agreement(1)) == (None,) * 3 + (0,)


def test_a_recorded_pair_with_no_outputs_and_no_winner_is_known_by_its_votes():
    unread = Problem("unparsed", "No verdict.")
    result = result_of(Case("Task.", (), id=0), "recorded", "rules", unread)

    (row,) = judgeline.report([replace(result, votes=(Vote((1, 2), "Hmm.", error=unread),))])

    assert (row["kind"], row["n"], row["ok"]) == ("pairs", 1, 0)


def test_faithfulness_in_an_older_result_is_a_share_of_claims_and_no_pass_or_fail():
    kinds = {part.criterion: part.kind.name for part in Judgment.of(runs.retrieval()[0]).parts()}

    assert kinds == {"faithfulness": "claims", "relevance": "pass_fail"}


@pytest.mark.parametrize(
    ("kind", "value", "label", "expected"),
    [
        (Scale(), 7.4, 7, 1),
        (Scale(), 8, 7, 0),
        (Scale(), 2, 2.5, 0.5),
        (Scale(), 3, 2.5, 0.5),
        (PassFail(), 0.9994, 1, 1),
        (PassFail(), 0.5, 0, 0.5),
        (PassFail(), 0.4, 0.7, 0),
        (PassFail(), None, 0, 0),
        (Best(), "tie", 1, 0.5),
        (Best(), 1, "tie", 0),
    ],
)
def test_how_far_an_answer_matches_a_label(kind, value, label, expected):
    assert kind.agreement(value, label) == expected


def test_a_pair_whose_orders_disagree_is_half_right_everywhere(judge):
    results = judge([pair(index, 5, 5, label=1) for index in range(90)])
    calibrated = calibrate(results, CalibrateOptions(target=0.2))

    assert judgeline.report(results)[0]["accuracy"] == calibrated.figures["agreement"] == 0.5
    assert tune_agreement(results[0]) == 0.5
    assert answers_of(Judgment.of(results[0]))[0].flags == ("inconsistent",)
