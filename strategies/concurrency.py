"""Runs the parts of one case side by side, such as the two orders of a pair."""

import asyncio
import types
from collections.abc import Awaitable, Coroutine, Generator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def together(work: Sequence[Awaitable[T]]) -> list[T]:
    """Await all at once. An error waits for the others, whose calls are already paid for."""
    if len(work) == 1:
        return [await work[0]]
    outcomes = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        outcomes.append(outcome)
    return outcomes


async def eagerly(work: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """As `together`, but with no tasks for as long as no coroutine has to wait.

    A task costs more than a reply from the cache. The first coroutine that waits goes on in this
    task, and the rest get their own. Each stays in one task, so a timeout within it works as usual.
    """
    done: list[T] = []
    others: list[asyncio.Task[T]] = []
    unstarted = iter(work)
    try:
        for steps in unstarted:
            try:
                awaited = steps.send(None)
            except StopIteration as end:
                done.append(end.value)
            else:
                others += map(asyncio.create_task, unstarted)
                done.append(await _resumed(steps, awaited))
    except (Exception, asyncio.CancelledError):
        others += map(asyncio.create_task, unstarted)
        ending = asyncio.gather(*others, return_exceptions=True)
        if (task := asyncio.current_task()) and task.cancelling():
            ending.cancel()
        await ending
        raise
    return done + await together(others) if others else done


@types.coroutine
def _resumed(steps: Coroutine[Any, Any, T], awaited: Any) -> Generator[Any, None, T]:
    """The rest of `await steps`, for a coroutine that has been run up to its first wait."""
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:
                awaited = steps.throw(error)
            else:
                awaited = steps.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
