"""The score that follows from a rater's answers on the criteria of a rubric."""

from collections.abc import Collection, Sequence

from ...records import Criterion, Label, criterion_names


def rescored(
    labels: Sequence[Label], criteria: Sequence[Criterion], raters: Collection[str]
) -> tuple[Label, ...]:
    """The labels, with those of `raters` made to fit the rubric as it is now.

    Their answers on other criteria go. Each has a score if they answered every criterion.
    """
    points = dict(zip(criterion_names(criteria), (one.points for one in criteria), strict=True))
    if not (most := sum(each for each in points.values() if each > 0)):
        return tuple(labels)
    kept = [one for one in labels if one.rater not in raters or one.criterion in points]
    for rater in dict.fromkeys(one.rater for one in kept if one.rater in raters):
        own = [one for one in kept if one.rater == rater]
        if len(own) == len(points):
            met = sum(points[one.criterion or ""] for one in own if one.value == 1)
            kept.append(Label(met / most, rater, random=all(one.random for one in own)))
    return tuple(kept)
