"""Finds the rows that the judge has answered already: in another run, or as a copy of a row."""

import asyncio
from collections.abc import Callable

import numpy as np

from ...common.standing_in import standing_in
from ...engine.cache.store import key_of
from ...engine.caller import Caller
from ...engine.calls.cache import look_up
from ...engine.runner import BURST
from ...engine.simulation import simulate
from ...records import Call, Case, Reply
from .promise import Rows
from .table import Table

MOST_MISSES = 5000  # The search goes in random order, and ends after so many misses in a row.


class _Miss(Exception):
    pass


async def _is_cached(caller: Caller, case: Case) -> bool:
    """A user's own judge may pay in ways of its own, so it is not run, and counts as a miss."""
    hits = 0

    def stored(call: Call) -> Reply:
        nonlocal hits
        route = caller.route(call.model)
        reply, larger_cap = look_up(caller.cache, route, call, key_of(route.identity, call))
        if larger_cap or not reply:
            raise _Miss
        hits += 1
        return reply

    with standing_in(consistent=True, counts_calls=False) as substitute:
        calls, _ = await simulate(caller.scorers[0], case, stored)
    return hits == len(calls) > 0 and not substitute.replaced


async def cached(caller: Caller, table: Table, rows: Rows, has_stopped: Callable[[], bool]) -> Rows:
    """Those of the rows whose every reply is in the cache. None if the run stops meanwhile."""
    found, misses = [], 0
    for tried, row in enumerate(np.random.default_rng(0).permutation(rows)):
        if tried % BURST == 0:
            await asyncio.sleep(0)
        if has_stopped():
            return rows[:0]
        misses += 1
        if await _is_cached(caller, table.case(row)):
            found.append(row)
            misses = 0
        if misses == MOST_MISSES:
            break
    return np.sort(np.array(found, np.intp))
