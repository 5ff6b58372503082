"""Thresholds for a cascade whose answers agree with the labels at least as often as a target.

A third of the labels lines up cascades, from the safest to the most useful. The rest tests them
in that order, with an exact binomial test, until one fails. Testing in a fixed order spends the
risk once, however many are tried, and assumes nothing of what a confidence means.
"""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from ..config.analysis import CalibrateOptions
from ..config.file import Config, Measured
from ..config.judge_file import JudgeFile, judge_file
from ..records import Result, UsageError
from ..strategies.names import parse_judge
from . import conclusion
from .conclusion import Conclusion, Estimate, Evidence
from .judgment import Judgment
from .rebuilding import options_of_run, own_code_notes, rebuilt, sort_of
from .report.coverage import Coverage
from .report.random_labels import NEARLY_ALL
from .report.reasons import Terms, advice
from .report.wording import counted
from .served import Served, change_sentence, changes
from .stats.cascades import (
    ALWAYS,
    FAILED,
    NO_ANSWER,
    UNUSED,
    Judged,
    Sample,
    Seen,
    Trial,
    is_priced,
    line_up,
    split,
)

MOST_TIERS = 5


class Calibration(Struct):
    """`figures` were measured on the labels that tested the cascade. `config` is TOML for `run`.

    `notes` say what else that needs, and `models` are the language models that it names.
    """

    config: str
    figures: dict[str, Any]
    notes: list[str]
    models: Sequence[str]

    def summary(self) -> list[str]:
        figures = self.figures
        lines = [
            f"{figures['model']}, with {figures['strategy']}",
            self._promise(),
            self._test(),
            *(f"  {tier} answered {figures['tiers'][tier]:.1%}" for tier in figures["thresholds"]),
        ]
        if figures["cost"] is not None:
            lines.append(
                f"1,000 cases cost ${1000 * figures['cost']:,.2f}, against "
                f"${1000 * figures['last_tier_cost']:,.2f} for {figures['last_tier']} alone."
            )
        return lines + self.notes

    def _promise(self) -> str:
        figures = self.figures
        if "proxy" in figures:
            return (
                "Nothing is promised. The judge saw only the harder cases, which a proxy picked, "
                f"and the {counted(figures['proxy'], 'labelled case')} that it settled are left "
                "out. For a promise, calibrate on a run without a proxy."
            )
        promise = (
            f"At least {100 * figures['target']:g}% of its answers match the label, with "
            f"{100 * (1 - figures['risk']):g}% confidence"
        )
        if not figures["picked"]:
            return f"{promise}, on cases drawn like these."
        return (
            f"{promise}, but only on cases picked like the labelled ones: "
            f"{figures['unlabelled']:,} rows of the input have no label. If the others were drawn "
            "at random, say so with --random-labels."
        )

    def _test(self) -> str:
        figures = self.figures
        text = (
            f"Of {figures['labelled']:,} labelled cases, {figures['planned']:,} lined up the "
            f"thresholds and {figures['tested']:,} tested them. In the test it answered "
            f"{figures['answered']:.1%}, abstained on {1 - figures['answered']:.1%}, "
            f"and {figures['agreement']:.1%} of its answers matched."
        )
        if figures["instructions"] < figures["labelled"]:
            text += (
                f" The cases share {figures['instructions']:,} instructions, and it passed both "
                "by case and by instruction."
            )
        if figures["failed"]:
            text += f" A call failed on {figures['failed']:,} of the labelled cases."
        return text


