"""How large a call will be: token estimates that follow reported usage, and the output cap."""

import re
from collections import Counter
from operator import attrgetter

import msgspec

from ...common.thinking import without_thinking
from ...providers import Service
from ...providers.images import image_tokens
from ...records import Call, Reply
from .token_bucket import Amounts

TOKENS_A_BYTE = 0.25
FRAMING = 16  # The most tokens that a chat template puts around a message.
FIRST_THINKING_CAP = 2048
LARGEST_THINKING_CAP = 32768
LARGEST_TEXT_CAP = 4096

_parts_of = attrgetter("parts")


def _has_images(call: Call) -> bool:
    return any(map(_parts_of, call.messages))


def size_of(call: Call) -> int:
    """The prompt's length in bytes, which no tokenizer turns into more tokens.

    An image counts as the most tokens that it can come to.
    """
    size = len(msgspec.json.encode(call.params.schema)) if call.params.schema else 0
    for message in call.messages:
        text = message.content
        size += FRAMING + (len(text) if text.isascii() else len(text.encode()))
    return size + image_tokens(call).most if _has_images(call) else size


def tokens_in(call: Call, size: int, tokens_a_byte: float = TOKENS_A_BYTE) -> float:
    """The likely tokens of a call whose `size_of` is `size`."""
    if not _has_images(call):
        return size * tokens_a_byte
    images = image_tokens(call)
    return (size - images.most) * tokens_a_byte + images.likely


class Sizing:
    """What the replies of one model have shown. Calls with the same first cap are of one kind."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.largest_cap = LARGEST_THINKING_CAP
        self._tokens_a_byte = TOKENS_A_BYTE
        self._outputs: dict[int, float] = {}
        self._floors: dict[int, int] = {}
        self._replies: Counter[int] = Counter()
        self._cut: Counter[int] = Counter()

    def cap(self, call: Call, at_least: int, at_most: int = 0) -> int:
        if "cap" in call.pinned:
            return call.cap
        return min(self.largest_cap, max(at_least, at_most or self._floors.get(call.cap, call.cap)))

    def cap_refused(self, cap: int) -> None:
        self.largest_cap = min(self.largest_cap, cap // 2)

    def larger_cap(self, call: Call, reply: Reply) -> int:
        """The cap to ask again with, or 0 if this reply is as good as it gets."""
        if reply.finish != "length":
            return 0
        if "cap" in call.pinned:
            cap = call.cap
        elif call.enough and re.search(call.enough, without_thinking(reply.text)):
            return 0
        elif reply.thinking or reply.thinking_tokens or not reply.text.strip():
            cap = min(self.largest_cap, max(call.cap, FIRST_THINKING_CAP, reply.cap * 4))
        else:
            # Text that runs on past this is a model in a loop.
            cap = min(self.largest_cap, max(call.cap, min(LARGEST_TEXT_CAP, reply.cap * 8)))
        return cap if cap > reply.cap else 0

    def expected(self, call: Call, size: int, cap: int) -> Amounts:
        """What the call is likely to take from each quota."""
        written = min(cap, self._outputs.get(call.cap, cap / 4))
        return self._amounts(tokens_in(call, size, self._tokens_a_byte), written, cap)

    def used(self, reply: Reply) -> Amounts:
        free = 0 if self.service.counts_cache_reads else reply.cache_read_tokens
        return self._amounts(reply.input_tokens - free, reply.output_tokens, reply.cap)

    def _amounts(self, read: float, written: float, cap: int) -> Amounts:
        if self.service.reserves_cap:
            written = cap
        return 1, (read + written if self.service.counts_output else read), read, written

    def learn(self, call: Call, size: int, reply: Reply) -> None:
        """Take in a fresh reply, and fill in its usage if the provider gave none."""
        if not reply.input_tokens:
            reply.estimated = True
            reply.input_tokens = round(tokens_in(call, size, self._tokens_a_byte))
            written = len((reply.text + reply.thinking).encode())
            reply.output_tokens = reply.output_tokens or round(written * TOKENS_A_BYTE) + 1
        kind = call.cap
        self._replies[kind] += 1
        weight = max(1 / self._replies[kind], 0.05)
        if not _has_images(call):  # An image's tokens say nothing of the tokenizer.
            self._tokens_a_byte += (reply.input_tokens / size - self._tokens_a_byte) * weight
        usual = self._outputs.get(kind, 0.0)
        self._outputs[kind] = usual + (reply.output_tokens - usual) * weight
        if reply.finish == "length" and reply.cap >= self._floors.get(kind, 0):
            self._cut[kind] += 1
            # One long reply must not make every later call reserve more quota.
            if self._cut[kind] * 50 > self._replies[kind] and (cap := self.larger_cap(call, reply)):
                self._floors[kind], self._cut[kind] = cap, 0
