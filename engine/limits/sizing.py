"""How large a call will be: token estimates that follow reported usage, and the output cap."""

import math
import re
import time
from collections.abc import Hashable
from operator import attrgetter

import msgspec

from ...common.thinking import without_thinking
from ...providers import Service
from ...providers.base import BYTES_A_TOKEN
from ...providers.images import image_tokens
from ...records import Call, Image, Reply
from .caps import StartingCap
from .token_bucket import Amounts

TOKENS_A_BYTE = 0.25
FRAMING = 16  # The most tokens that a chat template puts around a message.
FIRST_THINKING_CAP = 2048
LARGEST_THINKING_CAP = 32768
LARGEST_TEXT_CAP = 4096
AVERAGED = 20  # About so many recent replies make an average.
FADING = 0.999  # What each reply leaves of the record for the densest prompt.
REFUSAL_LIFETIME = 600.0  # Seconds after which a cap that the model refused is tried again.

_parts_of = attrgetter("parts")


def _has_parts(call: Call) -> bool:
    return any(map(_parts_of, call.messages))


def size_of(call: Call) -> int:
    """The prompt's length in bytes, which no tokenizer turns into more tokens.

    An image counts as the most tokens that it can come to.
    """
    size = len(msgspec.json.encode(call.params.schema)) if call.params.schema else 0
    for message in call.messages:
        text = message.content
        size += FRAMING + (len(text) if text.isascii() else len(text.encode()))
    if not _has_parts(call):
        return size
    parts = (part for message in call.messages for part in message.parts)
    tool_use = sum(len(msgspec.json.encode(one)) for one in parts if not isinstance(one, Image))
    return size + tool_use + image_tokens(call).most


def tokens_in(call: Call, size: int, tokens_a_byte: float = TOKENS_A_BYTE) -> float:
    """The likely tokens of a call whose `size_of` is `size`."""
    if not _has_parts(call):
        return size * tokens_a_byte
    images = image_tokens(call)
    return (size - images.most) * tokens_a_byte + images.likely


class _Kind:
    """What replies have shown of the calls that have the same first cap."""

    __slots__ = ("mean", "replies", "start", "variance")

    def __init__(self, first_cap: int) -> None:
        self.start = StartingCap(first_cap)
        self.replies = 0
        self.mean, self.variance = first_cap / 4, 0.0  # Of the tokens written.


class _Kinds(dict[int, _Kind]):
    def __missing__(self, first_cap: int) -> _Kind:
        return self.setdefault(first_cap, _Kind(first_cap))


