"""The labelled cases in files of cases, in results, or in a program's values."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.labelling.questions import Asked
from ...analysis.report.random_labels import NEARLY_ALL
from ...analysis.wrong_labels import disowns_labels, without_input_labels
from ...config.adaptive import TuneOptions
from ...config.settings import Settings
from ...readers.rows import has_fields
from ...records import RESULT_FIELDS, Case, Notice, Result, UsageError, result_of
from .. import plan
from ..results import load_results


class Labelled(NamedTuple):
    """The cases whose labels are a `random` sample, and those that somebody `picked`.

    `questions` has a case for the key of each question that labels from review sheets answer.
    """

    random: list[Case]
    picked: list[Case]
    questions: dict[str, Case]


def labelled_cases(settings: Settings, given: Any, notice: Notice) -> Labelled:
    """Cases with no label, and rows that cannot be read, are counted in a notice."""
    given = [given] if isinstance(given, str | os.PathLike) else given
    first = given[0] if isinstance(given, list) and given else None
    if isinstance(first, Result):
        cases = _cases_of(given)
    elif isinstance(first, str | os.PathLike) and _holds_results(first):
        cases = _cases_of(load_results(given, notice))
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
    found = Labelled([], [], {})
    for case in sound:
        drawn = any(one.random and not one.from_input for one in case.labels)
        is_random = drawn or (input_is_random and _labelled_in_input(case))
        if (labelled := _with_consensus(case)).label is not None:
            (found.random if is_random else found.picked).append(labelled)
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


def _cases_of(results: Iterable[Result]) -> list[Case]:
    """Each case once, however many judges saw it."""
    results = list(results)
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
