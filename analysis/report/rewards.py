"""The figures of a training log, whose results note their step and the rewards that were given."""

from collections.abc import Iterator
from math import nan

from ...records import Result
from ..stats.intervals import mean
from ..stats.rows import ReportRow
from ..stats.scores import scale_of
from .columns import Table, part_layout
from .kinds.base import Names, PartRecord

REWARD = part_layout(value="d", length="I")


def rewards_of(result: Result, names: Names) -> Iterator[PartRecord]:
    """A completion that could not be judged has a reward too, since the trainer got one."""
    meta = result.meta
    given = meta.get("rewards", [meta["reward"]] if "reward" in meta else ())
    for reward, length in zip(
        given if isinstance(given, list) else (), result.lengths, strict=False
    ):
        yield REWARD, names[None], reward if isinstance(reward, int | float) else nan, length


def reward_figures(table: Table) -> ReportRow:
    rewards = table.parts(REWARD)
    values, scale = rewards["value"], scale_of(rewards["value"], None)
    row = mean("mean_reward", values, rewards["cluster"], scale=scale, guessed=True, bounds=False)
    return row and row | {
        "completions": len(values),
        "mean_length": float(rewards["length"].mean()),
    }
