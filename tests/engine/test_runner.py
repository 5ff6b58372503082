"""How the runner takes cases in and gives results out. The provider is on a fake clock."""

import asyncio
import itertools

import pytest

import judgeline
from clocked import Server, cases, on_fake_clock, sweep
from judgeline import CaseFailed, RunStopped, UsageError
from judgeline.engine.runner import as_async


def read_ahead(text):
    """How many cases a job has read while nobody takes its results."""
    read = itertools.count()

    def counted():
        for case in cases(1000, text):
            next(read)
            yield case

    async def wait():
        own = {"model": "a/judge", "providers": {"a": Server()}, "concurrency": 32}
        async with judgeline.stream(as_async(counted()), **own):
            await asyncio.sleep(60)

    on_fake_clock(wait())
    return next(read)


def test_a_reader_that_waits_pauses_the_input_and_sooner_if_the_cases_are_large():
    assert 64 <= read_ahead("") <= 70
    assert read_ahead("word " * 25_000) <= 10


def test_an_ordered_run_that_stops_still_gives_what_was_finished_behind_a_gap():
    class Closing(Server):
        async def fault(self, call):
            if "Task 3." in call.messages[-1].content:
                await asyncio.sleep(30)
                raise RunStopped("quota", "The account is empty.")

    given = []

    async def collect():
        own = {"model": "a/judge", "providers": {"a": Closing()}, "ordered": True}
        async with judgeline.stream(as_async(cases(6)), **own) as results:
            async for result in results:
                given.append(result.id)

    with pytest.raises(RunStopped, match="account is empty"):
        on_fake_clock(collect())
    assert given == [0, 1, 2, 4, 5]


def test_a_strategy_that_cannot_work_is_refused_even_if_the_first_row_is_unreadable():
    server = Server()
    with pytest.raises(UsageError, match="swap"):
        sweep([{"input": "Task.", "output": None}, *cases(3)], {"a": server}, strategy="swap")
    assert not server.arrivals


def test_a_rejected_case_counts_once_towards_a_stop_however_many_strategies_judge_it():
    class Picky(Server):
        async def fault(self, call):
            if "Task 0." in call.messages[-1].content:
                raise CaseFailed("rejected", "Odd text.")

    strategies = ["plain", "rules", "cot", "rules+cot", "rules+examples"]
    results = sweep(cases(2), {"a": Picky()}, strategy=strategies, concurrency=1, ordered=True)
    assert [result.status for result, _ in results] == ["error"] * 5 + ["ok"] * 5
