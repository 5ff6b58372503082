"""majority(): the verdict of a jury, from only the members that it takes."""

import itertools
import json
import math
import re
from collections import Counter

import pytest

import judgeline
from batch_servers import OpenAI
from fakes import Response, completion, error
from judgeline import UsageError

FAILS, MUTE = "fails", "Hard to say."
A, B, TIE = "[[A>B]]", "[[B>A]]", "[[A=B]]"


def panel(name, size=3):
    return f"{name}({','.join(f'openai/m{number}' for number in range(size))})"


def scripted(request):
    """A case lists what each member says, and after a slash what it says in the second order."""
    said = json.loads(re.search(r"<says>(.*?)</says>", request.prompt)[1])
    answers = said[int(request.model[1:])].split("/")
    answer = answers[-(request.prompt.find("<two>") < request.prompt.find("<one>"))]
    if answer == FAILS:
        return error(400, "Too long.", "context_length_exceeded")
    if "@" not in answer:
        return answer
    word, chance = answer.split("@")
    shares = {word: float(chance), {"PASS": "FAIL", "FAIL": "PASS"}[word]: 1 - float(chance)}
    top = [{"token": token, "logprob": math.log(share)} for token, share in shares.items()]
    body = completion(request, word)
    body["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
    return Response(200, body)


def single(*said, **fields):
    return {"input": f"<says>{json.dumps(said)}</says>", "output": "An answer.", **fields}


def pair(*said):
    return {"input": single(*said)["input"], "output_1": "<one>", "output_2": "<two>"}


def asked(provider):
    return Counter(request.model for request in provider.requests)


@pytest.fixture(autouse=True)
def _scripted(provider):
    provider.answer = scripted


def answer(result):
    passes = None if result.score is None else (result.score > 0.5, result.score < 0.5)
    return result.status, result.winner, result.choice, passes


@pytest.mark.parametrize(
    ("make", "answers", "size", "options"),
    [
        (pair, [A, B, TIE, MUTE], 4, {"orders": "first", "choices": "ties"}),
        (pair, [A, B, MUTE], 5, {"orders": "first"}),
        (pair, [f"{A}/{B}", f"{A}/{A}", f"{B}/{A}", f"{MUTE}/{B}"], 3, {}),
        (pair, [f"{A}/{B}", f"{A}/{A}", f"{B}/{A}"], 3, {"strategy": "swap+panel+default"}),
        (pair, [A, B, "[[A>>B]]", "[[B>>A]]", TIE], 3, {"orders": "first", "choices": "five"}),
        (single, ["PASS", "FAIL", MUTE], 4, {"scale": "pass/fail"}),
        (single, ["PASS@0.6", "PASS@0.99", "FAIL@0.6", "FAIL@0.99"], 3,
         {"scale": "pass/fail", "logprobs": True}),
        (single, ["red", "green", "blue", MUTE], 4, {"scale": "red/green/blue"}),
    ],
)  # fmt: skip
def test_every_way_to_vote_gets_the_jurys_verdict_from_fewer_of_its_calls(
    judge, provider, make, answers, size, options
):
    cases = [make(*said) for said in itertools.product(answers, repeat=size)]
    options = options | {"no_follow_up": True}
    early = judge(cases, model=panel("majority", size), **options)
    fewer = len(provider.requests)
    whole = judge(cases, model=panel("jury", size), **options)
    assert [*map(answer, early)] == [*map(answer, whole)]
    assert fewer < len(provider.requests) == len({request.raw for request in provider.requests})


@pytest.mark.parametrize(
    ("said", "heard"), [("AAABB", 3), ("AABAB", 4), ("ABABB", 5), ("AA?AB", 4), ("???AA", 3)]
)
def test_members_are_asked_in_order_until_the_rest_cannot_change_it(judge, provider, said, heard):
    case = pair(*({"A": A, "B": B, "?": MUTE}[one] for one in said))
    judge([case], model=panel("majority", 5), orders="first", no_follow_up=True)
    assert asked(provider) == {f"m{number}": 1 for number in range(heard)}


def test_only_the_contested_order_goes_to_the_next_member(judge, provider):
    case = pair(f"{A}/{B}", f"{A}/{A}", f"{B}/{B}")
    (result,) = judge([case], model=panel("majority"), no_follow_up=True)
    assert (result.winner, [len(vote.members) for vote in result.votes]) == (1, [2, 3])
    assert asked(provider)["m2"] == 1


def test_a_cascade_among_the_members_still_sees_both_orders(judge):
    model = "majority(openai/m0,openai/m1,cascade(openai/m2,openai/m3))"
    (result,) = judge([pair(f"{A}/{B}", f"{A}/{A}", f"{A}/{A}", f"{A}/{B}")], model=model)
    assert result.winner == 1


def test_a_template_that_offers_much_better_leaves_room_for_its_weight(judge):
    template = "{input} {output_1} {output_2} Say [[A>>B]], [[A>B]], [[B>A]] or [[B>>A]]."
    case = pair(A, A, "[[B>>A]]")
    (result,) = judge([case], model=panel("majority"), template=template, orders="first")
    assert result.winner == 2


def test_a_member_with_no_reply_fails_only_a_vote_that_it_could_change(judge):
    cases = [single(FAILS, "PASS", "PASS"), single(FAILS, "PASS", "FAIL")]
    settled, open_ = judge(cases, model=panel("majority"), scale="pass/fail")
    assert (settled.score, settled.votes[0].members[0].failed) == (1, True)
    assert (open_.status, open_.score) == ("error", None)


def test_a_scale_gets_the_median_of_all_members(judge):
    draws = [*itertools.product("259", repeat=5)]
    results = judge([single(*said) for said in draws], model=panel("majority", 5), scale="1-10")
    assert [result.score for result in results] == [int(sorted(said)[2]) for said in draws]
    assert results[0].usage.calls == 3


@pytest.mark.parametrize(("per_call", "calls"), [(1, 5), (2, 3)])
def test_each_criterion_has_its_own_vote(judge, provider, per_call, calls):
    def meets(request):
        kind = "no" if request.model == "m0" else "yes"
        if per_call == 2:
            return f"1. yes\n2. {kind}"
        return kind if "Is kind" in request.prompt else "yes"

    provider.answer = meets
    case = single(criteria=["Is short", "Is kind"])
    options = {"criteria_per_call": per_call, "field": ["criteria=criteria"]}
    (result,) = judge([case], model=panel("majority"), **options)
    assert (result.scores, result.confidence) == ({"Is short": 1, "Is kind": 1}, None)
    assert len(provider.requests) == calls


@pytest.mark.parametrize("strategy", ["knockout", "all-pairs", "listwise", "rate"])
def test_the_best_of_several_is_the_jurys(judge, provider, strategy):
    def prefers(request):
        marks = [int(mark) for mark in re.findall(r"<q=(\d)>", request.prompt)]
        if len(marks) == 1:
            return str(marks[0])
        best = (min if request.model == "m2" else max)(marks)
        return f"Output ({'abc'[marks.index(best)]})"

    provider.answer = prefers
    case = {"input": "Write.", "outputs": ["<q=3>", "<q=8>", "<q=5>"]}
    (early,) = judge([case], model=panel("majority"), strategy=strategy)
    assert "m2" not in asked(provider)
    (whole,) = judge([case], model=panel("jury"), strategy=strategy)
    assert (early.best, early.output_scores) == ((2,), whole.output_scores)


def test_no_figure_passes_for_a_whole_jurys(judge, cli, provider, jsonl):
    cases = [pair(f"{A}/{B}", second, f"{A}/{B}") for second in (f"{A}/{B}", f"{B}/{A}", A)]
    results = judge(cases, model=panel("majority"))
    assert {(result.confidence, result.preference) for result in results} == {(None, 0)}
    for name, has_them in (("jury", True), ("majority", False)):
        cli("run", jsonl(cases), "-m", panel(name), "--base-url", provider.url, "-o", name)
        (row,) = cli("report", name, "--json").rows
        assert ("unanimous" in row, "weighted_win_rate" in row) == (has_them, has_them)


def test_in_a_cascade_it_passes_on_a_contested_case_and_takes_no_threshold(judge, provider):
    cases = [single("PASS", "PASS", "FAIL", "FAIL"), single("PASS", "FAIL", "PASS", "FAIL")]
    results = judge(cases, model=f"cascade({panel('majority')},openai/m3)", scale="pass/fail")
    assert [result.score for result in results] == [1, 0]
    with pytest.raises(UsageError, match="no confidence"):
        judge(cases, model=f"cascade({panel('majority')}>=0.9,openai/m3)")


def test_a_dry_run_spans_the_fewest_members_to_all_and_believes_the_cache(judge, provider):
    cases = [pair(A, A, B), pair(A, B, B)]
    options = {"model": panel("majority"), "base_url": provider.url, "no_follow_up": True}
    assert judgeline.estimate(cases, **options)["calls"] == [8, 12]
    judge(cases, model="openai/m0", no_follow_up=True)
    assert judgeline.estimate(cases, **options)["calls"] == [4, 8]
    judge(cases, **options)
    assert judgeline.estimate(cases, **options)["calls"] == [0, 0]


def test_a_later_batch_holds_only_the_contested_cases():
    cases = [single("PASS", "PASS", "FAIL"), single("PASS", "FAIL", "FAIL")]
    with OpenAI() as server:
        server.judge = scripted
        options = {"base_url": server.url, "batch": True, "poll": 0.002, "scale": "pass/fail"}
        results = judgeline.run(cases, model=panel("majority"), **options)
    assert ([result.score for result in results], len(server.billed + server.direct)) == ([1, 0], 5)


def test_filter_keeps_what_the_majority_passes(cli, provider, jsonl):
    cases = [single("PASS", "FAIL", "PASS"), single("FAIL", "FAIL", "PASS")]
    target = ["-m", panel("majority"), "--base-url", provider.url, "--scale", "pass/fail"]
    assert cli("filter", jsonl(cases), *target, "--keep", "score=pass").rows == cases[:1]


def test_filter_refuses_a_confidence_unless_a_layer_around_it_gives_one(cli, provider, jsonl):
    cases = [single("PASS", "PASS", "PASS")]
    target = ["-m", panel("majority"), "--base-url", provider.url, "--scale", "pass/fail"]
    command = ["filter", jsonl(cases), *target, "--keep", "confidence>=0.9"]
    assert "it has no confidence" in cli(*command).stderr
    assert not provider.requests
    assert cli(*command, "-s", "samples+panel").rows == cases


def test_a_judges_file_holds_a_majority_and_asks_nothing_new(cli, provider, jsonl):
    cases = jsonl(single("PASS", "PASS", "FAIL", f"{n}", label=1) for n in range(60))
    target = ["--base-url", provider.url, "--price", "1,1"]
    cli("run", cases, "-m", panel("majority"), "--scale", "pass/fail", *target, "-o", "out")
    assert cli("calibrate", "out", "--target", 0.7, "-o", "judge.toml").returncode == 0
    rows = cli("run", cases, "--config", "judge.toml", *target).rows
    assert ({row["judge"] for row in rows}, len(provider.requests)) == ({panel("majority")}, 120)


def test_a_reward_is_the_majoritys_verdict(provider):
    prompts = [single("PASS", "FAIL", "PASS")["input"], single("FAIL", "FAIL", "PASS")["input"]]
    options = {"base_url": provider.url, "scale": "pass/fail"}
    with judgeline.reward(model=panel("majority"), **options) as reward:
        assert reward(prompts=prompts, completions=["One.", "Two."]) == [1, 0]
