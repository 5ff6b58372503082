"""Whole runs through each provider's batch API."""

import itertools
from collections import Counter

import pytest

import judgeline
from batch_servers import OMITTED, UNRUN, Anthropic, Gemini, OpenAI
from fakes import HANG, RESET, FakeProvider, Response, by_marks, completion, pair
from judgeline.providers.batches import APIS
from judgeline.records import Call, Message, RunStopped, UsageError

PAIRS = [pair(index, *((7, 3) if index % 2 else (3, 7))) for index in range(6)]
WINNERS = [2, 1] * 3


def only(*kinds):
    return pytest.mark.parametrize("server", kinds, indirect=True)


def winners(results):
    return [result.winner for result in results]


def spent(results):
    return sum(result.usage.cost for result in results)


def test_each_stage_is_one_batch_and_uploads_are_deleted(server, run):
    results = run(PAIRS, strategy="rules+metrics")

    assert winners(results) == WINNERS
    assert (server.sizes, server.direct, server.uploads) == ([6, 12], [], {})
    assert [(result.usage.calls, result.usage.cache_hits) for result in results] == [(3, 0)] * 6


def test_a_vote_names_the_model_that_answered_it(server, run):
    (result,) = run(PAIRS[:1])

    assert {vote.served_by for vote in result.votes} == {server.model.partition("/")[2]}


def test_batch_and_direct_runs_share_replies_and_each_has_its_own_price(server, run):
    batched = run(PAIRS[:3])
    direct = run(PAIRS, batch=False)
    again = run(PAIRS)

    assert (server.sizes, len(server.direct)) == ([6], 6)
    assert spent(batched) == pytest.approx(spent(direct) / 2)
    assert spent(batched) == pytest.approx(sum(r.usage.full_cost for r in direct[:3]) / 2)
    assert (winners(again), spent(again)) == (WINNERS, 0)


@only(OpenAI)
def test_a_call_that_cases_share_is_sent_and_charged_once(server, run):
    results = run([PAIRS[0] | {"id": index} for index in range(4)])

    assert server.sizes == [2]
    assert sum(result.usage.calls for result in results) == 2
    assert sum(result.usage.cache_hits for result in results) == 6


@only(OpenAI)
def test_a_line_separator_in_a_reply_does_not_split_it(server, run):
    server.judge = lambda request: f"Well\u2028then\x85\n{by_marks(request)}"

    assert winners(run(PAIRS)) == WINNERS
    assert server.sizes == [12]


@pytest.mark.parametrize("limit", ["most_calls", "most_bytes"])
def test_a_stage_is_split_only_at_the_providers_limits(server, run, monkeypatch, limit):
    run(PAIRS[:1])
    size = len(next(iter(server.jobs["batch_0"].requests.values())).raw)
    most = 4 if limit == "most_calls" else 4 * (size + 150)
    monkeypatch.setattr(APIS[server.model.partition("/")[0]], limit, most)

    assert winners(run(PAIRS)) == WINNERS
    assert server.sizes[1:] == [4, 4, 2]


@only(Anthropic)
def test_a_call_too_large_for_any_batch_fails_alone(server, run, monkeypatch):
    monkeypatch.setattr(APIS["anthropic"], "most_bytes", 50_000)

    huge, small = run([pair(0, input="x" * 50_000), pair(1)])

    assert (huge.error.kind, small.winner) == ("too_large", 1)


def test_only_failed_and_missing_calls_are_sent_again(server, run):
    troubles = iter([server.error(500, "Oops."), OMITTED, Response(200, {})])
    server.judge = lambda request: next(troubles, None) or by_marks(request)

    assert winners(run(PAIRS)) == WINNERS
    assert server.sizes == [12, 3]


def test_an_expired_batch_keeps_what_the_provider_returns(server, run):
    troubles = iter([UNRUN] * 5)
    server.judge = lambda request: next(troubles, None) or by_marks(request)

    assert winners(run(PAIRS)) == WINNERS
    assert server.sizes == [12, 12 if isinstance(server, Gemini) else 5]


def test_resubmission_is_bounded_and_a_later_run_tries_again(server, run):
    def judge(request):
        if "Task 0." in request.prompt:
            return server.error(400, "The prompt is too long.")
        return server.error(500, "Oops.") if "Task 1." in request.prompt else by_marks(request)

    server.judge = judge
    results = run(PAIRS)

    assert winners(results) == [None, None, *WINNERS[2:]]
    assert [result.error.kind for result in results[:2]] == ["context_length", "server"]
    assert server.sizes == [12, 2, 2, 2]
    server.judge = by_marks
    assert (winners(run(PAIRS)), server.sizes[4:]) == (WINNERS, [4])


def test_a_full_queue_is_fed_in_parts(server, run):
    server.queue = 4

    assert winners(run(PAIRS)) == WINNERS
    assert server.sizes == [3, 3, 3, 3]
    assert server.refused <= 6
    assert not server.uploads


