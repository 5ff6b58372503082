"""The coordinator's end of the workers: which one holds each call, and what a death means."""

import asyncio
import itertools
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError

from ...records import Call, JudgelineError, Notice, Reply, RunStopped, TryAgain
from .connection import joined
from .worker import LINGER, PackedCall, Worker, pack, reply_in

LONGEST_WAIT = 120.0  # Seconds with no worker at all before the run stops.
CLOSING_SECONDS = 2.0
ACTOR = {"num_cpus": 1, "scheduling_strategy": "SPREAD", "enable_task_events": False}

_numbers = itertools.count()


class _Link:
    """One worker, and the calls that it holds."""

    def __init__(self, actor: Any, recipes: list[bytes]) -> None:
        self._actor, self._recipes = actor, recipes
        self.held: dict[int, asyncio.Future[tuple[bool, bytes]]] = {}
        self._unsent: list[PackedCall] = []
        self._cancelled: list[int] = []
        self._changed = asyncio.Event()

    async def complete(self, recipe: int, call: Call) -> Reply:
        number = next(_numbers)
        self._unsent.append((number, recipe, pack(call)))
        self.held[number] = ended = asyncio.get_running_loop().create_future()
        self._changed.set()
        try:
            return reply_in(*await ended)
        except asyncio.CancelledError:  # The worker hangs up too, which frees the server's slot.
            self._cancelled.append(number)
            self._changed.set()
            raise
        finally:
            del self.held[number]

    async def serve(self) -> None:
        """Carry calls and replies until the worker is lost."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._send())
                group.create_task(self._collect())
        except* RayError:
            pass
        finally:
            for ended in self.held.values():
                if not ended.done():
                    ended.set_exception(TryAgain("connection", "The call's Ray worker was lost."))

    async def _send(self) -> None:
        known = 0
        while True:
            await self._changed.wait()
            await asyncio.sleep(LINGER)
            self._changed.clear()
            calls, self._unsent = self._unsent, []
            cancelled, self._cancelled = self._cancelled, []
            recipes, known = self._recipes[known:], len(self._recipes)
            # One at a time, since an async actor may take messages in any order.
            await self._actor.send.remote(recipes, pack(calls), cancelled)

    async def _collect(self) -> None:
        while True:
            for number, answered, packed in await self._actor.collect.remote():
                if (ended := self.held.get(number)) and not ended.done():
                    ended.set_result((answered, packed))


class Fleet:
    """Workers that take any call. `recipes` are pickled functions that build their providers.

    Recipes hold keys, so they travel as arguments of a method. Ray records an actor's own
    arguments and its runtime environment, but not those.
    """

    def __init__(self, address: str, size: int, say: Notice) -> None:
        self.recipes: list[bytes] = []
        self._address, self._size, self._say = address, size, say
        self._workers = ray.remote(Worker).options(**ACTOR)
        self._links: list[_Link] = []
        self._changed = asyncio.Event()
        self._running: asyncio.Task[None] | None = None
        self._fault: BaseException | None = None

    async def ready(self) -> None:
        """Wait until a worker is up. The first to ask starts Ray."""
        self._running = self._running or asyncio.create_task(self._run())
        while not self._links:
            if self._fault:
                raise self._fault.with_traceback(None)
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), LONGEST_WAIT)
            except TimeoutError:
                message = f"Ray has had no worker for {LONGEST_WAIT:.0f} s. Each needs a free CPU."
                self._fault = RunStopped("ray", message)

    async def complete(self, recipe: int, call: Call) -> Reply:
        if not self._links:
            await self.ready()
        return await min(self._links, key=lambda link: len(link.held)).complete(recipe, call)

    async def aclose(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        try:
            async with joined(self._address, self._size), asyncio.TaskGroup() as group:
                if (cpus := int(ray.cluster_resources().get("CPU", 0))) < self._size:
                    self._say(f"Ray has {cpus} CPU(s), so some of {self._size} workers must wait.")
                for number in range(1, self._size + 1):
                    group.create_task(self._keep(number))
        except* Exception as errors:
            fault = errors.exceptions[0]
            if not isinstance(fault, JudgelineError):  # It would pass for a fault of each case.
                fault = RunStopped("ray", f"Cannot use Ray: {type(fault).__name__}: {fault}")
            self._fault = fault
            self._changed.set()

    async def _keep(self, number: int) -> None:
        """Keep a worker up. When one is lost another takes its place, on any node with room."""
        while True:
            actor: Any = self._workers.remote()
            try:
                if await _has_started(actor):
                    await self._use(actor)
                    self._say(f"Ray worker {number} was lost. Its calls in flight are sent again.")
            finally:
                closing = asyncio.gather(actor.close.remote(), return_exceptions=True)
                await asyncio.wait([closing], timeout=CLOSING_SECONDS)
                ray.kill(actor)

    async def _use(self, actor: Any) -> None:
        self._links.append(link := _Link(actor, self.recipes))
        self._changed.set()
        try:
            await link.serve()
        finally:
            self._links.remove(link)


async def _has_started(actor: Any) -> bool:
    """False if the worker was lost on the way. Raises if no other would start either."""
    try:
        theirs = await actor.version.remote()
    except RayError as error:
        if isinstance(error, RayActorError) and not error.actor_init_failed:
            return False
        reason = str(error).strip().splitlines()[-1].rstrip(".")
        message = f"Ray cannot start a worker: {reason}. Is judgeline on every node?"
        raise RunStopped("ray", message) from None
    if theirs != (ours := version("judgeline")):
        raise RunStopped("ray", f"A node has judgeline {theirs}. Install {ours} on all.")
    return True
