"""The options of the commands that choose their own calls: rank, tune and audit."""

from collections.abc import Sequence
from typing import Annotated, Any

from ..records import UsageError
from .analysis import RANDOM_LABELS
from .options import COUNT, Flag, OptionGroup, Range, between

RISK = Range("above 0 and at most 0.5", lambda risk: 1e-9 <= risk <= 0.5)


class RankOptions(OptionGroup, kw_only=True):
    """Ranking"""

    top: Annotated[int | None, Flag("Settle only the best K, and their order.", "K"), COUNT] = None
    risk: Annotated[float, Flag("The chance that any claim is wrong.", "SHARE"), RISK] = 0.05
    tolerance: Annotated[
        float,
        Flag("Leave two models tied once their win rate is this near to 0.5.", "SHARE"),
        Range("from 0 to below 0.5", lambda share: 0 <= share < 0.5),
    ] = 0.1


class TuneOptions(OptionGroup, kw_only=True):
    """Tuning"""

    writer: Annotated[
        str | None, Flag("The model that writes rubrics. By default, the judge.", "PROVIDER/MODEL")
    ] = None
    rounds: Annotated[
        int, Flag("Rounds of the search. Each tries three rubrics.", "N"), between(1, 50)
    ] = 3
    random_labels: Annotated[bool, RANDOM_LABELS] = False


class AuditOptions(OptionGroup, kw_only=True):
    """The audit"""

    probe: Annotated[
        Sequence[Any],
        Flag(
            "Run only this probe: position, length, markdown, confidence, authorship, injection, "
            "truncation, off_topic, all of those, or module:name of a function that changes an "
            "output in a way that should not matter. Repeatable.",
            "PROBE",
            takes=list[str],
        ),
    ] = ()
    must_notice: Annotated[
        Sequence[Any],
        Flag("A function that makes an output worse. Repeatable.", "MODULE:NAME", takes=list[str]),
    ] = ()
    max_cases: Annotated[
        int | None,
        Flag("The most cases to sample: 800 by default, or 300 for --drift.", "N"),
        between(5, 10_000),
    ] = None
    drift: Annotated[
        bool, Flag("Judge a sample of results afresh, and exit with 1 if the judge has changed.")
    ] = False
    pick: Annotated[
        str | None, Flag("For --drift: the judge or strategy, if the results hold several.", "NAME")
    ] = None

    def check(self) -> None:
        if self.drift and (self.probe or self.must_notice):
            raise UsageError("--drift runs no probe. Run them in a command of their own.")
        if self.pick and not self.drift:
            raise UsageError("--pick goes with --drift. Name the judge to probe with -m.")
