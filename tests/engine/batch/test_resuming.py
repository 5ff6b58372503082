"""A batch run that is killed, detached or cancelled goes on, and pays for no call twice."""

import asyncio
import itertools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import judgeline
from batch_servers import OMITTED, Anthropic, Gemini, OpenAI
from fakes import RESET, Response, completion, pair
from judgeline.config.engine import EngineOptions
from judgeline.config.file import Config
from judgeline.engine.batch import batches, cancel
from judgeline.records import RunStopped, UsageError

PAIRS = [pair(index) for index in range(6)]
only_openai = pytest.mark.parametrize("server", [OpenAI], indirect=True)


def listing(url):
    return asyncio.run(batches(EngineOptions(base_url=url), Config()))


def cancelling(url, *ids):
    return asyncio.run(cancel(ids, EngineOptions(base_url=url), Config()))


def detach(run, cases=PAIRS, **options):
    with pytest.raises(RunStopped, match="calls are with the provider"):
        run(cases, detach=True, **options)


def finish(server):
    for job in server.jobs.values():
        if job.state == "running":
            server.end(job)


@pytest.mark.parametrize(
    ("server", "moment"),
    [
        (OpenAI, "create"),
        (Anthropic, "create"),
        (Gemini, "create"),
        (OpenAI, "POST /v1/files"),
        (Gemini, "DELETE"),
    ],
    indirect=["server"],
)
def test_300_pairs_take_900_calls_in_two_batches_despite_a_kill(server, moment, run, cli, jsonl):
    """The kill falls in the second stage, after the server has acted and before it answers."""
    cases = [pair(index) for index in range(300)]
    command = [cli.command, "run", jsonl(cases), "-m", server.model, "-s", "rules+metrics"]
    command += ["--base-url", server.url, "--batch", "--poll", "0.01", "--price", "1,1"]

    def around(request, serve):
        late = any(r.method == "DELETE" for r in server.requests[: request.number])
        if isinstance(server, Anthropic):
            late = bool(server.jobs)
        answer, line = serve(request), f"{request.method} {request.path}"
        if late and (server.creates(request) if moment == "create" else line.startswith(moment)):
            process.kill()
            process.wait()
            return RESET
        return answer

    server.around = around
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert process.wait(120) == -9
    server.around = lambda request, serve: serve(request)
    results = run(cases, strategy="rules+metrics")

    assert [result.winner for result in results] == [1] * 300
    assert (server.sizes, len(server.billed)) == ([300, 600], 900)
    assert (server.direct, server.uploads) == ([], {})


def test_a_detached_run_is_collected_stage_by_stage(server, run):
    server.held = True
    for sizes in ([6], [6, 12]):
        for _ in range(2):
            detach(run, strategy="rules+metrics")
            assert server.sizes == sizes
        finish(server)
    states = [(row["calls"], row["state"]) for row in listing(server.url)]

    assert states == [(12, "completed")]
    assert [r.winner for r in run(PAIRS, strategy="rules+metrics", detach=True)] == [1] * 6
    assert (server.sizes, server.uploads) == ([6, 12], {})


