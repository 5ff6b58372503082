"""One job's end of the engine: it runs a scorer on a case, and gives it `ask`."""

import asyncio
import contextlib
import functools
import os
import traceback
from collections.abc import AsyncIterable, Awaitable, Callable, Hashable, Sequence
from typing import Any

from ..common.retrying import RETRY
from ..common.rewarding import FOR_REWARDS
from ..config.engine import EngineOptions
from ..config.file import Config
from ..config.secrets import WITHHELD
from ..records import (
    Call,
    Case,
    CaseFailed,
    Failure,
    Problem,
    Reply,
    Result,
    RunStopped,
    Scorer,
    Shard,
    StackError,
    UsageError,
)
from .cache.store import key_of
from .calls.budget import budget_for
from .calls.cache import look_up
from .calls.rate_limit import RateLimit
from .calls.stack import build_stack
from .calls.step import Handler, Request
from .client import Client
from .routes import Route
from .usage import Totals, UsageMeter


class Caller:
    """Makes the calls of one job through a client, and keeps all that is the job's alone.

    The budget in `options` is the job's own, within the client's. `party` is whom the job works
    for: parties take turns at a model. `run` and `shard` are stamped on each result. A job that is
    `for_rewards` finds out whether a case provoked its failure, as `calls/blame.py` describes.
    """

    turnaround: tuple[float, str] | None = None  # Seconds and their cause, if no limit sets them.

    def __init__(
        self, client: Client, scorers: Sequence[Scorer], options: EngineOptions, config: Config
    ) -> None:
        self.client, self.scorers, self.options, self.config = client, scorers, options, config
        self.cache, self.say = client.cache, client.say
        self.budget = budget_for(options, client.budget)
        self.number = next(client.job_numbers)
        self.party: Hashable = self.number
        self.for_rewards = False
        self.overruns = client.overruns
        self.deadline: tuple[float, Problem] | None = None  # When calls are hung up, and why.
        self.run = ""
        self.shard: Shard | None = None
        self.totals = Totals()
        self.stopped: RunStopped | None = None
        self.routes: dict[str, Route] = {}
        self._stacks: dict[str, Handler[Request]] = {}
        self._own_servers: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._stopping = asyncio.Event()
        self._served_by = client.versions.add

    def open(self) -> None:
        for scorer in self.scorers:
            for model in scorer.models:
                self.route(model)

    async def aclose(self) -> None:
        """Calls that other jobs wait for go on."""
        self.stop(RunStopped("closed", "The job has ended."))
        self.client.release(self.routes.values())

    def route(self, model: str) -> Route:
        if model not in self.routes:
            new = functools.partial(Route, model, self.options, self.config)
            self.routes[model] = self.client.acquire(model, self.options, new)
            self._check(self.routes[model])
        return self.routes[model]

    def _check(self, route: Route) -> None:
        if self.budget and self.budget.needs_prices and route.price.rates() is None:
            raise UsageError(
                f"--max-cost needs the price of {route.model}, which is unknown. Give it with "
                "--price IN,OUT or in judgeline.toml."
            )

    def _build_stack(self, route: Route) -> Handler[Request]:
        return build_stack(self.client, self, route, self.budget)

    def _rate_limits(self) -> dict[str, RateLimit]:
        models = self.client.models
        routes = self.routes.copy().items()  # Progress is also read from other threads.
        return {name: models[route.key].rate_limit for name, route in routes if route.key in models}

    def stop(self, reason: RunStopped) -> None:
        """Send nothing more. Calls in flight are paid for, so they may finish."""
        if self.stopped is None:
            self.stopped = reason
            self._stopping.set()
            for rate_limit in self._rate_limits().values():
                rate_limit.dismiss(self, reason)

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the job stops."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()

    def waiting(self) -> tuple[int, dict[str, str]]:
        """The number of calls in flight, and the limit that holds each model back."""
        limits = self._rate_limits()
        in_flight = sum(limit.in_flight(self) for limit in limits.values())
        held_by = {model: limit.held_by(self) for model, limit in limits.items()}
        return in_flight, {model: name for model, name in held_by.items() if name}

    def in_open_batch(self, key: bytes) -> bool:
        """Whether an earlier run sent this call, and this one would only collect its reply."""
        return False

    def mention_batches(self) -> None:
        for model, route in self.routes.items():
            if calls := self.cache.in_batches(route.identity):
                self.say(
                    f"{calls:,} calls to {model} are in open batches, which a run with --batch "
                    "collects. A direct run pays for them again."
                )

    def prepared(
        self, cases: AsyncIterable[tuple[int, Case]], places: Sequence[int]
    ) -> AsyncIterable[tuple[int, Case]]:
        """The cases, after their indices, each once the scorers at these `places` may judge it."""
        self.mention_batches()
        return cases

    async def judge(self, scorer: Scorer, case: Case, rank: int) -> Result:
        """The result of one case, whose place among the job's results is `rank`.

        Raises only what ends the run.
        """
        meter = UsageMeter()
        problem = case.problem
        if problem is None:
            if RETRY.get() != self._retry_own_code:  # One task judges many cases.
                RETRY.set(self._retry_own_code)
                FOR_REWARDS.set(self.for_rewards)
            try:
                result = await scorer.decide(case, functools.partial(self.ask, rank, meter))
                return self.finish(scorer, result, meter)
            except StackError as error:
                problem = Problem("strategy", str(error))
            except CaseFailed as error:
                problem = Problem(error.kind, error.message)
            except (Failure, UsageError):
                raise
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                # A user's own layer, judge or provider has a fault.
                at = traceback.extract_tb(error.__traceback__)[-1]
                where = f"{os.path.basename(at.filename)}:{at.lineno}"
                problem = Problem("exception", f"{type(error).__name__}: {error} ({where})")
        return self.finish(scorer, scorer.failed(case, problem), meter)

    def _retry_own_code(
        self, function: Hashable, attempt: Callable[[], Awaitable[Any]]
    ) -> Awaitable[Any]:
        return self.client.own_code.retry(self, function, attempt)

    def finish(self, scorer: Scorer, result: Result, meter: UsageMeter) -> Result:
        """Add what every result of the job says, and take out any texts that it may not hold."""
        result.usage, result.adjusted = meter.usage, meter.adjusted
        result.run, result.shard = self.run, self.shard
        if (own := self._own_servers.get(scorer.models)) is None:
            own = tuple(model for model in scorer.models if self.routes[model].is_own_server)
            self._own_servers[scorer.models] = own
        result.own_servers = own
        if self.options.no_texts:
            result.input = result.output = result.output_1 = result.output_2 = None
            result.reference = None
            result.outputs = result.context = result.images = result.tools = ()
            if result.judged_with and "examples" in result.judged_with:  # They are cases too.
                result.judged_with = result.judged_with | {"examples": WITHHELD}
        return result

    async def ask(self, rank: int, meter: UsageMeter, call: Call) -> Reply:
        """Send a call down the stack of its model."""
        if call.model not in self._stacks:
            self._stacks[call.model] = self._build_stack(self.route(call.model))
        route = self.routes[call.model]
        key = key_of(route.identity, call)
        request = Request(self, route, call, key, rank, meter, call.cap)
        send = self._stacks[call.model]
        reply = await (self._in_time(send, request) if self.deadline else send(request))
        meter.used(key, call, reply, route.price)
        self.totals.replies[call.purpose] += 1
        if reply.served_by:
            self._served_by(route, reply.served_by, key)
        return reply

    async def _in_time(self, send: Handler[Request], request: Request) -> Reply:
        """Fail only this call at the deadline, so that its case keeps its other votes.

        From then on only the cache answers. A call that has overrun fails as its case's own fault.
        """
        assert self.deadline
        (end, problem), clock = self.deadline, asyncio.get_running_loop().time
        if clock() < end:
            try:
                async with asyncio.timeout_at(end) as waiting:
                    return await send(request)
            except TimeoutError:
                if not waiting.expired():
                    raise
        else:
            reply, larger_cap = look_up(self.cache, request.route, request.call, request.key)
            if reply and not larger_cap:
                return reply
        overrun = self.overruns.get(request.key)
        if overrun and overrun.after <= clock():
            problem = overrun.problem
        raise CaseFailed(problem.kind, problem.message)
