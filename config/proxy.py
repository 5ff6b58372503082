"""The options of a run in which a learned proxy settles the easy cases."""

from collections.abc import Sequence
from typing import Annotated, Any

from .adaptive import RISK
from .options import Flag, OptionGroup, Range

PROMISED = Range("a share above 0 and below 1, such as 0.95", lambda share: 0 < share < 1)


class ProxyOptions(OptionGroup, kw_only=True):
    """Paying for fewer rows"""

    agreement: Annotated[
        float | None,
        Flag(
            "Let a proxy settle the easy rows, and prove that this share of all rows get the "
            "judge's answer.",
            "SHARE",
        ),
        PROMISED,
    ] = None
    risk: Annotated[float, Flag("The chance that the promise is broken.", "SHARE"), RISK] = 0.05
    proxy_feature: Annotated[
        Sequence[str], Flag("A column that the proxy may learn from. Repeatable.", "COLUMN")
    ] = ()
    proxy_judge: Annotated[
        Any,
        Flag(
            "A cheap judge of every row, whose verdict the proxy learns from.", "JUDGE", takes=str
        ),
    ] = None
