"""The dry run: the real stack against the cache and two stand-ins, with no call made.

Every case is judged by the consistent stand-in. The one that always votes for the first output, and
needs a follow-up each time, gives the other end of each range. It makes several times the calls,
so of many cases that have gone alike under the consistent one, it judges only a sample.
"""

import asyncio
import functools
import math
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterable
from operator import attrgetter, itemgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from ..common.spool import scratch_database
from ..common.standing_in import standing_in
from ..config.engine import EngineOptions
from ..records import Call, Case, Reply, Scorer
from .cache.store import key_of
from .caller import Caller
from .calls.cache import look_up
from .calls.prefix import Forecast
from .extrapolation import Extrapolation
from .limits.token_bucket import NAMES
from .routes import Route
from .simulation import STAND_INS, StandIn, raise_if_fatal, simulate, stand_in

ASSUMED_LATENCY = 2.0
MOST_COURSES = 2000  # Cases that take any further course are not sampled, so memory stays flat.
RANGED = (
    "calls",
    "cache_hits",
    "input_tokens",
    "output_tokens",
    "cost",
    "seconds",
    "cache_read_tokens",
)
# For each stand-in, the calls that it has answered, by 64 bits of their keys.
_TABLES = [f"CREATE TABLE asked_{kind} (key INTEGER PRIMARY KEY)" for kind in STAND_INS]
_NOTE = {kind: f"INSERT OR IGNORE INTO asked_{kind} VALUES (?)" for kind in STAND_INS}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cap")
_counts_of = attrgetter(*_COUNTS)

Fate = Literal["stored", "repeated", "in a batch", "bought"]
"""What would become of a call. One that is repeated was asked for by an earlier case or scorer."""
_Sample = Extrapolation[tuple[str, str]]  # Its figures are named by model and field of `_Need`.


class _Need(Struct):
    """What one model would be asked, under one stand-in."""

    calls: int = 0
    cache_hits: int = 0
    in_batches: int = 0  # Calls that would only be collected.
    unpriced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cost: float = 0.0
    tokens: float = 0.0  # As the quota counts them.
    seconds: float = 0.0

    def buy(self, reply: Reply, cost: float | None, tokens: float) -> None:
        self.calls += 1
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        self.cache_read_tokens += reply.cache_read_tokens
        self.tokens += tokens
        if cost is None:
            self.unpriced += 1
        else:
            self.cost += cost

    def add(self, name: str, amount: float) -> None:
        total = getattr(self, name)
        setattr(self, name, total + (round(amount) if isinstance(total, int) else amount))


class _Model:
    """What a model's provider would make of a call."""

    def __init__(self, route: Route, options: EngineOptions) -> None:
        self.route = route
        has_hits = not (options.batch or options.no_prompt_cache)  # A batch runs in no order.
        self.forecast = Forecast(route.service.prompt_cache if has_hits else None)
        self.charge = functools.lru_cache(4096)(self._charge)

    def _charge(self, *counts: int) -> tuple[float | None, float]:
        """The cost of a reply with these `_COUNTS`, and its tokens as a quota counts them."""
        price, named = self.route.price, dict[str, Any](zip(_COUNTS, counts, strict=True))
        reply = Reply("", tier=price.tier, stand_in="consistent", **named)
        return price.of(reply), self.route.sizing.used(reply)[1]


class _Course(Struct):
    """How one case went under one scorer and stand-in. `size` is the input tokens that it buys."""

    kind: StandIn
    needs: defaultdict[str, _Need]
    fates: dict[bytes, Fate] = {}
    steps: list[tuple[str, str, int, Fate]] = []
    size: int = 0
    known: dict[bytes, Fate] | None = None  # The `fates` under the consistent stand-in.


