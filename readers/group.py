"""Gathers flat rows that share an instruction into one case, with an output from each."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from ..common.sorting import merged_on_disk
from ..common.thinking import opened_in_all
from ..records import Case, Problem
from ..strategies.choosing import MOST_OUTPUTS
from .join import trimmed_input
from .limits import input_problem


def grouped(cases: Iterable[Case]) -> Iterator[Case]:
    """In the order of each group's first row. Rows wait on disk, so memory stays flat."""
    keyed = ((_key(case, number), case) for number, case in enumerate(cases))
    return merged_on_disk(keyed, _merged)


def _key(case: Case, number: int) -> bytes | int:
    """Rows belong together only if the judge would be shown the same around their outputs."""
    if case.problem:
        return number
    shown = (trimmed_input(case), case.context, case.criteria, case.images, case.tools)
    return hashlib.sha256(msgspec.json.encode(shown)).digest()[:16]


def _merged(group: Iterator[Case]) -> Case:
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
        label=_best(rows) if len(rows) == len(outputs) else None,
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


def _best(rows: tuple[Case, ...]) -> int | str | None:
    """The row that people rated highest, if all have a rating and it stands alone."""
    ratings = [row.label for row in rows if isinstance(row.label, int | float)]
    if len(ratings) < len(rows):
        return None
    best = [number for number, rating in enumerate(ratings, 1) if rating == max(ratings)]
    if len(best) == 1:
        return best[0]
    return "tie" if len(best) == len(rows) else None
