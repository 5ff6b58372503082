"""Outputs with planted kinds of failure, and a model that knows only what its prompts show."""

import json
import random
import re
from collections import Counter

from judgeline.records import Case, Vote
from runs import judged

SIGNS = {
    "Cut off": "and then the",
    "Needless refusal": "I cannot help",
    "Wrong language": "Voici la réponse",
    "Invented source": "according to Smith",
}
RATES = {
    "Cut off": 0.15,
    "Needless refusal": 0.08,
    "Wrong language": 0.04,
    "Invented source": 0.015,
}
ODD = 0.015  # So many cases fail in a way of their own, which the writer does not name.
NONE = "none of these"


def rated(id, kind, words="", **parts):
    """A result on a scale from 1 to 10, whose output fails in this way unless `kind` is None."""
    score = 9 if kind is None else 2
    output = f"Answer {id}, {SIGNS.get(kind, 'strangely' if kind else 'in full')}."
    case = Case(f"Question {id}?", (output,), id, meta={"planted": kind}, **parts)
    vote = Vote((1,), f"{words}{score}", score=score)
    return judged(case, score=score, scale=(1, 10), votes=(vote,))


def results(count, seed=0, rates=RATES):
    draw, chances = random.Random(seed), {**rates, NONE: ODD}
    chances[None] = 1 - sum(chances.values())
    for id in range(count):
        yield rated(id, *draw.choices(list(chances), list(chances.values())))


def true_shares(planted, named):
    """Among all the failures. A kind that is not among those `named` counts as none of these."""
    kinds = [one.meta["planted"] for one in planted if one.meta["planted"]]
    counts = Counter(kind if kind in named else NONE for kind in kinds)
    return {name: counts[name] / len(kinds) for name in named}


def step(prompt):
    if "You find the failure modes" in prompt:
        return "write"
    return "reasons" if "You explain why" in prompt else "sort"


def reply(prompt):
    if step(prompt) == "write":
        seen = [name for name, sign in SIGNS.items() if sign in prompt]
        return json.dumps(
            [{"name": name, "description": f"It is {name.lower()}."} for name in seen]
        )
    output = re.search(r"# Output\n(.*?)\n\n# ", prompt, re.S)[1]
    kind = next((name for name, sign in SIGNS.items() if sign in output), NONE)
    if step(prompt) == "reasons":
        return f"The fault is of the sort {kind.upper()}."
    return f"I read it closely.\nVerdict: {kind if f'- {kind}:' in prompt else NONE}"


def answer(request):
    return reply(request.prompt)
