"""The pause before another attempt, at a call or at a request to a batch API."""

import random


def backoff(failures: int, first: float, longest: float, retry_after: float | None) -> float:
    """Exponential backoff with jitter, in seconds, on top of any wait that the server asked for."""
    pause = min(longest, first * 2.0 ** min(failures, 16))
    return (retry_after or 0) + pause * random.uniform(0.5, 1)
