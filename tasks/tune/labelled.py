"""The labelled cases in files of cases, in results, or in a program's values."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.labelling.questions import Asked
from ...analysis.report.coverage import Coverage
from ...analysis.report.merging import merged
from ...analysis.report.random_labels import NEARLY_ALL
from ...analysis.wrong_labels import disowns_labels, without_input_labels
from ...config.adaptive import TuneOptions
from ...config.settings import Settings
from ...readers.rows import has_fields
from ...records import RESULT_FIELDS, Case, Notice, Result, UsageError, no_notice, result_of
from .. import plan
from ..results import load_results


class Labelled(NamedTuple):
    """The cases whose labels are a `random` sample, and those that somebody `picked`.

    `questions` has a case for the key of each question that labels from review sheets answer.
    `by_proxy` says that a proxy picked them all.
    """

    random: list[Case]
    picked: list[Case]
    questions: dict[str, Case]
    by_proxy: bool = False


def labelled_cases(settings: Settings, given: Any, notice: Notice) -> Labelled:
    """Cases with no label, and rows that cannot be read, are counted in a notice."""
    given = [given] if isinstance(given, str | os.PathLike) else given
    first = given[0] if isinstance(given, list) and given else None
    by_proxy = False
    if isinstance(first, Result):
        cases, by_proxy = _judged_cases(given, notice)
    elif isinstance(first, str | os.PathLike) and _holds_results(first):
        cases, by_proxy = _judged_cases(list(load_results(given, notice)), notice)
    else:
        read = plan.of_values(settings, given, plan.unchecked_scorers(settings), notice).cases(
            notice
        )
        assert isinstance(read, Iterable)
        cases = list(read)
    if problems := [case.problem for case in cases if case.problem]:
        notice(f"{len(problems):,} row(s) cannot be read. First: {problems[0].message}")
    sound = [case for case in cases if not case.problem]
    on_all_rows = sum(map(_labelled_in_input, sound)) >= NEARLY_ALL * len(sound)
    input_is_random = on_all_rows or settings.of(TuneOptions).random_labels
    found = Labelled([], [], {}, by_proxy)
    for case in sound:
        drawn = any(one.random and not one.from_input for one in case.labels)
        is_random = drawn or (input_is_random and _labelled_in_input(case))
        if (labelled := _with_consensus(case)).label is not None:
            (found.random if is_random and not by_proxy else found.picked).append(labelled)
            if case.labelled_under and not all(one.from_input for one in case.labels):
                found.questions.setdefault(case.labelled_under, labelled)
    if 0 < (count := len(found.random) + len(found.picked)) < len(sound):
        notice(f"{len(sound) - count:,} case(s) have no label, and are left out.")
    return found


def _labelled_in_input(case: Case) -> bool:
    return case.label is not None or any(one.from_input for one in case.labels)


def _with_consensus(case: Case) -> Case:
    """The case with its own label, or else the one that its raters give it, under any rubric."""
    return replace(case, label=Judgment.of(result_of(case, "", "")).label(), labelled_under="")


def _holds_results(path: Any) -> bool:
    return os.path.isfile(path) and has_fields(path, RESULT_FIELDS)


def _judged_cases(results: Sequence[Result], notice: Notice) -> tuple[list[Case], bool]:
    """The cases that any judge saw, and whether they are only those that a proxy picked."""
    if not any(one.proxy or one.picked for one in results):
        return _cases_of(results), False
    keys, coverage = [Judgment.of(one).key() for one in results], Coverage()
    judged = {key for key, one in zip(keys, results, strict=True) if not one.proxy}
    if settled := len(set(keys) - judged):
        notice(f"{settled:,} case(s) were settled by a proxy, and are left out.")
    for one in merged([results], no_notice):
        coverage.add(one)
    by_proxy = bool(settled) or any(coverage.absent(*judge) for judge in coverage.settled)
    seen = [one for key, one in zip(keys, results, strict=True) if key in judged]
    return _cases_of(seen), by_proxy


def _cases_of(results: Sequence[Result]) -> list[Case]:
    """Each case once, however many judges saw it."""
    mislabelled = {one.run for one in results if disowns_labels(one)}
    trusted = (without_input_labels(one) if one.run in mislabelled else one for one in results)
    read = (Judgment.of(one) for one in trusted if one.lengths)
    cases: dict[str, Case] = {}
    questions: dict[str, str] = {}
    for one in read:
        key, question = one.key(), Asked.of(one).key
        from_sheets = one.result.question and any(not label.from_input for label in one.labels)
        if from_sheets and questions.setdefault(key, question) != question:
            raise UsageError(
                f"Case {one.result.id} is labelled on two questions, such as two rubrics. Give the "
                "results of one."
            )
        if key not in cases or one.known is not None or one.labels:
            cases[key] = replace(one.case(), labelled_under=question)
    return list(cases.values())
