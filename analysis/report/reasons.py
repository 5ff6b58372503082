"""What overturned a claim and what would settle it, in words."""

import math
from typing import NamedTuple

from ..conclusion import CONFOUNDED, MOST_GROWTH, NEGLIGIBLE, Conclusion, Estimate, Step
from .catalogue import declared, percent
from .wording import shown


class Terms(NamedTuple):
    """How to speak of a claim.

    `figure` names the declared figure in whose format its numbers are written. `unit` is what was
    counted, and `width` that of the scale. A `difference` of shares is in points. With
    `two_sides`, it is between two sets of results. `of` says what it is, where that is unclear.
    """

    figure: str
    unit: str = "cases"
    width: float = 1
    difference: bool = False
    two_sides: bool = False
    of: str = ""

    @property
    def subject(self) -> str:
        return self.of or ("the gap" if self.difference else "it")

    def estimate(self, one: Estimate) -> str:
        """The value, and its interval if there were cases enough for one."""
        unit, of_ends = (" points", "") if self.difference else ("%", "%")
        value = shown(self.figure, one.value, unit)
        if not math.isfinite(one.error):
            return value
        ends = one.low, one.high
        if not self.difference and declared(self.figure).format is percent:
            ends = max(one.low, 0), min(one.high, 1)
        low, high = (shown(self.figure, end, of_ends) for end in ends)
        return f"{value} (95% interval {low} to {high})"

    def counted(self, number: int, kind: str = "") -> str:
        return f"{number:,} {kind}{self.unit.removesuffix('s') if number == 1 else self.unit}"

    @property
    def negligible(self) -> str:
        if declared(self.figure).format is percent:
            return "five points"
        reach = shown(self.figure, NEGLIGIBLE * self.width)
        return (
            f"{reach} rating points"
            if self.figure == "rating"
            else f"{reach}, a twentieth of the scale"
        )


def objection(found: Conclusion, terms: Terms) -> str:
    """Why the claim that the judge's figure suggests does not stand, if it does not."""
    name, subject, evidence = found.overturned_by, terms.subject, found.evidence
    if evidence.labels and evidence.labels_only_hint():
        return (
            f"The labels hint at a difference, as they put {subject} at "
            f"{terms.estimate(evidence.labels)}, but are too few to show one by themselves."
        )
    if found.hidden_by_length:
        equal = terms.estimate(evidence.controls["length"].estimate)
        return f"Length may hide a difference: at equal length, {subject} is {equal}."
    if name == "labels" or (name is None and found.by_labels):
        return f"The judge alone puts {subject} at {terms.estimate(evidence.judge)}."
    if name is None:
        return ""
    if name == "changed_judge":
        return "More than one model answered as the judge, and that alone could make such a gap."
    if name == "picked_labels":
        return "The cases may have been picked for the judge's mistakes, which flatters any change."
    if name == "unscored":
        estimate = found.leading
        worst = estimate.at_worst(found.apparent or estimate.side(evidence.even))
        return (
            f"The {terms.unit} that were not scored could overturn that: if they all went the "
            f"other way, {subject} would be {terms.estimate(worst)}."
        )
    control, *_, presumed = evidence.controls[name]
    if control is not CONFOUNDED and not presumed:
        equal = "at equal length" if name == "length" else "with the positions evened out"
        return f"The lead goes with {name}: {equal}, {subject} is {terms.estimate(control)}."
    habit = "the longer" if name == "length" else "shown in the same place"
    return (
        f"The lead may go with {name}: one side was nearly always {habit}, so {name} and quality "
        "cannot be told apart."
    )


def _price(step: Step) -> str:
    if step.cost:
        return f", for about ${step.cost:,.2f}" if step.cost >= 0.01 else ", for under a cent"
    return f", in about {step.calls:,} calls" if step.calls > 1 else ""


def advice(found: Conclusion, terms: Terms) -> str:
    """The next step and its cost, for a claim that is not settled."""
    if found.side:
        return ""
    if found.negligible:
        return f"Any gap is under {terms.negligible}."
    if not (step := found.next_step):
        if not math.isfinite(found.leading.error):
            return f"It takes more {terms.unit} to put an interval on the gap."
        return f"Even {MOST_GROWTH} times as many {terms.unit} would hardly settle it."
    cases, price = terms.counted(step.cases), _price(step)
    each = " on each side" if terms.two_sides else ""
    if step.action == "finish":
        return f"To settle it, finish the run, or give the results of the other {cases}{price}."
    if step.action == "retry":
        return (
            f"The failures prevent settling it, and more {terms.unit} would fail as often. Mend "
            f"their cause, which each one's `error` gives, and judge those {cases} again{price}."
        )
    if step.action == "judge_again":
        return f"To settle it, judge the {cases} again with one fixed version of the model{price}."
    if step.action == "judge_both_orders":
        return f"To settle it, judge the {cases} with --orders both{price}."
    if step.action == "judge_settled":
        return f"To narrow the interval, judge the {cases} that the proxy settled{price}."
    if step.action == "label" and not found.by_labels:
        further = terms.counted(step.cases, "more ") if found.evidence.labels else cases
        return (
            f"To settle it, label about {further}{each} at random: `judgeline review` draws them."
        )
    more = f"{step.cases:,} more {'labelled ' if step.action == 'label' else ''}{terms.unit}"
    more += each if step.action == "label" else ""
    if step.to_rule_out:
        return f"About {more} would show whether any gap is under {terms.negligible}{price}."
    return f"If the gap is as large as it looks, about {more} would settle it{price}."


def explanation(found: Conclusion, terms: Terms) -> str:
    """The sentences that follow a claim, with a space before them. None follow one that stands."""
    return "".join(f" {text}" for text in (objection(found, terms), advice(found, terms)) if text)
