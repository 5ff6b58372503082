"""From the options of a run to its scorers: each judge under each strategy."""

import asyncio
import functools
import hashlib
import itertools
import logging
import random
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..common.plugins import load_plugin
from ..common.thinking import as_read
from ..config.judging import JudgeOptions
from ..config.syntax import parse_call
from ..records import (
    Ask,
    Case,
    Result,
    Scorer,
    StackError,
    StoredQuestion,
    Text,
    UsageError,
    final,
    result_of,
)
from .brief import BOTH_ORDERS, Brief, Judge, Layer, Verdict, View, conclude, rotations, stack
from .choosing import QuestionChooser
from .judges import panels
from .judges.llm import llm
from .judges.majority import Juror, majority
from .judges.reward import RewardModel
from .kinds.best import Best
from .kinds.categories import PassFail
from .kinds.questionnaire import Questionnaire
from .kinds.scale import ANY_SCORE, Scale
from .kinds.unscaled import Unscaled
from .layers import notes, tournaments
from .layers.claims import claim_by_claim
from .layers.questionnaires import each_question
from .model import model_of
from .names import Named, parse_judge
from .plugins import bound, checked, limited, unless_simulated
from .prompts.template import NEEDS_SCALE, Templates, templates
from .questions import Question
from .reward_models import RewardModels, comparisons_only
from .setup import BENCHMARK_PROMPTS, given_options, judged_with, setup_of
from .strategy import Strategy, name_of, strategies
from .uses_ask import uses_ask

QUESTIONS_KEPT = 64
OTHER_QUESTION = (
    "Labels from review sheets are left out where they answer another question than this run "
    "asks: its rubric, scale, criteria or wording differ."
)
UNSEEN_REFERENCE = (
    "Cases have a reference, which the judge is not shown. To show it, use the layer default "
    "(-s default+cot, not -s cot or -s rules+cot), or put {reference} in a template."
)


class Convention(Struct, frozen=True):
    """What a benchmark asks for where the user has not chosen.

    `question` is the one about a single output, and `best` the answers about several. `tournament`
    takes the place of the knockout. The outputs of a `rated` case are rated under any strategy.
    """

    strategy: str = "default"
    order: Callable[[Case], View] | None = None
    best: Best = Best()
    logprobs: bool = False
    rubric: str | None = None
    layers: tuple[Layer, ...] = ()
    question: Question | None = None
    tournament: Layer = tournaments.knockout
    rated: Callable[[Case], bool] | None = None


