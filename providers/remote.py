"""A model behind HTTP: a wire protocol, credentials and a transport put together."""

import asyncio
import functools

import msgspec

from ..common.thinking import separate_thinking
from ..records import Call, Failure, Reply, RunStopped
from .anthropic import Anthropic
from .base import PromptCache
from .errors.classify import (
    cap_spent_on_thinking,
    change_for,
    check_not_truncated,
    classify,
    needs_new_key,
)
from .errors.fault import Fault, read_fault, without_echo
from .gemini import Gemini
from .http.response import Header
from .http.transport import Post, Transport
from .keys import Credentials
from .ollama import Ollama
from .openai import OpenAI
from .pooling import Classify, Pooling
from .responses import Responses
from .urls import Address
from .wire import Wire

WIRES: dict[str, type[Wire]] = {
    "openai": OpenAI,
    "responses": Responses,
    "ollama": Ollama,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "classify": Classify,
    "pooling": Pooling,
}
LONGEST_MESSAGE = 500
NO_HEADERS: Header = dict[str, str]().get


class Remote:
    """`wire.body(call)` builds a request and `read` decodes its response, with no I/O in either.

    The provider's other endpoints stand at `address.at(path)` and take `headers`. Pass their
    errors through `failure` or `named`, which take out any credentials.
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
        """A key goes in the clear only to the address that it was named for."""
        credentials = self.credentials
        allowed = credentials.headers if self._is_private else credentials.named_headers
        return self.wire.headers | allowed

    @functools.cached_property
    def _is_private(self) -> bool:
        return self.transport.is_private(self.address.base)

    @property
    def prompt_cache(self) -> PromptCache | None:
        """What the server's replies have shown of its prompt cache, if anything."""
        return self.wire.prompt_cache

    async def complete(self, call: Call) -> Reply:
        """One attempt. It is resent only in a form that the server asks for, or with a new key."""
        renewed = False
        while True:
            wire, post = self.wire, self._post or self._open()
            changes, adjustments = wire.changes, wire.adjustments(call)
            body = msgspec.json.encode(wire.body(call))
            try:
                status, header, content = await post(body)
            except Failure as failure:
                raise self.named(failure) from None
            if status != 200:
                # Other calls in flight may have met the same refusal and adapted to it already.
                if self.wire is not wire or self.adapt(status, content, call) - changes:
                    continue
                expired = needs_new_key(read_fault(status, content))
                if expired and not renewed and await self._renew(post):
                    renewed = True
                    continue
            try:
                reply = self.read(status, content, call, header)
            except Failure as failure:
                if status == 200 and self._changed_protocol(wire, content):
                    continue
                failure.status = status
                raise
            reply.adjusted = adjustments
            return reply

    def read(
        self, status: int, content: bytes, call: Call | None = None, header: Header = NO_HEADERS
    ) -> Reply:
        """The reply in a response. Raises the failure that it amounts to, if it holds none."""
        try:
            if status == 200 and (reply := self.wire.reply(content)):
                if call and self.wire.cuts_prompts:
                    check_not_truncated(call, reply)
                reply.quota = self.wire.quota(header)
                return separate_thinking(reply, call)
        except Failure as failure:
            raise self.named(failure) from None
        fault = read_fault(status, content)
        if call and cap_spent_on_thinking(fault):
            return Reply("", "length", output_tokens=call.cap, thinking_tokens=call.cap)
        raise self.failure(fault, call, header)

    def failure(
        self, fault: Fault, call: Call | None = None, header: Header = NO_HEADERS
    ) -> Failure:
        """What an error means, with a message of one line that holds no credentials."""
        redact = self.credentials.redact
        # Redacted before it is cut, or the cut could leave half a key.
        words = " ".join(redact(fault.message).split())
        shown = "".join(filter(str.isprintable, words[:LONGEST_MESSAGE])).rstrip(".")
        message = f"{redact(self._name)} answered {fault.status}{': ' if shown else ''}{shown}."
        fault = without_echo(fault, call)
        key_fix = self.credentials.fix(private=self._is_private)
        failure = classify(fault, message, header, self.wire, call, key_fix)
        failure.is_page = fault.is_page
        return failure

    def named(self, failure: Failure) -> Failure:
        """The same failure, with the model's name in its message and no credentials."""
        named = type(failure)(failure.kind, self.credentials.redact(f"{self._name}: {failure}"))
        named.status = failure.status
        return named

    def adapt(self, status: int, content: bytes, call: Call) -> frozenset[str]:
        """Make the change that an error asks of our requests, from now on, and return it."""
        fault = without_echo(read_fault(status, content), call)
        if protocol := self.wire.other_protocol(status, fault.message.lower()):
            self.switch_protocol(protocol)
            return frozenset([protocol])
        change = change_for(fault, self.wire)
        if change is None or not self.wire.can_change(change, call):
            return frozenset()
        self.wire.changes |= {change}
        return frozenset([change])

    def _changed_protocol(self, used: Wire, content: bytes) -> bool:
        """Some versions of vLLM say inside a 200 that a model does not have the route."""
        fault = read_fault(200, content)
        protocol = used.other_protocol(fault.status, fault.text)
        if protocol and self.wire is used:
            self.switch_protocol(protocol)
        return bool(protocol)

    def switch_protocol(self, protocol: str) -> None:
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
        """Whether there is a newer key than the refused one. Calls in flight share one renewal."""
        async with self._renewing:
            if self._post is refused and await asyncio.to_thread(self.credentials.renew):
                self._open()
        return self._post is not refused
