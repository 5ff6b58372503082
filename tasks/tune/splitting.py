"""Deals the labelled cases out to training, validation and the test."""

from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.texts import digest
from ...records import Case, UsageError, cluster_of
from .labelled import Labelled
from .scoring import Classes

FEWEST_INSTRUCTIONS = 50
FEWEST_OTHER_LABELS = 3  # One for each part, of labels other than the commonest.

_TRAINING, _VALIDATION, _TEST = range(3)
_DEALING = (_TEST, _TRAINING, _VALIDATION) * 3 + (_TEST,)  # Where ten instructions in a row go.
TEST_SHARE = _DEALING.count(_TEST) / len(_DEALING)


class Parts(NamedTuple):
    """No instruction is in two parts. `picked` says that the test is on no random sample."""

    training: list[Case]
    validation: list[Case]
    test: list[Case]
    picked: bool


def _by_instruction(cases: Sequence[Case]) -> dict[str, list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(cluster_of(case.input) or digest(case.outputs), []).append(case)
    return groups


def split(labelled: Labelled, classes: Classes, seed: int) -> Parts:
    """Each part gets its share of the rare classes.

    Cases that were picked serve only for training, as long as enough others are random.
    """
    groups, spare = _by_instruction(labelled.random), _by_instruction(labelled.picked)
    if picked := len(groups) < FEWEST_INSTRUCTIONS:
        groups, spare = _by_instruction(labelled.random + labelled.picked), {}
    _check(groups, classes)

    def rarest(name: str) -> tuple[int, str]:
        return min((classes.sizes[one], one) for one in map(classes.of, groups[name]))

    order = sorted(groups, key=lambda name: (rarest(name), digest(seed, name)))
    places = {name: _DEALING[at % len(_DEALING)] for at, name in enumerate(order)}
    training, validation, test = (
        [case for name in order if places[name] == part for case in groups[name]]
        for part in (_TRAINING, _VALIDATION, _TEST)
    )
    for name in sorted(spare):
        if places.get(name, _TRAINING) == _TRAINING:
            training += spare[name]
    return Parts(training, validation, test, picked)


def _check(groups: dict[str, list[Case]], classes: Classes) -> None:
    if len(groups) < FEWEST_INSTRUCTIONS:
        raise UsageError(
            f"tune needs labels on at least {FEWEST_INSTRUCTIONS} different instructions, and "
            f"found {len(groups)}. Label {FEWEST_INSTRUCTIONS - len(groups)} more, for instance "
            "with `judgeline review`. To show a gain of 10 points takes about 400."
        )
    cases = [case for group in groups.values() for case in group]
    commonest = classes.sizes.most_common(1)[0][0]
    others = sum(classes.of(case) != commonest for case in cases)
    # Pairs may all have one label, since the judge sees them in either order.
    if others < FEWEST_OTHER_LABELS and all(len(case.outputs) == 1 for case in cases):
        raise UsageError(
            f"{len(cases) - others:,} of the {len(cases):,} labels are the same, so a judge that "
            "always gave that answer could not be told from a good one. Label more outputs that "
            "deserve another."
        )
