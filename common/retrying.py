"""How a user's judge or layer that raises `TryAgain` reaches the retries of the job that runs it.

The strategies call such code and the engine retries, and neither imports the other. A job sets
`RETRY` in the task that judges a case. A preflight check or a dry run does not, so it tries once.
"""

from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Any

Retry = Callable[[Hashable, Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Takes the user's function, and one attempt at it. Raises `CaseFailed` when it gives up."""

RETRY: ContextVar[Retry | None] = ContextVar("retry", default=None)
