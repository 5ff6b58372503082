"""Endpoints that this process has just heard from, so that a new session needs no trial call."""

import os
import time
from collections import deque
from collections.abc import Hashable

from ...config.engine import EngineOptions
from ..routes import Route
from .endpoint import Endpoint

FRESH = 300.0  # Seconds.

_kept: deque[tuple[Hashable, list[Endpoint]]] = deque(maxlen=64)


def _name(route: Route, options: EngineOptions) -> Hashable:
    """Keys come from the environment, so any change there calls for a new trial."""
    setting = repr((route.sites, options.share, options.concurrency, options.cache, options.ray))
    return route.identity, hash((setting, os.getpid(), frozenset(os.environ.items())))


def keep(route: Route, options: EngineOptions, endpoints: list[Endpoint]) -> None:
    whole = len(endpoints) == len(route.sites) and all(one.healthy for one in endpoints)
    if whole and route.supplied is None:
        for endpoint in endpoints:
            endpoint.disconnect()
        _kept.append((_name(route, options), endpoints))


def take(route: Route, options: EngineOptions) -> list[Endpoint] | None:
    """The endpoints with all that was learned of them. Only one session gets them."""
    if route.supplied is not None:
        return None
    name, since = _name(route, options), time.monotonic() - FRESH
    for known, endpoints in reversed(_kept.copy()):
        if known == name and any(one.closed_at > since for one in endpoints):
            try:
                _kept.remove((known, endpoints))
            except ValueError:  # Another thread was quicker.
                continue
            return endpoints
    return None
