"""The three classes of failure, refused parameters, reasoning judges and pools, over HTTP."""

import asyncio
import json
import random
import resource
import socket
import time
from pathlib import Path

import pytest

from fakes import HANG, RESET, TRICKLE, FakeProvider, Response, by_marks, completion, error, pair
from judgeline import RunStopped

PAIRS = [pair(i) for i in range(40)]
KEY = "sk-very-secret-0123456789"


def cap_of(request):
    return request.body.get("max_completion_tokens") or request.body["max_tokens"]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "gemini"])
def test_no_case_is_lost_to_faults(judge, provider, protocol):
    faults = [error(500), error(503), RESET, HANG, Response(502, b"<html>"), Response(200, b'{"ch')]
    draws, failed = random.Random(0), set()

    def flaky(request):
        if request.raw in failed or draws.random() > 0.3:
            return by_marks(request)
        failed.add(request.raw)
        return faults[len(failed) % len(faults)]

    provider.answer = flaky
    results = judge(PAIRS, model=f"{protocol}/judge", timeout=1)
    assert [result.winner for result in results] == [1] * 40
    assert len(failed) > len(faults)


@pytest.mark.parametrize(
    ("answer", "fix"),
    [
        (error(401, f"Incorrect API key provided: {KEY}.", "invalid_api_key"), "OPENAI_API_KEY"),
        (error(404, "No such model.", "model_not_found"), "judge"),
    ],
)
def test_a_bad_key_or_model_stops_after_one_call(
    clocked, cli, provider, jsonl, monkeypatch, answer, fix
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    clocked.answer = provider.answer = lambda request: answer
    with pytest.raises(RunStopped):
        clocked.judge(PAIRS)
    assert len(clocked.requests) == 1
    done = cli("run", jsonl(PAIRS), "-m", "openai/judge", "--base-url", provider.url)
    assert (done.returncode, done.stdout) == (3, "")
    assert fix in done.stderr
    assert KEY not in done.stderr
    assert done.stderr.count("\n") == 1


def test_spent_credit_stops_the_run_and_it_resumes(cli, provider, jsonl):
    spent = error(429, "You exceeded your current quota.", "insufficient_quota")
    provider.answer = lambda request: by_marks(request) if request.number < 20 else spent
    command = ["run", jsonl(PAIRS), "-m", "openai/judge", "--base-url", provider.url]
    command += ["--orders", "first", "--concurrency", 4]
    stopped = cli(*command)
    assert (stopped.returncode, [row["status"] for row in stopped.rows]) == (3, ["ok"] * 20)
    assert len(provider.requests) <= 24
    provider.answer = by_marks
    provider.requests.clear()
    assert (len(cli(*command).rows), len(provider.requests)) == (40, 20)


def test_a_server_that_is_not_there_stops_the_run(judge):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RunStopped, match=str(port := unused.getsockname()[1])):
            judge(PAIRS, base_url=f"http://127.0.0.1:{port}/v1", retries=0)


def test_a_call_that_can_never_succeed_fails_its_case_alone(judge, provider):
    long = error(400, "Over the maximum context length.", "context_length_exceeded")
    provider.answer = lambda request: long if "Task 0." in request.prompt else by_marks(request)
    first, *rest = judge(PAIRS)
    assert (first.status, first.winner, first.error.kind) == ("error", None, "context_length")
    assert {result.status for result in rest} == {"ok"}
    assert len(provider.requests) == 80


def test_the_same_unexplained_rejection_over_and_over_stops_the_run(clocked):
    clocked.answer = lambda request: error(400, "Field `foo` is not allowed.")
    with pytest.raises(RunStopped, match="foo"):
        clocked.judge(PAIRS)
    assert len(clocked.requests) < 12


def refuses(parameter):
    refusal = error(
        400, f"Unsupported parameter: '{parameter}'.", "unsupported_parameter", parameter
    )
    return lambda request: refusal if parameter in request.body else by_marks(request)


def test_a_refused_default_is_dropped_once_and_recorded(clocked, caplog):
    clocked.answer = refuses("temperature")
    results = clocked.judge(PAIRS)
    assert {(result.winner, result.adjusted) for result in results} == {
        (1, ("temperature dropped",))
    }
    assert len(clocked.requests) == 81
    assert caplog.text.count("temperature") == 1
    assert clocked.judge(PAIRS)[0].adjusted == ("temperature dropped",)
    with pytest.raises(RunStopped, match="--temperature"):
        clocked.judge(PAIRS, temperature=0)


