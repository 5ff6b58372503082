"""The judge that sorts failures into modes, which are the categories of an ordinary question.

So a failure costs one call however many modes there are, and the shares add up to one. A yes or
no for each mode would count an output with two faults under both, at a call for each.
"""

from collections.abc import Awaitable, Sequence

from msgspec.structs import asdict, replace

from ...config.explaining import SortOptions
from ...config.judge_file import WholeJudge
from ...config.judging import JudgeOptions
from ...config.settings import Settings
from ...records import Result, Scorer, UsageError
from ...strategies.brief import Brief, Judge, Note, Verdict
from ...strategies.build import Convention
from ...strategies.kinds.categories import Categories, Category
from ...strategies.names import Named, parse_judge
from ...strategies.questions import Question
from .. import plan
from ..rejudging import check_named_by_file, check_same_server
from .modes import NONE, Mode, listing

STRATEGY = "default+cot"
TASK = "You sort an output that has failed by what went wrong with it."


def _is_prompted(named: Named, settings: Settings) -> bool:
    """Whether all its judges are language models."""
    is_reward_model = settings.config.is_reward_model
    return len(named.models) == len(named.judges) and not any(map(is_reward_model, named.models))


def _own_judge(name: str, settings: Settings) -> str | None:
    """The results' judge, if it can sort."""
    try:
        named = parse_judge(name)
        if named.name == "cascade":  # Its thresholds were set for another question.
            named = named.members[-1]._replace(threshold=None)
        whole = WholeJudge(str(named), STRATEGY, tuple(named.models), {})
        check_named_by_file(whole, settings)
    except UsageError:
        return None
    return whole.name if _is_prompted(named, settings) else None


def sorting_options(settings: Settings, results: Sequence[Result]) -> JudgeOptions:
    """The judge is that of -m, or else that of the results, or else that of the config file.

    `results` has one from each side.
    """
    judged_by = results[-1].judge
    options = JudgeOptions(**asdict(settings.of(SortOptions)))
    if "strategy" not in settings.given:
        options = replace(options, strategy=[STRATEGY])
    if "model" not in settings.given and (own := _own_judge(judged_by, settings)):
        options = replace(options, model=[own])
        for result in results:
            check_same_server(result, parse_judge(own).models, settings)
    judge, *others = options.model or [None]
    if others or not isinstance(judge, str) or not _is_prompted(parse_judge(judge), settings):
        raise UsageError(
            "explain needs one language model, or one panel of them, to sort the failures that "
            f"{judged_by} found. Name it with -m, such as -m openai/gpt-6-luna."
        )
    return options


def _with_notes(brief: Brief, inner: Judge) -> Awaitable[Verdict]:
    for title, text in brief.case.meta.items():
        brief = brief.with_note(Note(title, text))
    return inner(brief)


def sorter(settings: Settings, options: JudgeOptions, modes: Sequence[Mode]) -> Scorer:
    """Its answer is the label of a mode. A case's `meta` holds notes, under their titles."""
    wording = (
        f"These are the known failure modes:\n{listing(modes)}\nWhich of them best describes the "
        f"main thing that is wrong with the output? If none fits, the answer is "
        f'"{NONE.label}".'
    )
    kind = Categories(tuple(Category(one.label) for one in (*modes, NONE)))
    convention = Convention(layers=(_with_notes,), question=Question(kind, wording, TASK))
    scorer, *others = plan.scorers_of(settings, options, convention)
    if others:
        raise UsageError("explain sorts under one strategy. Give -s once.")
    return scorer
