"""A model behind HTTP: a wire protocol, credentials and a transport put together."""

import asyncio

import msgspec

from ..common.thinking import separate_thinking
from ..records import Call, Failure, Reply, RunStopped
from .anthropic import Anthropic
from .base import PromptCache
from .errors.body import Fault, read_fault
from .errors.classify import change_for, check_whole, classify, own_words, ran_out
from .gemini import Gemini
from .http.response import Header
from .http.transport import Post, Transport
from .keys import Credentials
from .ollama import Ollama
from .openai import OpenAI
from .responses import Responses
from .urls import Address
from .wire import ErrorInside, Wire

WIRES: dict[str, type[Wire]] = {
    "openai": OpenAI,
    "responses": Responses,
    "ollama": Ollama,
    "anthropic": Anthropic,
    "gemini": Gemini,
}
LONGEST_MESSAGE = 500
NO_HEADERS: Header = dict[str, str]().get

_encode = msgspec.json.Encoder().encode


class Remote:
    """`wire.body(call)` builds a request and `read` decodes its response, with no I/O in either.

    The provider's other endpoints stand at `address.at(path)` and take `headers`. Pass anything
    that they say through `credentials.redact`.
    """

    def __init__(
        self,
        wire: Wire,
        address: Address,
        path: str,
        credentials: Credentials,
        transport: Transport,
    ) -> None:
        self.wire, self.address, self.path = wire, address, path
        self.credentials, self.transport = credentials, transport
        self._name = f"{wire.host.name}/{wire.model}"
        if address.base != wire.host.url:
            self._name += f" at {address.base}"
        self._post: Post | None = None
        self._renewing = asyncio.Lock()

    @property
    def headers(self) -> dict[str, str]:
        return self.wire.headers | self.credentials.headers

    @property
    def prompt_cache(self) -> PromptCache | None:
        """What the server's replies have shown of its prompt cache, if anything."""
        return self.wire.prompt_cache

    async def complete(self, call: Call) -> Reply:
        """One attempt. It resends only to mend our own way of asking, or an expired token."""
        renewed = False
        while True:
            wire = self.wire
            post, changes, notes = self._post or self._open(), wire.changes, wire.notes(call)
            body = _encode(wire.body(call))
            try:
                status, header, content = await post(body)
            except Failure as failure:
                raise self._named(failure) from None
            if status != 200:
                # Other calls in flight may have met the same refusal and mended it already.
                if self.wire is not wire or self.adapt(status, content, call) - changes:
                    continue
                if status == 401 and not renewed and await self._renew(post):
                    renewed = True
                    continue
            reply = self.read(status, content, call, header)
            reply.adjusted = notes
            return reply

    def read(
        self, status: int, content: bytes, call: Call | None = None, header: Header = NO_HEADERS
    ) -> Reply:
        """The reply in a response. Raises the failure that it amounts to, if it holds none."""
        if status == 200:
            try:
                reply = separate_thinking(self.wire.reply(content), call)
                if call and self.wire.cuts_prompts:
                    check_whole(call, reply)
            except ErrorInside:
                pass
            except Failure as failure:
                raise self._named(failure) from None
            else:
                reply.quota = self.wire.quota(header)
                return reply
        fault = read_fault(status, content)
        if call and ran_out(fault):
            return Reply("", "length", output_tokens=call.cap, thinking_tokens=call.cap)
        said, fault = self._said(fault), own_words(fault, call)
        raise classify(fault, said, header, self.wire, call, self.credentials.fix)

    def adapt(self, status: int, content: bytes, call: Call) -> frozenset[str]:
        """Make the change that an error asks of our requests, from now on, and return it."""
        fault = own_words(read_fault(status, content), call)
        if protocol := self.wire.successor(status, fault.message.lower()):
            self.speak(protocol)
            return frozenset([protocol])
        change = change_for(fault, self.wire)
        if change is None or not self.wire.can_change(change, call):
            return frozenset()
        self.wire.changes |= {change}
        return frozenset([change])

    def speak(self, protocol: str) -> None:
        old = self.wire
        self.wire, self._post = WIRES[protocol](old.host, old.model, old.tier), None

    def _open(self) -> Post:
        headers = {"content-type": "application/json"} | self.headers
        try:
            self._post = self.transport.to(self.wire.url(self.address, self.path), headers)
        except ValueError:
            raise RunStopped("url", f"{self._name}: That URL is not valid.") from None
        return self._post

    async def _renew(self, refused: Post) -> bool:
        async with self._renewing:
            if self._post is refused and await asyncio.to_thread(self.credentials.renew):
                self._open()
        return self._post is not refused

    def _said(self, fault: Fault) -> str:
        redact = self.credentials.redact
        # Redacted before it is cut, or the cut could leave half a key.
        words = " ".join(redact(fault.message).split())
        shown = "".join(filter(str.isprintable, words[:LONGEST_MESSAGE])).rstrip(".")
        return f"{redact(self._name)} answered {fault.status}{': ' if shown else ''}{shown}."

    def _named(self, failure: Failure) -> Failure:
        return type(failure)(failure.kind, self.credentials.redact(f"{self._name}: {failure}"))
