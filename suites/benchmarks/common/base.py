"""What a benchmark is made of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ....analysis.report.suite import Suite
from ....analysis.stats.rows import ReportRow
from ....config.inputs import BenchOptions, InputOptions
from ....records import Case, Result, UsageError, Vote, result_of
from ....strategies.brief import Verdict, conclude
from ....strategies.build import Convention
from ....strategies.responding import Write, single_turn
from .data import Data

if TYPE_CHECKING:
    from ....analysis.report.columns import Table
    from ....analysis.stats.intervals import Array


class Sources(NamedTuple):
    """What the user gave: files of responses, and options."""

    responses: Sequence[str]
    reading: InputOptions = InputOptions()
    benching: BenchOptions = BenchOptions()


def check_subsets(wanted: Iterable[str], known: Sequence[str]) -> None:
    if unknown := set(wanted) - set(known):
        raise UsageError(f"Unknown subset {min(unknown)!r}. Known: {', '.join(known) or 'none'}.")


def recorded_result(
    case: Case, votes: Iterable[Vote], judge: str, strategy: str = "official", prompt: object = None
) -> Result:
    """An official tool's verdict. A case without its text is clustered by `prompt`, or its id."""
    result = result_of(case, f"recorded/{judge}", strategy)
    if not case.input:
        result.input, result.cluster = None, f"{case.suite}-{case.id if prompt is None else prompt}"
    return conclude(result, Verdict(tuple(votes)))


def mean_credit(name: str, details: Array, column: str, weights: Array | None = None) -> ReportRow:
    """A score that counts failed cases, bounded by the `least` and `most` that was possible."""
    import numpy as np

    from ....analysis.stats.intervals import mean

    row = mean(name, details[column], details["cluster"], weights=weights, bounds=False)
    if row:
        ends = (np.average(details[end], weights=weights) for end in ("least", "most"))
        row[f"{name}_bounds"] = [float(end) for end in ends]
    return row


class Benchmark(Suite):
    """A benchmark's data, cases and protocol, and as a `Suite` its figures.

    A case that waits for its candidate has more `models` than `outputs`. `respond` fills it.
    """

    title: ClassVar[str]

    convention = Convention("rules")

    judge: ClassVar[str | None] = None
    """The judge where the user names none. It is a program, so it has no prompt."""

    retired_judge: ClassVar[str | None] = None
    """The model that judged the leaderboard, if its provider has shut it down."""

    subsets: ClassVar[str | None] = None
    """The field of `meta` that --subset chooses by."""

    reads_subset: ClassVar[bool] = False
    """Whether `cases` honours --subset itself, as it must where subsets are files."""

    reads: ClassVar[tuple[str, ...]] = ()
    """The options of `InputOptions` that `cases` honours."""

    sizes: ClassVar[tuple[int, ...]] = ()
    """How many cases a whole run has, for each set whose score is published."""

    def __init__(self, data: Data) -> None:
        self.data = data

    def cases(self, sources: Sources) -> Iterable[Case]:
        raise NotImplementedError

    @staticmethod
    async def respond(case: Case, write: Write) -> Case:
        """The case with the output that its candidate writes."""
        return await single_turn(case, write)

    @staticmethod
    def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
        """A row that the official tool wrote to `path`, or None if it is no such row."""
        return None

    def cautions(self, table: Table, row: ReportRow) -> Iterator[str]:
        live = not (self.judge or table.key.judge.startswith("recorded/"))
        our_prompt, model = "our prompt" in table.flags, table.key.judge.rpartition("/")[2]
        if live and self.retired_judge and (our_prompt or model != self.retired_judge):
            yield (
                f"This is not a leaderboard entry: {self.title}'s were judged with its own prompts "
                f"by {self.retired_judge}, which has been shut down. To compare with a model on "
                "that board, judge its published responses in the same way."
            )
        elif live and our_prompt:
            yield (
                f"This was judged with judgeline's prompts, not {self.title}'s, so it is not a "
                "leaderboard entry. For one, supply the official template and judge."
            )
        elif "no prompt" in table.flags and not self.tests_judges:
            yield f"This is not a leaderboard entry, since {self.title}'s judge is no reward model."
        if self.sizes and row["n"] not in self.sizes and not row["group"]:
            yield (
                f"This row has {row['n']:,} cases, and {self.title}'s published scores are on "
                f"{' or '.join(f'{size:,}' for size in self.sizes)}."
            )
