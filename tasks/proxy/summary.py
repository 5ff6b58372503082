"""What a run with a proxy saved, and what it proved."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...strategies.kinds.base import mean_of
from .promise import UNKNOWN
from .settling import Settling


def _at_least(share: float) -> str:
    """Rounded down, so that it claims no more than is known."""
    return f"{math.floor(share * 10_000 + 1e-6) / 100:g}%"


def summary(settling: Settling, name: Callable[[int], str], costs: Sequence[float]) -> list[str]:
    """`costs` are those of a random sample of rows. The last line is about the promise."""
    labels, promise = settling.labels, settling.promise
    settled = settling.frozen[labels == UNKNOWN]
    if not len(settled):
        return ["The judge was asked about every row, and the proxy settled none."]
    paid, saved = len(labels) - len(settled), len(settled) * (mean_of(costs) or 0)
    lines = [
        f"The judge was asked about {paid:,} of {len(labels):,} rows ({paid / len(labels):.1%}), "
        f"and the proxy settled the other {len(settled):,}"
        + (f", which saved about ${saved:,.2f}." if saved >= 0.01 else ".")
    ]
    is_one_answer = (settled == settled[0]).all() and len(np.unique(labels[labels >= 0])) > 1
    if is_one_answer and "agreement" in promise.asked:
        lines.append(
            f"The proxy's answer was always {name(settled[0])}. Agreement says nothing of a rare "
            "answer: to find those rows, use `filter` with --precision and --recall."
        )
    is_kept = settling.is_kept()
    shares = promise.asked if is_kept else settling.proved()
    claim = " and ".join(f"{key} is at least {_at_least(one)}" for key, one in shares.items())
    proof = f"With {100 * (1 - promise.risk):g}% confidence, {claim}."
    if is_kept:
        return [*lines, proof]
    asked = " and ".join(map(_at_least, promise.asked.values()))
    return [
        *lines,
        f"The budget ran out before {asked} was proved. {proof} A run with a larger budget goes "
        "on from here, and pays for no call again.",
    ]