@only(Anthropic)
def test_one_rate_limit_does_not_split_a_batch(server, run):
    server.around = lambda request, serve: (
        serve(request) if request.number else server.error(429, "Slow down.")
    )

    assert (winners(run(PAIRS)), server.sizes) == (WINNERS, [12])


@only(OpenAI)
def test_a_later_stage_follows_for_just_the_cases_that_need_it(server, run):
    results = run([*PAIRS, pair(6, 5, 5)], strategy="rules+swap")

    assert (winners(results)[:6], server.sizes) == (WINNERS, [14, 2])


@only(OpenAI, Anthropic)
def test_a_queue_that_never_has_room_stops_the_run(server, run):
    server.queue = 0

    with pytest.raises(RunStopped, match="queue has room"):
        run(PAIRS)
    assert not server.uploads


def test_cut_off_replies_are_asked_again_with_a_larger_cap(server, run):
    first = iter(range(2))
    server.judge = lambda request: (
        by_marks(request)
        if next(first, None) is None
        else Response(200, completion(request, "Let me see", cut=True))
    )

    results = run(PAIRS)

    assert (winners(results), server.sizes) == (WINNERS, [12, 2])
    assert sum(result.usage.calls for result in results) == 14


def test_a_refused_default_is_dropped_but_the_users_own_stops_the_run(server, run):
    refusal = server.error(400, "temperature is not supported with this model.")
    server.judge = lambda request: refusal if b"temperature" in request.raw else by_marks(request)

    results = run(PAIRS)

    assert (winners(results), server.sizes) == (WINNERS, [12, 12])
    assert results[0].adjusted == ("temperature dropped",)
    with pytest.raises(RunStopped, match="--temperature"):
        run(PAIRS, temperature=0.5)


@only(OpenAI, Anthropic)
def test_a_trial_call_learns_what_a_thinking_model_needs_before_the_one_batch(server, run):
    def thinker(request):
        if b"temperature" in request.raw:
            return server.error(400, "temperature is not supported with this model.")
        cap = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        return by_marks(request) if cap > 1000 else Response(200, completion(request, "", cut=True))

    server.judge = thinker
    model = {OpenAI: "openai/gpt-6-luna", Anthropic: "anthropic/claude-sonnet-5-5"}[type(server)]

    results = run(PAIRS, model=model, price="1000000,0")

    assert (winners(results), server.sizes, len(server.direct)) == (WINNERS, [11], 3)
    tokens = [len(request.prompt) // 4 + 1 for request in (*server.direct[1:], *server.billed)]
    assert spent(results) == pytest.approx(sum(tokens[:2]) + sum(tokens[2:]) / 2)


@only(OpenAI)
def test_a_model_that_needs_the_responses_api_gets_it_in_a_batch(server, run):
    server.chat = "/v1/responses"

    assert (winners(run(PAIRS, model="openai/gpt-5.5-pro")), server.sizes) == (WINNERS, [11])
    assert {request.body["store"] for request in server.billed} == {False}


def test_images_go_in_a_batch(server, run):
    cases = [case | {"picture": "https://pictures.test/cat.png"} for case in PAIRS]

    assert winners(run(cases, field={"image": "picture"})) == WINNERS
    assert [request.raw.count(b"cat.png") for request in server.billed] == [1] * 12


@only(OpenAI)
def test_a_server_that_wants_the_caps_other_name_gets_it(server, run):
    refusal = server.error(400, "Unsupported parameter: 'max_completion_tokens'.")
    server.judge = lambda request: by_marks(request) if "max_tokens" in request.body else refusal

    assert (winners(run(PAIRS)), server.sizes) == (WINNERS, [12, 12])


@pytest.mark.parametrize("served", [False, True])
def test_any_one_request_may_be_lost(server, run, served):
    """In turn, each request of a run breaks off, before or after the server acts on it."""
    run([pair(-1)])
    for index in range(len(server.requests)):
        lost = len(server.requests) + index

        def around(request, serve, lost=lost):
            answer = serve(request) if served or request.number != lost else None
            return RESET if request.number == lost else answer

        server.around = around
        assert winners(run([pair(index)])) == [1]
        assert (server.sizes, server.uploads) == ([2] * (index + 2), {})


@only(OpenAI)
def test_a_create_that_timed_out_is_waited_for_before_it_is_repeated(server, run):
    """The provider makes the batch only after the run has looked for it once."""
    slow = []

    def around(request, serve):
        if server.creates(request) and not slow:
            slow.append(request)
            return HANG
        answer = serve(request)
        if request.path.startswith("/v1/batches?") and not server.jobs:
            serve(slow[0])
        return answer

    server.around = around

    assert winners(run(PAIRS, timeout=1.5, poll=0.1)) == WINNERS
    assert (server.sizes, sum(map(server.creates, server.requests))) == ([12], 1)


def test_results_that_cannot_be_read_are_fetched_again_and_not_bought_again(server, run):
    def around(request, serve):
        download = any(word in request.path for word in ("/content", "/results", "/download/"))
        return Response(200, b"<html>Sign in.</html>") if download else serve(request)

    server.around = around
    with pytest.raises(RunStopped, match=r"judgeline batch cancel \S*batch_0"):
        run(PAIRS, retries=1)
    server.around = lambda request, serve: serve(request)

    assert (winners(run(PAIRS)), server.sizes) == (WINNERS, [12])


@only(OpenAI)
def test_unreadable_replies_are_fetched_again_also_beside_a_file_of_errors(server, run):
    spoiled = []

    def around(request, serve):
        answer = serve(request)
        if "/content" in request.path and not spoiled and b"choices" in answer.body:
            spoiled.append(request)
            return Response(200, b"<html>Sign in.</html>")
        return answer

    server.around = around
    server.judge = lambda r: server.error(400, "Bad.") if "Task 0." in r.prompt else by_marks(r)

    assert (winners(run(PAIRS))[1:], server.sizes, len(spoiled)) == (WINNERS[1:], [12], 1)


def test_a_lost_batch_is_found_on_a_later_page_among_other_peoples(server, run):
    def strangers():
        for _ in range(3):
            bodies = [(f"theirs-{n}", {"model": "m"}) for n in range(12)]
            server.end(server.add(None, bodies), "cancelled", 0)

    def around(request, serve):
        if not server.creates(request):
            return serve(request)
        strangers()
        serve(request)
        strangers()
        return RESET

    server.around = around

    assert winners(run(PAIRS)) == WINNERS
    assert (len(server.jobs), len(server.billed)) == (7, 12)


def test_a_provider_that_keeps_failing_stops_the_run(server, run):
    server.around = lambda request, serve: (
        server.error(500, "Oops.") if server.creates(request) else serve(request)
    )

    with pytest.raises(RunStopped, match="Oops"):
        run(PAIRS, retries=2)
    assert sum(map(server.creates, server.requests)) == 3


def test_a_bad_key_stops_the_run_and_is_not_shown(server, run, monkeypatch, tmp_path):
    key = "sk-0123456789abcdefghijklmn"
    monkeypatch.setenv(f"{server.model.partition('/')[0].upper()}_API_KEY", key)
    server.around = lambda request, serve: server.error(401, f"{key} is not valid.")

    with pytest.raises(RunStopped, match=r"\[key\] is not valid"):
        run(PAIRS)
    assert key in str(server.requests[0].headers)
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "cache").iterdir())


