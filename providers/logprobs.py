"""The log-probabilities of a reply's tokens, and of those that could have stood there."""

import math
from collections.abc import Iterable

from ..records import Token
from .wire import Shape

TOP_LOGPROBS = 20


class _Alternative(Shape):
    token: str | None = None
    logprob: float | None = None


class Position(_Alternative):
    top_logprobs: list[_Alternative] | None = None


def token_of(text: str, logprob: float | None, others: Iterable[tuple[str, float | None]]) -> Token:
    """Alternatives that are spelt alike are added up, and the chosen one is always among them."""
    top: dict[str, float] = {}
    for spelling, value in others:
        if value is None or not math.isfinite(value):
            continue
        if spelling in top:
            low, high = sorted((value, top[spelling]))
            value = high + math.log1p(math.exp(low - high))
        top[spelling] = value
    if logprob is not None and math.isfinite(logprob):
        top.setdefault(text, logprob)
    return Token(text, top)


def tokens_of(positions: Iterable[Position]) -> tuple[Token, ...]:
    return tuple(
        token_of(
            position.token or "",
            position.logprob,
            ((other.token or "", other.logprob) for other in position.top_logprobs or ()),
        )
        for position in positions
    )
