"""`--ray` replaces only the provider, with a proxy whose attempts the workers make."""

import functools
import os
import pickle
from collections.abc import Callable

from ... import providers
from ...config.engine import EngineOptions
from ...config.file import EndpointTable
from ...providers import Provider, Transport
from ...providers.hosts import HOSTS
from ...providers.remote import Remote
from ...records import Call, Notice, Reply, UsageError
from ..routes import Route
from .connection import host_and_port
from .fleet import Fleet

WORKERS = 2
MOST_WORKERS, MOST_LOCAL_WORKERS = 1024, max(8, os.cpu_count() or 1)


class _Proxy:
    """A provider whose attempts are made by the workers."""

    def __init__(self, fleet: Fleet, recipe: Callable[[Transport], Provider]) -> None:
        self._fleet, self._recipe = fleet, len(fleet.recipes)
        fleet.recipes.append(pickle.dumps(recipe))

    async def prepare(self) -> None:
        await self._fleet.ready()

    async def complete(self, call: Call) -> Reply:
        return await self._fleet.complete(self._recipe, call)


class RayProviders:
    """Ray starts with the first call that the cache cannot answer, and not before."""

    def __init__(self, options: EngineOptions, say: Notice) -> None:
        address, workers = options.ray or "local", options.workers or WORKERS
        if address not in ("local", "auto"):
            host_and_port(address)
        if workers > (most := MOST_LOCAL_WORKERS if address == "local" else MOST_WORKERS):
            raise UsageError(
                f"--ray {address} takes at most {most} workers, and each is a process. "
                "For more calls in flight, use --concurrency."
            )
        self._options, self._say = options, say
        self._fleet = Fleet(address, workers, say)

    async def aclose(self) -> None:
        await self._fleet.aclose()

    def connect(self, route: Route, site: EndpointTable, transport: Transport) -> Provider:
        if reason := self._why_local(route):
            self._say(f"{route.model} is called from this process, not by Ray's workers: {reason}.")
            return route.connect(site, transport)
        if route.kind not in HOSTS:
            own = functools.partial(
                providers.connect, route.kind, route.model_id, arguments=route.arguments
            )
            return _Proxy(self._fleet, own)
        # Keys and URLs are read here, so that no node's environment can change where a call goes.
        here = route.connect(site, transport)
        assert isinstance(here, Remote)
        recipe = functools.partial(Remote, here.wire, here.address, here.path, here.credentials)
        return _Proxy(self._fleet, recipe)

    def _why_local(self, route: Route) -> str | None:
        """What binds a model to this process, if anything does."""
        if route.supplied is not None:
            return "its provider or key function lives here"
        if route.kind == "local":
            return "it is an embedded model"
        if route.kind in HOSTS and self._options.http_client is not None:
            return "its http_client lives here"
        return None