@only(Gemini)
def test_the_key_does_not_follow_a_download_to_another_server(server, run, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "secret-key")
    with FakeProvider(server.serve) as storage:
        server.downloads = storage.root

        assert winners(run(PAIRS)) == WINNERS
        assert [request.headers.get("x-goog-api-key") for request in storage.requests] == [None]


@only(OpenAI)
def test_the_budget_holds_at_batch_prices_and_the_next_run_goes_on(server, run):
    cases = [pair(index) for index in range(40)]
    each = spent(run([pair(99)], price="10,10")) / 2

    with pytest.raises(RunStopped, match="--max-cost"):
        run(cases, price="10,10", max_cost=each * 50)

    assert 25 < len(server.billed) - 2 <= 50  # At direct prices, 25 would be the most.
    assert winners(run(cases)) == [1] * 40
    assert max(Counter(request.raw for request in server.billed).values()) == 1


def test_a_budget_in_calls_is_used_to_the_last_and_the_next_run_goes_on(server, run):
    with pytest.raises(RunStopped, match="--max-calls 7"):
        run(PAIRS, max_calls=7)
    assert len(server.billed) == 7

    assert winners(run(PAIRS, max_calls=5)) == WINNERS
    assert len(server.billed) == 12
    with pytest.raises(UsageError, match="--max-calls holds for one run"):
        run(PAIRS, max_calls=5, detach=True)


@pytest.mark.parametrize(
    ("model", "price"),
    [("openai/gpt-4.1-mini", None), ("anthropic/claude-3-haiku", None), ("gemini/new", "1,2")],
)
def test_the_dry_run_costs_half(model, price):
    figures = [judgeline.estimate(PAIRS, model=model, price=price, batch=b) for b in (False, True)]

    assert figures[0]["cost"][0] > 0
    assert figures[1]["cost"][0] == pytest.approx(figures[0]["cost"][0] / 2, rel=1e-3)
    assert figures[1]["seconds"] == [86_400] * 2


@only(OpenAI)
def test_a_strategy_that_never_asks_the_same_twice_is_cut_short(server, run):
    counter = itertools.count()

    async def restless(brief):
        await brief.ask(Call(server.model, (Message("user", f"Attempt {next(counter)}"),)))

    (result,) = run(PAIRS[:1], model=restless)

    assert (result.error.kind, server.sizes) == ("strategy", [1])


@only(OpenAI)
def test_a_provider_with_no_batch_api_is_refused(server, run):
    with pytest.raises(UsageError, match="not with ollama/m"):
        run(PAIRS, model="ollama/m")
    assert not server.requests
