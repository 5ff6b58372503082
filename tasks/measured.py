"""Holds a run to the judge that `tune` or `calibrate` measured, if its config names one."""

import functools
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from ..analysis.served import served_pairs
from ..config.engine import EngineOptions
from ..config.file import Measured
from ..config.judge_file import WholeJudge, sort_of_case
from ..config.judging import JudgeOptions
from ..config.secrets import WITHHELD
from ..config.settings import Settings
from ..records import Ask, Case, Result, Scorer, StackError, UsageError, question_keys


def _warn(line: str) -> None:
    logging.getLogger("judgeline").warning("%s", line)


def whole_judge(scorer: Scorer, options: JudgeOptions) -> WholeJudge:
    """The judge of a scorer that was built from these options, with at most one rubric."""
    rubric = next(iter(options.rubrics().values()), None)
    wording = {"rubric": rubric, "rules": options.rules, "template": options.template}
    given = {name: text for name, text in wording.items() if text}
    return WholeJudge(
        scorer.judge, scorer.strategy, scorer.models, given | (scorer.judged_with or {})
    )


def keys_asked(scorer: Scorer, case: Case) -> tuple[str, ...]:
    """The keys of the question that the scorer asks of this case."""
    return question_keys(scorer.describe(case) if scorer.describe else None, scorer.setup)


def as_measured(settings: Settings, scorers: list[Scorer]) -> list[Scorer]:
    """The scorers, which now refuse cases of another sort than those that were measured."""
    if not (measured := settings.config.measured):
        return scorers
    check_filled_in(settings)
    _check_unchanged(settings, measured, scorers)
    return [_watched(scorer, measured, str(settings.config.path)) for scorer in scorers]


def check_filled_in(settings: Settings) -> None:
    """Refuse to send the mark that stands in a judge's file for a secret."""
    judging, config = settings.of(JudgeOptions), settings.config
    in_use = {
        "model": judging.model,
        "strategy": judging.strategy,
        "extra": judging.extra or judging.model_params,
        "base_url": settings.of(EngineOptions).base_url,
    } | {f"[providers.{name}]": table for name, table in config.providers.items()}
    for name, value in in_use.items():
        if WITHHELD in repr(value):
            flag = "" if name.startswith("[") else f", or give --{name.replace('_', '-')} in full"
            raise UsageError(
                f"{config.path}: {name} has {WITHHELD} in place of what may be a secret. Fill "
                f"that in{flag}."
            )


def _check_unchanged(settings: Settings, measured: Measured, scorers: Sequence[Scorer]) -> None:
    """A calibration's promise rests on every option. A tuned judge is there to be built on."""
    options, path = settings.of(JudgeOptions), settings.config.path
    if all(whole_judge(one, options).fingerprint() == measured.fingerprint for one in scorers):
        return
    names = [name for name in settings.given if name in JudgeOptions.__struct_fields__]
    flags = ", ".join(f"--{name.replace('_', '-')}" for name in names if name != "seed")
    cause = f"With {flags}" if flags else "As the file or the command now has it"
    changed = f"{cause}, the judge is not the one that `{measured.by}` measured for {path}"
    if measured.target is None:
        _warn(f"{changed}, so those figures do not apply.")
        return
    raise UsageError(
        f"{changed}, which voids the promise of {100 * measured.target:g}%. Undo the change, or "
        "calibrate again. To run with no promise, delete [measured] from the file."
    )


def _watched(scorer: Scorer, measured: Measured, path: str) -> Scorer:
    """The scorer, with a check of each case before it is judged, and of who answered after."""

    @functools.cache
    def warn_once(asked: str, served: str) -> None:
        _warn(
            f"The judge changed: {asked} was {measured.served_by[asked]} when it was measured for "
            f"{path}, and {served} answers now. What was measured no longer holds, so run "
            f"`judgeline {measured.by}` again."
        )

    async def decide(case: Case, ask: Ask) -> Result:
        sort = sort_of_case(len(case.outputs), has_criteria=bool(case.criteria))
        if case.outputs and sort not in measured.cases:
            raise StackError(
                f"{path} holds a judge that was measured on {' and '.join(measured.cases)}, and "
                f"{sort} get another kind of question. Run `judgeline {measured.by}` on cases "
                "like these, or delete [measured] from the file."
            )
        # A tuned rubric rewords the question that the raters answered, so their labels hold for it.
        tuned = measured.tuned_to.get(case.labelled_under)
        if tuned and tuned in keys_asked(scorer, case):
            case = replace(case, labelled_under=tuned)
        result = await scorer.decide(case, ask)
        for asked, served in served_pairs(result):
            if measured.served_by.get(asked, served) != served:
                warn_once(asked, served)
        return result

    return replace(scorer, decide=decide)
