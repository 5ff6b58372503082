"""The labelled cases in files of cases, in results, or in a program's values."""

import os
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...config.settings import Settings
from ...readers.rows import has_fields
from ...records import Case, Notice, Result, result_of
from .. import plan
from ..results import load_results


def labelled_cases(settings: Settings, given: Any, notice: Notice) -> list[Case]:
    """Cases with no label, and rows that cannot be read, are counted in a notice."""
    given = [given] if isinstance(given, str | os.PathLike) else given
    first = given[0] if isinstance(given, list) and given else None
    if isinstance(first, Result):
        cases = _cases_of(given)
    elif isinstance(first, str | os.PathLike) and _holds_results(first):
        cases = _cases_of(load_results(given, notice))
    else:
        read = plan.of_values(settings, given, plan.scorers(settings), notice).cases(notice)
        assert isinstance(read, Iterable)
        cases = list(read)
    if problems := [case.problem for case in cases if case.problem]:
        notice(f"{len(problems):,} row(s) cannot be read. First: {problems[0].message}")
    sound = [_with_consensus(case) for case in cases if not case.problem]
    labelled = [case for case in sound if case.label is not None]
    if labelled and len(labelled) < len(sound):
        notice(f"{len(sound) - len(labelled):,} case(s) have no label, and are left out.")
    return labelled


def _with_consensus(case: Case) -> Case:
    """The case with its own label, or else the one that its raters give it."""
    return replace(case, label=Judgment.of(result_of(case, "", "")).label())


def _holds_results(path: Any) -> bool:
    return os.path.isfile(path) and has_fields(path, ("v", "judge", "votes"))


def _cases_of(results: Iterable[Result]) -> list[Case]:
    """Each case once, however many judges saw it."""
    read = (Judgment.of(one) for one in results if one.lengths)
    known = (one for one in read if one.known is not None or one.result.labels)
    return [one.case() for one in {one.key(): one for one in known}.values()]
