"""Gathers flat rows that share an instruction into one case, with an output from each."""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from ..common.sorting import merged_on_disk
from ..common.thinking import opened_in_all
from ..records import Case, Notice, Problem, UsageError
from ..strategies.choosing import MOST_OUTPUTS
from .join import trimmed_input
from .limits import input_problem

_RANK = re.compile("rank|place|position|order", re.IGNORECASE)


def grouped(
    cases: Iterable[Case], best_label: str | None, label_field: str, notice: Notice
) -> Iterator[Case]:
    """In the order of each group's first row. Rows wait on disk, so memory stays flat."""
    ends = _Ends(best_label, label_field)
    keyed = ((_key(case, number), case) for number, case in enumerate(cases))
    for number, case in enumerate(merged_on_disk(keyed, functools.partial(_merged, ends=ends))):
        if not number:  # Every group has been merged before the first comes out.
            ends.check(notice)
        yield case


def _key(case: Case, number: int) -> bytes | int:
    """Rows belong together only if the judge would be shown the same around their outputs."""
    if case.problem:
        return number
    shown = (trimmed_input(case), case.context, case.criteria, case.images, case.tools)
    return hashlib.sha256(msgspec.json.encode(shown)).digest()[:16]


def _merged(group: Iterator[Case], ends: "_Ends") -> Case:
    rows = tuple(itertools.islice(group, MOST_OUTPUTS + 1))
    first = rows[0]
    if first.problem:
        return first
    outputs = tuple(output for row in rows for output in row.outputs)
    if problem := _problem(len(outputs), len(rows) + sum(1 for _ in group)):
        return replace(first, outputs=(), label=None, labels=(), problem=problem)
    if len(rows) == 1:
        return first
    models = tuple(model for row in rows for model in row.models or (row.source,) if model)
    meta = {k: v for k, v in first.meta.items() if all(row.meta.get(k) == v for row in rows)}
    return replace(
        first,
        outputs=outputs,
        models=models if len(models) == len(outputs) else (),
        label=ends.best(rows) if len(rows) == len(outputs) else None,
        labels=(),
        thought_opened=opened_in_all(rows),
        reference=next((row.reference for row in rows if row.reference), None),
        meta=meta | {"rows": [row.id for row in rows]},
        source=first.source if all(row.source == first.source for row in rows) else None,
    )


def _problem(outputs: int, rows: int) -> Problem | None:
    if outputs < 2:
        return Problem("unmatched", "No other row has this instruction, so nothing is compared.")
    if outputs > MOST_OUTPUTS:
        return input_problem(
            f"{rows:,} rows have this instruction, and the limit is {MOST_OUTPUTS} outputs."
        )
    return None


class _Ends:
    """Picks each group's best row by its label, and notes whether the labels look like ranks."""

    def __init__(self, best_label: str | None, field: str) -> None:
        self._best_label, self._field = best_label, field
        self._decided = self._ranked = 0

    def best(self, rows: tuple[Case, ...]) -> int | str | None:
        """The row with the best label, if all have a number and it stands alone."""
        labels = [row.label for row in rows if isinstance(row.label, int | float)]
        if len(labels) < len(rows):
            return None
        if len(set(labels)) == 1:
            return "tie"
        self._decided += 1
        self._ranked += _could_be_ranks(labels)
        end = min(labels) if self._best_label == "lowest" else max(labels)
        return labels.index(end) + 1 if labels.count(end) == 1 else None

    def check(self, notice: Notice) -> None:
        """The highest is taken to be best only where the labels are plainly no ranks."""
        if self._best_label or not self._decided:
            return
        if _RANK.search(self._field) or 2 * self._ranked >= self._decided:
            raise UsageError(
                "The labels could be ranks or ratings. Say which marks the best output of a group: "
                "--best-label lowest for ranks, or --best-label highest for ratings."
            )
        notice(
            "The highest label of a group marks its best output. For ranks: --best-label lowest."
        )


def _could_be_ranks(labels: list[int | float]) -> bool:
    """As 1, 2, 3 could, or with ties 1, 1, 2 or 1, 1, 3 or 1.5, 1.5, 3."""
    ordered = sorted(labels)
    if {*ordered} == {0, 1}:  # Fail and pass.
        return False
    first = 0 if ordered[0] == 0 else 1
    dense = sorted({*ordered}) == [*range(first, first + len({*ordered}))]
    skipping = all(label == first + ordered.index(label) for label in ordered)
    averaged = all(
        label == first + ordered.index(label) + (ordered.count(label) - 1) / 2 for label in ordered
    )
    return dense or skipping or averaged
