"""Inputs that need care: one that may block, one on another loop, and one with several readers."""

import asyncio
import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import TypeVar

from ..common.spool import Spool
from ..records import Case

T = TypeVar("T")
READ_AHEAD = 64


async def threaded(cases: Iterable[Case]) -> AsyncIterator[Case]:
    """Read on a thread, so that an input with nothing in it yet does not hold up replies."""
    loop = asyncio.get_running_loop()
    ready: deque[Case | Exception | None] = deque()
    arrived, room, left = asyncio.Event(), threading.Event(), threading.Event()

    def put(item: Case | Exception | None) -> None:
        ready.append(item)
        if len(ready) == 1:
            with contextlib.suppress(RuntimeError):  # The loop has ended.
                loop.call_soon_threadsafe(arrived.set)

    def read() -> None:
        try:
            for case in cases:
                put(case)
                while len(ready) >= READ_AHEAD and not left.is_set():
                    room.wait()
                    room.clear()
                if left.is_set():
                    return
            put(None)
        except Exception as error:
            put(error)
        except BaseException as error:
            put(RuntimeError(f"The input raised {error!r}"))

    # A read cannot be interrupted, so only a daemon thread lets the process end during one.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[read], name="judgeline-reader", daemon=True).start()
    try:
        while True:
            while not ready:
                room.set()
                await arrived.wait()
                arrived.clear()
            if (item := ready.popleft()) is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        left.set()
        room.set()


async def from_loop(
    cases: AsyncIterable[Case], loop: asyncio.AbstractEventLoop
) -> AsyncIterator[Case]:
    """Read on the event loop that the cases belong to, from another."""
    iterator = aiter(cases)

    async def next_case() -> Case | None:
        return await anext(iterator, None)

    while case := await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(next_case(), loop)):
        yield case


def tee(items: AsyncIterable[T], readers: int, spool: Spool[T]) -> list[AsyncIterator[T]]:
    """Like `itertools.tee`: each reader gets every item at its own pace. They wait in `spool`."""
    iterator, fetching = aiter(items), asyncio.Lock()

    async def read() -> AsyncIterator[T]:
        position = 0
        while True:
            if position == spool.end:
                async with fetching:
                    if position == spool.end:  # No other reader has fetched one meanwhile.
                        if (item := await anext(iterator, None)) is None:
                            return
                        spool.append(item)
            item, position = spool.read(position)
            yield item

    return [read() for _ in range(readers)]
