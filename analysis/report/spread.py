"""Whether groups, criteria or models differ by more than chance, and which lies at the end.

The judge's values are weighed unless random labels show a spread of their own, or fail to bear out
the judge's. Then the labels are.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...common.scores import with_exact_ties
from ..stats.correction import MIN_LABELS
from ..stats.intervals import Array
from ..stats.outliers import Part, against_the_rest
from ..stats.rows import ReportRow
from .document.blocks import Sentence
from .paired import Measure
from .random_labels import NEARLY_ALL

RISK = 0.04
"""How often equal parts may be said to differ. It is under 5%, as the test is approximate."""

_PLURALS = {"criterion": "criteria", "tag": "tags"}

End = Literal[-1, 1]
LOWEST: End = -1
HIGHEST: End = 1


class Finding(NamedTuple):
    """The `parts` that were weighed, and the `outlier` that most clearly differs, if any does."""

    parts: Mapping[str, Part]
    outlier: str | None
    by_labels: bool = False

    def ordered(self, first: End) -> list[str]:
        """The parts' names, from one end. Those that tie keep their order."""
        means = with_exact_ties([float(part.values.mean()) for part in self.parts.values()])
        by_name = dict(zip(self.parts, means, strict=True))
        return sorted(by_name, key=lambda name: -first * (by_name[name] or 0))

    def has_one_outlier(self) -> bool:
        rest = {name: part for name, part in self.parts.items() if name != self.outlier}
        return self.outlier is not None and len(rest) > 1 and _outlier(rest, RISK) is None


def _known(values: Array, measure: Measure) -> Part:
    known = ~np.isnan(values)
    return Part(values[known].astype(float), measure.cases["cluster"][known])


def _is_labelled(measure: Measure) -> bool:
    return measure.truth is not None and (~np.isnan(measure.truth)).mean() >= NEARLY_ALL


def _outlier(parts: Mapping[str, Part], risk: float) -> str | None:
    """The parts share the risk (Bonferroni's correction). Two make only one comparison."""
    if len(parts) < 2:
        return None
    _, chances = against_the_rest(list(parts.values()))
    comparisons = len(parts) if len(parts) > 2 else 1
    return list(parts)[chances.argmin()] if chances.min() * comparisons < risk else None


def _side(parts: Mapping[str, Part], name: str, risk: float = RISK) -> int:
    """On which side of the rest this one part is shown to lie, or 0."""
    if name not in parts or len(parts) < 2:
        return 0
    sides, chances = against_the_rest(list(parts.values()))
    place = list(parts).index(name)
    return int(sides[place]) if chances[place] < risk else 0


def _labels_deny(
    name: str, measures: Mapping[str, Measure], judged: Finding, labels: Mapping[str, Part]
) -> bool:
    """Whether the labels undo the judge's gap between one part and the rest.

    With enough labels for a corrected figure, the gap must hold once it is corrected. With fewer,
    it holds unless the judge is shown to err on that part, in the direction of the gap.
    """
    errors = {
        one: part
        for one, measure in measures.items()
        if measure.truth is not None
        and len((part := _known(measure.values - measure.truth, measure)).values)
    }
    side = _side(judged.parts, name)
    if not side or len(np.unique(labels[name].clusters)) < MIN_LABELS:
        return bool(side) and _side(errors, name) == side
    corrected = {
        one: part._replace(values=judged.parts[one].values.mean() - part.values)
        for one, part in errors.items()
    }
    # Either estimate may bear the gap out, so they share the risk.
    return all(_side(one, name, RISK / 2) != side for one in (labels, corrected))


def weighed(measures: Mapping[str, Measure], end: End | None = None, risk: float = RISK) -> Finding:
    """Each measure must have a value. `end` is the one that a claim will be about, if any."""
    parts = {name: _known(one.values, one) for name, one in measures.items()}
    labels = {
        name: part
        for name, one in measures.items()
        if one.truth is not None and len((part := _known(one.truth, one)).values)
    }
    if len(labels) < 2 or sum(len(part.values) for part in labels.values()) < MIN_LABELS:
        return Finding(parts, _outlier(parts, risk))
    if all(_is_labelled(one) for one in measures.values()):
        return Finding(labels, _outlier(labels, risk), by_labels=True)
    # Either may now find a spread, so each gets half of the risk.
    judged = Finding(parts, _outlier(parts, risk / 2))
    labelled = Finding(labels, _outlier(labels, risk / 2), by_labels=True)
    if judged.outlier is None:
        return judged if labelled.outlier is None else labelled
    claimed = judged.ordered(end)[0] if end else judged.outlier
    if claimed not in labels:
        return judged
    if labelled.outlier is not None or _labels_deny(claimed, measures, judged, labels):
        return labelled
    return judged


def extreme(measures: Mapping[str, Measure], end: End) -> ReportRow:
    """The part at one end, as a row holds it. Empty if fewer than two have a value.

    `beyond_chance` says whether the parts differ at all, and `level_with` names the next part if
    the two cannot be told apart.
    """
    measures = {name: one for name, one in measures.items() if not np.isnan(one.values).all()}
    if len(measures) < 2:
        return {}
    found = weighed(measures, end)
    name, second, *_ = found.ordered(end)
    differ = found.outlier is not None
    apart = differ and _side({one: found.parts[one] for one in (name, second)}, name) == end
    return {
        "name": name,
        "beyond_chance": differ,
        "level_with": None if apart else second,
        "by_labels": found.by_labels,
    }


def together(measures: Sequence[Measure]) -> Measure:
    """Several parts as one."""
    cases = np.concatenate([one.cases["cluster"] for one in measures]).view([("cluster", "q")])
    truths = [
        np.full(len(one.values), np.nan) if one.truth is None else one.truth for one in measures
    ]
    values = np.concatenate([one.values for one in measures])
    return Measure(cases, values, truth=np.concatenate(truths))


def by_chance(count: int, noun: str) -> str:
    return f"the spread among the {count:,} {noun} is no more than chance"


def with_source(by_labels: bool, clause: str) -> str:
    """The clause as the start of a sentence, which says so if it goes by the labels."""
    return f"By the labels, {clause}" if by_labels else clause[0].upper() + clause[1:]


def the_weakest(found: ReportRow, noun: str, count: int, figure: str) -> Sentence:
    """On the criterion or tag that `extreme` found among `count`. `figure` is the judge's."""
    name, by_labels = found["name"], found["by_labels"]
    figure = f"{figure} by the judge" if by_labels else figure
    if found["beyond_chance"]:
        text = with_source(by_labels, f'the weakest {noun} is "{name}", {figure}.')
        if found["level_with"] is not None:
            text += f' It cannot be told apart from "{found["level_with"]}".'
    else:
        spread = with_source(by_labels, by_chance(count, _PLURALS[noun]))
        text = f'{spread}, so none stands out. The lowest is "{name}", {figure}.'
    return Sentence("outputs", text, {noun: name, "sort": "lowest"})
