"""Judging stored results again: their cases, the judge that gave them, and fresh replies."""

from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from ..analysis.judgment import Judgment
from ..analysis.rebuilding import options_of_run, own_code_notes, rebuilt
from ..common.thinking import as_read
from ..config.engine import EngineOptions
from ..config.judging import JudgeOptions
from ..config.secrets import WITHHELD
from ..config.settings import Settings
from ..records import Ask, Case, Opened, Result, Scorer, UsageError, final
from ..strategies.setup import OWN_CODE
from . import plan

_FRESH = -2  # In `Call.sample`, where no strategy's draw and no control call has it.
_AS_IN_THE_RUN = "Give the judge as the run did: with -m, and with its other options."


def case_as_judged(judgment: Judgment) -> Case:
    """A result does not say how its outputs' thinking was found, but has the lengths without it."""
    result = judgment.result
    case = replace(judgment.case(), models=judgment.models, suite=result.suite, label=None)
    if not result.thinking:
        return replace(case, thought_opened="never")
    ways: tuple[Opened, ...] = ("unknown", *get_args(Opened))
    for opened in ways:
        if tuple(len(final(as_read(one, opened))) for one in case.outputs) == result.lengths:
            return replace(case, thought_opened=opened)
    return case


def options_that_judged(judgment: Judgment, settings: Settings) -> JudgeOptions:
    """The options of the result's judge, under those that were given as flags or keywords.

    Where the result cannot give them, the user must, as for a run. So it is too where it names
    code to import, since a file of results must not be able to run any.
    """
    result, chosen = judgment.result, settings.of(JudgeOptions)
    names = settings.given.keys() & set(JudgeOptions.__struct_fields__) - {"seed"}
    given = {name: getattr(chosen, name) for name in names}
    try:
        judge = rebuilt(result.judge, result.strategy, {result.judge: options_of_run(judgment)})
        if own_code_notes(judge, settings.config):
            raise UsageError("It has code of your own, which a file of results may not load.")
        options: dict[str, Any] = {"model": [judge.name], "strategy": [judge.strategy]}
        options |= {**judge.options, **given}
        if WITHHELD in repr(options):
            raise UsageError("The results withhold what may be a secret.")
    except UsageError as error:
        if not chosen.model:
            cause = str(error).partition(". ")[0].removesuffix(".")
            raise UsageError(f"The judge cannot be rebuilt. {cause}. {_AS_IN_THE_RUN}") from None
        return chosen
    if "examples" in options.keys() - given.keys():
        options["examples"] = msgspec.convert(options["examples"], list[Case])
    tables = {name: one for name, one in chosen.model_params.items() if name not in judge.models}
    options["model_params"] = tables | options.get("model_params", {})
    return JudgeOptions(**options)


def scorer_that_judged(judgment: Judgment, settings: Settings) -> Scorer:
    """The result's judge. `differences` tells in what the user's options have made it another."""
    result = judgment.result
    scorer, *others = plan.scorers_of(settings, options_that_judged(judgment, settings))
    if others:
        raise UsageError("Give one judge, one strategy and one rubric.")
    own_code = (result.judged_with or {}).get(OWN_CODE, ())
    if result.suite and any("benchmark" in part for part in own_code):
        raise UsageError(
            f"These results were judged with the prompts of {result.suite}, which only `judgeline "
            "bench` has. Run that again with an empty --cache, and compare the two."
        )
    return scorer


def differences(scorer: Scorer, result: Result) -> list[str]:
    """What is not as it was in the result's judge, in words."""
    found = []
    if scorer.judge != result.judge:
        found.append(f"the model {scorer.judge} in place of {result.judge}")
    if scorer.strategy != result.strategy.partition("+rubric(")[0]:
        found.append(f"the strategy {scorer.strategy} in place of {result.strategy}")
    if scorer.setup != result.setup:
        found.append("other options, such as a rubric or a temperature")
    return found


def check_may_ask_afresh(settings: Settings) -> None:
    engine = settings.of(EngineOptions)
    if engine.offline or engine.batch:
        flag = "--offline" if engine.offline else "--batch"
        raise UsageError(f"This needs fresh replies, and {flag} goes by the cache. Leave it out.")


def afresh(scorer: Scorer, draw: int = 0) -> Scorer:
    """The scorer, whose calls the cache neither answers nor stores. Draws share no call."""

    async def decide(case: Case, ask: Ask) -> Result:
        return await scorer.decide(
            case, lambda call: ask(replace(call, sample=(*call.sample, _FRESH, draw), stored=False))
        )

    return replace(scorer, decide=decide)
