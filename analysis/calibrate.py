"""Thresholds for a cascade whose answers agree with the labels at least as often as a target.

A third of the labels lines up cascades, from the safest to the most useful. The rest tests them
in that order, with an exact binomial test, until one fails. Testing in a fixed order spends the
risk once, however many are tried, and assumes nothing of what a confidence means.
"""

import itertools
import json
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from ..config.analysis import CalibrateOptions
from ..records import Result, UsageError, Vote
from ..strategies.kinds.scale import Scale
from .judgment import Judgment
from .stats.cascades import (
    ALWAYS,
    NO_ANSWER,
    UNUSED,
    Judged,
    Sample,
    Seen,
    chances_of,
    is_priced,
    line_up,
)

MOST_TIERS = 5


class Calibration(Struct):
    """`figures` were measured on the labels that tested the cascade. `config` is TOML for `run`."""

    config: str
    figures: dict[str, Any]

    def summary(self) -> list[str]:
        figures = self.figures
        spare = figures["labelled"] - figures["planned"] - figures["tested"]
        unused = f" Only one case of each instruction is used, which leaves out {spare:,}."
        lines = [
            f"{figures['model']}, with {figures['strategy']}",
            f"At least {100 * figures['target']:g}% of its answers match the label, with "
            f"{100 * (1 - figures['risk']):g}% confidence, on cases drawn like these.",
            f"Of {figures['labelled']:,} labelled cases, {figures['planned']:,} lined up the "
            f"thresholds and {figures['tested']:,} tested them.{unused if spare else ''} "
            "In the test it answered "
            f"{figures['answered']:.1%}, abstained on {1 - figures['answered']:.1%}, "
            f"and {figures['agreement']:.1%} of its answers matched.",
            *(f"  {tier} answered {figures['tiers'][tier]:.1%}" for tier in figures["thresholds"]),
        ]
        if figures["cost"] is not None:
            lines.append(
                f"1,000 cases cost ${1000 * figures['cost']:,.2f}, against "
                f"${1000 * figures['last_tier_cost']:,.2f} for {figures['last_tier']} alone."
            )
        return lines


def _within(votes: Iterable[Vote]) -> Iterator[Vote]:
    for vote in votes:
        yield vote
        yield from _within(vote.members)


def _settings(judgment: Judgment) -> Iterator[tuple[str, Any]]:
    """The options of the run that have left a trace in this result."""
    result, kind = judgment.result, judgment.kind
    if result.thinking == "kept":
        yield "keep_thinking", True
    if kind.categories:
        yield "scale", "/".join(kind.categories)
    elif isinstance(kind, Scale) and kind.ends and kind.ends != (0, 1):
        yield "scale", "{:g}-{:g}".format(*kind.ends)
    if result.status != "ok":
        return
    if len(result.votes) == 1 and len(order := result.votes[0].order) == 2:
        yield "orders", "first" if order == (1, 2) else "random"
    for vote in _within(result.votes):
        askers = {(member.model, member.order) for member in vote.members}
        if len(askers) == 1 and "samples" in result.strategy.split("+"):
            yield "samples", len(vote.members)
        if not askers and vote.model and "/" in vote.model:
            if vote.confidence is not None:
                yield "logprobs", True
            if vote.weight > 1:
                yield "choices", "five"


def _read(results: Iterable[Result], options: CalibrateOptions) -> tuple[str, Judged]:
    tables: defaultdict[str, Judged] = defaultdict(dict)
    setups: dict[tuple[str, str], str] = {}
    for result in results:
        if result.criteria:
            raise UsageError(
                "Calibration matches one answer to one label, and a rubric has an answer for each "
                "criterion. `judgeline report` gives each judge's accuracy on them."
            )
        judgment = Judgment.of(result)
        label = judgment.kind.nearest(judgment.label(random_only=True))
        if label is None or (not options.model and result.judge.startswith("cascade(")):
            continue
        if setups.setdefault((result.judge, result.strategy), result.setup) != result.setup:
            raise UsageError(f"{result.judge} judged with two setups. Give the results of one.")
        key = judgment.key()
        confidence = ALWAYS if result.confidence is None else result.confidence
        tables[result.strategy].setdefault(result.judge, {})[key] = Seen(
            confidence if result.status == "ok" else NO_ANSWER,
            label == judgment.kind.nearest(judgment.value),
            result.usage.full_cost,
            result.cluster or key,
            frozenset(_settings(judgment)),
        )
    if not tables:
        raise UsageError("Calibration needs single judges' results on cases with a label.")
    strategy = options.strategy or (next(iter(tables)) if len(tables) == 1 else "")
    if strategy not in tables:
        raise UsageError(f"Choose one of these results' strategies with -s: {', '.join(tables)}.")
    return strategy, tables[strategy]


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