class DryRun:
    _asked: sqlite3.Cursor

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.cases = self.errors = 0
        self._counted: list[Scorer] | None = None
        self._needs = {kind: defaultdict[str, _Need](_Need) for kind in STAND_INS}
        self._samples: defaultdict[int | None, _Sample] = defaultdict(Extrapolation)
        self._has_skipped = False
        self._model = functools.cache(lambda name: _Model(caller.route(name), caller.options))

    async def over(self, cases: AsyncIterable[tuple[int, Case]]) -> dict[str, Any]:
        """The estimate. Each figure is [low, high], and an unknown cost is None."""
        if not self.caller.turnaround:  # A batch run collects them, and says so below.
            self.caller.mention_batches()
        with scratch_database("the calls of a dry run", *_TABLES) as asked:
            self._asked = asked.cursor()
            async for index, case in cases:
                if index % 128 == 0:
                    await asyncio.sleep(0)  # Nothing else here waits, so let an interrupt in.
                self.cases += 1
                # Not around the reading, since the code that gives the cases may judge for real.
                with standing_in(consistent=True, counts_calls=True):
                    self.errors += bool(case.problem) or not await self._judge(case)
        for sample in self._samples.values():
            for (model, name), amount in sample.totals().items():
                self._needs["first"][model].add(name, amount)
        for model in self.caller.routes:
            if calls := max(needs[model].in_batches for needs in self._needs.values()):
                self.caller.say(
                    f"{calls:,} calls to {model} are in open batches, and are left out here. The "
                    "run collects them and reports their cost, and sends again any that got no "
                    "reply."
                )
        figures = self._figures()
        self._mention_budget(*figures["calls"])
        return figures

    def _mention_budget(self, fewest: int, most: int) -> None:
        if (budget := self.caller.budget) and most > budget.max_calls:
            verb = "is" if fewest > budget.max_calls else "may be"
            self.caller.say(f"--max-calls {budget.max_calls} {verb} too few to judge every case.")

    async def _judge(self, case: Case) -> bool:
        """Count the calls of one case. False if it would fail."""
        if self._counted is None:
            self._counted = [one for one in self.caller.scorers if await _asks_a_model(one, case)]
        sound = True
        for place, scorer in enumerate(self._counted):
            course = _Course("consistent", self._needs["consistent"])
            _, error = await simulate(scorer, case, functools.partial(self._count, course))
            name = hash((place, *course.steps))
            has_room = name in self._samples or len(self._samples) < MOST_COURSES
            sample = self._samples[name if has_room else None]
            if error:
                raise_if_fatal(error)
                sound = False
            if has_room and sample.skips(course.size):
                self._has_skipped = True
            elif not await self._judge_as_first(scorer, case, course, sample):
                sound = False
        return sound

    async def _judge_as_first(
        self, scorer: Scorer, case: Case, consistent: _Course, sample: _Sample
    ) -> bool:
        known = consistent.fates if self._has_skipped else None
        course = _Course("first", defaultdict(_Need), known=known)
        with standing_in(consistent=False, counts_calls=True):
            _, error = await simulate(scorer, case, functools.partial(self._count, course))
        raise_if_fatal(error)
        figures = {
            (model, name): amount
            for model, need in course.needs.items()
            for name, amount in asdict(need).items()
            if amount
        }
        sample.add(consistent.size, figures, outcome=hash((error is None, *course.steps)))
        return error is None

    def _count(self, course: _Course, call: Call) -> Reply:
        """Count a call, and answer it from the cache or with a stand-in."""
        model, need = self._model(call.model), course.needs[call.model]
        key = key_of(model.route.identity, call)
        stored, cap = look_up(self.caller.cache, model.route, call, key)
        reply = stored if stored and not cap else stand_in(call, course.kind, key)
        if key in course.fates:
            return reply
        fate: Fate
        if reply is stored or self._is_repeated(course, key):
            fate = "stored" if reply is stored else "repeated"
            need.cache_hits += 1
        elif self.caller.in_open_batch(key):
            fate = "in a batch"
            need.in_batches += 1
        else:
            fate = "bought"
            if course.kind == "consistent":  # No provider promises a hit: only the low end has any.
                reply = model.forecast.with_hits(call, reply)
            need.buy(reply, *model.charge(*_counts_of(reply)))
            course.size += reply.input_tokens
        course.fates[key] = fate
        course.steps.append((call.model, call.purpose, call.cap, fate))
        return reply

    def _is_repeated(self, course: _Course, key: bytes) -> bool:
        number = int.from_bytes(key[:8], signed=True)
        if not self._asked.execute(_NOTE[course.kind], (number,)).rowcount:
            return True
        if course.known is None:
            return False
        # The calls of skipped cases were not noted, so go by the other stand-in. A call that only
        # this one leads to, such as a follow-up, is repeated if the call before it was.
        before = course.steps[-1][-1] if course.steps else None
        return course.known.get(key, before) == "repeated"

    def _time(self, route: Route, need: _Need) -> tuple[float, str]:
        """The seconds that the calls would take, and what limits them."""
        if self.caller.turnaround:
            seconds, cause = self.caller.turnaround
            return seconds if need.calls or need.in_batches else 0.0, cause
        options = self.caller.options
        ceiling = self.caller.client.ceiling()
        slots = sum(site.concurrency or route.service.slots or ceiling for site in route.sites)
        longest = math.ceil(need.calls / min(ceiling, slots)) * ASSUMED_LATENCY
        cause = f"concurrency, if a reply takes {ASSUMED_LATENCY:g} s and no quota binds"
        amounts = (need.calls, need.tokens, need.input_tokens, need.output_tokens)
        stated = zip(*(site.per_minute() for site in route.sites), strict=True)
        for name, amount, limits in zip(NAMES, amounts, stated, strict=True):
            if all(limits):
                limit = sum(limits) * options.share
                if (seconds := 60 * amount / limit) > longest:
                    longest, cause = seconds, f"{limit:,.0f} {name} a minute"
        return longest, cause

    def _figures(self) -> dict[str, Any]:
        models, sums = {}, [_Need() for _ in STAND_INS]
        for model, route in self.caller.routes.items():
            needs = [self._needs[kind][model] for kind in STAND_INS]
            times = [self._time(route, need) for need in needs]
            for need, total, (seconds, _) in zip(needs, sums, times, strict=True):
                for name, amount in asdict(need).items():
                    total.add(name, amount)
                need.seconds = seconds
                total.seconds = max(total.seconds, seconds)  # Models work side by side.
            _, cause = max(times, key=itemgetter(0))
            models[model] = _ranges(needs) | {"limit": cause}
        totals = _ranges(sums)
        for scorer in self.caller.scorers:
            if self._counted is not None and scorer not in self._counted and not scorer.offline:
                totals["cost"] = None
                self.caller.say(
                    f"{scorer.judge} was not seen to ask a model through brief.ask, so any calls "
                    "that it makes are not counted."
                )
        return {"cases": self.cases, "errors": self.errors, **totals, "models": models}


async def _asks_a_model(scorer: Scorer, case: Case) -> bool:
    """A user's own judge does not say which models it asks, so it can only be tried."""
    if scorer.models or scorer.offline:
        return bool(scorer.models)
    return bool((await simulate(scorer, case, stand_in)).calls)


def _ranges(needs: list[_Need]) -> dict[str, Any]:
    """The lowest and the highest of each figure."""
    ranges: dict[str, Any] = {}
    for name in RANGED:
        values = [round(getattr(need, name), 8) for need in needs]
        ranges[name] = [min(values), max(values)]
    if any(need.unpriced for need in needs):
        ranges["cost"] = None
    return ranges