def test_refused_logprobs_that_the_user_asked_for_stop_the_run(judge, provider):
    provider.answer = refuses("logprobs")
    with pytest.raises(RunStopped, match="--logprobs"):
        judge(PAIRS, logprobs=True)


def thinks(tokens, cut_text=None):
    def answer(request):
        if cap_of(request) >= tokens:
            return by_marks(request)
        body = completion(request, cut_text, cut=True)
        body["usage"]["completion_tokens"] = cap_of(request)
        return Response(200, body)

    return answer


@pytest.mark.parametrize("cut_text", [None, "<think>Maybe Output (b) is better."])
@pytest.mark.parametrize(("latency", "cut_off"), [(0.003, 2), (0.3, 1 + 64)])
def test_the_cap_grows_for_a_judge_that_thinks(clocked, cut_text, latency, cut_off):
    """The first reply raises the cap once. Calls sent before the second raises it are cut off."""
    clocked.answer, clocked.latency = thinks(3000, cut_text), latency
    results = clocked.judge(PAIRS)
    assert {result.winner for result in results} == {1}
    assert len(clocked.requests) <= 80 + cut_off
    assert sum(result.usage.output_tokens for result in results) > 2048
    clocked.requests.clear()
    clocked.judge(PAIRS)
    assert clocked.requests == []


def test_a_cap_that_the_user_set_is_kept_and_a_larger_one_misses(judge, provider):
    provider.answer = thinks(500)
    (cut,) = judge(PAIRS[:1], max_tokens=100)
    assert (cut.status, cut.error.kind, cut.usage.output_tokens) == ("unparsed", "truncated", 200)
    assert "--max-tokens" in cut.error.message
    assert judge(PAIRS[:1], max_tokens=100)[0].usage.calls == 0
    assert judge(PAIRS[:1], max_tokens=600)[0].winner == 1


def test_a_judge_that_never_ends_is_paid_a_bounded_number_of_times(judge, provider):
    provider.answer = thinks(10**9)
    assert judge(PAIRS[:1], orders="first")[0].error.kind == "truncated"
    judge(PAIRS[:1], orders="first")
    assert [cap_of(request) for request in provider.requests][1:] == [2048, 8192, 32768]


def test_usage_that_the_provider_leaves_out_is_marked_as_estimated(judge, provider):
    provider.answer = lambda r: Response(200, completion(r, by_marks(r)) | {"usage": None})
    (result,) = judge(PAIRS[:1], price="1,1")
    assert result.usage.estimated
    assert result.usage.cost > 0


def test_a_fault_in_a_users_layer_fails_its_case_alone(judge):
    async def fragile(brief, inner):
        return await inner(brief) if brief.case.id else 1 / 0

    broken, sound = judge(PAIRS[:2], strategy=[[fragile]])
    assert (broken.status, sound.status) == ("error", "ok")
    assert "ZeroDivisionError" in broken.error.message


@pytest.mark.parametrize(("hard", "lowered"), [(256, True), (4096, False)])
def test_a_low_limit_on_open_files_fails_no_case(cli, provider, jsonl, hard, lowered):
    provider.answer = lambda request: time.sleep(0.3) or by_marks(request)
    done = cli(
        "run", jsonl(pair(i) for i in range(200)), "-m", "openai/judge", "--base-url", provider.url,
        "--concurrency", 1000, "--retries", 0,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)),
    )  # fmt: skip
    assert [row["status"] for row in done.rows] == ["ok"] * 200
    assert ("ulimit -n" in done.stderr) == lowered


