"""A reply with no verdict gets one more question."""

import pytest

import judgeline
from fakes import Response, completion, error, pair

REASONS = "Les deux se défendent, mais la seconde oublie la consigne."


def following_up(request):
    return [turn["role"] for turn in request.body["messages"]][-2:] == ["assistant", "user"]


@pytest.fixture
def hesitant(provider):
    provider.answer = lambda request: "Output (a)" if following_up(request) else REASONS
    return provider


def test_the_judge_is_asked_again_once_and_both_replies_are_kept(judge, hesitant):
    (result,) = judge([pair(0)], orders="first")
    (again,) = judge([pair(0)], orders="first")
    first, second = (request.body["messages"] for request in hesitant.requests)
    assert second[:-1] == [*first, {"role": "assistant", "content": REASONS}]
    assert (result.votes[0].text, result.votes[0].follow_up) == (REASONS, "Output (a)")
    assert (result.winner, result.usage.calls) == (1, 2)
    assert (again.winner, again.usage.calls, again.usage.cache_hits) == (1, 0, 2)


def test_a_vote_names_the_model_that_gave_its_verdict(judge, provider):
    def answer(request):
        if not following_up(request):
            return REASONS
        return Response(200, completion(request, "Output (a)") | {"model": "judge-v2"})

    provider.answer = answer

    (result,) = judge([pair(0)], orders="first")

    assert result.votes[0].served_by == "judge-v2"


def test_a_follow_up_can_be_turned_off_and_made_later(judge, hesitant):
    (alone,) = judge([pair(0)], orders="first", no_follow_up=True)
    (offline,) = judge([pair(0)], orders="first", offline=True)
    (later,) = judge([pair(0)], orders="first")
    assert [one.status for one in (alone, offline, later)] == ["unparsed", "unparsed", "ok"]
    assert len(hesitant.requests) == 2


@pytest.mark.parametrize(("status", "kind"), [(500, "server"), (400, "rejected")])
def test_a_follow_up_that_fails_is_the_providers_failure(judge, provider, status, kind):
    provider.answer = lambda request: error(status) if following_up(request) else REASONS
    (result,) = judge([pair(0)], orders="first", retries=0)
    assert (result.status, result.error.kind) == ("error", kind)
    assert (result.votes[0].failed, result.votes[0].text) == (True, REASONS)


def test_a_format_of_the_users_own_points_to_pattern(judge, provider):
    provider.answer = lambda request: "Response 1 is better"
    options = {"orders": "first", "template": "{input} 1: {output_1} 2: {output_2}"}
    (unread,) = judge([pair(0)], **options)
    (read,) = judge([pair(0)], pattern=r"Response (\d)", **options)
    assert "--pattern" in unread.error.message
    assert "Output (a)" not in provider.prompts[1]
    assert (read.winner, read.usage.calls) == (1, 0)


def test_an_answer_that_is_only_in_the_reasoning_is_asked_for(judge, provider):
    def answer(request):
        body = completion(request, "Output (b)" if following_up(request) else "")
        body["choices"][0]["message"]["reasoning_content"] = "So it is the second."
        return Response(200, body)

    provider.answer = answer
    (result,) = judge([pair(0)], orders="first")
    assert (result.winner, "reasoning" in result.votes[0].note) == (2, True)
    assert provider.requests[1].body["messages"][-2]["content"] == "So it is the second."


def test_the_estimate_and_the_budget_allow_for_follow_ups(judge, hesitant):
    cases, options = [pair(n) for n in range(20)], {"price": "100,100"}
    figures = judgeline.estimate(cases, model="openai/judge", base_url=hesitant.url, **options)
    assert figures["calls"] == [40, 80]
    with pytest.raises(judgeline.RunStopped):
        judge(cases, max_cost=1, **options)
    read = sum(len(prompt) // 4 + 1 for prompt in hesitant.prompts)
    assert any(map(following_up, hesitant.requests))
    assert read * 100 / 1e6 <= 1


def test_a_follow_up_that_a_filter_cut_short_gives_no_verdict(judge):
    class Filtered:
        async def complete(self, call):
            again = call.purpose == "follow-up"
            return judgeline.Reply("1", finish="filtered") if again else judgeline.Reply(REASONS)

    rows = [{"input": "Task.", "output": "Answer."}]
    (result,) = judge(rows, model="own/x", providers={"own": Filtered()})
    assert (result.score, result.error.kind) == (None, "filtered")