class Sizing:
    """What the replies of one model have shown. Calls with the same first cap are of one kind."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.largest_cap = LARGEST_THINKING_CAP
        self._refused_at: float | None = None
        self._tokens_a_byte = TOKENS_A_BYTE
        self._densest = 0.0  # The most tokens a byte in a recent prompt.
        self._kinds = _Kinds()

    def cap(self, call: Call, at_least: int, at_most: int = 0) -> int:
        if "cap" in call.pinned:
            return call.cap
        return min(self.largest_cap, max(at_least, at_most or self._kinds[call.cap].start.cap))

    def cap_refused(self, cap: int) -> None:
        self.largest_cap = min(self.largest_cap, cap // 2)
        self._refused_at = time.monotonic()

    def larger_cap(self, call: Call, reply: Reply) -> int:
        """The cap to ask again with, or 0 if this reply is as good as it gets."""
        if reply.finish != "length":
            return 0
        if "cap" in call.pinned:
            cap = call.cap
        elif _says_enough(call, reply.text):
            return 0
        else:
            cap = self._next_cap(call, reply.cap, _has_thinking(reply))
        return cap if cap > reply.cap else 0

    def _next_cap(self, call: Call, cap: int, thinks: bool) -> int:
        if thinks:
            return min(self.largest_cap, max(call.cap, FIRST_THINKING_CAP, cap * 4))
        # Text that runs on past this is a model in a loop.
        return min(self.largest_cap, max(call.cap, min(LARGEST_TEXT_CAP, cap * 8)))

    def is_runaway(self, call: Call, cap: int) -> bool:
        """Whether a call has come to need a cap far above that of the others."""
        return cap > FIRST_THINKING_CAP and cap > 4 * self._kinds[call.cap].start.cap

    def expected(self, call: Call, size: int, cap: int) -> Amounts:
        """What the call is likely to take from each quota."""
        written = min(cap, self._kinds[call.cap].mean)
        return self._amounts(tokens_in(call, size, self._tokens_a_byte), written, cap)

    def high_estimate(
        self, call: Call, size: int, cap: int, lateness: float
    ) -> tuple[float, float]:
        """The tokens in and out of a call whose reply was lost, if it was on the large side.

        It had been out for `lateness` times as long as a reply takes. Where replies differ in
        length, that may be because it was a long one. Few replies make for a wider margin.
        """
        kind = self._kinds[call.cap]
        if not kind.replies:
            return size, cap
        margin = 1 + 1 / kind.replies
        read = margin * tokens_in(call, size, max(self._densest, self._tokens_a_byte))
        written = margin * (kind.mean + max(1, lateness) * math.sqrt(kind.variance))
        was_cut_off = cap > kind.start.cap
        return min(size, read), (cap if was_cut_off else min(cap, written))

    def used(self, reply: Reply) -> Amounts:
        free = 0 if self.service.counts_cache_reads else reply.cache_read_tokens
        return self._amounts(reply.input_tokens - free, reply.output_tokens, reply.cap)

    def _amounts(self, read: float, written: float, cap: int) -> Amounts:
        if self.service.reserves_cap:
            written = cap
        return 1, (read + written if self.service.counts_output else read), read, written

    def learn(self, call: Call, size: int, reply: Reply, row: Hashable) -> None:
        """Take in a fresh reply, and fill in its usage if the provider gave none.

        `row` is the same for all calls of one case.
        """
        if not reply.input_tokens:
            reply.estimated = True
            reply.input_tokens = round(tokens_in(call, size, self._tokens_a_byte))
            written = len((reply.text + reply.thinking).encode())
            reply.output_tokens = reply.output_tokens or round(written * TOKENS_A_BYTE) + 1
        kind = self._kinds[call.cap]
        if reply.cap > call.cap or reply.finish == "length":
            self._learn_cap(kind.start, call, reply, row)
        else:
            kind.start.fitted(row)
        kind.replies += 1
        weight = 1 / kind.replies if kind.replies < AVERAGED else 1 / AVERAGED
        if not _has_parts(call):  # An image's tokens say nothing of the tokenizer.
            density = reply.input_tokens / size
            self._tokens_a_byte += (density - self._tokens_a_byte) * weight
            self._densest = density if density > self._densest else self._densest * FADING
        # A reply that was cut off or ran on counts as the longest that the next calls may give.
        is_whole = reply.finish != "length" and reply.output_tokens < kind.start.cap
        gap = (reply.output_tokens if is_whole else kind.start.cap) - kind.mean
        kind.mean += gap * weight
        kind.variance = (1 - weight) * (kind.variance + weight * gap * gap)
        if self._refused_at and time.monotonic() > self._refused_at + REFUSAL_LIFETIME:
            self.largest_cap, self._refused_at = LARGEST_THINKING_CAP, None

    def _learn_cap(self, start: StartingCap, call: Call, reply: Reply, row: Hashable) -> None:
        name = hash((row, call.messages, call.sample))
        # More tokens than the text has bytes are thinking that the provider does not show.
        thinks = _has_thinking(reply) or reply.output_tokens > len(reply.text.encode()) + FRAMING
        if "cap" in call.pinned:
            start.fitted(row)
        elif reply.finish == "length" and not _says_enough(call, reply.text):
            start.cut_off(row, name, self.larger_cap(call, reply))
        elif not thinks and _says_enough(call, reply.text[: call.cap * BYTES_A_TOKEN]):
            start.finished(row, name, call.cap)  # What follows its verdict is not needed.
        else:
            needed, written = call.cap, min(reply.output_tokens, reply.cap)
            while needed < written and (cap := self._next_cap(call, needed, thinks)) > needed:
                needed = cap
            start.finished(row, name, needed)


def _says_enough(call: Call, text: str) -> bool:
    return bool(call.enough and re.search(call.enough, without_thinking(text)))


def _has_thinking(reply: Reply) -> bool:
    return bool(reply.thinking or reply.thinking_tokens or not reply.text.strip())
