"""What else a judge might have said in the place of its answer, and how likely that was."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from ...records import Reply, Token
from .reader import Found, Unreadable

T = TypeVar("T")
LEAST_MASS = 0.01  # Answers that together are less likely than this say nothing of each other.


def alternatives(
    reply: Reply, text: str, answer: Found[T], read: Callable[[str], T], options: Sequence[T] = ()
) -> dict[T, float]:
    """The probability of each answer, or nothing if no single token holds the one given.

    Each other token is put in that token's place and the statement is read again, which works
    for every form and for a user's own pattern. Where the provider lists no other token, the rest
    of the probability goes to the other of two `options`, or else is left out.
    """
    if not (place := _token_of(reply, text, answer)):
        return {}
    token, before, after = place
    shares: dict[T, float] = defaultdict(float)
    all_answers = True
    for other, logprob in token.top.items():
        try:
            shares[read(before + other + after)] += math.exp(min(0.0, logprob))
        except Unreadable:
            all_answers = False
    total = sum(shares.values())
    if total < LEAST_MASS or not shares.get(answer.value):
        return {}
    if len(shares) == 1 and all_answers and total < 1:
        # Below a half, that guess would overturn what the judge said.
        rest = dict.fromkeys(options, 1 - total) if len(options) == 2 and total > 0.5 else {}
        return rest | shares
    if len(shares) == 1 and total < 0.5:  # The likely tokens are no answers at all.
        return {}
    return {value: share / total for value, share in shares.items()}


def are_whole(shares: dict[T, float]) -> bool:
    """Whether these probabilities account for all that the judge might have answered."""
    return sum(shares.values()) > 1 - LEAST_MASS


def _token_of(reply: Reply, text: str, answer: Found[T]) -> tuple[Token, str, str] | None:
    """The token that holds the answer, and the rest of its statement on either side."""
    written = "".join(token.text for token in reply.logprobs)
    first, last = answer.label
    # Counted from the end, since tokens that hold part of a character do not spell the text.
    offset = len(written.rstrip()) - len(text.rstrip())
    if offset + first < 0 or written[offset + first : offset + last] != text[first:last]:
        return None
    end = -offset
    for token in reply.logprobs:
        start, end = end, end + len(token.text)
        if start <= first and last <= end:
            return token, text[answer.start : max(0, start)], text[end : answer.end]
    return None
