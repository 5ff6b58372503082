"""From results back to the judge that gave them, or to the reason why that cannot be done.

A result's `question` and `judged_with` hold the options, and its `setup` is their hash. No judge
is rebuilt from options that do not give that hash.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..config.file import MODEL_PARAMS, Config
from ..config.judge_file import WholeJudge, sort_of_case
from ..config.judging import JudgeOptions
from ..config.secrets import WITHHELD
from ..config.syntax import parse_call, split
from ..records import UsageError
from ..strategies.names import Named, parse_judge
from ..strategies.setup import OWN_CODE, WORDING, setup_of
from ..strategies.strategy import BUILT_IN, LAYER_OPTIONS, PANEL
from .judgment import Judgment
from .older import possible_options

_RUBRIC_IN_NAME = re.compile(r"\+rubric\(.*\)$", re.DOTALL)
_RUN_AGAIN = (
    "Run the same command again with this version, which the cache pays for, and give all of its "
    "results."
)


def sort_of(judgment: Judgment) -> str:
    question = judgment.question
    has_criteria = any(one.kind == "rubric" for one in (question, *question.parts))
    return sort_of_case(judgment.kind.shows, has_criteria=has_criteria)


def options_of_run(judgment: Judgment) -> dict[str, Any]:
    """The options that this result was judged with."""
    result = judgment.result
    recorded = dict(result.judged_with or {})
    if own_code := recorded.pop(OWN_CODE, None):
        raise UsageError(
            f"{result.judge} judged with {own_code[0]}, which no file can hold. Judge the cases "
            "with `judgeline run`, and name any judge or layer of your own as module:name."
        )
    if result.rewards and judgment.kind.shows > 2:
        raise UsageError(
            "A training log does not say which tournament ranked its groups. Judge the cases with "
            "`judgeline run`."
        )
    if recorded.get("examples") == WITHHELD:
        raise UsageError(
            f"{result.judge} judged with examples, which --no-texts left out of these results, so "
            "a file would lose them. Run it again without --no-texts, which the cache pays for."
        )
    if unknown := recorded.keys() - set(JudgeOptions.__struct_fields__):
        raise UsageError(f"These results have the option {min(unknown)!r}. Upgrade judgeline.")
    recorded.pop("unsafe_no_sandbox", None)  # That is for the user to choose, never for a file.
    if named := recorded.keys() & {"model", "strategy"}:  # They would overrule the result's own.
        raise UsageError(f"No run records {min(named)!r} in judged_with. Give results as written.")
    wording = {name: text for name in WORDING if (text := getattr(judgment.question, name))}
    if recorded:
        options = wording | recorded
        if WITHHELD in repr(recorded) or setup_of(options) == result.setup:
            return options  # The hash is of the secret too, and so cannot be checked without it.
    elif result.judged_with is None and (result.question or not result.suite):
        for short in possible_options(result, judgment.question):
            if setup_of(wording | short) == result.setup:
                return _with_scale(wording | short, judgment)
    raise UsageError(
        f"{result.judge} judged with options that these results do not hold, such as a rubric, so "
        f"a file would lose them. {_RUN_AGAIN}"
    )


def _with_scale(options: dict[str, Any], judgment: Judgment) -> dict[str, Any]:
    """Spell out the scale that the answers show, where a run needs it and no option gives it."""
    question = judgment.question
    if question.categories:
        return {"scale": "/".join(question.categories)} | options
    if question.template and question.kind == "scale" and question.scale:
        return {"scale": "{:g}-{:g}".format(*question.scale)} | options
    return options


def _layers(strategy: str) -> list[str]:
    return [parse_call(layer)[0] for layer in split(strategy, "+")]


def _common(tiers: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The options of several judges as those of one run. Each model may have its own parameters."""
    first, *others = tiers
    common: dict[str, Any] = {}
    tables: dict[str, dict[str, Any]] = {}
    for options in tiers.values():
        tables |= options.get("model_params", {})
    for name in sorted({name for options in tiers.values() for name in options} - {"model_params"}):
        differing = [tier for tier in others if tiers[tier].get(name) != tiers[first].get(name)]
        if not differing:
            common[name] = tiers[first][name]
        elif name in MODEL_PARAMS and name != "extra":
            for tier, options in tiers.items():
                for model in parse_judge(tier).models if name in options else ():
                    tables[model] = tables.get(model, {}) | {name: options[name]}
        else:
            raise UsageError(
                f"{first} and {differing[0]} judged with different --{name.replace('_', '-')}, and "
                "the tiers of a cascade share that option. Run them in one command."
            )
    return common | {"model_params": tables} if tables else common


def rebuilt(name: str, strategy: str, tiers: Mapping[str, dict[str, Any]]) -> WholeJudge:
    """The judge called `name`, whose `tiers` each judged alone, with the options that they map to.

    A run of several rubrics adds each one's name to the strategy, where it is no layer.
    """
    strategy = _RUBRIC_IN_NAME.sub("", strategy)
    layers, options = _layers(strategy), _common(tiers)
    if name not in tiers and PANEL in layers[1:]:
        raise UsageError(
            f"Under {strategy}, some layers would wrap the whole cascade, and so make other calls "
            f"than those that were measured. Run the tiers without {PANEL}."
        )
    for option, takers in LAYER_OPTIONS.items():
        if not any(name in layers for name in takers):
            options.pop(option, None)  # It served another strategy, and would bring its layer.
    models = tuple(dict.fromkeys(parse_judge(name).models))
    return WholeJudge(name, strategy, models, options)


def _plain_judges(named: Named) -> Sequence[str]:
    if named.members:
        return [name for member in named.members for name in _plain_judges(member)]
    return [named.name]


def own_code_notes(judge: WholeJudge, source: Config) -> list[str]:
    """What a file of this judge needs besides itself. Nothing is imported to find that out."""
    from importlib.metadata import entry_points

    layers = [one for one in _layers(judge.strategy) if one not in (*BUILT_IN, "plain", PANEL)]
    for layer in layers:
        if ":" not in layer and layer not in entry_points(group="judgeline.layers").names:
            raise UsageError(
                f"The layer {layer} is a function of your own, which no file can hold. Name it as "
                "module:name, and run again."
            )
    for provider in (model.partition("/")[0] for model in judge.models):
        if "#" in provider and provider not in source.providers:
            raise UsageError(
                f"The results hide some arguments of the provider {provider}. Give it a table in "
                "judgeline.toml, with `kind` and `args`, and run again under that table's name."
            )
    judges = (split(one, "/")[0] for one in _plain_judges(parse_judge(judge.name)))
    kinds = (
        source.providers[one].kind or one if one in source.providers else one for one in judges
    )
    modules = sorted({name.partition(":")[0] for name in (*layers, *kinds) if ":" in name})
    if not modules:
        return []
    return [
        f"The file names your own code, and does not hold it: {', '.join(modules)} must be "
        "unchanged, and installed or in the folder where it runs."
    ]
