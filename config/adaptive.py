"""The options of the commands that choose their own calls: rank and tune."""

from typing import Annotated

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
