"""Axes with round ticks, which say where in a plot a value lies."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..report.catalogue import Figure
from ..report.document.blocks import Line


class Axis(NamedTuple):
    ticks: list[float]
    place: Callable[[float], float]


def linear_axis(values: Sequence[float], start: float, end: float, most_ticks: int = 6) -> Axis:
    """Puts the values between `start` and `end`, with a small margin."""
    low, high = min(values), max(values)
    margin = (high - low) * 0.06 or abs(high) * 0.1 or 0.05
    low, high = low - margin, high + margin
    power = 10 ** math.floor(math.log10((high - low) / most_ticks))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) <= most_ticks)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(ticks, lambda value: start + (value - low) / (high - low) * (end - start))


def log_axis(values: Sequence[float], start: float, end: float) -> Axis:
    low, high = math.log10(min(values) / 1.4), math.log10(max(values) * 1.4)
    multiples = (1,) if high - low > 3.5 else (1, 3)
    ticks = [n * 10.0**power for power in range(math.floor(low), int(high) + 1) for n in multiples]
    return Axis(
        [tick for tick in ticks if low <= math.log10(tick) <= high],
        lambda value: start + (math.log10(value) - low) / (high - low) * (end - start),
    )


def tick_text(value: float, figure: Figure) -> str:
    """Without the zeros that a round number has after its second decimal, or in a percentage."""
    return re.sub(r"(\.\d\d+?)0+$", r"\1", figure.shown(value)).replace(".0%", "%")


def extent(line: Line, figure: Figure) -> list[float]:
    """The value, and the ends of its interval if it has one."""
    return [line.row[figure.key], *(line.row.get(f"{figure.key}_ci") or ())]
