"""What the wire protocols share. A wire builds requests and reads replies, and sends nothing."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from ..records import (
    Call,
    CaseFailed,
    Failure,
    Image,
    Message,
    ParameterRefused,
    Params,
    Quota,
    Reply,
    TryAgain,
    loads,
)
from .base import PromptCache
from .hosts import Host
from .http.response import Header
from .urls import Address

Body = dict[str, Any]
Finish = Literal["stop", "length", "refusal", "filtered"]


class Change(enum.StrEnum):
    """The ways in which a wire can change its requests for a server that refuses them."""

    CAP_RENAMED = "output cap renamed"
    SYSTEM_FOLDED = "system prompt sent as user text"
    MARKS_DROPPED = "prompt-cache marks dropped"
    THINKING_RENAMED = "thinking turned off with between_tools"
    STORE_DROPPED = "store=false dropped"


class Shape(msgspec.Struct, gc=False):
    """An object in a reply. Only the fields that we read are declared, and all are optional."""


class Envelope(Shape):
    """The outermost object of a reply."""

    model: Any = None
    error: Any = None


class Wire(ABC):
    """One model's protocol. `tier` is the service tier to ask for, by our name for it.

    `changes` holds what we have learned to send differently, because the server refused it.
    A mark is a breakpoint: it asks the provider's prompt cache to keep the prompt up to there.
    """

    headers: dict[str, str] = {}
    shape: type[Envelope]  # Of its replies.
    cap_field: str
    mark: Body = {}  # The fields that mark a part of a message.
    sends_store = False  # Whether it asks not to be stored, in a field that a server may lack.
    cuts_prompts = False  # Whether the server may silently truncate a long prompt.
    prompt_cache: PromptCache | None = None  # Set if a reply shows that the host's is wrong.

    def __init__(self, host: Host, model: str, tier: str | None = None) -> None:
        self.host, self.model, self.tier = host, model, tier
        self.changes: frozenset[Change] = frozenset()
        asked = host.tiers.get(tier or "", "")
        self._unnamed_tier = asked if asked in ("priority", "fast") else ""
        cache = host.service.prompt_cache
        # The bytes from which a prefix is worth a mark. It is 0 if the provider takes no marks.
        self._marked_from = cache.shortest_bytes if cache and cache.marked else 0

    def url(self, address: Address, path: str) -> str:
        return address.at(path)

    def body(self, call: Call) -> Body:
        """The request. Raises `ParameterRefused` for a parameter that cannot be sent."""
        for name in self.host.lacks:
            if getattr(call.params, name):
                feature = "structured output" if name == "schema" else name
                raise ParameterRefused(name, f"{self.host.name}/{self.model} has no {feature}.")
        body = self._body(call)
        return merge(body, call.params.extra) if call.params.extra else body

    @abstractmethod
    def _body(self, call: Call) -> Body: ...

    @abstractmethod
    def image_part(self, image: Image) -> Body: ...

    def text_part(self, text: str) -> Body:
        return {"type": "text", "text": text}

    def add_sampling(self, body: Body, params: Params) -> None:
        """As OpenAI and Anthropic spell these parameters."""
        if params.temperature is not None:
            body["temperature"] = params.temperature
        if params.top_p is not None:
            body["top_p"] = params.top_p

    def reply(self, content: bytes) -> Reply | None:
        """Read the body of a 200. None means that it holds an error instead of a reply."""
        try:
            envelope = msgspec.json.decode(content, type=self.shape, strict=False)
        except (ValueError, RecursionError):
            envelope = _decode_leniently(content, self.shape)
        if self.holds_error(envelope):
            return None
        reply = self._reply(envelope)
        if envelope.model and isinstance(envelope.model, str):
            reply.served_by = envelope.model
        return reply

    def holds_error(self, envelope: Any, /) -> bool:
        return bool(envelope.error)

    @abstractmethod
    def _reply(self, envelope: Any, /) -> Reply: ...

    def quota(self, header: Header) -> Quota | None:
        """The rate limits that a response's headers state."""
        return None

    def other_protocol(self, status: int, complaint: str) -> str | None:
        """The protocol to use from now on, if the error says that this is the wrong one."""
        return None

    def own_failure(self, status: int, complaint: str, message: str) -> Failure | None:
        """The failure, if the error is one that only this protocol has. `message` reports it."""
        return None

    def billed_tier(self, tier: str | None) -> str:
        """The tier to price a reply at. If it names none, no discount is assumed."""
        if tier is None:
            return self._unnamed_tier
        name = tier.lower().removeprefix("on_demand_")
        return name if name in ("flex", "priority", "fast") else ""

    def marks(self, call: Call) -> list[tuple[int, int]]:
        """Where to mark the prompt. Unless the engine has chosen, it is at the first break."""
        if not self._marked_from:
            return []
        if call.marks is not None:
            return list(call.marks)
        index, offset = call.breaks[0] if call.breaks else (0, 0)
        if offset and self._worth_a_mark(call.messages[: index + 1]):
            return [(index, offset)]
        return []

    def _worth_a_mark(self, messages: Sequence[Message]) -> bool:
        """Whether these messages may be long enough to be cached. Any image is."""
        size = 0
        for message in messages:
            text = message.content
            size += len(text) if text.isascii() else len(text.encode())
            size += len(message.parts) * self._marked_from
        return size >= self._marked_from > 0

    def can_change(self, change: Change, call: Call) -> bool:
        """Whether the change makes any difference to this call's request."""
        if change == Change.SYSTEM_FOLDED:
            return any(message.role == "system" for message in call.messages)
        return change == Change.MARKS_DROPPED and bool(self.marks(call))

    def adjustments(self, call: Call) -> tuple[str, ...]:
        """How the request differs from the call."""
        if not self.changes:
            return ()
        return tuple(str(one) for one in sorted(self.changes) if self.can_change(one, call))

    def turns(self, call: Call) -> list[Body]:
        """Each message's role and content, which is text or, with an image or a mark, parts."""
        marked = self._marked_from and Change.MARKS_DROPPED not in self.changes
        marks = self.marks(call) if marked else ()
        turns: list[Body] = []
        for index, message in enumerate(call.messages):
            cuts = [offset for place, offset in marks if place == index] if marks else ()
            content = self._parts(message, cuts) if cuts or message.parts else message.content
            turns.append({"role": message.role, "content": content})
        return self.with_system_prompt(turns)

    def with_system_prompt(self, turns: list[Body]) -> list[Body]:
        """The turns, with the system prompt where the server takes it."""
        if self.changes and Change.SYSTEM_FOLDED in self.changes:
            return self._fold_system(turns)
        return turns

    def parts_of(self, turn: Body) -> list[Body]:
        content: str | list[Body] = turn["content"]
        return [self.text_part(content)] if isinstance(content, str) else content

    def _parts(self, message: Message, cuts: Sequence[int]) -> list[Body] | str:
        """The message's images and then its text, which is cut and marked at each of `cuts`."""
        parts = []
        for part in message.parts:
            if not isinstance(part, Image):
                raise CaseFailed("strategy", "A call holds text and images, and no tool calls.")
            parts.append(self.image_part(part))
        text, start = message.content, 0
        for cut in sorted(cuts):
            # Anthropic refuses a part that is only white space.
            end = cut if text[cut:].strip() else len(text)
            if text[start:end].strip():
                parts.append(self.text_part(text[start:end]))
                start = end
            if parts:
                parts[-1] |= self.mark
        if text[start:].strip():
            parts.append(self.text_part(text[start:]))
        return parts or text

    def _fold_system(self, turns: list[Body]) -> list[Body]:
        """The turns with the system prompt at the start of the user's first."""
        opening = [turn for turn in turns if turn["role"] == "system"]
        rest = [turn for turn in turns if turn["role"] != "system"]
        if not opening:
            return rest
        if rest and rest[0]["role"] == "user":
            opening.append(rest.pop(0))
        if all(isinstance(turn["content"], str) for turn in opening):
            text = "\n\n".join(turn["content"] for turn in opening)
            return [{"role": "user", "content": text}, *rest]
        parts = [part for turn in opening for part in self.parts_of(turn)]
        return [{"role": "user", "content": parts}, *rest]