class TestPools:
    @pytest.fixture
    def pool(self, judge, tmp_path):
        def run(cases, *endpoints, **options):
            tables = [
                "[[providers.fleet.endpoints]]\n"
                + "".join(f"{name} = {json.dumps(value)}\n" for name, value in endpoint.items())
                for endpoint in endpoints
            ]
            config = '[providers.fleet]\nkind = "openai"\n' + "".join(tables)
            (tmp_path / "judgeline.toml").write_text(config)
            return judge(cases, model="fleet/judge", base_url=None, **options)

        return run

    def test_calls_follow_free_capacity_and_replicas_share_replies(self, pool, provider):
        cases = [pair(i) for i in range(150)]
        with FakeProvider() as small:
            pool(
                cases, {"base_url": provider.url, "rpm": 9000}, {"base_url": small.url, "rpm": 3000}
            )
            assert 0.15 < len(small.requests) / 300 < 0.5
            assert sum(result.usage.calls for result in pool(cases, {"base_url": small.url})) == 0

    def test_a_replica_that_fails_is_passed_over_and_taken_back(self, pool, provider):
        def recovers(request):
            return error(503) if request.number < 3 else by_marks(request)

        with FakeProvider(recovers) as shaky:
            endpoints = [{"base_url": server.url, "rpm": 6000} for server in (shaky, provider)]
            results = pool([pair(i) for i in range(120)], *endpoints)
        assert {result.status for result in results} == {"ok"}
        assert len(shaky.requests) > 20

    def test_a_bad_key_leaves_the_pool_and_the_last_stops_the_run(
        self, pool, provider, monkeypatch, caplog
    ):
        monkeypatch.setenv("FIRST", "bad-key-0123456789")
        monkeypatch.setenv("SECOND", KEY)
        endpoints = [{"base_url": provider.url, "key_env": name} for name in ("FIRST", "SECOND")]
        provider.answer = lambda r: by_marks(r) if KEY in r.headers["authorization"] else error(401)
        assert {result.status for result in pool(PAIRS, *endpoints)} == {"ok"}
        assert "goes on without endpoint 1" in caplog.text
        provider.answer = lambda request: error(401)
        with pytest.raises(RunStopped):
            pool([pair(99)], *endpoints)


def test_a_server_that_trickles_meets_the_deadline_and_is_retried(judge, provider):
    provider.answer = lambda request: by_marks(request) if request.number else TRICKLE
    (result,) = judge([pair(0)], orders="first", timeout=1)
    assert result.winner == 1


def test_a_provider_that_cancels_itself_fails_its_case_alone(judge):
    class Cancelling:
        async def complete(self, call):
            raise asyncio.CancelledError

    (result,) = judge([pair(0)], model="own/judge", providers={"own": Cancelling()})
    assert result.error.kind == "exception"


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "maximum context length", "context_length_exceeded"),
        error(429, "Later.", headers={"retry-after": 3600}),
    ],
)
def test_a_pool_loses_no_case_to_one_replica_that_refuses_all(judge, provider, refusal):
    with FakeProvider(lambda request: refusal) as broken:
        Path("judgeline.toml").write_text(
            '[providers.fleet]\nkind = "openai"\n'
            f'endpoints = [{{base_url = "{broken.url}"}}, {{base_url = "{provider.url}"}}]'
        )
        results = judge(map(pair, range(60)), model="fleet/judge", base_url=None)
    assert {result.winner for result in results} == {1}


def test_cases_that_are_always_rejected_do_not_stop_a_repeated_run(judge, provider):
    rejected = error(400, "Odd text.")
    provider.answer = lambda request: rejected if "Odd" in request.prompt else by_marks(request)
    cases = [*PAIRS, *(pair(i) | {"input": f"Odd {i}."} for i in range(40, 52))]
    for _ in range(2):
        assert [result.status for result in judge(cases)] == ["ok"] * 40 + ["error"] * 12


def test_a_users_provider_that_gives_no_reply_is_named(judge):
    class Bare:
        async def complete(self, call):
            return "Output (a)"

    with pytest.raises(RunStopped, match="gave a str, not a Reply"):
        judge(PAIRS, model="own/any", base_url=None, providers={"own": Bare()})


def test_one_rejected_first_case_does_not_stop_the_run_however_many_calls_it_has(clocked):
    rejected = error(400, "Odd text.")
    clocked.answer = lambda request: rejected if "Task 0." in request.prompt else by_marks(request)
    results = clocked.judge(PAIRS[:3], samples=3, strategy=["plain", "rules"], concurrency=2)
    assert [result.status for result in results] == ["error"] * 2 + ["ok"] * 4


def test_blank_metrics_are_asked_for_again_by_the_next_run(judge, provider):
    provider.answer = lambda request: Response(200, completion(request, ""))
    assert judge(PAIRS[:1], strategy="metrics")[0].error.kind == "empty"
    provider.answer = by_marks
    assert judge(PAIRS[:1], strategy="metrics")[0].winner == 1
