"""The options of the commands that read results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from ..records import Flag, UsageError
from .conditions import Requirement
from .ranges import require_count, require_share


def _one_format(json: bool, markdown: bool) -> None:
    if json and markdown:
        raise UsageError("--json and --markdown both go to standard output. Choose one.")


class ReportOptions(Struct, kw_only=True):
    """The report"""

    by: Annotated[
        Sequence[str], Flag("Split the figures by this field of the cases. Repeatable.", "FIELD")
    ] = ()
    json: Annotated[bool, Flag("Print one JSON object for each row, in place of tables.")] = False
    markdown: Annotated[bool, Flag("Print Markdown, as for a pull request.")] = False
    html: Annotated[Path | None, Flag("Also write one self-contained page.", "FILE")] = None
    leaderboard: Annotated[
        bool, Flag("Print only the models' ranks and ratings: with --json, one object for each.")
    ] = False
    control: Annotated[
        Sequence[str],
        Flag("Rate the models as if their length or markdown were equal. Repeatable.", "STYLE"),
    ] = ()
    min_coverage: Annotated[
        float | None, Flag("Fail if a smaller share of the cases was scored, such as 0.95.", "PART")
    ] = None
    require: Annotated[
        Sequence[str],
        Flag("Fail unless this holds: 'accuracy>=0.9', 'win_rate.low>0.5'. Repeatable.", "GATE"),
    ] = ()

    def __post_init__(self) -> None:
        self.by, self.require, control = (
            (given,) if isinstance(given, str) else given
            for given in (self.by, self.require, self.control)
        )
        self.control = sorted({name.strip() for given in control for name in given.split(",")})
        if unknown := set(self.control) - {"length", "markdown"}:
            raise UsageError(f"--control takes length, markdown or both, not {min(unknown)!r}.")
        _one_format(self.json, self.markdown)
        require_share(self, "min_coverage")
        self.gates()

    def gates(self) -> list[Requirement]:
        gates = [Requirement.parse(text) for text in self.require]
        if self.min_coverage is not None:
            gates.append(Requirement("coverage", ">=", self.min_coverage))
        return gates


class CompareOptions(Struct, kw_only=True):
    """The comparison"""

    pick: Annotated[
        Sequence[str],
        Flag("A judge, strategy or candidate. Give it twice, once for each side.", "NAME"),
    ] = ()
    json: Annotated[bool, Flag("Print one JSON object for each figure, not a table.")] = False
    markdown: Annotated[bool, Flag("Print Markdown, as for a pull request.")] = False
    require: Annotated[
        Sequence[str],
        Flag("Fail unless this holds: 'win_rate.difference.low>=-2%'. Repeatable.", "GATE"),
    ] = ()
    min_coverage: Annotated[
        float | None, Flag("Fail if either side scored a smaller share, such as 0.95.", "PART")
    ] = None

    def __post_init__(self) -> None:
        if len(self.pick) > 2:
            raise UsageError(
                f"A comparison has two sides, but --pick was given {len(self.pick)} times."
            )
        _one_format(self.json, self.markdown)
        require_share(self, "min_coverage")
        self.gates()

    def gates(self) -> list[Requirement]:
        gates = [Requirement.parse(text) for text in self.require]
        if (least := self.min_coverage) is not None:
            gates += (Requirement(f"{side}.coverage", ">=", least) for side in ("first", "second"))
        return gates


class CalibrateOptions(Struct, kw_only=True):
    """Calibration"""

    model: Annotated[
        Sequence[str],
        Flag(
            "A tier. Repeat it from the cheapest up. By default, all judges in the results.",
            "JUDGE",
            "-m",
        ),
    ] = ()
    strategy: Annotated[
        str | None, Flag("The strategy to use, if the results hold several.", "LAYERS", "-s")
    ] = None
    target: Annotated[float, Flag("The share of answers that must match the label.", "SHARE")] = 0.9
    risk: Annotated[float, Flag("The chance that the cascade misses the target.", "SHARE")] = 0.05

    def __post_init__(self) -> None:
        for name, value in (("target", self.target), ("risk", self.risk)):
            if not 0 < value < 1:
                raise UsageError(f"--{name} must be above 0 and below 1, not {value:g}.")


class ReviewOptions(Struct, kw_only=True):
    """Review sheet"""

    sample: Annotated[int, Flag("The number of cases.", "N")] = 100
    doubtful: Annotated[bool, Flag("Take the most doubtful cases, not a random sample.")] = False
    seed: Annotated[int, Flag("Fixes the sample and the order of the outputs.", "N")] = 0

    def __post_init__(self) -> None:
        require_count(self, "sample")
