"""What a run with a proxy saved, and what it proved."""

import math

import numpy as np

from .promise import UNKNOWN
from .settling import Settling
from .targets import Target


def on_the_saving(settling: Settling, target: Target, saved: float, ruled_out: int) -> list[str]:
    labels, lines = settling.labels, []
    if ruled_out:
        lines.append(
            f"{ruled_out:,} rows were dropped for their own columns, with no call. What follows "
            "is about the others."
        )
    settled = settling.frozen[labels == UNKNOWN]
    if not len(settled):
        return [*lines, "The proxy settled no row."]
    paid = len(labels) - len(settled)
    lines.append(
        f"The judge answered {paid:,} of {len(labels):,} rows ({paid / len(labels):.1%}), "
        f"and the proxy settled the other {len(settled):,}"
        + (f", which saved about ${saved:,.2f}." if saved >= 0.01 else ".")
    )
    is_one_answer = (settled == settled[0]).all() and len(np.unique(labels[labels >= 0])) > 1
    if is_one_answer and "agreement" in settling.promise.asked:
        lines.append(
            f"The proxy's answer was always {target.name(settled[0])}. Agreement says nothing of "
            "a rare answer: to find those rows, filter them with --precision and --recall."
        )
    return lines


def on_the_promise(settling: Settling) -> str:
    promise, is_kept = settling.promise, settling.is_kept()
    shares = promise.asked if is_kept else settling.proved()
    claim = " and ".join(f"{name} is at least {_percent(one)}" for name, one in shares.items())
    proof = f"With {100 * (1 - promise.risk):g}% confidence, {claim}."
    if is_kept:
        return proof
    return (
        f"The budget ran out before the promise was proved. {proof} A run with a larger budget "
        "reuses most of these replies."
    )


def _percent(share: float) -> str:
    """Rounded down, so that it claims no more than is known."""
    return f"{math.floor(share * 10_000 + 1e-6) / 100:g}%"
