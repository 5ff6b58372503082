"""The dry run: the real stack against the cache and two stand-ins, with no call made."""

import asyncio
import functools
import math
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterable
from typing import Any

from msgspec import Struct

from ..common.spool import scratch_database
from ..records import Call, Case, Reply, Scorer
from .cache.store import key_of
from .caller import Caller
from .calls.cache import look_up
from .calls.prefix import Forecast
from .limits.token_bucket import NAMES
from .routes import Route
from .simulation import STAND_INS, StandIn, raise_if_fatal, simulate, stand_in

ASSUMED_LATENCY = 2.0
ASKED = "CREATE TABLE asked (key, kind, PRIMARY KEY (key, kind)) WITHOUT ROWID"
RANGED = (
    "calls",
    "cache_hits",
    "input_tokens",
    "output_tokens",
    "cost",
    "seconds",
    "cache_read_tokens",
)


class _Need(Struct):
    """What one model would be asked, under one stand-in."""

    calls: int = 0
    in_batches: int = 0  # Calls that would only be collected.
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    cache_read_tokens: int = 0
    tokens: float = 0.0
    seconds: float = 0.0
    limit: str = ""


class DryRun:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.cases = self.errors = 0
        self._counted: list[Scorer] | None = None
        self._needs: dict[StandIn, defaultdict[str, _Need]] = {
            kind: defaultdict(_Need) for kind in STAND_INS
        }
        self._forecasts: dict[str, Forecast] = {}

    async def over(self, cases: AsyncIterable[Case]) -> dict[str, Any]:
        """The estimate. Each figure is [low, high], and an unknown cost is None."""
        if not self.caller.turnaround:  # A batch run collects them, and says so below.
            self.caller.mention_batches()
        with scratch_database("the calls of a dry run", ASKED) as asked:
            async for case in cases:
                if self.cases % 128 == 0:
                    await asyncio.sleep(0)  # Nothing else here waits, so let an interrupt in.
                self.cases += 1
                if case.problem or not await self._judge(case, asked):
                    self.errors += 1
        for model in self.caller.routes:
            if calls := max(needs[model].in_batches for needs in self._needs.values()):
                self.caller.say(
                    f"{calls:,} calls to {model} are in open batches, and are left out here. The "
                    "run collects them and reports their cost, and sends again any that got no "
                    "reply."
                )
        return self._figures()

    async def _judge(self, case: Case, asked: sqlite3.Connection) -> bool:
        """Count the calls of one case. False if it would fail."""
        if self._counted is None:
            self._counted = [one for one in self.caller.scorers if await _asks_a_model(one, case)]
        sound = True
        for scorer in self._counted:
            for kind in STAND_INS:
                reply_to = functools.partial(self._count, kind, asked, set())
                _, error = await simulate(scorer, case, reply_to)
                raise_if_fatal(error)
                sound = sound and error is None
        return sound

    def _count(
        self, kind: StandIn, asked: sqlite3.Connection, in_case: set[bytes], call: Call
    ) -> Reply:
        """Count a call, and answer it from the cache or with a stand-in."""
        route = self.caller.route(call.model)
        key, need = key_of(route.identity, call), self._needs[kind][call.model]
        first = key not in in_case
        in_case.add(key)
        stored, cap = look_up(self.caller.cache, route, call, key)
        if stored and not cap:
            need.cache_hits += first
            return stored
        reply = stand_in(call, kind, key)
        if not asked.execute("INSERT OR IGNORE INTO asked VALUES (?, ?)", (key, kind)).rowcount:
            need.cache_hits += first
        elif self.caller.in_open_batch(key):
            need.in_batches += 1
        else:
            reply.tier = route.price.tier
            if kind == "consistent":  # No provider promises a hit, so only the low end has any.
                reply = self._with_hits(route, call, reply)
            cost = route.price.of(reply)
            need.cache_read_tokens += reply.cache_read_tokens
            need.calls += 1
            need.input_tokens += reply.input_tokens
            need.output_tokens += reply.output_tokens
            need.tokens += route.sizing.used(reply)[1]
            need.cost = None if cost is None or need.cost is None else need.cost + cost
        return reply

    def _with_hits(self, route: Route, call: Call, reply: Reply) -> Reply:
        options = self.caller.options
        if options.batch or options.no_prompt_cache:  # A batch's calls run in no order.
            return reply
        if call.model not in self._forecasts:
            self._forecasts[call.model] = Forecast(route.service.prompt_cache)
        return self._forecasts[call.model].with_hits(call, reply)

    def _time(self, route: Route, need: _Need) -> None:
        if self.caller.turnaround:
            seconds, need.limit = self.caller.turnaround
            need.seconds = seconds if need.calls or need.in_batches else 0.0
            return
        options = self.caller.options
        ceiling = self.caller.client.ceiling()
        slots = sum(site.concurrency or route.service.slots or ceiling for site in route.sites)
        rounds = math.ceil(need.calls / min(ceiling, slots))
        need.seconds = rounds * ASSUMED_LATENCY
        need.limit = f"concurrency, if a reply takes {ASSUMED_LATENCY:g} s and no quota binds"
        amounts = (need.calls, need.tokens, need.input_tokens, need.output_tokens)
        stated = zip(*(site.limits.per_minute() for site in route.sites), strict=True)
        for name, amount, limits in zip(NAMES, amounts, stated, strict=True):
            if all(limits):
                limit = sum(limits) * options.share
                if (seconds := 60 * amount / limit) > need.seconds:
                    need.seconds, need.limit = seconds, f"{limit:,.0f} {name} a minute"

    def _figures(self) -> dict[str, Any]:
        models = {}
        for model, route in self.caller.routes.items():
            needs = [self._needs[kind][model] for kind in STAND_INS]
            for need in needs:
                self._time(route, need)
            models[model] = {
                name: _span([getattr(need, name) for need in needs]) for name in RANGED
            } | {"limit": max(needs, key=lambda need: need.seconds).limit}
        totals = {}
        for name in RANGED:
            columns = [
                [getattr(need, name) for need in self._needs[kind].values()] for kind in STAND_INS
            ]
            totals[name] = _span([_total(name, column) for column in columns])
        for scorer in self.caller.scorers:
            if self._counted is not None and scorer not in self._counted and not scorer.offline:
                totals["cost"] = None
                self.caller.say(
                    f"{scorer.judge} asked no model about the first case, so it was not run on the "
                    "others, and any calls that it makes are not counted."
                )
        return {"cases": self.cases, "errors": self.errors, **totals, "models": models}


async def _asks_a_model(scorer: Scorer, case: Case) -> bool:
    """A user's own judge does not say which models it asks, so it can only be tried."""
    if scorer.models or scorer.offline:
        return bool(scorer.models)
    return bool((await simulate(scorer, case, stand_in)).calls)


def _total(name: str, values: list[Any]) -> Any:
    if None in values:
        return None
    return max(values, default=0) if name == "seconds" else sum(values)


def _span(values: list[Any]) -> Any:
    return None if None in values else [round(min(values), 8), round(max(values), 8)]
