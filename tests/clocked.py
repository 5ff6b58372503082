"""A fake clock, and a provider with quotas that runs on it. Minutes pass in milliseconds."""

import asyncio
import math
import random
import selectors

import httpx

import judgeline
from fakes import Request, Response, by_marks, completion
from judgeline import Reply, TryAgain
from judgeline.engine.runner import as_async
from judgeline.records import Quota

LONGEST = 20_000  # Seconds on the fake clock.


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        assert self.now < LONGEST, "the test seems to wait for ever"
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = _SkippingSelector()
        super().__init__(self.selector)

    def time(self):
        return self.selector.now

    async def run_in_executor(self, executor, function, *arguments):
        """With no thread, since the clock would skip ahead for as long as one took."""
        return function(*arguments)


def now():
    return asyncio.get_running_loop().time()


def fake_clock():
    """A runner whose loop stands still between its runs."""
    random.seed(0)  # For the jitter.
    return asyncio.Runner(loop_factory=_Loop)


def on_fake_clock(coroutine):
    with fake_clock() as runner:
        return runner.run(coroutine)


def cases(count, text=""):
    return ({"id": i, "input": f"Task {i}.", "output": f"Answer {i}.{text}"} for i in range(count))


def sweep(rows, servers, *, session=False, **options):
    """Rate the rows, one call each, on a fake clock. Returns each result with its time."""

    async def collect():
        chosen = {"model": [f"{name}/judge" for name in servers], "scale": "1-5"} | options
        chosen["providers"] = servers
        if session:
            async with (
                judgeline.Session(**chosen) as lasting,
                lasting.stream(as_async(rows)) as job,
            ):
                return [(result, now()) async for result in job]
        async with judgeline.stream(as_async(rows), **chosen) as results:
            return [(result, now()) async for result in results]

    return on_fake_clock(collect())


class HttpServer:
    """As `FakeProvider`, but on the fake clock and with no socket. Each answer takes `latency`."""

    def __init__(self, runner, latency=0.3):
        self.answer, self.requests, self.latency, self._runner = by_marks, [], latency, runner

    def judge(self, rows, **options):
        """As `judgeline.run`. The clock goes on from one run to the next."""

        async def collect():
            async with httpx.AsyncClient(transport=httpx.MockTransport(self._handle)) as http:
                usual = {"model": "openai/judge", "base_url": "http://127.0.0.1:9/v1"}
                usual |= {"http_client": http, "ordered": True}
                async with judgeline.stream(as_async(rows), **usual | options) as results:
                    return [result async for result in results]

        return self._runner.run(collect())

    async def _handle(self, sent):
        number, headers = len(self.requests), dict(sent.headers)
        request = Request(sent.method, sent.url.path, headers, sent.content, number, now())
        self.requests.append(request)
        await asyncio.sleep(self.latency)
        answer = self.answer(request)
        if isinstance(answer, str):
            answer = Response(200, completion(request, answer))
        return httpx.Response(answer.status, headers=answer.headers, json=answer.body)


class Server:
    """Refuses what passes `rpm`, `tpm` or `slots`. `fault(call)` may raise or wait."""

    def __init__(
        self, rpm=None, tpm=None, slots=math.inf, *, burst=1, latency=0.3, headers=False, hint=None
    ):
        self.limits, self.slots, self.burst = (rpm, tpm), slots, burst
        self.latency, self.hint = latency, hint
        self.quota = Quota(requests=rpm, tokens=tpm) if headers else None
        self.levels, self.refilled = [math.inf, math.inf], 0.0
        self.arrivals, self.served, self.refused, self.loads = [], [], [], []
        self.in_flight = self.tokens = 0
        self.random = random.Random(0)

    async def fault(self, call):
        pass

    def _admits(self, amounts):
        admits = self.in_flight < self.slots
        for index, limit in enumerate(self.limits):
            if limit:
                size = max(1, limit / 60 * self.burst)
                grown = self.levels[index] + (now() - self.refilled) * limit / 60
                self.levels[index] = min(size, grown)
                admits &= self.levels[index] >= min(size, amounts[index])
        self.refilled = now()
        return admits

    async def complete(self, call):
        self.arrivals.append(now())
        await asyncio.sleep(0.002)
        await self.fault(call)
        # Twice the usual tokens for a text, so that an estimate that is never corrected shows.
        read = sum(len(message.content) for message in call.messages) // 2
        if not self._admits((1, read)):
            self.refused.append(now())
            raise TryAgain("rate_limit", "Slow down.", self.hint, self.quota)
        self.levels = [self.levels[0] - 1, self.levels[1] - read]
        self.tokens += read
        self.in_flight += 1
        self.loads.append((now(), self.in_flight))
        try:
            await asyncio.sleep(self.latency * self.random.lognormvariate(0, 0.3))
        finally:
            self.in_flight -= 1
        self.served.append(now())
        return Reply("4", input_tokens=read, output_tokens=1, quota=self.quota)

    def a_minute(self, amount):
        return 60 * amount / (self.served[-1] - self.arrivals[0])

    def peak(self, start=0.0, end=math.inf):
        return max(load for at, load in self.loads if start <= at < end)
