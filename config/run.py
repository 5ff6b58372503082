"""The options of a run that say when it ends, and where its results go."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ..records import UsageError
from .options import POSITIVE, Flag, OptionGroup, positive_up_to

DRY_RUN = Flag("Estimate calls, tokens, cost and time. Call nothing.", common=True)
QUIET = Flag("Show no progress and no summary.", short="-q")


def destination(path: Path | None) -> Path | None:
    """None stands for standard output, which users write as -."""
    return None if path == Path("-") else path


class StopOptions(OptionGroup, kw_only=True):
    """Stopping early"""

    stop_when_decided: Annotated[
        bool, Flag("Judge in random order, and stop once the better output is known.")
    ] = False
    stop_width: Annotated[
        float | None,
        Flag("Stop once the interval is this narrow: a share such as 0.1, or points.", "WIDTH"),
        POSITIVE,
    ] = None
    stop_risk: Annotated[
        float, Flag("The chance of a wrong conclusion.", "SHARE"), positive_up_to(0.5)
    ] = 0.05

    def wanted(self) -> bool:
        return self.stop_when_decided or self.stop_width is not None


class OutputOptions(OptionGroup, kw_only=True):
    """Output"""

    inputs: Sequence[str] = ()
    output: Annotated[
        Path | None, Flag("Write results here, not to standard output.", "FILE", "-o", common=True)
    ] = None
    dry_run: Annotated[bool, DRY_RUN] = False
    quiet: Annotated[bool, QUIET] = False

    def check(self) -> None:
        self.output = destination(self.output)
        if self.output and self.output.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
            raise UsageError(
                "Results are NDJSON, so name the file .jsonl. For a table, use `judgeline export "
                "--format csv` on it."
            )
