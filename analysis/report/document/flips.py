"""What a comparison says of its flips: their counts, the judge's noise, and the cases."""

import re
from collections.abc import Iterator, Sequence

from ...texts import written_out
from ..catalogue import count, declared, percent
from ..flipped_cases import FlippedCase, Judged
from ..flips import Flips
from ..noise import Noise
from ..wording import counted, shown
from .blocks import Block, Exhibit, Section

MEASURE_IT = "To measure it, add --noise, which judges a sample again."
_TRIALS = {
    "repeats": "on texts that both sides have and judged apart",
    "samples": "with the judge's samples dealt out again",
    "fresh": "with fresh replies",
}


def _meaning(flips: Flips) -> str:
    """What it takes to break, where a reader could not guess it."""
    table, (family, _, name) = flips.sides[0].table, flips.figure.partition(".")
    if family == "shares" and table.key.categories:
        return f" The categories have no values, so to break is to leave the first, {name}."
    if family == "shares":
        return f" A case broke if {name} lost some of its first place."
    if flips.figure in ("mean_score", "mean_error") and table.scale != (0, 1):
        return f" A move of {shown(flips.figure, flips.least)} or more counts."
    return ""


def counts_sentence(flips: Flips) -> str:
    fixed = f"{flips.fixed:,} {'was' if flips.fixed == 1 else 'were'} fixed"
    title = declared(flips.figure).title
    return f"By the {title}, {counted(flips.broke, flips.noun)} broke and {fixed}.{_meaning(flips)}"


def noise_sentence(flips: Flips, noise: Noise | None, why_unknown: str = MEASURE_IT) -> str:
    if not noise:
        return f"How many the judge's own noise would flip is unknown. {why_unknown}"
    trials, scored = counted(noise.trials, "trial"), int(flips.scored.sum())
    basis = f"In {trials} {_TRIALS[noise.source]}, {noise.flipped:,} flipped."
    if not noise.exposed:
        return (
            "The sides have the same texts and the same answers, as the cache would give them, so "
            f"they show nothing of the judge's noise. {basis} That is "
            f"{percent(noise.flipped / noise.trials)}."
        )
    if noise.source == "repeats":
        return f"{basis} No other {flips.noun} did, so every flip is the judge's own noise."
    value, low, high, *_ = map(count, noise.estimate())
    more = "More" if noise.is_exceeded_by(flips) else "No more"
    text = (
        f"{more} flipped than the judge's own noise explains: {flips.broke + flips.fixed:,}, where "
        f"it would flip about {value} (95% interval {low} to {high}). {basis}"
    )
    if shared := scored - noise.exposed:
        text += (
            f" That leaves out {counted(shared, flips.noun)} with the same texts on both sides, "
            "where the cache gives one reply."
        )
    return text


def _answer(side: Judged) -> str:
    """With a model's name in place of its output's number."""
    answer = "a tie" if side.answer == "tie" else side.answer
    if winner := re.fullmatch(r"output (\d+)", answer):
        author = side.models[int(winner[1]) - 1 :]
        answer = f"a win for {author[0] if author else answer}"
    return answer if side.results == 1 else f"{answer} (one of {side.results:,} results)"


def _outputs(whose: str, side: Judged, other: Judged, *, shared: bool) -> Iterator[tuple[str, str]]:
    """The outputs that the other side has too, or those that it lacks."""
    for at, output in enumerate(side.outputs):
        if (output in other.outputs) == shared:
            number = f" {at + 1}" if len(side.outputs) > 1 else ""
            author = f" ({side.models[at]})" if side.models[at:] else ""
            yield f"{whose} output{number}{author}", written_out(output)


def _reasons(side: Judged, other: Judged) -> str:
    """Of an answer with parts, only those that changed."""
    changed = {name: one for name, one in side.parts.items() if other.parts.get(name) != one}
    openings = tuple(f"{name}: " for name in changed) or ("",)
    answers = [f"{name}: {answer}" for name, answer in changed.items()]
    return "\n\n".join(answers + [one for one in side.reasons if one.startswith(openings)])


def _exhibit(case: FlippedCase) -> Exhibit:
    first, second = case.first, case.second
    name = "A case with no id" if case.id is None else f"Case {case.id}"
    title = f"{name} went from {_answer(first)} to {_answer(second)}."
    if first.answer == second.answer or first.results + second.results > 2:
        values = (shown(case.figure, one) for one in (case.first_value, case.second_value))
        title += " Its {} went from {} to {}.".format(declared(case.figure).title, *values)
    if second.label is not None:
        title += f" Its label is {second.label}."
    reasons = [
        ("The judge on the first", _reasons(first, second)),
        ("The judge on the second", _reasons(second, first)),
    ]
    texts = [
        *_outputs("The first's", first, second, shared=False),
        *_outputs("The second's", second, first, shared=False),
        *(reasons if any(text for _, text in reasons) else ()),
        *_outputs("Both sides'", first, second, shared=True),
    ]
    return Exhibit(title, written_out(second.input or first.input or ""), texts)


def flipped_sections(flips: Flips, cases: Sequence[FlippedCase]) -> Iterator[Block]:
    ways = ("broke", "Broke", flips.broke), ("fixed", "Fixed", flips.fixed)
    for way, title, total in ways:
        exhibits: list[Block] = [_exhibit(case) for case in cases if case.flip == way]
        if exhibits and (left_out := total - len(exhibits)):
            exhibits.append(
                f"These moved the furthest, and {left_out:,} more "
                f"{'is' if left_out == 1 else 'are'} left out. --flips FILE writes them all."
            )
        yield Section(title, exhibits)
