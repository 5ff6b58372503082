"""The options of the commands that read results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from ..records import UsageError
from .conditions import Requirement
from .options import COUNT, SHARE, Flag, OptionGroup, Range
from .run import DRY_RUN, QUIET

_CHANCE = Range("above 0 and below 1", lambda chance: 0 < chance < 1)
NOISE_SAMPLE = 200
RANDOM_LABELS = Flag("The labels that came with only some of the rows are a random sample.")
MARKDOWN = Flag("Print Markdown, as for a pull request.")
HTML = Flag("Also write one self-contained page.", "FILE")


def _check_one_format(json: bool, markdown: bool) -> None:
    if json and markdown:
        raise UsageError("--json and --markdown both go to standard output. Choose one.")


class InquiryOptions(OptionGroup, kw_only=True):
    """Output"""

    json: Annotated[bool, Flag("Print JSON, one object a line, in place of the report.")] = False
    markdown: Annotated[bool, MARKDOWN] = False
    html: Annotated[Path | None, HTML] = None
    dry_run: Annotated[bool, DRY_RUN] = False
    quiet: Annotated[bool, QUIET] = False

    def check(self) -> None:
        _check_one_format(self.json, self.markdown)


class ReportOptions(OptionGroup, kw_only=True):
    """The report"""

    by: Annotated[
        Sequence[str], Flag("Split the figures by this field of the cases. Repeatable.", "FIELD")
    ] = ()
    json: Annotated[bool, Flag("Print one JSON object for each row, in place of tables.")] = False
    markdown: Annotated[bool, MARKDOWN] = False
    html: Annotated[Path | None, HTML] = None
    leaderboard: Annotated[
        bool, Flag("Print only the models' ranks and ratings: with --json, one object for each.")
    ] = False
    control: Annotated[
        Sequence[str],
        Flag("Rate the models as if their length or markdown were equal. Repeatable.", "STYLE"),
    ] = ()
    random_labels: Annotated[bool, RANDOM_LABELS] = False
    min_coverage: Annotated[
        float | None,
        Flag("Fail if a smaller share of the cases was scored, such as 0.95.", "PART"),
        SHARE,
    ] = None
    require: Annotated[
        Sequence[str],
        Flag("Fail unless this holds: 'accuracy>=0.9', 'win_rate.low>0.5'. Repeatable.", "GATE"),
    ] = ()

    def check(self) -> None:
        self.by, self.require, control = (
            (given,) if isinstance(given, str) else given
            for given in (self.by, self.require, self.control)
        )
        self.control = sorted({name.strip() for given in control for name in given.split(",")})
        if unknown := set(self.control) - {"length", "markdown"}:
            raise UsageError(f"--control takes length, markdown or both, not {min(unknown)!r}.")
        _check_one_format(self.json, self.markdown)
        self.gates()

    def gates(self) -> list[Requirement]:
        gates = [Requirement.parse(text) for text in self.require]
        if self.min_coverage is not None:
            gates.append(Requirement("coverage", ">=", self.min_coverage))
        return gates


class CompareOptions(OptionGroup, kw_only=True):
    """The comparison"""

    pick: Annotated[
        Sequence[str],
        Flag("A judge, strategy or candidate. Give it twice, once for each side.", "NAME"),
    ] = ()
    random_labels: Annotated[bool, RANDOM_LABELS] = False
    require: Annotated[
        Sequence[str],
        Flag("Fail unless this holds: 'win_rate.difference.low>=-2%'. Repeatable.", "GATE"),
    ] = ()
    min_coverage: Annotated[
        float | None,
        Flag("Fail if a smaller share of the cases was compared, such as 0.95.", "PART"),
        SHARE,
    ] = None
    flips: Annotated[
        Path | None, Flag("Write the cases that broke or were fixed here, as NDJSON.", "FILE")
    ] = None
    noise: Annotated[
        bool,
        Flag(
            "Judge a sample again, past the cache, to see how many cases the judge's own noise "
            "flips. Only this makes calls. It takes the flags of `run` for the judge and for "
            "calls, such as --base-url, --rpm and --max-cost."
        ),
    ] = False
    noise_sample: Annotated[int, Flag("The results that --noise judges again.", "N"), COUNT] = (
        NOISE_SAMPLE
    )

    def check(self) -> None:
        self.pick = (self.pick,) if isinstance(self.pick, str) else self.pick
        if self.flips == Path("-"):
            raise UsageError("Standard output has the comparison, so give --flips a file.")
        if len(self.pick) > 2:
            raise UsageError(
                f"A comparison has two sides, but --pick was given {len(self.pick)} times."
            )
        self.gates()

    def gates(self) -> list[Requirement]:
        gates = [Requirement.parse(text) for text in self.require]
        if (least := self.min_coverage) is not None:
            gates.append(Requirement("coverage", ">=", least))
        return gates


class CalibrateOptions(OptionGroup, kw_only=True):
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
    target: Annotated[
        float, Flag("The share of answers that must match the label.", "SHARE"), _CHANCE
    ] = 0.9
    risk: Annotated[
        float, Flag("The chance that the cascade misses the target.", "SHARE"), _CHANCE
    ] = 0.05
    random_labels: Annotated[bool, RANDOM_LABELS] = False
    base_url: Annotated[
        str | None, Flag("The server for the file to name, if the run named one.", "URL")
    ] = None
    config: Annotated[
        Path | None, Flag("Copy the providers from this file, not ./judgeline.toml.", "FILE")
    ] = None


class ReviewOptions(OptionGroup, kw_only=True):
    """Review sheet"""

    sample: Annotated[int, Flag("The number of cases.", "N"), COUNT] = 100
    doubtful: Annotated[bool, Flag("Take the most doubtful cases, not a random sample.")] = False
    seed: Annotated[int, Flag("Fixes the sample and the order of the outputs.", "N")] = 0
