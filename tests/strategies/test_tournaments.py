"""The best of three or more outputs."""

import random
import re

import pytest

import judgeline
from fakes import error
from judgeline import Case, Note, UsageError, Verdict, Vote

TOURNAMENTS = ["knockout", "all-pairs", "listwise", "rate"]
EIGHT = [3, 1, 4, 7, 5, 9, 2, 6]


def several(marks, **fields):
    return {"input": "Task.", "outputs": [f"<q={mark}> An answer." for mark in marks], **fields}


@pytest.fixture(autouse=True)
def _characters(provider):
    """The model `first` follows position, and the others go by marks."""

    def answer(request):
        marks = [int(mark) for mark in re.findall(r"<q=(\d+)>", request.prompt)]
        if 0 in marks:
            return error(400, "maximum context length", "context_length_exceeded")
        first = request.body["model"] == "first"
        if len(marks) < 2:
            return str(marks[0] if marks and not first else 5)
        return f"Output ({'abcdefgh'[0 if first else marks.index(max(marks))]})"

    provider.answer = answer


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({}, 14),
        ({"orders": "random"}, 7),
        ({"strategy": "rules+all-pairs"}, 56),
        ({"strategy": "rules+rate"}, 8),
        ({"strategy": "rules+listwise"}, 8),
        ({"strategy": "rules+listwise", "orders": "random"}, 1),
    ],
)
def test_the_best_of_eight_is_found_in_so_many_calls(judge, provider, options, calls):
    (result,) = judge([several(EIGHT)], **options)
    assert (result.best, result.winner, result.score) == ((6,), None, None)
    assert (len(result.output_scores), len(provider.requests)) == (8, calls)


def test_scores_are_shares_of_the_others_beaten_or_else_ratings(judge):
    knockout, pairs, listwise, rated = judge([several([2, 8, 4, 6])], strategy=TOURNAMENTS)
    assert sorted(knockout.output_scores) == pytest.approx([1 / 6, 1 / 6, 2 / 3, 1])
    assert pairs.output_scores == pytest.approx((0, 1, 1 / 3, 2 / 3))
    assert (listwise.output_scores, rated.output_scores) == ((0, 1, 0, 0), (2, 8, 4, 6))
    assert {(vote.order, vote.winner) for vote in pairs.votes} >= {((3, 4), 4), ((4, 3), 4)}


@pytest.mark.parametrize("count", [3, 5, 8])
def test_with_a_judge_that_picks_the_first_no_output_wins(judge, count):
    for result in judge([several(EIGHT[:count])], model="openai/first", strategy=TOURNAMENTS):
        assert (result.best, len(set(result.output_scores))) == ((*range(1, count + 1),), 1)


def test_shuffling_the_outputs_shuffles_the_scores_of_a_fickle_judge(judge, provider):
    provider.answer = lambda request: f"Output ({random.Random(request.prompt).choice('aab')})"
    orders = [random.Random(seed).sample(EIGHT[:7], 7) for seed in range(6)]
    results = judge([several(order) for order in orders])
    scored = [
        sorted(zip(order, r.output_scores, strict=True))
        for order, r in zip(orders, results, strict=True)
    ]
    assert (scored, len(provider.requests)) == ([scored[0]] * 6, 12)


@pytest.mark.parametrize("strategy", TOURNAMENTS)
def test_equal_outputs_cost_no_call_and_share_a_score(judge, provider, strategy):
    (result,) = judge([several([7, 3, 7, 3, 7])], strategy=strategy)
    assert (result.best, len(provider.requests), result.usage.cache_hits) == ((1, 3, 5), 2, 0)
    (same,) = judge([several([7, 7, 7])], strategy=strategy)
    assert (same.status, same.best, len(provider.requests)) == ("ok", (1, 2, 3), 2)


@pytest.mark.parametrize("strategy", TOURNAMENTS)
def test_a_failed_match_is_no_loss_and_leaves_no_best(judge, strategy):
    (result,) = judge([several([5, 0, 9, 3])], strategy=strategy)
    assert (result.status, result.best, result.output_scores[1]) == ("error", (), None)
    assert result.output_scores[2] in (None, 9)


