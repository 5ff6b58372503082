"""Users' own judges and layers: their arguments, and checks on what they return."""

import asyncio
import functools
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from ..common.retrying import RETRY
from ..common.standing_in import STAND_IN
from ..config.syntax import Arguments
from ..records import CaseFailed, UsageError, Vote
from .brief import RATES_EACH_VIEW, Brief, Verdict
from .kinds.base import Kind
from .kinds.scale import ANY_SCORE, Scale

Step = Callable[..., Awaitable[Verdict]]
"""A judge, which takes a brief, or a layer, which takes the inner judge too."""


def bound(name: str, thing: Any, arguments: Arguments | None, takes: int) -> Step:
    """The judge or layer that `thing` is or makes. `takes` is 1 for a judge and 2 for a layer.

    A function that is async or starts with `brief` gets the arguments after its own. A class, or
    any other function that is given arguments or cannot take a brief, is called once to make it.
    """
    positional, keywords = arguments or ((), {})
    if not callable(thing):
        raise UsageError(f"{name} is a {type(thing).__name__}, not a function.")
    try:
        signature = inspect.signature(thing, follow_wrapped=False)
        direct = inspect.iscoroutinefunction(thing) or [*signature.parameters][:1] == ["brief"]
        if inspect.isclass(thing) or not (direct or (not arguments and _takes(signature, takes))):
            return bound(name, thing(*positional, **keywords), None, takes)
        signature.bind(*[None] * takes, *positional, **keywords)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot use {name}: {type(error).__name__}: {error}.") from None
    step: Step = thing
    return (lambda *own: step(*own, *positional, **keywords)) if positional or keywords else step


def _takes(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*[None] * count)
    except TypeError:
        return False
    return True


def limited(own: Step, slots: asyncio.Semaphore) -> Step:
    """A judge may call a model with a client of its own, so each use of it takes a slot."""

    async def call(brief: Brief) -> Verdict:
        async with slots:
            return await own(brief)

    return call


def unless_simulated(own: Step, *, asks: bool) -> Step:
    """A check or a dry run gets made-up votes in place of the judge's. `asks` is `uses_ask`."""

    async def call(brief: Brief) -> Verdict:
        substitute = STAND_IN.get()
        if substitute is None or (asks and substitute.counts_calls):
            return await own(brief)
        substitute.replaced.add(call)
        sure = 1.0 if substitute.consistent else 0.5
        blank = [
            Vote(view, criterion=brief.form.criterion, confidence=sure) for view in brief.views
        ]
        return Verdict(tuple(brief.kind.stand_in(vote, substitute.consistent) for vote in blank))

    return call


def checked(name: str, own: Step, on_scale: bool) -> Step:
    """The judge or layer, with numpy's numbers made plain. An unfit verdict fails its case.

    Unless it is `on_scale`, nobody has said what its scores range over, and any will do. If it
    raises `TryAgain`, the job retries it.
    """

    async def call(brief: Brief, *inner: Any) -> Verdict:
        attempt, retry = functools.partial(own, brief, *inner), RETRY.get()
        given, kind = await (retry(call, attempt) if retry else attempt()), brief.kind
        if not on_scale and isinstance(kind, Scale):
            kind = ANY_SCORE
        try:
            return _fitted(given, kind, len(brief.case.outputs))
        except (TypeError, ValueError) as error:
            raise CaseFailed("verdict", f"{name} gave no usable verdict: {error}.") from None

    return call


def _fitted(given: Any, kind: Kind, outputs: int) -> Verdict:
    if not isinstance(given, Verdict) or not given.votes:
        raise ValueError("Return a Verdict, with a Vote for each of brief.views")
    # A score may be a comparison's True or False.
    votes = [replace(v, score=None if v.score is None else float(v.score)) for v in given.votes]
    plain = msgspec.to_builtins(replace(given, votes=tuple(votes)), enc_hook=_plain)
    verdict = msgspec.convert(plain, Verdict)
    _check_numbers(verdict, outputs)
    if kind.shows == 1 < outputs and any(vote.winner for vote in verdict.votes):
        raise UsageError(RATES_EACH_VIEW)
    votes = [vote if vote.error else kind.check(vote) for vote in verdict.votes]
    return replace(verdict, votes=tuple(votes))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A vote cannot hold a {type(value).__name__}")


def _check_numbers(verdict: Verdict, outputs: int) -> None:
    shares = [verdict.confidence]
    for vote in verdict.votes:
        if not all(1 <= number <= outputs for number in vote.order):
            raise ValueError(f"The order {vote.order} is none of brief.views")
        if vote.failed and not vote.error:
            raise ValueError("A vote that failed needs an error")
        if vote.weight < 1:
            raise ValueError(f"A weight is 1 or more, not {vote.weight}")
        for score in filter(None, (vote.score, *vote.output_scores)):
            if not math.isfinite(score):
                raise ValueError(f"The score is {score}")
        shares += vote.preference, vote.confidence
    for share in filter(None, shares):
        if not 0 <= round(share, 6) <= 1:  # A sum of shares may pass 1 by a rounding error.
            raise ValueError(f"A preference or confidence is from 0 to 1, not {share}")
