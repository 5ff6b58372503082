"""The figures of rule checks: the results' `strict` and `loose`, by case and by check."""

import re
from collections.abc import Iterator
from math import nan

import numpy as np

from ...records import Result
from ..stats.intervals import Array, mean
from ..stats.rows import ReportRow
from .columns import Table, part_layout
from .kinds.base import Names, PartRecord
from .paired import Measure

CHECK = part_layout(strict="f", loose="f")
_MODES = ("strict", "loose")


def checks_of(result: Result, names: Names) -> Iterator[PartRecord]:
    """The checks of IFEval are named by the case's list of them, which its judge went by."""
    types = result.meta.get("instruction_id_list") if result.suite else ()
    types = re.findall(r"\w+:\w+", types) if isinstance(types, str) else types  # From a cell.
    types = types if isinstance(types, list | tuple) else ()
    strict, loose = result.strict or (), result.loose or ()
    for index in range(len(strict) or len(types)):
        name = str(types[index]) if index < len(types) else "unnamed"
        verdicts = (given[index] if index < len(given) else nan for given in (strict, loose))
        yield CHECK, names[name], *verdicts


def _prompts_passed(checks: Array, mode: str) -> tuple[Array, Array]:
    """Each prompt's first check, and whether the prompt passed all of its checks."""
    _, starts, prompts = np.unique(checks["of"], return_index=True, return_inverse=True)
    return starts, 1 - np.sign(np.bincount(prompts, 1 - checks[mode]))


def _instructions(checks: Array) -> ReportRow:
    row: ReportRow = {}
    for mode in _MODES:
        row |= mean(f"instruction_{mode}", checks[mode], checks["cluster"])
    return row


def check_figures(table: Table) -> ReportRow:
    if not len(checks := table.parts(CHECK)):
        return {}
    row: ReportRow = {}
    for mode in _MODES:
        starts, passed = _prompts_passed(checks, mode)
        unread = min(len(table.cases) - len(starts), table.errors.total())
        clusters = np.pad(checks["cluster"][starts], (0, unread))
        row |= mean(f"prompt_{mode}", np.pad(passed, (0, unread), constant_values=nan), clusters)
    parts = table.by_name(checks)
    types = {name: {"n": len(parts[name])} | _instructions(parts[name]) for name in sorted(parts)}
    return row | _instructions(checks) | {"instructions": len(checks), "types": types}


def check_measures(table: Table) -> dict[str, Measure]:
    if not len(checks := table.parts(CHECK)):
        return {}
    owners, found = table.owners(checks), {}
    for mode in _MODES:
        starts, passed = _prompts_passed(checks, mode)
        found[f"prompt_{mode}"] = Measure(owners[starts], passed, of=checks["of"][starts])
        found[f"instruction_{mode}"] = Measure(owners, checks[mode], unit="checks", of=checks["of"])
    return found
