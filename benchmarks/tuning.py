"""How often `tune` claims a gain where all rubrics are equal, and how often it finds a real one.

The search, the split and the test are the real ones. The judge's votes are drawn with no prompt
and no call: which cases it gets right depends on its rubric, but how many does not. In the scenes
with a gain, one proposal in four holds a rule that lifts it from 70% to 90%.

    python benchmarks/tuning.py [RUNS] [WORD IN A SCENE'S NAME]
"""

import asyncio
import functools
import random
import sys
from collections.abc import Callable
from typing import NamedTuple

from judgeline.config.adaptive import TuneOptions
from judgeline.config.settings import JUDGING, Settings
from judgeline.records import Case, Problem, Vote, no_notice, result_of
from judgeline.strategies.brief import Verdict, conclude
from judgeline.strategies.kinds.categories import PassFail
from judgeline.tasks.tune.tuning import Tuning

SKILL, PLANTED_SKILL = 0.7, 0.9
FAILED = "failed"


def pairs(instructions):
    """Output 2 is the longer one, and the better one in every second case."""
    return [
        Case(f"Task {number}.", ("Short.", "A longer one."), id, 1 + id % 2)
        for id, number in enumerate(instructions)
    ]


def outputs(failing):
    return [Case(f"Task {id}.", ("Done.",), id, int(id >= failing)) for id in range(300)]


def honest(case, rubric, luck):
    """The winner in each order. `luck` is from 0 to 1, for this rubric and instruction."""
    right = luck < (PLANTED_SKILL if "planted" in rubric else SKILL)
    if len(case.outputs) == 1:
        return (case.label if right else 1 - case.label,)
    return (case.label if right else 3 - case.label,) * 2


def by_position(case, rubric, luck):
    return (1, 2) if luck < 0.4 else honest(case, rubric, (luck - 0.4) / 0.6)


def by_length(case, rubric, luck):
    return (2, 2) if luck < 0.4 else honest(case, rubric, (luck - 0.4) / 0.6)


def failing(case, rubric, luck):
    """Under any new rubric, half of the calls that would be wrong fail instead."""
    return FAILED if rubric and luck > (1 + SKILL) / 2 else honest(case, rubric, luck)


def lenient(case, rubric, luck):
    return (1,) if rubric else honest(case, rubric, luck)


class Scene(NamedTuple):
    """With `picked`, only the cases that the judge gets wrong at the start keep their labels."""

    cases: list[Case]
    judge: Callable = honest
    gain: bool = False
    picked: bool = False


EVEN = pairs(range(300))
REPEATED = pairs([k for k in range(1, 101) for _ in range(max(1, 60 // k))])
SCENES = {
    "Equal rubrics": Scene(EVEN),
    "Equal, and 40% of verdicts go by position": Scene(EVEN, by_position),
    "Equal, and 40% of verdicts go by length": Scene(EVEN, by_length),
    "Equal, and half of the new rubric's mistakes fail": Scene(EVEN, failing),
    "Equal, and the k-th of 100 prompts comes 60/k times": Scene(REPEATED),
    "Equal, and only the judge's mistakes are labelled": Scene(EVEN, picked=True),
    "Equal, and 92% of the outputs pass": Scene(outputs(24)),
    "92% pass, and new rubrics always say PASS": Scene(outputs(24), lenient),
    "A gain, on pairs": Scene(EVEN, gain=True),
    "A gain, where half of the outputs pass": Scene(outputs(150), gain=True),
    "A gain, where 92% pass": Scene(outputs(24), gain=True),
}


@functools.cache
def result(scene, id, answers):
    case = SCENES[scene].cases[id]
    made = result_of(case, "own/judge", "rules")
    if answers == FAILED:
        made.status, made.error = "error", Problem("timeout", "No reply.")
        return made
    if len(case.outputs) == 1:
        made.question = PassFail().stored()
        return conclude(made, Verdict((Vote((1,), score=answers[0]),)), PassFail())
    votes = (Vote((1, 2), winner=answers[0]), Vote((2, 1), winner=answers[1]))
    return conclude(made, Verdict(votes))


class Models:
    """Stands in for a session: it gives the results of a plan, for the judge or the writer."""

    def __init__(self, name, seed):
        self.name, self.scene, self.seed = name, SCENES[name], seed
        self.writing, self.found = random.Random(seed), False

    def luck(self, rubric):
        draw = random.Random(f"{self.seed} {rubric}")
        return {case.input: draw.random() for case in self.scene.cases}

    async def run(self, plan):
        (scorer,), cases = plan.scorers, plan.cases(no_notice)
        if scorer.strategy == "writer":
            return [self.write(case, self.found) for case in cases]
        rubric = scorer.describe(cases[0]).rubric
        # The judge's reasons are asked for last, under the rubric that the writer is to mend.
        self.found, luck = "planted" in rubric, self.luck(rubric)
        answers = (self.scene.judge(case, rubric, luck[case.input]) for case in cases)
        return [result(self.name, case.id, one) for case, one in zip(cases, answers, strict=True)]

    def write(self, case, found):
        draw = self.writing.random()
        planted = found or (self.scene.gain and draw < 0.25)
        written = result_of(case, "own/writer", "writer")
        written.votes = (Vote((), f"Rule {draw}{', planted' * planted}."),)
        return written

    def cases(self):
        luck = self.luck("")
        return [
            Case(case.input, case.outputs, case.id)
            if self.scene.picked and luck[case.input] < SKILL
            else case
            for case in self.scene.cases
        ]


async def claims(name, runs):
    """The share of runs that claim a gain. More rounds cannot change that where there is none."""
    scene, claimed = SCENES[name], 0
    options = {"model": "own/judge", "rounds": 3 if scene.gain else 1}
    if len(scene.cases[0].outputs) == 1:
        options["scale"] = "pass/fail"
    for seed in range(runs):
        models, settings = (
            Models(name, seed),
            Settings(options | {"seed": seed}, (*JUDGING, TuneOptions)),
        )
        figures = await Tuning(settings, models.cases(), no_notice).over(models.run)
        claimed += figures["improved"]
    return claimed / runs


def main(runs=1000, word=""):
    from harness import header, row

    header("Scene", "Claimed a gain")
    for name in SCENES:
        if word in name:
            row(name, f"{asyncio.run(claims(name, int(runs))):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