class _Run:
    """What one judge made of the cases, under one strategy.

    `example` is a result that tells its options. `unlabelled` counts the cases with no random
    label, and `not_random` those of them that have another. `from_input` says whether any of the
    labels came with the user's rows. `settled` has the labelled cases that a proxy settled.
    """

    def __init__(self, first: Judgment) -> None:
        self.example = first
        self.cases: dict[str, Seen] = {}
        self.settled: set[str] = set()
        self.coverage = Coverage()
        self.sorts: set[str] = set()
        self.served = Served()
        self.setups: set[str] = set()
        self.unlabelled, self.not_random, self.from_input = 0, 0, False

    def add(self, judgment: Judgment) -> None:
        result, label = judgment.result, judgment.label(random_only=True)
        self.coverage.add(result)
        if label is None:
            self.unlabelled += 1
            self.not_random += judgment.label() is not None
            return
        if result.proxy:
            self.settled.add(judgment.key())
            return
        if judgment.ok:
            self.example = judgment
        self.setups.add(result.setup)
        self.sorts.add(sort_of(judgment))
        self.served.add(result)
        self.from_input |= judgment.known is not None
        self.from_input |= any(one.from_input for one in judgment.labels)
        key = judgment.key()
        self.cases[key] = Seen(
            _confidence(judgment),
            judgment.agreement(label),
            result.usage.full_cost,
            result.cluster or key,
        )

    def is_biased(self) -> bool:
        """Whether a proxy chose the cases that the judge saw."""
        return any(self.coverage.is_biased(*judge) for judge in self.coverage.settled)

    def is_picked(self) -> bool:
        """Whether labels came with only some of the rows, which somebody may have chosen."""
        rows = len(self.cases) + self.unlabelled
        return self.from_input and len(self.cases) < NEARLY_ALL * rows


def _confidence(judgment: Judgment) -> float:
    """What a cascade would compare with its threshold.

    It goes through a questionnaire question by question, so no threshold applies to the whole.
    """
    result, question = judgment.result, judgment.question
    if not judgment.ok:
        return FAILED if result.status == "error" else NO_ANSWER
    in_parts = any(one.kind in ("questionnaire", "rubric") for one in (question, *question.parts))
    return ALWAYS if result.confidence is None or in_parts else result.confidence


def _left_out(not_random: int) -> str:
    return (
        f"The labels on {counted(not_random, 'case')} are not random, as those on doubtful cases "
        "are not, and do not count. `judgeline review` without --doubtful draws a sample."
    )


def _settled_left_out(settled: int) -> str:
    """A sentence to end a refusal with, if it applies."""
    if not settled:
        return ""
    return (
        f" That leaves out {counted(settled, 'labelled case')} that a proxy settled, and the rest "
        "are the harder ones."
    )


def _read(results: Iterable[Result], options: CalibrateOptions) -> tuple[str, dict[str, _Run]]:
    """The strategy, and each judge's run under it."""
    read: dict[tuple[str, str], _Run] = {}
    for result in results:
        if result.criteria:
            raise UsageError(
                "Calibration matches one answer to one label, and a rubric has an answer for each "
                "criterion. `judgeline report` gives each judge's accuracy on them."
            )
        judgment, scorer = Judgment.of(result), (result.strategy, result.judge)
        if not judgment.kind.shares_scale_with_labels:
            raise UsageError(
                f"The scores of {result.judge} have no scale, so none can match a label. Calibrate "
                "it on pairs."
            )
        if judgment.kind.shows and (options.model or not result.judge.startswith("cascade(")):
            if scorer not in read:
                read[scorer] = _Run(judgment)
            read[scorer].add(judgment)
    runs: defaultdict[str, dict[str, _Run]] = defaultdict(dict)
    for (strategy, judge), run in read.items():
        if len(run.setups) > 1:
            raise UsageError(f"{judge} judged with two setups. Give the results of one.")
        if run.cases:
            runs[strategy][judge] = run
    if not runs and any(run.settled for run in read.values()):
        raise UsageError("A proxy settled all labelled cases. Judge them without the proxy.")
    if not runs and (count := max((run.not_random for run in read.values()), default=0)):
        raise UsageError(f"Calibration needs a random sample of labels. {_left_out(count)}")
    if not runs:
        raise UsageError("Calibration needs single judges' results on cases with a label.")
    strategy = options.strategy or (next(iter(runs)) if len(runs) == 1 else "")
    if strategy not in runs:
        raise UsageError(f"Choose one of these results' strategies with -s: {', '.join(runs)}.")
    return strategy, runs[strategy]


