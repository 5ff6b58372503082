"""How a check before a run, or a dry run, keeps a user's own judge from running.

Such a judge may be slow, or pay for calls with a client of its own. The strategies call it and the
engine simulates, and neither imports the other, so a simulation sets `STAND_IN`.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Substitute(NamedTuple):
    """It votes as a `consistent` judge would, or else for the first output.

    Where the simulation `counts_calls`, a judge that makes them through `brief.ask` is still run.
    `replaced` gains each judge that it has voted for.
    """

    consistent: bool
    counts_calls: bool
    replaced: set[object]


STAND_IN: ContextVar[Substitute | None] = ContextVar("stand_in", default=None)


@contextlib.contextmanager
def standing_in(*, consistent: bool, counts_calls: bool) -> Iterator[Substitute]:
    token = STAND_IN.set(substitute := Substitute(consistent, counts_calls, set()))
    try:
        yield substitute
    finally:
        STAND_IN.reset(token)
