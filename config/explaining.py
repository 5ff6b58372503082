"""The options of `explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ..records import UsageError
from .options import Flag, OptionGroup, between


class ExplainOptions(OptionGroup, kw_only=True):
    """Failure modes"""

    failure: Annotated[
        Sequence[str],
        Flag(
            "What counts as a failure, as for filter --keep: 'score<=6'. By default, the lower "
            "half of the scale, a fail, a missed criterion or a lost pair. Repeatable.",
            "CONDITION",
        ),
    ] = ()
    pick: Annotated[
        Sequence[str],
        Flag("A judge, strategy or model, if there are several. Twice compares two.", "NAME"),
    ] = ()
    writer: Annotated[
        str | None, Flag("The model that names the modes. By default, the judge.", "PROVIDER/MODEL")
    ] = None
    sample: Annotated[
        int, Flag("The most failures to sort, from each file.", "N"), between(1, 100_000)
    ] = 200
    modes: Annotated[
        str | None, Flag("Sort into these saved modes, and ask no writer.", "FILE", file=True)
    ] = None
    save_modes: Annotated[
        Path | None, Flag("Write the modes as TOML, for --modes or run --questionnaire.", "FILE")
    ] = None

    def check(self) -> None:
        if len(self.pick) > 2:
            raise UsageError(f"Give --pick once, or twice to compare, not {len(self.pick)} times.")
