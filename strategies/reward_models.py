"""How reward models fit into a judge, and what cannot apply to them."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ..config.judging import JudgeOptions
from ..records import Case, Notice, StackError, UsageError
from .brief import Brief, Judge, Layer, Verdict
from .layers import all_pairs, default, knockout, rate
from .names import Named
from .setup import given_options
from .strategy import Strategy

TAKEN = ("orders", "seed", "keep_thinking", "extra", "model_params", "test_timeout", "test_memory")
"""The options that hold for a reward model too, or are about no model. No order changes a score."""
QUESTIONS = ("scale", "categories", "questionnaire", "preset")
"""The options that change the kind of answer, which a whole panel must give."""
WHAT_IT_IS = "is a reward model, which reads no prompt and gives a score with no scale"


class RewardModels(NamedTuple):
    """Those of a run with these `options`. `has` tells whether a model is one."""

    has: Callable[[str], bool]
    options: JudgeOptions
    notice: Notice

    def among(self, named: Named) -> list[str]:
        return [model for model in named.models if self.has(model)]

    def prompted(self, named: Named) -> list[str]:
        """The judge's other models, which are language models."""
        return [model for model in named.models if not self.has(model)]

    def _are_all_of(self, named: Named) -> bool:
        return all(self.has(one.name) for one in named.judges)

    def check(self, named: Named, strategy: Strategy, rubric: str | None) -> None:
        """Refuse what a judge with a reward model in it would ignore.

        Where a panel has other judges, what only they can follow is theirs, and the user is told.
        """
        models, alone = self.among(named), self._are_all_of(named)
        given, it_is = given_options(self.options, models, rubric), f"{models[0]} {WHAT_IT_IS}"
        for model, table in given.get("model_params", {}).items():
            if keys := sorted(table.keys() - {"extra"}):
                raise UsageError(f'{model} {WHAT_IT_IS}. Remove {keys[0]} from [models."{model}"].')
        unfit = [option for option in given if option not in TAKEN]
        if refused := [option for option in unfit if alone or option in QUESTIONS]:
            raise UsageError(f"{it_is}. Leave out {_flag(refused[0])}.")
        layers = [use.name for use in strategy.outer if use.built_in not in (None, default, rate)]
        layers += [
            use.name
            for use in strategy.inner
            if use.built_in not in (default, rate) and (use.built_in or named.members)
        ]
        if layers and alone:
            raise UsageError(f"{it_is}. Leave out the layer {layers[0]}.")
        if named.members and strategy.has(rate):
            raise UsageError(f"{it_is}, so a panel cannot pool its ratings. Leave out rate.")
        self._check_thresholds(named)
        if theirs := [*map(_flag, unfit), *(layers if self.options.strategy else ())]:
            self.notice(f"{it_is}. Only the other judges follow {', '.join(theirs)}.")

    def _check_thresholds(self, named: Named) -> None:
        for tier in named.members[:-1] if named.name == "cascade" else ():
            if self.has(tier.name) and tier.threshold is None:
                raise UsageError(
                    f"{tier.name} never disagrees with itself, so it would pass on no case. Give "
                    f"it a threshold, as in cascade({tier.name}>=0.9,B)."
                )
        for member in named.members:
            self._check_thresholds(member)

    def check_case(self, case: Case, model: str) -> None:
        if case.criteria:
            raise StackError(
                f"{model} {WHAT_IT_IS}, so it cannot check a case's criteria. Leave them out, or "
                "judge with a language model."
            )
        if case.reference and not case.suite:
            self.notice(f"Cases have a reference, which the reward model {model} is not shown.")

    def without_our_layers(self, named: Named, strategy: Strategy) -> Strategy:
        """Of ours, `check` lets only `default` and `rate` through, and neither has work to do."""
        if not self._are_all_of(named):
            return strategy
        return strategy._replace(
            outer=[use for use in strategy.outer if not use.built_in],
            inner=[use for use in strategy.inner if not use.built_in],
        )

    def tournaments(self, named: Named, usual: Layer) -> tuple[Layer, Layer]:
        """What finds the best of many outputs, and what does so where a benchmark has them rated.

        A panel's ratings cannot be pooled, so it plays matches, which cost a reward model no call.
        """
        if not named.members:
            return _all_at_once, _all_at_once
        return (all_pairs, all_pairs) if self._are_all_of(named) else (usual, knockout)


def comparisons_only(brief: Brief, inner: Judge, *, model: str) -> Awaitable[Verdict]:
    """Goes around a whole panel, which may ask its reward `model` about only a few late cases."""
    if len(brief.views[0]) == 1:
        raise StackError(
            f"The scores of {model} have no scale, so a jury or cascade cannot pool them or "
            "tell how sure they are. It can only compare outputs: give pairs or, for a "
            "reward, relative=True."
        )
    return inner(brief)


def _all_at_once(brief: Brief, inner: Judge) -> Awaitable[Verdict]:
    return inner(brief)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
