"""How much of a random sample is still one after its rater has skipped cases."""

import math
from collections.abc import Iterable


def unbiased_length(labelled: Iterable[bool]) -> int:
    """How many cases, from the top, count as a random sample. `labelled` has a flag for each.

    Stopping at any point leaves a random sample, but skipping does not: people skip the hard
    cases, on which the judge errs most. Skipping k of n cases moves a share by k/n at worst. We
    allow k up to sqrt(n)/4, which is half the standard error of a share near 50%.
    """
    length = given = 0
    for place, has_label in enumerate(labelled, 1):
        given += has_label
        if has_label and place - given <= math.sqrt(given) / 4:
            length = place
    return length