class Builder:
    """`judges` makes the judges that are no models, by name, when one is asked for.

    `concurrency` is a ceiling on the briefs that users' own judges work on at once.
    """

    def __init__(
        self,
        options: JudgeOptions,
        judges: Mapping[str, Callable[[], Judge]],
        convention: Convention,
        concurrency: int | None = None,
        is_reward_model: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self._slots = asyncio.Semaphore(concurrency) if concurrency else None
        self.options, self.judges, self.convention = options, judges, convention
        self.chooser = QuestionChooser(options, convention.question, convention.best)
        self.templates = _templates(options, self.chooser)
        self.notice = functools.cache(logging.getLogger("judgeline").warning)  # Each line once.
        self.shows_reference = False
        self.reward_models = RewardModels(is_reward_model, options, self.notice)

    def scorers(self) -> list[Scorer]:
        options = self.options
        if not options.model:
            raise UsageError("Name a judge with -m, such as -m openai/gpt-6-luna.")
        built: dict[tuple[str, str], Scorer] = {}
        rubrics: Mapping[str, str | None] = options.rubrics() or {"": None}
        for chosen in options.model:
            named = parse_judge(chosen) if isinstance(chosen, str) else Named(name_of(chosen))
            usual = self.convention.strategy if named.models and not self.templates else "plain"
            if named.models and not self.reward_models.prompted(named):
                usual = "default"  # A benchmark's own strategy is about prompts.
            for strategy, title in itertools.product(strategies(options, usual), rubrics):
                name = f"{strategy.name}+rubric({title})" if len(rubrics) > 1 else strategy.name
                scorer = self._scorer(chosen, named, strategy._replace(name=name), rubrics[title])
                by_name = all(isinstance(one, str) for one in (chosen, *options.strategy))
                if (scorer.judge, name) in built and not by_name:
                    raise UsageError(f"Two scorers are both called {named} {name}. Rename one.")
                built[scorer.judge, name] = scorer
        return list(built.values())

    def _scorer(self, chosen: Any, named: Named, strategy: Strategy, rubric: str | None) -> Scorer:
        # The scores of a user's judge have no known ends, unless an option gives them.
        prompted, rewarding = self.reward_models.prompted(named), self.reward_models.among(named)
        if rewarding:
            self.reward_models.check(named, strategy, rubric)
        scaled = prompted or self.chooser.chosen or self.chooser.questionnaire
        on_scale = bool(scaled) and named.name not in self.judges
        if rewarding and not named.members:
            judge = self._reward_model(named, strategy)
        else:
            judge = self._judge(chosen, named, strategy, rubric, on_scale)
        few, many, by_question = self._stacks(named, strategy, judge, on_scale)
        self.shows_reference |= bool(prompted) and self._shows_reference(strategy, rubric)
        models = tuple(dict.fromkeys(named.models))
        judge_name, given = str(named), given_options(self.options, models, rubric)
        setup, recorded = setup_of(given), judged_with(given, self._own_code(chosen, strategy))

        chooses_order = bool(self.options.orders or self.convention.order)

        @functools.lru_cache(QUESTIONS_KEPT)
        def stored(question: Question, outputs: int) -> StoredQuestion:
            if rewarding and not prompted:
                unscaled = Unscaled().stored()
                return (
                    unscaled if outputs == 1 else replace(Best(outputs).stored(), parts=(unscaled,))
                )
            if not on_scale and isinstance(question.kind, Scale | PassFail):
                question = Question(PassFail() if named.name in self.judges else ANY_SCORE)
            return self._stored(question, outputs, rubric)

        def describe(case: Case) -> StoredQuestion:
            return stored(self.chooser.question(case), len(case.outputs))

        async def decide(case: Case, ask: Ask) -> Result:
            question, outputs = self.chooser.question(case), len(case.outputs)
            result = result_of(case, judge_name, strategy.name)
            result.setup, result.custom_prompt = setup, self.templates is not None
            result.question, result.judged_with = stored(question, outputs), recorded
            if case.labelled_under:
                result.labels = case.labels_on(result.question, setup)
                if result.labels != case.labels:
                    self.notice(OTHER_QUESTION)
            if rewarding:
                self.reward_models.check_case(case, rewarding[0])
            if case.reference and prompted and not (self.shows_reference or case.suite):
                self.notice(UNSEEN_REFERENCE)
            case = self._as_read(case, result)
            views = rotations(outputs)
            if outputs > 1 and chooses_order:
                views = self._chosen_views(case, views)
            brief = Brief(case, ask, question, views)
            if isinstance(question.kind, Questionnaire):
                verdict = await by_question(brief)
            else:
                verdict = await (many if outputs > 2 else few)(brief)
            conclude(result, verdict, brief.kind)
            if not on_scale:
                result.scale = result.question.scale
            return result

        return Scorer(
            judge_name,
            strategy.name,
            models,
            decide,
            setup,
            describe=describe,
            judged_with=recorded,
        )

    def _own_code(self, chosen: Any, strategy: Strategy) -> list[str]:
        """What takes part in the judging, but has no name that an option could give."""
        found = [f"the function {name}" for name in strategy.functions]
        if not isinstance(chosen, str):
            found.append(f"the function {name_of(chosen)}")
        usual = Convention(self.convention.strategy, tournament=self.convention.tournament)
        if self.convention != usual:
            found.append(BENCHMARK_PROMPTS)
        return found

    def _stacks(
        self, named: Named, strategy: Strategy, judge: Judge, on_scale: bool
    ) -> tuple[Judge, Judge, Judge]:
        """The judge under its outer layers: for one or two outputs, for more, and for questions
        that come several to a case."""
        rates = strategy.has(tournaments.rate)
        usual = tournaments.rate if rates else self.convention.tournament
        rating: Layer = tournaments.rate
        if self.reward_models.among(named):
            usual, rating = self.reward_models.tournaments(named, usual)
            strategy = self.reward_models.without_our_layers(named, strategy)
        outer = [use.ready(on_scale) for use in strategy.outer]
        if self.chooser.single.with_reference:
            outer.insert(0, notes.supplied_reference)
        few, many = stack(outer, judge), stack([*outer, strategy.tournament or usual], judge)
        if rated := self.convention.rated:
            many = _either(rated, stack([*outer, rating], judge), many)
        each = functools.partial(each_question, per_call=self.options.criteria_per_call or 1)
        return few, many, stack([tournaments.rate, each] if rates else [each], few)

    def _stored(self, question: Question, outputs: int, rubric: str | None) -> StoredQuestion:
        """What a result says was asked. Where ratings serve to compare, they are its one part."""
        stored = question.stored()
        if outputs != question.shows:
            stored = replace(Best(outputs).stored(), parts=(stored,))
        template = self.options.template or ""
        if not template:
            rubric = rubric or self.convention.rubric
        stored = replace(
            stored,
            task=self.options.system or stored.task,
            rules=self.options.rules or "",
            rubric=rubric or "",
            template=template,
        )
        if stored == stored.abridged():
            return stored
        return replace(stored, id=hashlib.sha256(msgspec.json.encode(stored)).hexdigest()[:8])

    def _judge(
        self, chosen: Any, named: Named, strategy: Strategy, rubric: str | None, on_scale: bool
    ) -> Judge:
        """Layers go inside each member of a panel, so that each judges as it would alone."""
        if named.members:
            members = [self._judge(None, one, strategy, rubric, on_scale) for one in named.members]
            panel = self._panel(named, members, strategy)
            if rewarding := self.reward_models.among(named):
                return stack([functools.partial(comparisons_only, model=rewarding[0])], panel)
            return panel
        if self.reward_models.among(named):
            return RewardModel(model_of(named.name, self.options), self.notice, in_panel=True)
        layers = [use.ready(on_scale and named.name not in self.judges) for use in strategy.inner]
        if rubric:
            layers.append(functools.partial(notes.rubric, text=rubric))
        elif self.convention.rubric and not self.templates:
            layers.append(functools.partial(notes.guidance, text=self.convention.rubric))
        layers += self.convention.layers
        if named.models:
            if self.chooser.questionnaire:
                per_call = self.options.criteria_per_call or 1
                layers.append(functools.partial(claim_by_claim, per_call=per_call))
            model = model_of(named.name, self.options, self.convention.logprobs)
            model, judge = replace(model, templates=self.templates), stack(layers, llm)
            return lambda brief: judge(replace(brief, model=model))
        if named.name in self.judges and not callable(chosen):
            return stack([*layers, _passes_or_fails], self.judges[named.name]())
        name, arguments = parse_call(named.name)
        known = [*self.judges, f"openai/{name}"]
        own = chosen if callable(chosen) else load_plugin(name, "judge", known)
        made = bound(f"the judge {named.name}", own, arguments, 1)
        asks = uses_ask(own) or uses_ask(made)
        own = limited(made, self._slots) if self._slots else made
        return stack(layers, unless_simulated(checked(named.name, own, on_scale), asks=asks))

    def _reward_model(self, named: Named, strategy: Strategy) -> Judge:
        """One that judges alone."""
        own = self.reward_models.without_our_layers(named, strategy).inner
        judge = RewardModel(model_of(named.name, self.options), self.notice, in_panel=False)
        return stack([use.ready(on_scale=False) for use in own], judge)

    def _panel(self, named: Named, judges: list[Judge], strategy: Strategy) -> Judge:
        listed = list(zip(named.members, judges, strict=True))
        members = [panels.member(one.name, judge) for one, judge in listed]
        tested = [one.name in self.judges for one in named.members]
        scaled = self.chooser.chosen or named.models
        if any(tested) and not all(tested) and scaled and self.chooser.single.kind.ends != (0, 1):
            members = [stack([_pairs_only], member) for member in members]
        if named.name != "cascade" and len(set(named.members)) < len(members):
            raise UsageError("A jury names one judge twice. For several draws, use --samples.")
        if named.name == "jury":
            return panels.jury(members)
        if named.name == "majority":
            per_view = [one.votes_per_view and not strategy.has(None) for one in named.members]
            strong = ">>" in f"{self.options.template} {self.options.system}"
            return majority(list(map(Juror, members, per_view)), strong_verdicts=strong)
        weighted = self.options.logprobs or self.convention.logprobs
        tiers = [
            panels.Tier(member, one.threshold, weighted or not self.reward_models.prompted(one))
            for member, one in zip(members, named.members, strict=True)
        ]
        return panels.cascade(tiers)

    def _shows_reference(self, strategy: Strategy, rubric: str | None) -> bool:
        """A layer of the user's may show it too."""
        questions = self.chooser.questionnaire or [self.chooser.single]
        own = f"{self.options.template} {self.options.system} {rubric}".lower()
        return (
            strategy.has(notes.default)
            or strategy.has(notes.reference)
            or strategy.has(None)
            or any(question.with_reference for question in questions)
            or "reference" in own
            or "ref_answer" in own
        )

    def _as_read(self, case: Case, result: Result) -> Case:
        """The case without its candidates' thinking, which the result takes note of."""
        outputs: tuple[Text, ...] = ()
        for output in case.outputs:
            outputs += (as_read(output, case.thought_opened),)
        asked = case.input
        if not isinstance(asked, str):  # It may have the candidate's earlier turns.
            asked = as_read(asked, "likely" if case.thought_opened == "likely" else "no")
        if outputs == case.outputs and asked == case.input:
            return case
        if self.options.keep_thinking:
            result.thinking = "kept"
            return case
        result.thinking, result.lengths = "removed", tuple(len(final(one)) for one in outputs)
        return replace(case, input=asked, outputs=outputs)

    def _chosen_views(self, case: Case, views: tuple[View, ...]) -> tuple[View, ...]:
        """Those of all the `views` that --orders or the benchmark asks for."""
        orders = self.options.orders
        if orders is None and self.convention.order:
            return (self.convention.order(case),)
        if orders == "random":
            # Drawn from the texts, so that it is the same in every run, shard and row order.
            texts = msgspec.json.encode((self.options.seed, case.input, case.outputs))
            drawn = hashlib.sha256(texts).digest()
            if len(views) == 2:
                return (BOTH_ORDERS[drawn[0] % 2],)
            return (tuple(random.Random(drawn).sample(views[0], len(views))),)
        return views[:1] if orders == "first" else views


def _either(test: Callable[[Case], bool], then: Judge, otherwise: Judge) -> Judge:
    return lambda brief: (then if test(brief.case) else otherwise)(brief)


def _pairs_only(brief: Brief, inner: Judge) -> Awaitable[Verdict]:
    if len(brief.views[0]) == 1:
        raise StackError("These judges score on different scales. Give --scale pass/fail.")
    return inner(brief)


def _templates(options: JudgeOptions, chooser: QuestionChooser) -> Templates | None:
    if not options.template:
        return None
    has_scale = bool(chooser.chosen or chooser.questionnaire)
    return replace(templates(options.template, options.system), has_scale=has_scale)


def check_template_has_scale(options: JudgeOptions) -> None:
    """Refuse at once what would fail on every case, where cases arrive only much later."""
    given = _templates(options, QuestionChooser(options))
    if given and not given.has_scale and given.only_rates():
        raise UsageError(NEEDS_SCALE)


def _passes_or_fails(brief: Brief, inner: Judge) -> Awaitable[Verdict]:
    """For the judges that run checks or tests, and read no question."""
    if brief.form.criterion or not isinstance(brief.form.kind, Best | Scale | PassFail):
        raise StackError(
            "This judge passes or fails an output, and answers no questionnaire or the like."
        )
    if len(brief.views[0]) > 2:
        raise StackError("This judge compares two outputs at a time. Use rate, not listwise.")
    return inner(brief)
