"""What the jobs of a session share: connections, the cache, limits and the budget."""

import asyncio
import contextlib
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from ..config.engine import EngineOptions
from ..config.file import EndpointTable
from ..providers import Provider, Transport
from ..records import Notice
from .cache.peers import Peers
from .cache.store import Cache
from .calls import recent
from .calls.blame import Overrun
from .calls.budget import budget_for
from .calls.endpoint import Endpoint
from .calls.hedge import Hedge
from .calls.pool import Pool
from .calls.prefix import Prefixes
from .calls.provider import ProviderStep
from .calls.rate_limit import RateLimit
from .calls.retry import Outages
from .calls.single_flight import Claims, SingleFlight
from .calls.step import Step
from .limits.gateway import Gateway
from .own_code import OwnCode
from .routes import Route
from .versions import Versions

SPARE_FILES = 64


def _room_for_sockets(wanted: int) -> int:
    """Raise the limit on open files as far as needed and allowed. Returns the calls that fit."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # A user's own HTTP client may open a spare connection for each call.
    needed = 2 * wanted + SPARE_FILES
    if 0 <= soft < needed:
        with contextlib.suppress(ValueError, OSError):
            raised = needed if hard < 0 else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    return wanted if soft < 0 else max(1, min(wanted, (soft - SPARE_FILES) // 2))


class ModelSteps(NamedTuple):
    """The steps that learn about one model, and so last as long as the session."""

    route: Route
    prefixes: Prefixes
    outages: Outages
    rate_limit: RateLimit
    pool: Pool
    provider: ProviderStep
    hedge: Hedge


class Client:
    """Lives on the event loop that made it. It is `shared` if it may serve more than one job."""

    def __init__(
        self, options: EngineOptions, notice: Notice, *, shared: bool = False, eager: bool = False
    ) -> None:
        self.options, self.say, self._eager = options, notice, eager
        self.shared = shared
        self.budget = budget_for(options)
        self.connect: Callable[[Route, EndpointTable, Transport], Provider] = Route.connect
        self.transport = Transport(options.http_client)
        self.models: dict[Hashable, ModelSteps] = {}
        self.job_numbers = itertools.count()
        self._routes: dict[Hashable, Route] = {}
        self._users: Counter[Hashable] = Counter()
        self.concurrency = _room_for_sockets(options.concurrency)
        if self.concurrency < options.concurrency:
            notice(
                f"The limit on open files allows {self.concurrency} calls in flight. "
                "Raise it with `ulimit -n` for more."
            )
        self._slots = asyncio.Semaphore(self.concurrency)
        self._gateways: defaultdict[Hashable, Gateway] = defaultdict(Gateway)
        self._gated: set[RateLimit] = set()
        self.cache = self._open_cache()
        self.versions = Versions(self.cache, notice)
        self._peers = self._open_peers()
        self.own_code = OwnCode()
        self.overruns: dict[bytes, Overrun] = {}  # By the key of the call, which jobs may share.
        self.single_flight = SingleFlight(shared)
        self.merge_with_workers: Step | None = None  # A fleet sets it.
        self.claims = Claims(self.cache, self._peers)

    async def aclose(self) -> None:
        await self.single_flight.aclose()
        self.cache.close()
        self._peers.close()
        for model in self.models.values():
            model.rate_limit.close()
            recent.keep(model.route, self.options, model.pool.endpoints)
            await model.pool.aclose()
        await self.transport.aclose()

    def acquire(self, model: str, options: EngineOptions, make: Callable[[], Route]) -> Route:
        """The route to a model, which `make` gives the first time. `release` ends its use."""
        supplied = options.providers.get(model.partition("/")[0])
        pricing = options.price, options.service_tier, options.batch
        asked = model, options.base_url, id(supplied), pricing
        if asked not in self._routes:
            new = make()
            same = (known.sizing for known in self._routes.values() if known.key == new.key)
            new.sizing = next(same, new.sizing)
            self._routes[asked] = new
        route = self._routes[asked]
        self._users[route.key] += 1
        if self._users[route.key] == 1:
            if route.key in self.models:
                self.models[route.key].outages.reset()
            self._divide_concurrency()
        return route

    def release(self, routes: Iterable[Route]) -> None:
        self._users -= Counter(route.key for route in routes)
        self._divide_concurrency()

    def ceiling(self) -> int:
        """Each model in use has its part of the calls in flight, so a slow one cannot take all."""
        return max(1, self.concurrency // max(1, len(self._users)))

    def admit_soon(self) -> None:
        for model in self.models.values():
            model.rate_limit.admit_soon()

    def steps_for(self, route: Route) -> ModelSteps:
        if route.key not in self.models:
            endpoints = recent.take(route, self.options) or self._new_endpoints(route)
            prefixes = Prefixes(route.service.prompt_cache, endpoints)
            rate_limit = RateLimit(endpoints, prefixes, self.ceiling(), self._gated)
            pool = Pool(route.model, endpoints, self._connect, self._peers, self.say)
            provider = ProviderStep(route.sizing, self._slots, self.say)
            steps = ModelSteps(
                route, prefixes, Outages(rate_limit), rate_limit, pool, provider, Hedge()
            )
            self.models[route.key] = steps
        return self.models[route.key]

    def _open_cache(self) -> Cache:
        return Cache(self.options.cache, reading=self.options.offline)

    def _open_peers(self) -> Peers:
        return Peers(self.cache.folder)

    def _new_endpoints(self, route: Route) -> list[Endpoint]:
        most = self.concurrency
        return [
            Endpoint(
                f"endpoint {number}",
                site,
                self.options.share,
                min(most, site.concurrency or route.service.slots or most),
                pooled=len(route.sites) > 1,
                eager=self._eager,
                gateway=self._gateways[site.base_url or route.kind, site.key_env],
            )
            for number, site in enumerate(route.sites, 1)
        ]

    def _connect(self, route: Route, site: EndpointTable) -> Provider:
        return self.connect(route, site, self.transport)

    def _divide_concurrency(self) -> None:
        for model in self.models.values():
            model.rate_limit.set_ceiling(self.ceiling())
