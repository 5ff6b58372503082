"""Clients on one cache act as one. Each session here stands for a process, on a fake clock."""

import asyncio
import functools
import os
from collections import Counter
from types import SimpleNamespace

import pytest

import judgeline
from clocked import Server, cases, fake_clock, now, on_fake_clock
from judgeline import CaseFailed
from judgeline.engine.cache import peers


@pytest.fixture(autouse=True)
def _files_are_dated_by_the_fake_clock(monkeypatch):
    """Only the clock is faked. Heartbeats and the wait for a missed one are as in a real run."""
    monkeypatch.setattr(peers, "time", SimpleNamespace(time=now))

    def ftruncate(descriptor, length, real=os.ftruncate):
        real(descriptor, length)
        os.utime(descriptor, (now(), now()))

    monkeypatch.setattr(os, "ftruncate", ftruncate)


def on_clock(test):
    @functools.wraps(test)
    def run(**fixtures):
        on_fake_clock(test(**fixtures))

    return run


async def judge(server, rows, delay=0, **options):
    await asyncio.sleep(delay)
    chosen = {"model": "a/judge", "providers": {"a": server}, "scale": "1-5", "price": "1,1"}
    async with judgeline.Session(**chosen, **options) as session:
        results = await session.arun(list(rows))
    return Counter(result.status for result in results), now()


@pytest.mark.parametrize("apart", [0, 0.2])
@on_clock
async def test_a_call_is_paid_once(apart, tmp_path):
    server = Server(latency=0.3)
    runs = [judge(server, cases(100), apart * number, concurrency=32) for number in range(3)]
    assert [statuses for statuses, _ in await asyncio.gather(*runs)] == [{"ok": 100}] * 3
    assert len(server.served) == 100
    assert not (tmp_path / "cache" / "peers").exists()


@on_clock
async def test_a_slow_call_is_waited_for_as_long_as_its_process_lives():
    server = Server(latency=60)
    done = await asyncio.gather(judge(server, cases(1)), judge(server, cases(1), 1))
    (first, first_ended), (second, second_ended) = done
    assert (first, second, len(server.arrivals)) == ({"ok": 1}, {"ok": 1}, 1)
    assert second_ended == pytest.approx(first_ended, abs=0.1)


def test_the_call_of_a_process_that_is_stuck_is_taken_over_after_four_seconds():
    async def start():
        task = asyncio.create_task(judge(Server(latency=60), cases(1)))
        await asyncio.sleep(1)
        return task

    server = Server()
    with fake_clock() as stuck:
        task = stuck.run(start())
        statuses, _ = on_fake_clock(judge(server, cases(1), delay=1))
        stuck.get_loop().run_until_complete(task)
    assert statuses == {"ok": 1}
    assert server.arrivals == [pytest.approx(1 + 4, abs=0.2)]


@on_clock
async def test_a_call_that_fails_for_one_is_tried_by_the_other():
    class Picky(Server):
        async def fault(self, call):
            if len(self.arrivals) == 1:
                await asyncio.sleep(0.4)
                raise CaseFailed("filtered", "No.")

    server = Picky(latency=0)
    done = await asyncio.gather(judge(server, cases(1)), judge(server, cases(1), 0.1))
    assert [statuses for statuses, _ in done] == [{"error": 1}, {"ok": 1}]


@pytest.mark.parametrize("stated", [True, False])
@on_clock
async def test_they_keep_to_one_quota(stated):
    server = Server(rpm=6000, burst=1, latency=0.01, headers=not stated)
    options = {"rpm": 6000} if stated else {}
    await asyncio.gather(*(judge(server, cases(60, text), **options) for text in "abc"))
    assert len(server.served) == 180
    assert len(server.refused) <= 2
    assert server.arrivals[-1] - server.arrivals[0] > 1.2


@on_clock
async def test_a_latecomer_gets_its_part_of_a_hidden_cap_on_concurrency():
    server = Server(slots=4, latency=0.02)
    done = await asyncio.gather(judge(server, cases(350, "a")), judge(server, cases(20, "b"), 0.4))
    (large, large_ended), (small, small_ended) = done
    assert (large, small) == ({"ok": 350}, {"ok": 20})
    assert small_ended < large_ended
    assert len(server.refused) < 60


@on_clock
async def test_one_that_is_alone_claims_nothing(tmp_path):
    seen = set()

    class Watching(Server):
        async def fault(self, call):
            seen.update(os.listdir(tmp_path / "cache" / "peers"))

    await judge(Watching(latency=0), cases(50), rpm=60_000)
    assert [name.partition("-")[0] for name in seen] == ["process"]
