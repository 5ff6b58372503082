"""From results to rewards, in such a way that a failure teaches nothing."""

import itertools
from collections import Counter, deque
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct

from ..analysis.judgment import Judgment
from ..common.scores import with_exact_ties
from ..config.judging import JudgeOptions
from ..config.service import RewardOptions
from ..records import Problem, Result, RunStopped, UsageError
from ..strategies.choosing import QuestionChooser
from ..strategies.kinds.categories import Categories

Cause = Literal["provider", "completion"]

OWN_FAULTS = frozenset({
    "context_length", "too_large", "filtered", "refusal", "rejected", "input", "exception",
    "verdict", "claims", "truncated", "empty", "abstained", "unscored",
})  # fmt: skip
"""The kinds of error that a completion can bring about, besides leaving the judge no verdict."""

NEUTRAL = 0.5
RECENT = 128  # Completions, or the whole of the last step if that is more.
FEWEST = 16  # A share of failures is taken of no fewer completions than this.


class Mark(Struct):
    """How one completion fared: its `reward`, or the `problem` and its `cause`."""

    reward: float | None = None
    cause: Cause | None = None
    problem: Problem | None = None


def failure_of(result: Result) -> Mark:
    problem = result.error or Problem("unscored", "The judge's answer has no score.")
    own = result.status == "unparsed" or problem.kind in OWN_FAULTS
    return Mark(None, "completion" if own else "provider", problem)


def check_scored(judging: JudgeOptions) -> None:
    """Refuse, before any call, questions that the judge could answer without giving a score."""
    chooser = QuestionChooser(judging)
    if all(
        isinstance(kind := question.kind, Categories)
        and any(category.value is None for category in kind.members)
        for question in chooser.questionnaire or [chooser.single]
    ):
        raise UsageError(
            "Categories give a reward only if they have values. Give each one a value, in the file "
            "for categories."
        )


def mark_of(result: Result) -> Mark:
    """For a completion that was judged alone."""
    reward = Judgment.of(result).reward()
    return failure_of(result) if reward is None else Mark(reward)


def marks_within(result: Result, count: int) -> list[Mark]:
    """For `count` completions that were judged against each other, as the outputs of one case.

    Two get the probabilities that each is better. The scores of more are spread from 0 to 1.
    """
    scores = with_exact_ties(Judgment.of(result).output_scores or [None] * count)
    if count > 2 and (known := [score for score in scores if score is not None]):
        low, spread = min(known), max(known) - min(known)
        scaled = {score: (score - low) / spread if spread else NEUTRAL for score in known}
        scores = [None if score is None else scaled[score] for score in scores]
    return [failure_of(result) if score is None else Mark(score) for score in scores]


def pooled(marks: Sequence[Mark]) -> Mark:
    """One completion's marks from several meetings. It has failed only if they all did."""
    if rewards := [mark.reward for mark in marks if mark.reward is not None]:
        return Mark(fmean(rewards))
    return min(marks, key=lambda mark: mark.cause == "completion")


class Failures:
    """Gives failed completions their rewards, and stops the training if they are too many."""

    def __init__(self, options: RewardOptions) -> None:
        self._options = options
        self._recent: deque[Mark] = deque()
        self.counts: Counter[str] = Counter(judged=0, provider=0, completion=0)

    def note(self, step: Sequence[Mark]) -> None:
        self.counts.update(mark.cause or "judged" for mark in step)
        recent = self._recent
        recent.extend(step)
        while len(recent) > max(RECENT, len(step)):
            recent.popleft()
        if not any(mark.cause for mark in step):
            return
        problems = [mark.problem for mark in recent if mark.problem]
        if len(problems) > self._options.max_failures * max(FEWEST, len(recent)):
            raise RunStopped(
                "failures",
                f"{len(problems):,} of the last {len(recent):,} completions could not be judged, "
                f"which is over max_failures={self._options.max_failures:g}. {commonest(problems)}",
            )

    def rewards(self, group: Sequence[Mark]) -> list[float]:
        """A completion that broke the judge gets the lowest, and one that was unlucky the mean.

        That mean is of all the others, so that the advantage is exactly zero.
        """
        lowest = min((mark.reward for mark in group if mark.reward is not None), default=0.0)
        # A trainer divides by the group's spread, which would magnify a rounding error.
        known = with_exact_ties(
            [lowest if mark.cause == "completion" else mark.reward for mark in group]
        )
        others = [reward for reward in known if reward is not None]
        mean = fmean(others) if others else self._without_a_group(group[0])
        return [mean if reward is None else reward for reward in known]

    def _without_a_group(self, mark: Mark) -> float:
        choice = self._options.on_failure
        if choice == "raise" and mark.problem:
            raise RunStopped(mark.problem.kind, mark.problem.message)
        if choice != "mean":
            return float(choice)
        return fmean([one.reward for one in self._recent if one.reward is not None] or [NEUTRAL])


def commonest(problems: Sequence[Problem]) -> str:
    kinds = Counter(problem.kind for problem in problems).most_common()
    example = next(problem for problem in reversed(problems) if problem.kind == kinds[0][0])
    counts = ", ".join(itertools.starmap("{1:,} {0}".format, kinds))
    return f"By kind: {counts}. For example: {example.message}"
