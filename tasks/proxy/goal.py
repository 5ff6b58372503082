"""What a run wants of a proxy, from its options. scikit-learn is loaded only if it wants one."""

import importlib.util
from collections.abc import Sequence
from typing import NamedTuple

from ...config.curating import FilterOptions
from ...config.inputs import CandidateOptions
from ...config.judging import JudgeOptions
from ...config.proxy import ProxyOptions
from ...config.run import StopOptions
from ...config.settings import Settings
from ...records import Scorer, UsageError
from ..conditions import Condition

UNNAMED = 0.5
"""The precision or recall that was not asked for. With none, keeping no row or all would do."""


class Goal(NamedTuple):
    """The `shares` are an agreement, or a precision and a recall. A filter has `conditions`."""

    shares: dict[str, float]
    options: ProxyOptions
    conditions: Sequence[Condition]
    seed: int


def goal_of(
    settings: Settings,
    scorers: Sequence[Scorer],
    filtering: FilterOptions | None = None,
    conditions: Sequence[Condition] = (),
) -> Goal | None:
    options = settings.of(ProxyOptions)
    shares = {"agreement": options.agreement} if options.agreement else {}
    if filtering and (filtering.precision or filtering.recall):
        if "agreement" in settings.given:
            raise UsageError("Make one promise: --agreement, or --precision and --recall.")
        shares = {
            "precision": filtering.precision or UNNAMED,
            "recall": filtering.recall or UNNAMED,
        }
    if not shares:
        for name in settings.given.keys() & ProxyOptions.__struct_fields__:
            raise UsageError(
                f"--{name.replace('_', '-')} goes with a promise: add --agreement 0.95."
            )
        return None
    flag = "--agreement" if "agreement" in shares else "--precision or --recall"
    if len(scorers) > 1:
        raise UsageError(f"{flag} takes one judge and one strategy. To hear several, use a jury.")
    if settings.of(StopOptions).wanted():
        raise UsageError(f"{flag} answers every row, so it cannot stop early. Choose one of them.")
    if settings.of(CandidateOptions).candidate:
        raise UsageError(
            f"{flag} learns from the outputs, so they must be in the input. Leave out --candidate."
        )
    if not importlib.util.find_spec("sklearn"):
        raise UsageError(
            f"{flag} needs scikit-learn: install judgeline[proxy], as with pip install '.[proxy]'."
        )
    return Goal(shares, options, conditions, settings.of(JudgeOptions).seed)
