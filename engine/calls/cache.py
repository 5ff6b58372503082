"""The cache step: answers a call from the stored replies, and stores each new one."""

from typing import Protocol

from msgspec.structs import replace

from ...records import Call, CaseFailed, Reply
from ..cache.rows import ReplyRow
from ..cache.store import Cache, row_of
from ..routes import Route
from .adapting import dropped
from .endpoint import Attempt
from .step import Handler, LookAgain, Request


class Readable(Protocol):
    def get_in_run(self, key: bytes) -> Reply | None: ...


def look_up(cache: Readable, route: Route, call: Call, key: bytes) -> tuple[Reply | None, int]:
    """The stored reply, and the output cap to ask with: 0 if the stored reply will do."""
    reply = cache.get_in_run(key)
    if reply is None:
        return None, call.cap
    if reply.adjusted and any(dropped(name) in reply.adjusted for name in call.pinned):
        return None, call.cap
    return reply, route.sizing.larger_cap(call, reply)


def fall_back(cut_off: Reply | None, failure: CaseFailed) -> Reply:
    """A cut-off reply stands if no longer one can be had. Any other failure is raised."""
    if cut_off and failure.kind in ("context_length", "too_large", "truncated", "offline"):
        return cut_off
    raise failure


def row_to_store(request: Request, reply: Reply) -> ReplyRow | None:
    if not request.call.stored:
        return None
    # Blank metrics or a blank reference fail the case, so a rerun must ask again.
    if request.call.shared and reply.finish == "stop" and not reply.text.strip():
        return None
    # A price that the user stated holds for this run alone, so it is not stored.
    stored = replace(reply, cost=None) if request.route.price.stated else reply
    return row_of(request.key, request.call.model, stored)


async def fail_offline(request: Request) -> Reply:
    raise CaseFailed("offline", "The reply is not in the cache. Run without --offline.")


class CacheStep:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.hits = 0

    async def read(self, inner: Handler[Request], request: Request) -> Reply:
        """Only a miss goes on, and again with a larger cap for as long as its reply is cut off."""
        route, call = request.route, request.call
        while True:
            reply, cap = look_up(self._cache, route, call, request.key)
            if reply and not cap:
                self.hits += 1
                return reply
            try:
                while True:
                    if cap != request.min_cap:
                        request = replace(request, min_cap=cap)
                    reply = await inner(request)
                    if not (cap := route.sizing.larger_cap(call, reply)):
                        return reply
            except CaseFailed as failure:
                return fall_back(reply, failure)
            except LookAgain:
                continue

    async def write(self, inner: Handler[Attempt], attempt: Attempt) -> Reply:
        """Return the reply only once it is committed."""
        reply = await inner(attempt)
        if row := row_to_store(attempt.request, reply):
            await self._cache.put_rows([row])
        return reply
