"""Which labels may correct a figure: only those that stand for all the cases.

The labels of a sample that we drew always do. Those that came with the input do if every row has
one, or if the user says that they are a random sample. Otherwise they may have been picked by hand,
as known regressions are, and count only towards the judge's accuracy.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..stats.intervals import Array
from .columns import Table
from .groups import WHOLE

NEARLY_ALL = 0.98
"""With labels on this share of the rows, the few without cannot move a figure much."""

Place = tuple[Table, Array, Array]
"""A table, some of its answers, and a mask of those that answer one question."""


def labels_all(answers: Array) -> bool:
    """Whether nearly every one of these cases, or parts of cases, has a label that can be used."""
    known = ~np.isnan(answers["truth"])
    if "read" in (answers.dtype.names or ()):
        known = known[answers["read"]]
    return bool(len(known) and known.mean() >= NEARLY_ALL)


def answers_of(table: Table) -> list[Array]:
    """The cases, and those of their parts that can have labels."""
    parts = table.by_layout.values()
    return [table.cases, *(one for one in parts if "truth" in (one.dtype.names or ()))]


def _has_input_labels(answers: Array) -> Array:
    return np.asarray(~np.isnan(answers["truth"]) & (answers["truth"] != answers["drawn"]))


def keep_only_random_labels(tables: Sequence[Table]) -> None:
    """Take the input's labels out of `truth`, wherever they are on only some of a run's rows.

    Groups do not count as runs, since a group may well consist of the rows that were picked.
    """
    runs = defaultdict(list)
    for table in tables:
        runs[table.key._replace(group=WHOLE)].append(table)
    for own in runs.values():
        questions: defaultdict[int | None, list[Place]] = defaultdict(list)
        if any(_has_input_labels(one).any() for table in own for one in answers_of(table)):
            for table in own:
                cases, *parts = answers_of(table)
                questions[None].append((table, cases, cases["read"]))
                for one in parts:
                    for name in np.unique(one["name"]).tolist():
                        questions[name].append((table, one, one["name"] == name))
        for places in questions.values():
            _keep_if_complete(places)


def _keep_if_complete(places: Sequence[Place]) -> None:
    truth = np.concatenate([answers["truth"][among] for _, answers, among in places])
    if not len(truth) or (~np.isnan(truth)).mean() >= NEARLY_ALL:
        return
    for table, answers, among in places:
        if (picked := among & _has_input_labels(answers)).any():
            answers["truth"][picked] = answers["drawn"][picked]
            table.flags.add("picked labels")
