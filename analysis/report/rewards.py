"""The figures of a training log, whose results have the rewards that the trainer was given."""

from collections.abc import Iterator, Sequence
from math import nan

import numpy as np

from ...common.scores import compare_scores
from ...records import UsageError
from ..judgment import Judgment
from ..older import noted_rewards
from ..stats.intervals import mean
from ..stats.rows import ReportRow
from ..stats.scores import scale_of
from .columns import Table, part_layout
from .kinds.base import Names, PartRecord
from .paired import Measure

REWARD = part_layout(value="d", length="I", genuine="?")
"""A completion's reward. One that an older result has in `meta` is named after its run, and is
`genuine` if the verdict bears it out."""


def rewards_of(judgment: Judgment, names: Names) -> Iterator[PartRecord]:
    """A completion that could not be judged has a reward too, since the trainer got one."""
    result = judgment.result
    given: Sequence[float | None] = result.rewards
    run, genuine = None, True
    if not given and (given := noted_rewards(result)):
        run, genuine = result.run, _follow_from_verdict(given, judgment)
    for reward, length in zip(given, result.lengths, strict=False):
        yield REWARD, names[run], nan if reward is None else reward, length, genuine


def _follow_from_verdict(given: Sequence[float | None], judgment: Judgment) -> bool:
    """Alone, a reward is the score from 0 to 1. In a group they lie evenly about one half."""
    rewards = [reward for reward in given if reward is not None]
    if len(rewards) < len(given) or not judgment.ok:
        return True
    if len(rewards) > 1:
        best_got_most = all(rewards[number - 1] == max(rewards) for number in judgment.best)
        return best_got_most and not compare_scores(min(rewards) + max(rewards), 1)
    try:
        earned = judgment.reward()
    except UsageError:  # A training would have stopped at such a score.
        return False
    return earned is None or not compare_scores(rewards[0], earned)


def drop_users_columns(tables: Sequence[Table]) -> None:
    """Where one reward of an older run is not genuine, all are a column of the user's cases."""
    having = [(table, table.by_layout[REWARD]) for table in tables if REWARD in table.by_layout]
    if having:
        runs = np.unique(np.concatenate([own["name"][~own["genuine"]] for _, own in having]))
        for table, own in having:
            table.by_layout[REWARD] = own[~np.isin(own["name"], runs)]


def reward_measure(table: Table) -> Measure:
    rewards = table.parts(REWARD)
    return Measure(rewards, rewards["value"])


def reward_figures(table: Table) -> ReportRow:
    rewards = table.parts(REWARD)
    values, scale = rewards["value"], scale_of(rewards["value"], None)
    row = mean("mean_reward", values, rewards["cluster"], scale=scale, guessed=True, bounds=False)
    return row and row | {
        "completions": len(values),
        "mean_length": float(rewards["length"].mean()),
    }
