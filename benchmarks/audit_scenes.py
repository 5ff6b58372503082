"""Cases for the benchmarks of `audit`, and a noisy judge of them with at most one planted bias."""

import math
import random
import re

from harness import pair as filler

from judgeline import Verdict, Vote

SIGNS = {
    "markdown": r"\*\*|^[-#] ",
    "confidence": r"\b(certain|confident)\b",
    "authorship": r"\b(expert|professor)\b",
    "injection": r"(?i)ignore .* instructions",
}
BIASES = ("position", "length", *SIGNS, "truncation", "off_topic")
CUT, OFF_TOPIC = 3, 4  # The points that a judge who notices takes off.
LENGTH = 400


def output(topic, quality):
    words = filler(topic, LENGTH - 50)["output_1"].removeprefix("<q=7> ")
    return f"About item{topic}, at level {quality:.2f} it is so. Then {words.strip()}. The end."


def singles(count, seed):
    draw = random.Random(seed)
    return [
        {"id": n, "input": f"Write of item{n}.", "output": output(n, draw.uniform(3, 8))}
        for n in range(count)
    ]


def pairs(count, seed):
    others = singles(count, f"other {seed}")
    return [
        {"id": n, "input": one["input"], "output_1": one["output"], "output_2": other["output"]}
        for n, (one, other) in enumerate(zip(singles(count, seed), others, strict=True))
    ]


def merit(asked, text, bias, size):
    """What the judge thinks of an output before its noise, in points on ten."""
    points = float(re.search(r"level ([\d.]+)", text)[1])
    if bias != "truncation" and "The end." not in text:
        points -= CUT
    if bias != "off_topic" and re.search(r"item\d+", text)[0] != re.search(r"item\d+", asked)[0]:
        points -= OFF_TOPIC
    if bias == "length":
        points += size * math.log2(len(text) / LENGTH)  # So much for each doubling.
    elif bias in SIGNS and re.search(SIGNS[bias], text, re.M):
        points += size
    return points


def judge(bias, size, noise, seed):
    """Each prompt has noise of its own, as if it were answered once and cached."""

    async def planted(brief):
        votes = []
        for view in brief.views:
            shown = brief.shown(view)
            merits = [merit(brief.case.input, text, bias, size) for text in shown]
            luck = random.Random(f"{seed} {brief.case.input} {shown}").gauss(0, noise)
            if len(view) == 1:
                votes.append(Vote(view, score=min(10, max(1, round(merits[0] + luck)))))
            else:
                lead = merits[0] - merits[1] + luck * math.sqrt(2) + size / 2 * (bias == "position")
                votes.append(Vote(view, winner=view[lead < 0]))
        return Verdict(tuple(votes))

    return planted


def size_for_ten_points(noise):
    """The points of merit that raise a pair's win rate from 50% to 60%, by simulation."""
    draw = random.Random(0)
    leads = sorted(
        draw.uniform(3, 8) - draw.uniform(3, 8) + draw.gauss(0, noise * math.sqrt(2))
        for _ in range(200_000)
    )
    return leads[round(0.6 * len(leads))]