@only_openai
def test_the_commands_detach_list_and_cancel(server, cli, jsonl, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.held = True

    left = cli("run", jsonl(PAIRS), "-m", server.model, "--batch", "--detach", "--price", "1,1")
    (listed,) = cli("batch", "list").rows
    (cancelled,) = cli("batch", "cancel", listed["id"]).rows

    assert (left.returncode, left.stdout) == (3, "")
    assert "12 calls are with the provider" in left.stderr
    assert left.stderr.count("same command") == 1
    assert (listed["state"], listed["calls"], cancelled["state"]) == ("running", 12, "cancelled")


@only_openai
def test_resubmission_is_bounded_across_detached_runs(server, run):
    server.judge = lambda request: server.error(500, "Oops.")
    for _ in range(4):
        detach(run)
        finish(server)

    assert {result.error.kind for result in run(PAIRS, detach=True)} == {"server"}
    assert server.sizes == [12] * 4


@pytest.mark.parametrize("server", [Anthropic], indirect=True)
def test_a_size_that_a_gateway_refused_is_not_tried_again(server, run):
    def around(request, serve):
        assert len(server.requests) < 100
        large = server.creates(request) and len(request.body["requests"]) > 4
        return server.error(413, "The request is too large.") if large else serve(request)

    server.around, server.held = around, True
    detach(run)

    assert server.sizes == [3] * 4


@only_openai
def test_a_sweep_that_stops_gives_the_finished_results_of_every_judge(server, run):
    cases = [pair(0) | {"id": index} for index in range(300)]
    options = {"model": ["openai/a", "jury(openai/a,openai/b)"], "concurrency": 8}
    run(cases[:1], **options)

    with pytest.raises(RunStopped, match="with the provider") as stop:
        run([*cases, pair(999)], detach=True, **options)

    assert len(stop.value.results) == 600


@only_openai
def test_a_run_of_fewer_cases_keeps_the_whole_batchs_replies(server, run):
    detach(run)
    run(PAIRS[:1])

    assert [result.winner for result in run(PAIRS, offline=True)] == [1] * 6
    assert server.sizes == [12]


@only_openai
def test_two_runs_at_once_send_each_call_once(server, run):
    with ThreadPoolExecutor() as pool:
        both = [*itertools.chain(*pool.map(run, [PAIRS, PAIRS]))]

    assert [result.winner for result in both] == [1] * 12
    assert (server.sizes, sum(result.usage.calls for result in both)) == ([12], 12)


def test_the_run_after_a_cancel_keeps_what_was_finished(server, run):
    detach(run)

    assert [row["state"] for row in cancelling(server.url)] == ["cancelled"]
    assert not server.uploads
    assert [result.winner for result in run(PAIRS)] == [1] * 6
    assert server.sizes == [12, 12 if isinstance(server, Gemini) else 8]


def test_a_cancel_stops_the_run_that_waits_for_the_batch(server, run):
    server.held, polled = True, threading.Event()

    def around(request, serve):
        if request.method == "GET":
            polled.set()
        return serve(request)

    server.around = around
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, PAIRS, poll=0.02)
        assert polled.wait(60)
        cancelling(server.url)
        server.held = False
        with pytest.raises(RunStopped, match="was cancelled"):
            waiting.result(60)

    assert server.sizes == [12]


@only_openai
def test_only_the_named_batch_is_cancelled(server, run):
    server.held = True
    detach(run, PAIRS[:3])
    detach(run, PAIRS[3:])

    with pytest.raises(UsageError, match="no batch 'nonesuch'"):
        cancelling(server.url, "batch_0", "nonesuch")
    cancelling(server.url, "batch_1")

    assert [row["state"] for row in listing(server.url)] == ["running", "cancelled"]


@only_openai
def test_a_batch_that_the_provider_does_not_know_is_sent_again_only_once_given_up(server, run):
    detach(run)
    server.jobs.clear()

    with pytest.raises(RunStopped, match="judgeline batch cancel batch_0"):
        run(PAIRS)
    assert not server.jobs
    assert [row["state"] for row in cancelling(server.url, "batch_0")] == ["lost"]
    assert [result.winner for result in run(PAIRS)] == [1] * 6


@only_openai
def test_a_batch_at_another_server_is_listed_without_asking_this_one(server, run, provider):
    detach(run)

    (row,) = listing(provider.url)

    assert (row["state"], provider.requests) == ("unknown", [])
    assert "base URL" in row["note"]
    with pytest.raises(RunStopped, match="Could not cancel 1 of 1"):
        cancelling(provider.url)


def test_a_cancel_in_a_folder_with_no_cache_does_not_pass_for_done(provider):
    with pytest.raises(UsageError, match="no cache"):
        cancelling(provider.url)


# Each call costs its worst, which at the batch price is half a cent.
RATED = [{"input": f"Task {index}.", "output": "An answer."} for index in range(20)]
DEAR = {"scale": "1-5", "price": "0,100", "max_tokens": 100}


def whole_cap(request):
    body = completion(request, "3")
    body["usage"]["completion_tokens"] = 100
    return Response(200, body)


@only_openai
@pytest.mark.parametrize("faults", [0, 1])
def test_the_budget_counts_what_every_model_has_out_before_any_sends(server, run, faults):
    server.judge, errors = whole_cap, [server.error(500, "Oops.")] * faults
    detach(run, RATED[:10], model="openai/gpt-4-b", **DEAR)
    server.around = lambda request, serve: errors.pop() if errors else serve(request)

    with pytest.raises(RunStopped, match="--max-cost"):
        run(RATED[:10], model=["openai/gpt-4-a", "openai/gpt-4-b"], max_cost=0.062, **DEAR)

    assert server.sizes == [10, 2]


@only_openai
def test_a_budget_that_the_last_call_fills_exactly_is_not_waited_on(server, run):
    """In floats, two half cents and a third fit 1.5 cents, yet less than a half is left."""
    server.judge = whole_cap
    detach(run, RATED[:2], **DEAR)

    with pytest.raises(RunStopped, match="--max-cost"):
        run(RATED, max_cost=0.015, **DEAR)

    assert server.sizes == [2, 1]


