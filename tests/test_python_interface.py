"""The Python interface."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import httpx
import pytest

import judgeline
from fakes import HANG, by_marks, error, pair

PAIRS = [pair(i) for i in range(6)]


def test_results_come_in_the_order_of_cases_judges_and_strategies(judge):
    results = judge(PAIRS[:2], model=["openai/a", "openai/b"], strategy=["plain", "rules"])
    assert [(result.id, result.judge[-1], result.strategy) for result in results] == [
        (i, model, strategy) for i in (0, 1) for model in "ab" for strategy in ("plain", "rules")
    ]


def test_cases_and_dicts_mix_and_a_bad_row_gets_its_result(judge):
    case = judgeline.Case("Name a prime.", outputs=("<q=1> 8", "<q=9> 7"))
    results = judge([case, {"input": "Task.", "output_1": None, "output_2": "x"}, pair(0)])
    assert [(r.status, r.winner) for r in results] == [("ok", 2), ("error", None), ("ok", 1)]


async def test_run_works_twice_inside_a_running_loop(judge):
    assert [len(judge(PAIRS)), len(judge(PAIRS))] == [6, 6]


def test_many_runs_in_a_fresh_process_each_reach_the_network(provider):
    script = f"""
import judgeline, concurrent.futures as threads
for number in range(12):
    with threads.ThreadPoolExecutor() as pool:
        case = {{"input": f"Task {{number}}.", "output": "<q=4>"}}
        options = dict(model="openai/judge", base_url={provider.url!r}, price="1,1")
        assert pool.submit(judgeline.run, [case], **options).result()[0].score == 4
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(provider.requests) == 12


def test_an_interrupt_stops_the_calls_and_keeps_finished_replies(judge, provider):
    def answer(request):
        if request.number == 4:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return by_marks(request) if request.number < 4 else HANG

    provider.answer = answer
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    with pytest.raises(KeyboardInterrupt):
        judge(PAIRS, concurrency=1)
    signal.signal(signal.SIGINT, before)
    assert len(provider.requests) == 5
    provider.answer = by_marks
    assert sum(result.usage.cache_hits for result in judge(PAIRS)) == 4


def test_streams_on_two_loops_take_an_endless_async_iterable_and_end_cleanly(provider):
    async def endless():
        for index in range(10**9):
            yield pair(index)

    async def first_five():
        options = {"model": "openai/judge", "base_url": provider.url, "concurrency": 2}
        async with judgeline.stream(endless(), ordered=True, **options) as results:
            ids = [(await anext(results)).id for _ in range(5)]
        assert len(asyncio.all_tasks()) == 1
        return ids

    assert asyncio.run(first_five()) == asyncio.run(first_five()) == [0, 1, 2, 3, 4]
    assert len(provider.requests) < 300


async def test_cancelling_a_stream_leaves_no_task(provider):
    provider.answer = lambda request: HANG

    async def consume():
        async with judgeline.stream(PAIRS, model="openai/judge", base_url=provider.url) as results:
            return [result async for result in results]

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(consume(), 0.3)
    assert len(asyncio.all_tasks()) == 1


async def test_a_fault_in_the_iterable_is_raised_after_the_cases_before_it(provider):
    def broken():
        yield from PAIRS
        raise KeyError("mine")

    async with judgeline.stream(broken(), model="openai/judge", base_url=provider.url) as results:
        assert {(await anext(results)).status for _ in PAIRS} == {"ok"}
        with pytest.raises(KeyError, match="mine"):
            await anext(results)


async def test_calls_go_through_the_users_own_client_with_a_renewable_key(provider):
    keys = iter(f"token-{number}" for number in range(99))
    provider.answer = lambda request: error(401) if request.number == 0 else by_marks(request)
    async with (
        httpx.AsyncClient(headers={"x-team": "evals"}) as client,
        judgeline.stream(
            PAIRS[:1],
            model="openai/judge",
            base_url=provider.url,
            http_client=client,
            providers={"openai": lambda: next(keys)},
        ) as results,
    ):
        assert (await anext(results)).winner == 1
    assert {request.headers["x-team"] for request in provider.requests} == {"evals"}
    assert len({request.headers["authorization"] for request in provider.requests}) == 2


def voting(**fields):
    async def mine(brief):
        return judgeline.Verdict((judgeline.Vote(brief.views[0], **fields),))

    return mine


def test_a_users_judge_may_vote_with_numpys_numbers():
    import numpy

    judge = voting(winner=numpy.argmax([0, 1]) + 1, confidence=numpy.float32(0.75))
    rows = judgeline.as_dicts(judgeline.run([pair(0, label=2)], model=judge))
    assert (rows[0]["winner"], rows[0]["confidence"]) == (2, 0.75)
    assert judgeline.report(rows)[0]["accuracy"] == 1
    assert judgeline.run([{"input": "a", "output": "b"}], model=voting(score=True))[0].score == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"score": float("nan")}, "score is nan"),
        ({"winner": "A"}, "'A'"),
        ({"winner": 1, "confidence": 80}, "from 0 to 1"),
        ({"winner": 1, "note": object()}, "cannot hold"),
    ],
)
def test_an_unfit_vote_from_a_users_judge_is_an_error_that_says_why(fields, cause):
    (result,) = judgeline.run([pair(0)], model=voting(**fields))
    assert (result.status, result.error.kind) == ("error", "verdict")
    assert cause in result.error.message


def test_the_results_of_a_stopped_run_say_how_many_are_missing(judge):
    with pytest.raises(judgeline.RunStopped) as stopped:
        judge([pair(i) for i in range(60)], price="1,1", max_cost=0.005)
    (row,) = judgeline.report(stopped.value.results)
    assert 0 < row["n"] == 60 - row["missing"] < 60


def test_a_data_frame_with_unknown_columns_is_refused_whole(judge):
    import pandas

    frame = pandas.DataFrame({"prompt": ["Hi."], "Old model": ["<q=1>"], "New model": ["<q=2>"]})
    with pytest.raises(judgeline.UsageError, match="No field holds the output"):
        judge(frame)
    assert judge(frame, field={"output_1": "Old model", "output_2": "New model"})[0].winner == 2