@pytest.mark.parametrize("tournament", TOURNAMENTS)
@pytest.mark.parametrize(
    "model",
    ["jury(openai/a,openai/first,openai/b)", "cascade(jury(openai/a,openai/first),openai/b)"],
)
def test_layers_juries_and_cascades_work_inside_each(judge, model, tournament):
    strategy = f"rules+cot+metrics+reference+examples+safety+samples(2)+{tournament}"
    assert judge([several([2, 4, 9])], model=model, strategy=strategy)[0].best == (3,)


def test_a_jury_decides_each_match(judge):
    (result,) = judge([several([2, 4, 9])], model="jury(openai/a,openai/b)")
    assert [len(vote.members) for vote in result.votes] == [2] * 4


def test_swap_debates_a_list_with_the_labels_of_the_order_shown(judge, provider):
    by_marks = provider.answer
    provider.answer = lambda r: by_marks(r) if "assessment:" in r.prompt else "Output (a) is best."
    (result,) = judge([several([2, 9, 4])], strategy="swap+listwise")
    assert (result.best, [vote.winner for vote in result.stages[0]]) == ((2,), [1, 2, 3])
    for prompt in provider.prompts[3:]:
        assert re.findall(r"assessment:\nOutput \((.)\)", prompt) == ["a", "b", "c"]


def test_samples_around_a_tournament_average_its_scores(judge):
    (result,) = judge([several([2, 9, 4])], strategy="samples(2)+panel+all-pairs")
    assert (result.best, result.output_scores) == ((2,), (0, 1, 0.5))


def test_a_match_is_the_same_call_as_a_pair(judge, provider):
    judge([several([2, 9, 4])], strategy="default+all-pairs")
    assert judge([several([4, 9])])[0].usage.calls == 0


@pytest.mark.parametrize("strategy", ["knockout", "all-pairs"])
def test_a_users_judge_of_pairs_judges_any_number(strategy):
    async def longest(brief):
        first, second = map(len, brief.case.outputs)
        return Verdict(tuple(Vote(view, winner=1 + (second > first)) for view in brief.views))

    case = Case("Task.", ("aa", "a", "a" * 40, "aaa", "aaaa"))
    assert judgeline.run([case], model=longest, strategy=strategy)[0].best == (3,)


def test_a_note_from_outside_the_tournament_is_about_the_outputs_shown(judge, provider):
    async def naming(brief, inner):
        async def names(_, view):
            return " ".join(output[3] for output in brief.shown(view))

        return await inner(brief.with_note(Note("Marks", names)))

    judge([several([2, 9, 4])], strategy=[[naming, "panel", "all-pairs"]])
    assert len(provider.prompts) == 6
    for prompt in provider.prompts:
        assert "# Marks\n<text>\n{} {}\n".format(*re.findall(r"<q=(.)>", prompt)) in prompt


def test_a_dry_run_counts_the_matches():
    figures = judgeline.estimate([several(EIGHT)], model="openai/a", no_follow_up=True)
    assert list(figures["calls"]) == [14, 14]


@pytest.mark.parametrize(
    ("count", "strategy", "words"), [(129, "rules", "128"), (27, "listwise", "26")]
)
def test_too_many_outputs_fail_their_case_alone(judge, provider, count, strategy, words):
    many = Case("Task.", tuple(map(str, range(count))))
    refused, sound = judge([many, several([2, 9, 4])], strategy=strategy)
    assert (words in refused.error.message, refused.usage.calls, sound.best) == (True, 0, (2,))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strategy": "knockout+listwise"}, "more than one"),
        ({"scale": "1-5"}, "add the layer rate"),
        ({"strategy": "listwise", "template": "{output_a} {output_b}"}, "leaves out"),
    ],
)
def test_a_tournament_that_makes_no_sense_is_refused(judge, options, words):
    with pytest.raises(UsageError, match=words):
        judge([several([2, 9, 4])], **options)
