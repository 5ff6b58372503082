"""Log-probabilities in each shape that servers send, and those that say nothing."""

import math

import pytest

from fakes import Response, completion, pair

ONE = {"input": "Task.", "output": "Answer."}
LIKELY, OTHER = math.log(0.55), math.log(0.45)
BOTH = {"PASS": LIKELY, "FAIL": OTHER}
COLUMNS = {"tokens": ["PASS"], "token_logprobs": [LIKELY]}


def entries(top):
    return [{"token": token, "logprob": logprob} for token, logprob in top.items()]


def content(token, logprob, top):
    return {"content": [{"token": token, "logprob": logprob, "top_logprobs": top}]}


@pytest.fixture
def weigh(judge, provider):
    def run(text, logprobs, case=ONE, beside=None, **options):
        def answer(request):
            body = completion(request, text)
            body["choices"][0] |= {"logprobs": logprobs, "top_logprobs": beside}
            return Response(200, body)

        provider.answer = answer
        return judge([case], logprobs=True, orders="first", **options)[0]

    return run


@pytest.mark.parametrize(
    "logprobs",
    [
        content("PASS", LIKELY, entries(BOTH)),
        content("PASS", LIKELY, BOTH),
        content("PASS", LIKELY, []),
        content("PASS", LIKELY, None),
        content("▁PASS", LIKELY, entries({"▁PASS": LIKELY, "▁FAIL": OTHER})),
        COLUMNS,
        COLUMNS | {"top_logprobs": BOTH},
        COLUMNS | {"top_logprobs": [BOTH]},
        COLUMNS | {"top_logprobs": [entries(BOTH)]},
        COLUMNS | {"top_logprobs": [{"PASS": LIKELY}]},
    ],
)
def test_every_shape_gives_the_same_probability(weigh, logprobs):
    result = weigh("PASS", logprobs, scale="pass/fail")
    assert (result.score, result.confidence) == pytest.approx((0.55, 0.55))


@pytest.mark.parametrize("beside", [False, True])
def test_one_object_of_alternatives_goes_to_its_own_token(weigh, beside):
    top = {" 4": LIKELY, " 5": OTHER}
    logprobs = {"tokens": ["Score:", " 4"], "token_logprobs": [0, LIKELY]}
    logprobs["top_logprobs"] = None if beside else top
    result = weigh("Score: 4", logprobs, beside=top if beside else None, scale="1-5")
    assert result.score == pytest.approx(4.45)


def test_with_no_alternatives_the_rest_goes_to_the_other_of_a_pair(weigh):
    logprobs = {"tokens": ["Output (", "b", ")"], "token_logprobs": [0, LIKELY, 0]}
    result = weigh("Output (b)", logprobs, pair(0))
    assert (result.preference, result.confidence) == pytest.approx((0.55, 0.55))


@pytest.mark.parametrize(
    ("text", "scale", "chance", "score"), [("4", "1-5", 0.55, 4), ("PASS", "pass/fail", 0.3, 1)]
)
def test_a_rest_that_could_be_anything_weighs_nothing(weigh, text, scale, chance, score):
    result = weigh(text, content(text, math.log(chance), []), scale=scale)
    assert (result.score, result.confidence) == pytest.approx((score, chance))
    assert "not weighted" in result.votes[0].note


@pytest.mark.parametrize(
    "logprobs",
    [
        content("PASS", -9999, entries({"**": 0, "FAIL": -25})),
        content("PASS", -9999, entries({"FAIL": -0.1})),
        content("PASS", -14, entries({"**": 0, "FAIL": -9})),
        {"tokens": ["PASS"], "token_logprobs": [0.7]},
        {"tokens": [17], "token_logprobs": [-0.1], "top_logprobs": [[[17, -0.1]]]},
    ],
)
def test_log_probabilities_that_say_nothing_leave_the_vote_plain(weigh, logprobs):
    result = weigh("PASS", logprobs, scale="pass/fail")
    assert (result.score, result.confidence) == (1, None)
    assert "not weighted" in result.votes[0].note