def _tiers(table: Judged, named: Sequence[str]) -> list[str]:
    tiers = list(dict.fromkeys(named or table))
    if missing := [tier for tier in tiers if tier not in table]:
        raise UsageError(f"No labelled results by {missing[0]}. There are: {', '.join(table)}.")
    if len(tiers) > MOST_TIERS:
        raise UsageError(f"Calibration takes at most {MOST_TIERS} tiers. Choose them with -m.")
    if named or len(tiers) == 1:
        return tiers
    if not is_priced(table, tiers):
        raise UsageError("A judge's cost is unknown. List the tiers from cheap to dear with -m.")
    return sorted(tiers, key=lambda t: statistics.fmean(s.cost or 0 for s in table[t].values()))


def _name(tiers: Sequence[str], thresholds: Sequence[float]) -> str:
    parts = [
        tier if threshold == ALWAYS else f"{tier}>={threshold}"
        for tier, threshold in zip(tiers, thresholds, strict=True)
        if threshold != UNUSED
    ]
    return parts[0] if parts[0] in tiers else f"cascade({','.join(parts)})"


class _Test:
    """Tests cascades on the labels that had no part in choosing them."""

    def __init__(self, runs: dict[str, _Run], options: CalibrateOptions) -> None:
        self._target, self._risk = options.target, options.risk
        self._changed = changes(*(run.served for run in runs.values()))
        costs = [seen.cost for run in runs.values() for seen in run.cases.values()]
        labelled = len(costs) // len(runs)
        cost = None if None in costs else sum(one or 0 for one in costs) / labelled
        # However near to the target it comes, a cascade is either above it or not.
        self._sample = conclusion.Sample(labelled, width=math.inf, cost=cost)

    def conclusion(self, trial: Trial) -> Conclusion:
        """On the claim that this cascade's agreement is above the target."""
        right, answered, failed = count = trial.weakest(self._target)
        estimate = Estimate(right / (answered or 1), *count.interval(min(self._risk, 0.5)))
        if failed:
            bounds = right / (answered + failed), (right + failed) / (answered + failed)
            estimate = estimate.within(bounds, math.ceil(failed))
        evidence = Evidence(estimate, self._target, changed_judge=bool(self._changed))
        return conclusion.conclude(evidence, self._sample)

    def passes(self, trial: Trial) -> bool:
        """A conclusion allows for failed calls at a fixed risk, and the exact test at any."""
        chance = trial.weakest(self._target).chance(self._target)
        return chance <= self._risk and self.conclusion(trial).side > 0

    def refusal(self, name: str, trial: Trial) -> UsageError:
        """Why even the safest cascade failed, and what to do next."""
        found, (right, answered, failed) = self.conclusion(trial), trial.cases
        text = f"No cascade can promise {100 * self._target:g}%."
        step = advice(found, Terms("accuracy", "labelled cases"))
        if self._changed:
            again = "Judge the cases again, with one fixed version of each model."
            return UsageError(f"{text} {change_sentence(self._changed)} {step or again}")
        text += (
            f" The safest, {name}, matched {right:,g} of the {answered:,g} test labels that it "
            "answered."
        )
        if failed:
            text += f" Failed calls left {failed:,g} more with no answer, and all may be wrong."
        by_instruction = trial.instructions
        if by_instruction.chance(self._target) <= self._risk:
            text += (
                " It would pass if each instruction counted once, but the promise is for cases, "
                "and many of them share a few instructions."
            )
        if found.leading.value <= self._target:
            return UsageError(f"{text} Try a better judge, or lower --target.")
        return UsageError(f"{text} {step or 'The labels are too few.'} Or lower --target.")


def _check_enough(
    instructions: int, not_random: int, settled: int, options: CalibrateOptions
) -> None:
    target, risk = options.target, options.risk
    fewest = (3 * max(2, math.ceil(math.log(risk) / math.log(target))) - 1) // 2
    if instructions < max(fewest, 3):
        raise UsageError(
            f"Too few labels: --target {target:g} at --risk {risk:g} takes {max(fewest, 3):,} "
            f"labelled instructions even with a judge that never errs, and there are "
            f"{instructions:,}. Label more, or lower the target."
            + (f" {_left_out(not_random)}" if not_random else "")
            + _settled_left_out(settled)
        )


