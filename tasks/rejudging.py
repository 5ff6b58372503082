"""Judging stored results again: their cases, the judge that gave them, and fresh replies."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from ..analysis.judgment import Judgment
from ..analysis.rebuilding import options_of_run, own_code_notes, rebuilt
from ..config.engine import EngineOptions
from ..config.judge_file import WholeJudge
from ..config.judging import JudgeOptions
from ..config.secrets import WITHHELD
from ..config.settings import Settings
from ..config.syntax import parse_call, split
from ..engine.routes import Route
from ..records import Ask, Case, Result, Scorer, UsageError
from ..strategies.names import parse_judge
from ..strategies.setup import BENCHMARK_PROMPTS, OWN_CODE
from ..strategies.strategy import BUILT_IN
from . import plan

_FRESH = -2  # In `Call.sample`, where no strategy's draw and no control call has it.
_AS_IN_THE_RUN = "Give the judge as the run did: with -m, and with its other options."


def case_as_judged(judgment: Judgment) -> Case:
    result, opened = judgment.result, judgment.thought_opened()
    case = replace(judgment.case(), models=judgment.models, suite=result.suite)
    return replace(case, label=None, thought_opened=opened)


def check_named_by_file(judge: WholeJudge, settings: Settings) -> None:
    """Refuse a judge that runs code, since a file of results must not be able to run any."""
    runs_tests = any(one.name == "tests" for one in parse_judge(judge.name).judges)
    if runs_tests or own_code_notes(judge, settings.config):
        raise UsageError("It runs code, which a file of results cannot ask for.")


def check_same_server(result: Result, models: Iterable[str], settings: Settings) -> None:
    """Texts that were judged on the user's own server must not go to a provider unasked.

    Results that hold no question are too old to say where they were judged.
    """
    if "model" in settings.given:
        return
    options = settings.of(EngineOptions)
    routes = [Route(model, options, settings.config) for model in models]
    private = result.own_servers if result.question else [route.model for route in routes]
    if any(route.model in private and not route.is_own_server for route in routes):
        were = "were" if result.question else "may have been"
        raise UsageError(
            f"These results {were} judged on a server of your own. Give its --base-url or --config "
            f"again. To send their texts to the provider's usual address, give -m {result.judge}."
        )


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """Stored options as the types that `JudgeOptions` has, which a file need not keep to."""
    types = {field.name: field.type for field in msgspec.structs.fields(JudgeOptions)}
    types |= {"examples": list[Case], "rubric": str}
    try:
        return {name: msgspec.convert(value, types[name]) for name, value in options.items()}
    except msgspec.ValidationError as error:
        raise UsageError(f"One of its options is damaged: {error}.") from None


def _options_that_judged(judgment: Judgment, settings: Settings) -> JudgeOptions:
    """The options of the result's judge, under those that were given as flags or keywords.

    Where the result cannot give them, the user must, as for a run.
    """
    result, chosen = judgment.result, settings.of(JudgeOptions)
    names = settings.given.keys() & set(JudgeOptions.__struct_fields__) - {"seed"}
    given = {name: getattr(chosen, name) for name in names}
    try:
        judge = rebuilt(result.judge, result.strategy, {result.judge: options_of_run(judgment)})
        check_named_by_file(judge, settings)
        stored = {**judge.options, "model": [judge.name], "strategy": [judge.strategy]}
        stored = {name: value for name, value in stored.items() if name not in given}
        if WITHHELD in repr(stored):
            raise UsageError("The results withhold what may be a secret.")
        options = _checked(stored) | given
    except UsageError as error:
        if not chosen.model:
            cause = str(error).partition(". ")[0].removesuffix(".")
            raise UsageError(f"The judge cannot be rebuilt. {cause}. {_AS_IN_THE_RUN}") from None
        ours = all(parse_call(one)[0] in BUILT_IN for one in split(result.strategy, "+"))
        is_named = "strategy" in given
        return replace(chosen, strategy=[result.strategy]) if ours and not is_named else chosen
    tables = {name: one for name, one in chosen.model_params.items() if name not in judge.models}
    options["model_params"] = tables | dict(options.get("model_params", {}))
    return JudgeOptions(**options)


def scorer_that_judged(judgment: Judgment, settings: Settings) -> Scorer:
    """The result's judge. `differences` tells in what the user's options have made it another."""
    result = judgment.result
    if result.suite and BENCHMARK_PROMPTS in str((result.judged_with or {}).get(OWN_CODE)):
        raise UsageError(
            f"These results were judged with the prompts of {result.suite}, which only `judgeline "
            "bench` has. Run that again with an empty --cache, and compare the two."
        )
    scorer, *others = plan.scorers_of(settings, _options_that_judged(judgment, settings))
    if others:
        raise UsageError("Give one judge, one strategy and one rubric.")
    check_same_server(result, scorer.models, settings)
    return scorer


def content_of(case: Case) -> object:
    """What makes a case distinct for a sample: all that a judge is shown of it."""
    beside = case.reference, case.context, case.criteria, case.images, case.tools
    return case.input, case.outputs, beside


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