def merge(base: Body, extra: Body) -> Body:
    """`extra` laid over `base`, object by object. A null takes a field out."""
    merged = dict(base)
    for name, value in extra.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(merged.get(name), dict):
            merged[name] = merge(merged[name], value)
        else:
            merged[name] = value
    return merged


def _decode_leniently(content: bytes, shape: type[Envelope]) -> Envelope:
    """On this slower path, half an emoji becomes U+FFFD and NaN becomes null."""
    try:
        repaired = msgspec.json.encode(loads(content.decode(errors="replace")))
        return msgspec.json.decode(repaired, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise TryAgain("server", f"The reply is not in the protocol's shape: {error}.") from None
    except (ValueError, RecursionError):
        if content.lstrip().startswith(b"<"):
            raise TryAgain("server", "The reply is a web page, not JSON. Check the URL.") from None
        problem = "cut short, or not JSON" if content.strip() else "blank"
        raise TryAgain("connection", f"The reply is {problem}.") from None


def token_count(tokens: int | None) -> int:
    """An impossible count, such as -1, becomes 0, so that the engine estimates it instead."""
    return tokens if tokens and 0 < tokens < 2**32 else 0


def interrupted(reason: str = "it holds no text, and no reason for that") -> TryAgain:
    """An answer that broke off may have been billed, like one lost with its connection."""
    return TryAgain("connection", f"The answer broke off ({reason}).")
