"""The Ray actor: it makes single attempts at calls, and keeps nothing that cannot be lost."""

import asyncio
import pickle
from importlib.metadata import version

import msgspec

from ...providers import Provider, Transport
from ...records import Call, CaseFailed, JudgelineError, Reply

PackedCall = tuple[int, int, bytes]
"""A call's number, the number of its provider's recipe, and the packed call.

Each is packed alone, so that one which cannot travel fails no other.
"""

Finished = tuple[int, bool, bytes]
"""A call's number, whether it was answered, and the packed reply or the pickled error."""

LINGER = 0.002  # A Ray message costs as much as several calls, so each waits this long for more.

pack = msgspec.msgpack.Encoder().encode
_packed_calls = msgspec.msgpack.Decoder(list[PackedCall]).decode
_call = msgspec.msgpack.Decoder(Call).decode
_reply = msgspec.msgpack.Decoder(Reply).decode


def reply_in(answered: bool, packed: bytes) -> Reply:
    if not answered:
        raise pickle.loads(packed)
    return _reply(packed)


class Worker:
    """Calls come in by `send` and leave by `collect`, so a slow one holds back no other."""

    def __init__(self) -> None:
        self._transport = Transport()
        self._providers: list[asyncio.Task[Provider]] = []
        self._running: dict[int, asyncio.Task[None]] = {}
        self._finished: list[Finished] = []
        self._changed = asyncio.Event()

    async def version(self) -> str:
        return version("judgeline")

    async def send(self, new_recipes: list[bytes], calls: bytes, cancelled: list[int]) -> None:
        self._providers += (asyncio.create_task(self._build(recipe)) for recipe in new_recipes)
        for number, recipe, call in _packed_calls(calls):
            self._running[number] = asyncio.create_task(self._attempt(number, recipe, call))
        for number in cancelled:
            if task := self._running.pop(number, None):
                task.cancel()

    async def collect(self) -> list[Finished]:
        """The calls that have ended, once there is one."""
        if not self._finished:
            self._changed.clear()
            await self._changed.wait()
            await asyncio.sleep(LINGER)
        finished, self._finished = self._finished, []
        return finished

    async def close(self) -> None:
        for building in self._providers:
            if aclose := getattr(await building, "aclose", None):
                await aclose()

    async def _build(self, pickled: bytes) -> Provider:
        provider: Provider = pickle.loads(pickled)(self._transport)
        if prepare := getattr(provider, "prepare", None):
            await prepare()
        return provider

    async def _attempt(self, number: int, recipe: int, call: bytes) -> None:
        try:
            provider = await asyncio.shield(self._providers[recipe])
            finished = number, True, pack(await provider.complete(_call(call)))
        except Exception as error:
            # Errors return as values, since Ray would log one that was raised.
            if not isinstance(error, JudgelineError | TimeoutError):
                error = CaseFailed("exception", f"{type(error).__name__}: {error}")
            finished = number, False, pickle.dumps(error)
        finally:
            self._running.pop(number, None)
        self._finished.append(finished)
        self._changed.set()
