"""The event loop that a session works on, and the way to it from any thread or other loop."""

import asyncio
import concurrent.futures
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar, TypeVarTuple

import anyio.to_thread

from ..records import UsageError

T = TypeVar("T")
Args = TypeVarTuple("Args")

_inherited: list["Portal"] = []  # What a fork copied. It is the parent's to close, so it is kept.


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class Portal:
    """anyio's `BlockingPortal`, on a loop with a thread of its own or, `here`, on the running loop.

    anyio carries the calls and owns their tasks. This adds what a session needs besides: calls from
    the loop itself, and closing from any thread, as a finalizer may. `on_close` is the last work.
    """

    def __init__(self, on_close: Callable[[], Awaitable[None]], *, here: bool = False) -> None:
        self.loop = asyncio.get_running_loop() if here else new_loop()
        self.closed = False
        self._on_close, self._pid = on_close, os.getpid()
        self._closing = asyncio.Event()
        self._ended: concurrent.futures.Future[asyncio.Task[None]] = concurrent.futures.Future()
        self._thread: threading.Thread | None = None
        if here:
            self._open()
        else:
            self._thread = threading.Thread(target=self._run_loop, name="judgeline", daemon=True)
            self._thread.start()
            asyncio.run_coroutine_threadsafe(self._open_on_thread(), self.loop).result()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            self.loop.run_forever()

    async def _open_on_thread(self) -> None:
        self._open()
        self._host.add_done_callback(lambda _: self.loop.stop())

    def _open(self) -> None:
        from anyio.from_thread import BlockingPortal  # Commands that make no call are spared this.

        self._portal = BlockingPortal()
        self._host = asyncio.create_task(self._serve())
        self._host.add_done_callback(self._ended.set_result)

    async def _serve(self) -> None:
        async with self._portal:
            await self._closing.wait()
            closing = asyncio.ensure_future(self._on_close())
            await asyncio.wait([closing])
            await self._portal.stop(cancel_remaining=True)
        closing.result()  # Within the portal's task group, an error would be wrapped in a group.

    @property
    def is_here(self) -> bool:
        """Whether the code that asks is running on the portal's loop."""
        try:
            return asyncio.get_running_loop() is self.loop
        except RuntimeError:
            return False

    def check_open(self) -> None:
        if self.closed or self._host.done():
            raise UsageError("The session is closed.")

    def call(self, work: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        """Run `work` on the loop, and block until it ends. An interrupt cancels it."""
        if self.is_here:
            raise UsageError(
                "A blocking call would stall the event loop that this session works on. "
                "Await its async form, such as session.arun()."
            )
        self.check_open()
        done = self._portal.start_task_soon(work, *args)
        try:
            return done.result()
        finally:
            done.cancel()

    async def acall(self, work: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        """As `call`, from any event loop."""
        if self.is_here:
            return await work(*args)
        self.check_open()
        return await self._portal.call_async(work, *args)

    def close(self) -> None:
        """Take no more work, run `on_close` and end the thread. Off the loop, wait for all that."""
        if self._pid != os.getpid():
            _inherited.append(self)
            return
        self.closed = True
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self.loop.call_soon_threadsafe(self._closing.set)
        if not self.is_here and (self._thread or self.loop.is_running()):
            host = self._ended.result()
            if self._thread:
                self._thread.join()
            if not host.cancelled():
                host.result()

    async def aclose(self) -> None:
        if self.is_here:
            self.close()
            await asyncio.shield(self._host)
        else:
            await anyio.to_thread.run_sync(self.close)


class HasPortal(Protocol):
    portal: Portal


P = TypeVar("P", bound=HasPortal)


class PerProcess(Generic[P]):
    """Holds one object for each process, since a portal and its connections do not survive a fork.

    The object's portal is closed when this holder is dropped, or else when the process ends.
    """

    def __init__(self) -> None:
        self._made: dict[int, P] = {}
        self._locks: dict[int, threading.Lock] = {}

    @property
    def current(self) -> P | None:
        return self._made.get(os.getpid())

    def get(self, make: Callable[[], P]) -> P:
        """This process's object, which is made if there is none yet."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._made:
                self._made[pid] = make()
                weakref.finalize(self, self._made[pid].portal.close)
            return self._made[pid]
