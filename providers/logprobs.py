"""The log-probabilities of a reply's tokens, and of those that could have stood there."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from ..records import Token
from .wire import Shape

TOP_LOGPROBS = 20
ROUNDING = 0.01
# Some servers give a token as its tokenizer spells it, with a symbol for white space.
_WHITE_SPACE = str.maketrans("▁ĠĊ", "  \n")

_Pairs = Iterable[tuple[str, float | None]]


class _Alternative(Shape):
    token: str | None = None
    logprob: float | None = None


class Position(_Alternative):
    top_logprobs: list[_Alternative] | dict[str, float | None] | None = None


def token_of(text: str, logprob: float | None, others: _Pairs) -> Token:
    """Alternatives that are spelt alike are added up, and the chosen one is always among them."""
    top: dict[str, float] = {}
    for spelling, value in others:
        if value is None or not math.isfinite(value):
            continue
        spelling = _as_written(spelling)
        if spelling in top:
            low, high = sorted((value, top[spelling]))
            value = high + math.log1p(math.exp(low - high))
        top[spelling] = value
    text = _as_written(text)
    # Together has sent a number above 0 for a reply's first token, which is no log-probability.
    if logprob is not None and -math.inf < logprob < ROUNDING:
        top.setdefault(text, logprob)
    return Token(text, top)


def _as_written(token: str) -> str:
    return token if token.isascii() else token.translate(_WHITE_SPACE)


def tokens_of(positions: Iterable[Position]) -> tuple[Token, ...]:
    """From OpenAI's shape, which has an object for each token."""
    return tuple(
        token_of(position.token or "", position.logprob, _pairs(position.top_logprobs))
        for position in positions
    )


def _pairs(top: list[_Alternative] | dict[str, float | None] | None) -> _Pairs:
    if isinstance(top, dict):
        return top.items()
    return ((other.token or "", other.logprob) for other in top or ())


def tokens_in_columns(
    tokens: Sequence[Any], logprobs: Sequence[float | None], tops: Any
) -> tuple[Token, ...]:
    """From the shape of Together and of older servers, which has a list for each field.

    `tops` has the alternatives of each token, or is one object that does not say whose they are.
    Those go to the token that is among them with its own log-probability.
    """
    if not all(isinstance(text, str | None) for text in tokens):
        return ()  # Token ids, which say nothing without the tokenizer.
    shared = _numbers(tops) if isinstance(tops, dict) else {}
    if sum(math.exp(min(0.0, value)) for value in shared.values()) > 1 + ROUNDING:
        shared = {}  # They are of several tokens, mixed.
    found = []
    each = tops if isinstance(tops, list) else ()
    for text, logprob, top in itertools.zip_longest(tokens, logprobs, each):
        if text in shared and (logprob is None or abs(shared[text] - logprob) < ROUNDING):
            top = shared
        found.append(token_of(text or "", logprob, _numbers(top).items()))
    return tuple(found)


def _numbers(top: Any) -> dict[str, float]:
    """One token's alternatives, from an object or from a list of OpenAI's entries."""
    if isinstance(top, list):
        top = {str(one.get("token")): one.get("logprob") for one in top if isinstance(one, dict)}
    pairs = top.items() if isinstance(top, dict) else ()
    return {text: value for text, value in pairs if isinstance(value, int | float)}