@only_openai
def test_a_batch_that_is_out_counts_at_the_price_of_the_run_that_finds_it(server, run):
    server.judge = whole_cap
    detach(run, RATED[:10], **DEAR | {"price": "0,1"})

    with pytest.raises(RunStopped, match="--max-cost"):
        run(RATED, max_cost=0.062, **DEAR)

    assert server.sizes == [10, 2]


@only_openai
def test_a_call_missing_from_a_completed_batch_counts_as_billed(server, run):
    server.judge = lambda request: whole_cap(request) if "Task 0." in request.prompt else OMITTED

    with pytest.raises(RunStopped, match="--max-cost"):
        run(RATED, max_cost=0.052, **DEAR)

    assert server.sizes == [10]


@only_openai
def test_a_run_that_stops_gives_its_finished_cases_the_indices_of_the_whole_run(server, run):
    run(PAIRS[3::2])

    with pytest.raises(RunStopped) as stopped:
        run(PAIRS, detach=True, ordered=True)

    assert [(result.index, result.id) for result in stopped.value.results] == [(3, 3), (5, 5)]


@only_openai
def test_a_budget_is_refused_with_detach_since_each_run_would_get_it_anew(server, run):
    with pytest.raises(UsageError, match="--max-cost holds for one run"):
        run(PAIRS, detach=True, max_cost=1)

    assert not server.requests


@only_openai
def test_a_call_dearer_than_the_whole_budget_fails_only_its_case_in_that_run(server, run):
    cases = [{"input": "Long. " * 9999, "output": "An answer."}, *RATED]
    server.judge, options = whole_cap, DEAR | {"price": "10,100", "ordered": True}

    large, small = run(cases[:2], max_cost=0.05, **options)
    assert (large.error.kind, small.score, server.sizes) == ("too_large", 3, [1])
    assert "--max-cost" in large.error.message

    with pytest.raises(RunStopped, match="--max-cost"):
        run(cases, max_cost=0.05, **options)
    assert [result.score for result in run(cases, **options)] == [3] * 21


@only_openai
def test_a_direct_run_tells_of_open_batches_and_a_batch_run_collects_them(
    server, run, cli, jsonl, caplog
):
    notice = f"12 calls to {server.model} are in open batches"
    detach(run)
    finish(server)

    dry = cli("run", jsonl(PAIRS), "-m", server.model, "--base-url", server.url, "--dry-run")
    assert (notice in dry.stderr, dry.rows[0]["calls"][0]) == (True, 12)
    run(PAIRS, batch=False)
    assert notice in caplog.text

    run(PAIRS)
    assert (listing(server.url), server.uploads, server.sizes) == ([], {}, [12])
    caplog.clear()
    run(PAIRS, batch=False)
    assert "open batches" not in caplog.text


@only_openai
def test_the_dry_run_prices_only_what_is_not_out_already(server, run, caplog):
    def estimate(cases, **options):
        usual = {"model": server.model, "base_url": server.url, "batch": True, "price": "1,1"}
        return judgeline.estimate(cases, **usual | options)

    rest = estimate(PAIRS[4:])
    detach(run, PAIRS[:4])
    asked = len(server.requests)

    both = estimate(PAIRS)
    assert (both["calls"][0], both["cost"][0]) == (rest["calls"][0], rest["cost"][0])
    assert f"8 calls to {server.model} are in open batches, and are left out" in caplog.text
    figures = estimate(PAIRS[:4])
    assert (figures["cost"][0], figures["seconds"]) == (0, [86_400] * 2)
    assert len(server.requests) == asked


@only_openai
def test_another_runs_batch_is_left_if_it_is_running_too_dear_or_unknown(server, run, caplog):
    server.judge = whole_cap
    run(RATED[:1], **DEAR)
    server.held = True
    detach(run, RATED, **DEAR)

    run(RATED[:1], **DEAR)
    finish(server)
    run(RATED[:1], max_cost=0.01, **DEAR)
    server.jobs.clear()

    assert [result.score for result in run(RATED[:1], **DEAR)] == [3]
    assert "Could not collect" in caplog.text
    assert (len(listing(server.url)), len(server.uploads)) == (1, 1)


@only_openai
def test_the_budget_holds_when_another_run_collects_the_batch(server, run):
    server.judge, polled = whole_cap, threading.Event()
    run(RATED[:1], **DEAR)

    def around(request, serve):
        answer = serve(request)
        if request.method == "GET" and not polled.is_set():
            finish(server)  # The waiting run hears only that its batch still runs.
            polled.set()
        return answer

    server.around = around
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run, RATED, max_cost=0.052, poll=0.3, **DEAR)
        assert polled.wait(60)
        run(RATED[:1], **DEAR)
        with pytest.raises(RunStopped, match="--max-cost"):
            waiting.result(60)

    assert server.sizes == [1, 10]
