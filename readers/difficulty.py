"""How hard an instruction looks, from its words alone. docs/validation.md measures the score."""

import re

from msgspec.structs import replace

from ..records import Case

EASY_BELOW, HARD_FROM = 0.15, 0.25


def _cues(listed: str) -> re.Pattern[str]:
    """Match any of the comma-separated cues as whole words. A final * stands for any ending."""
    cues = (r"\s+".join(cue.split()).replace("*", r"\w*") for cue in listed.split(","))
    return re.compile(rf"\b(?:{'|'.join(cues)})\b")


_FIELDS = _cues(
    """algebra*, algorithm*, anatom*, biolog*, calculus, chemi*, clinical, compiler*, database*,
    diagnos*, econom*, equation*, financ*, genetic*, geometr*, histor*, integral*, law, laws, legal,
    matrix, medic*, molecul*, neural, philosoph*, physics, probabilit*, protocol*, quantum,
    regulat*, scien*, statistic*, tax, taxes, theor*"""
)
_REASONING = _cues(
    """analy*, argu*, assess*, calculat*, compar*, compute, contrast*, critique, debug*,
    deduc*, deriv*, design, estimat*, evaluat*, explain*, how many, if, implement*, infer, justify,
    logic*, optimi*, plan, predict*, proof, pros and cons, prove, reason*, riddle, solv*,
    step by step, why"""
)
_CONSTRAINTS = _cues(
    """at least, at most, avoid*, begin with, cannot, contain*, do not, don['’]t, end with, ensure,
    exactly, fewer than, format*, includ*, less than, limit*, make sure, more than, must, never, no,
    not allowed, only, should, start with, without, wrap*"""
)
_VAGUE = _cues(
    """a few, anything, appropriate, best, better, cool, creative, etc, funny, good, interesting,
    kind of, maybe, nice, perhaps, several, some, somehow, something, sort of, stuff, suitable,
    thing, things, various, whatever"""
)
_NAME_IN_A_SENTENCE = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]+")
_LONG_WORD = re.compile(r"\b[a-z]{12,}\b")
_ARITHMETIC = re.compile(r"\d ?[+*/^=<>] ?\d")


def rated(case: Case) -> Case:
    """The case with its level, its score from 0 to 1 and the score's five parts added to `meta`.

    Of a conversation, the user's messages count. A case with no instruction is left as it is.
    """
    text = case.input
    if not isinstance(text, str):
        text = "\n".join(message.content for message in text if message.role == "user")
    if not text.strip():
        return case
    parts = _parts(text)
    score = round(sum(parts.values()) / len(parts), 3)
    level = "easy" if score < EASY_BELOW else "medium" if score < HARD_FROM else "hard"
    added = {f"difficulty_{name}": round(value, 3) for name, value in parts.items()}
    return replace(case, meta=case.meta | {"difficulty": level, "difficulty_score": score} | added)


def _parts(text: str) -> dict[str, float]:
    lower = text.lower()
    terms = _FIELDS.findall(lower) + _LONG_WORD.findall(lower) + _NAME_IN_A_SENTENCE.findall(text)
    steps = len(_REASONING.findall(lower) + _ARITHMETIC.findall(text))
    return {
        "knowledge": _saturate(len({term.lower() for term in terms}), half=3),
        "reasoning": _saturate(steps + max(text.count("?") - 1, 0), half=2),
        "constraints": _saturate(len(_CONSTRAINTS.findall(lower)), half=3),
        "ambiguity": _saturate(len(_VAGUE.findall(lower)), half=2),
        "length": _saturate(len(text.split()), half=60),
    }


def _saturate(count: int, half: int) -> float:
    """0 for none, 0.5 at `half`, and ever closer to 1, so that no part swamps the others."""
    return count / (count + half)
