"""The rewards of completions that were not judged.

Breaking the judge must never beat being judged, so it earns 0, which no judged completion is
below. A provider's trouble must cost nothing, so it earns the mean, which is an advantage of zero.
A reward model's scores have no bottom, so there a breaker earns less than the lowest so far.
"""

import itertools
import math
from collections import Counter, deque
from collections.abc import Sequence
from statistics import fmean

from ..common.scores import with_exact_ties
from ..config.service import RewardOptions
from ..records import Problem, RunStopped
from .marks import NEUTRAL, Mark

RECENT = 128  # Completions, or the whole of the last step if that is more.
FEWEST = 16  # A share of failures is taken of no fewer completions than this.
BELOW_LOWEST = 1.0  # What a breaker earns less than the lowest of a reward model's scores.
BEFORE_ANY_SCORE = -100.0  # What it earns until there is one.


class Failures:
    """Gives failed completions their rewards, and stops the training if they are too many."""

    def __init__(self, options: RewardOptions) -> None:
        self._options = options
        self._recent: deque[Mark] = deque()
        self.counts: Counter[str] = Counter(judged=0, provider=0, completion=0)
        self._unscaled = False
        self._lowest = math.inf

    def note(self, step: Sequence[Mark]) -> None:
        self.counts.update(mark.cause or "judged" for mark in step)
        self._unscaled |= any(mark.unscaled for mark in step)
        self._lowest = min([self._lowest, *(one.reward for one in step if one.reward is not None)])
        if self.counts["judged"] and not self._unscaled:  # Only results show a server's judge.
            self._options.check_from_0_to_1()
        recent = self._recent
        recent.extend(step)
        while len(recent) > max(RECENT, len(step)):
            recent.popleft()
        if not any(mark.cause for mark in step):
            return
        # A policy must not end its training by breaking the judge. While any completion is judged,
        # the breakers' rewards of 0 teach it not to. With none, the judge itself may be broken.
        none_judged = len(recent) >= FEWEST and all(mark.cause for mark in recent)
        counted = recent if none_judged else [mark for mark in recent if mark.cause == "provider"]
        problems = [mark.problem for mark in counted if mark.problem]
        if len(problems) > self._options.max_failures * max(FEWEST, len(recent)):
            raise RunStopped(
                "failures",
                f"{len(problems):,} of the last {len(recent):,} completions could not be judged, "
                f"which is over max_failures={self._options.max_failures:g}. {commonest(problems)}",
            )

    def rewards(self, group: Sequence[Mark]) -> list[float]:
        """The mean is of all the others, breakers too, so that the advantage is exactly zero."""
        # A trainer divides by the group's spread, which would magnify a rounding error.
        known = with_exact_ties(
            [self._for_breakers() if one.cause == "completion" else one.reward for one in group]
        )
        unlucky = next((mark for mark in group if mark.cause == "provider"), None)
        if unlucky and all(mark.cause for mark in group):
            mean = self._without_a_group(unlucky)
        else:
            mean = fmean(reward for reward in known if reward is not None)
        return [mean if reward is None else reward for reward in known]

    def _for_breakers(self) -> float:
        if not self._unscaled:
            return 0.0
        return self._lowest - BELOW_LOWEST if math.isfinite(self._lowest) else BEFORE_ANY_SCORE

    def _without_a_group(self, mark: Mark) -> float:
        choice = self._options.on_failure
        if choice == "raise" and mark.problem:
            raise RunStopped(mark.problem.kind, mark.problem.message)
        if choice != "mean":
            return float(choice)
        recent = [one.reward for one in self._recent if one.reward is not None]
        return fmean(recent or [0.0 if self._unscaled else NEUTRAL])


def commonest(problems: Sequence[Problem]) -> str:
    kinds = Counter(problem.kind for problem in problems).most_common()
    example = next(problem for problem in reversed(problems) if problem.kind == kinds[0][0])
    counts = ", ".join(itertools.starmap("{1:,} {0}".format, kinds))
    return f"By kind: {counts}. For example: {example.message}"