def _file(
    figures: dict[str, Any], runs: dict[str, _Run], options: CalibrateOptions, source: Config
) -> JudgeFile:
    used = {tier: runs[tier] for tier in figures["thresholds"]}
    given = {tier: options_of_run(run.example) for tier, run in used.items()}
    judge = rebuilt(figures["model"], figures["strategy"], given)
    served_by = {
        asked: min(served) for run in used.values() for asked, served in run.served.counts().items()
    }
    sorts = sorted({sort for run in used.values() for sort in run.sorts})
    measured = Measured("calibrate", sorts, options.target, options.risk, served_by)
    if "proxy" in figures:
        measured.target = measured.risk = None
    if source.measured:
        measured.tuned_to = source.measured.tuned_to
    text, notes = judge_file(judge, measured, source, options.base_url)
    return JudgeFile(text, notes + own_code_notes(judge, source))


def calibrate(
    results: Iterable[Result], options: CalibrateOptions, source: Config | None = None
) -> Calibration:
    """Of the cascades that pass the test, the best in cost and abstentions.

    Each tier must have judged the labelled cases by itself, under the configuration `source`. If
    none passes, raises `UsageError`.
    """
    strategy, runs = _read(results, options)
    tiers = _tiers({judge: run.cases for judge, run in runs.items()}, options.model)
    settled = {key for tier in tiers for key in runs[tier].settled}
    table = {
        tier: {key: seen for key, seen in runs[tier].cases.items() if key not in settled}
        for tier in tiers
    }
    first, cases = runs[tiers[0]], table[tiers[0]]
    if uneven := [tier for tier in tiers if table[tier].keys() != cases.keys()]:
        raise UsageError(f"{tiers[0]} and {uneven[0]} judged different cases. Run both on all.")
    instructions = len({seen.cluster for seen in cases.values()})
    _check_enough(instructions, first.not_random, len(settled), options)
    planned, tested = split(cases)
    line = line_up(Sample(table, tiers, planned), options.target)
    sample, test = Sample(table, tiers, tested), _Test({one: runs[one] for one in tiers}, options)
    passed = list(itertools.takewhile(test.passes, map(sample.run, line)))
    if not passed:
        refusal = test.refusal(_name(tiers, line[0]), sample.run(line[0]))
        raise UsageError(f"{refusal}{_settled_left_out(len(settled))}")
    trial, chosen, priced = passed[-1], line[len(passed) - 1], is_priced(table, tiers)
    thresholds = {
        tier: None if threshold == ALWAYS else threshold
        for tier, threshold in zip(tiers, chosen, strict=True)
        if threshold != UNUSED
    }
    figures: dict[str, Any] = {
        "model": _name(tiers, chosen),
        "strategy": strategy,
        "target": options.target,
        "risk": options.risk,
        "labelled": len(cases),
        "unlabelled": first.unlabelled,
        "picked": first.is_picked() and not options.random_labels,
        "instructions": instructions,
        "planned": len(planned),
        "tested": len(tested),
        "failed": sum(
            any(table[tier][key].confidence == FAILED for tier in thresholds) for key in cases
        ),
        "thresholds": thresholds,
        "answered": trial.cases.answered / len(tested),
        "agreement": trial.cases.right / trial.cases.answered,
        "tiers": {tier: n / len(tested) for tier, n in zip(tiers, trial.by_tier, strict=True)},
        "cost": trial.cost if priced else None,
        "last_tier": tiers[-1],
        "last_tier_cost": float(sample.cost[-1].mean()) if priced else None,
    }
    if any(runs[tier].is_biased() for tier in tiers):
        figures |= {"proxy": len(settled), "picked": True}
    text, notes = _file(figures, runs, options, source or Config())
    return Calibration(text, figures, notes, parse_judge(figures["model"]).models)
