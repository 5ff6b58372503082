"""What in a result speaks against training on it: its labels, its own votes, or a changed judge."""

from ..common.scores import compare_scores
from .judgment import Answer, Judgment


def labelled_score(rating: Judgment) -> float | None:
    """The score that the labels give one output. Unlabelled criteria keep the judge's answer."""
    if isinstance(label := rating.label(), int | float):
        return label
    weights = {one.criterion: one.weight for one in rating.question.parts}

    def weight(part: Answer) -> float:
        return part.rubric_line.points if part.rubric_line else weights.get(part.criterion, 1)

    parts = [part for part in rating.parts() if part.score is not None]
    shifts = [
        weight(part) * (label - (part.score or 0)) / _width(part)
        for part in parts
        if isinstance(label := part.label(), int | float)
    ]
    if rating.score is None or not shifts:
        return None
    return rating.score + _width(rating) * sum(shifts) / sum(max(weight(one), 0) for one in parts)


def _width(answer: Answer) -> float:
    low, high = answer.scale or (0, 1)
    return (high - low) or 1


def _in_another_category(rating: Judgment) -> bool:
    return bool(rating.kind.categories) and rating.label() not in (None, rating.value)


def labels_oppose_example(chosen: Judgment, min_score: float | None) -> bool:
    """For an output that was rated alone: its labels fail it, where the judge did not."""
    if (score := labelled_score(chosen)) is None or not chosen.kind.shares_scale_with_labels:
        return _in_another_category(chosen)
    if min_score is not None and compare_scores(score, min_score) < 0:
        return True
    at_the_bottom = chosen.scale is not None and compare_scores(score, chosen.scale[0]) <= 0
    return at_the_bottom and chosen.kind.agreement(chosen.score, score) < 1


def labels_oppose_ratings(chosen: Judgment, rejected: Judgment, ties_count: bool) -> bool:
    """For two outputs that were rated alone. One that has no label keeps the judge's score."""
    labelled = None not in (chosen.label(), rejected.label())
    if not (labelled or chosen.kind.shares_scale_with_labels):
        return False
    better, worse = (
        one.score if (score := labelled_score(one)) is None else score for one in (chosen, rejected)
    )
    order = compare_scores(better, worse)
    return order < 0 or (ties_count and order == 0) or _in_another_category(rejected)


def label_opposes_choice(judgment: Judgment, chosen: int) -> bool:
    """For a case with several outputs. A tie at the top of three or more is no objection."""
    label = judgment.label()
    if label == "tie" and len(judgment.best) > 1:
        return False
    return label not in (None, chosen)


def lost_their_match(judgment: Judgment, chosen: int, rejected: int) -> bool:
    """Whether the leader of a tournament lost to the last, when the two met."""
    if judgment.kind.shows <= 2:
        return False
    met = [vote for vote in judgment.result.votes if {*vote.order} == {chosen, rejected}]
    return bool(met) and all(one.winner == rejected for one in met)


def judge_changed(judgment: Judgment) -> bool:
    """Whether two models answered under one name, so that their scores cannot be compared."""
    pairs = judgment.served()
    return len(dict(pairs)) < len(pairs)
