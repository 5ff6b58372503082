"""The options of `filter` and `export`, which turn verdicts into data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from ..records import UsageError
from .options import SHARE, Flag, OptionGroup, at_least
from .proxy import PROMISED
from .run import destination


class FilterOptions(OptionGroup, kw_only=True):
    """Filtering"""

    keep: Annotated[
        Sequence[str],
        Flag("Keep rows that meet this, such as 'score>=7'. Repeat it for more.", "CONDITION"),
    ] = ()
    precision: Annotated[
        float | None,
        Flag("Use a proxy, and prove that the judge would keep this share of those kept.", "SHARE"),
        PROMISED,
    ] = None
    recall: Annotated[
        float | None,
        Flag("Use a proxy, and keep this share of the rows that the judge would keep.", "SHARE"),
        PROMISED,
    ] = None
    output: Annotated[
        Path | None, Flag("Write the kept rows here, not to standard output.", "FILE", "-o")
    ] = None
    dropped: Annotated[Path | None, Flag("Write the rows that do not pass here.", "FILE")] = None
    unjudged: Annotated[
        Path | None, Flag("Write the rows that could not be judged here.", "FILE")
    ] = None
    results: Annotated[Path | None, Flag("Write the results here, as `run` does.", "FILE")] = None
    dry_run: Annotated[bool, Flag("Estimate calls, tokens, cost and time. Call nothing.")] = False
    quiet: Annotated[bool, Flag("Show no progress.", short="-q")] = False

    def check(self) -> None:
        self.output = destination(self.output)
        named = [path for path in (*self.targets().values(), self.results) if path]
        if Path("-") in named or len({path.resolve() for path in named}) < len(named):
            raise UsageError("Give -o, --dropped, --unjudged and --results each its own file.")

    def targets(self) -> dict[str, Path | None]:
        """Where the rows of each fate go. None is standard output."""
        others = {"dropped": self.dropped, "unjudged": self.unjudged}
        return {"kept": self.output} | {fate: path for fate, path in others.items() if path}


class ExportOptions(OptionGroup, kw_only=True):
    """Export"""

    format: Annotated[
        Literal["dpo", "sft", "csv"],
        Flag(
            "dpo, the default: the best output against the worst. sft: the best alone. "
            "csv: all results."
        ),
    ] = "dpo"
    min_margin: Annotated[
        float, Flag("Leave out pairs with a smaller margin, from 0 to 1.", "SHARE"), SHARE
    ] = 0.0
    min_gap: Annotated[
        float,
        Flag("Leave out cases whose best and worst scores are closer.", "POINTS"),
        at_least(0),
    ] = 0.0
    min_score: Annotated[
        float | None, Flag("Leave out cases whose best score is lower.", "SCORE")
    ] = None
    ignore_labels: Annotated[
        bool, Flag("Follow the judge even where a case's labels say otherwise.")
    ] = False

    def check(self) -> None:
        if self.format == "csv" and (self.min_gap or self.min_score is not None):
            raise UsageError("--format csv writes every result, and takes no --min-gap or score.")