def _split(cases: dict[str, Seen]) -> tuple[list[str], list[str]]:
    """The cases to plan with and to test on: one for each instruction, so they are independent."""
    keys = sorted(cases)
    random.Random(0).shuffle(keys)
    keys = list({cases[key].cluster: key for key in keys}.values())
    random.Random(0).shuffle(keys)  # The first shuffle put large clusters first.
    return keys[: len(keys) // 3], keys[len(keys) // 3 :]


def _name(tiers: Sequence[str], thresholds: Sequence[float]) -> str:
    parts = [
        tier if threshold == ALWAYS else f"{tier}>={threshold}"
        for tier, threshold in zip(tiers, thresholds, strict=True)
        if threshold != UNUSED
    ]
    return parts[0] if parts[0] in tiers else f"cascade({','.join(parts)})"


def _config(figures: dict[str, Any], cases: Iterable[Seen]) -> str:
    run = {"model": figures["model"], "strategy": figures["strategy"]}
    # Random orders leave traces of "first" too, and "random" sorts after it.
    run |= sorted({setting for seen in cases for setting in seen.settings})
    return (
        f"# Calibrated for an agreement of {figures['target']:g}, at a risk of {figures['risk']:g}."
        "\n# That holds only with the prompts and other options of the labelled run.\n[run]\n"
    ) + "".join(f"{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in run.items())


def calibrate(results: Iterable[Result], options: CalibrateOptions) -> Calibration:
    """Of the cascades that pass the test, the best in cost and abstentions.

    Each tier must have judged the labelled cases by itself. If none passes, raises `UsageError`.
    """
    target, risk = options.target, options.risk
    strategy, table = _read(results, options)
    tiers = _tiers(table, options.model)
    cases = table[tiers[0]]
    if uneven := [tier for tier in tiers if table[tier].keys() != cases.keys()]:
        raise UsageError(f"{tiers[0]} and {uneven[0]} judged different cases. Run both on all.")
    planned, tested = _split(cases)
    fewest = max(2, math.ceil(math.log(risk) / math.log(target)))
    if len(tested) < fewest:
        raise UsageError(
            f"Too few labels: --target {target:g} at --risk {risk:g} takes "
            f"{(3 * fewest - 1) // 2:,} labelled instructions even with a judge that never errs, "
            f"and there are {len(planned) + len(tested):,}. Label more, or lower the target."
        )
    line = line_up(Sample(table, tiers, planned), target)
    sample = Sample(table, tiers, tested)
    trials = [sample.run(thresholds) for thresholds in line]
    passed = len(list(itertools.takewhile(lambda p: p <= risk, chances_of(trials, target))))
    if not passed:
        _, answered, right, _ = trials[0]
        few = right > target * answered
        raise UsageError(
            f"No cascade can promise {100 * target:g}%. The safest, {_name(tiers, line[0])}, "
            f"matched {right:,} of the {answered:,} test labels that it answered. "
            + ("The labels are too few: add more" if few else "Try a better judge")
            + ", or lower --target."
        )
    trial, priced = trials[passed - 1], is_priced(table, tiers)
    figures = {
        "model": _name(tiers, line[passed - 1]),
        "strategy": strategy,
        "target": target,
        "risk": risk,
        "labelled": len(cases),
        "planned": len(planned),
        "tested": len(tested),
        "thresholds": {
            tier: None if threshold == ALWAYS else threshold
            for tier, threshold in zip(tiers, line[passed - 1], strict=True)
            if threshold != UNUSED
        },
        "answered": trial.answered / len(tested),
        "agreement": trial.right / trial.answered,
        "tiers": {tier: n / len(tested) for tier, n in zip(tiers, trial.by_tier, strict=True)},
        "cost": trial.cost if priced else None,
        "last_tier": tiers[-1],
        "last_tier_cost": float(sample.cost[-1].mean()) if priced else None,
    }
    return Calibration(
        _config(figures, (seen for tier in tiers for seen in table[tier].values())), figures
    )
