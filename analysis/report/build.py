"""Results to figures. docs/statistics.md defines each one."""

import contextlib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ...config.analysis import ReportOptions
from ...records import Result, UsageError
from ..judgment import Judgment
from ..served import changes
from ..stats.rows import ReportRow
from .across import Entry, between_groups, with_ratings
from .cautions import cautions
from .claims import of_pairing
from .collect import MAX_ROWS, adopt_failures, collect
from .columns import Key, Table, joined, regrouped
from .coverage import Coverage
from .evidence import conclusion_on
from .figures import figures
from .gates import unmet
from .groups import WHOLE, Groups
from .leaderboard import Contests, Leaderboard
from .names import namer
from .opening import opening
from .recommend import recommend
from .sides import as_judged
from .suite import Suite, Suites, no_suites

_OF_ONE_PAIRING = re.compile(
    r"win_rate|^(wins|losses|ties|anytime_valid|fixed_width|sources|versions)$|^labels_"
)


def _conclusion(table: Table, row: ReportRow) -> ReportRow | None:
    found = conclusion_on(table, row, "win_rate")
    return found and found.fields() | {"text": of_pairing(found, row)}


def _entries(tables: Sequence[Table], suites: Suites) -> list[Entry]:
    entries = []
    by_suite: defaultdict[Suite, list[Entry]] = defaultdict(list)
    for table in tables:
        pooled = "pooled" in table.flags
        suite = suites(None if pooled or table.is_biased else table.key.suite)
        row = figures(table, suite)
        if pooled:  # Output 2 is no one model, so only the judge's figures mean anything.
            row = {key: row[key] for key in row if not _OF_ONE_PAIRING.search(key)}
            row["pooled"] = True
        entries.append((table, row))
        by_suite[suite].append((table, row))
    for suite, own in by_suite.items():
        suite.pooled(own)
        for table, row in own:
            row |= suite.headline(row)
            if "win_rate" in row and not suite.tests_judges:
                row["conclusion"] = _conclusion(table, row)
            row["warnings"] = [*cautions(table, row), *suite.cautions(table, row)]
    return entries


def _pooled(tables: Sequence[Table]) -> list[Table]:
    """Where three or more models met, and not all against one baseline, join their pairings."""
    by_judge = defaultdict(list)
    for table in tables:
        key = table.key
        by_judge[key.without_models() if key.baseline else key].append(table)
    found = []
    for key, own in by_judge.items():
        baselines = {table.key.baseline for table in own}
        if len(baselines) > 1 and len(baselines | {table.key.candidate for table in own}) > 2:
            whole = as_judged(joined(key, own))
            own = [replace(whole, flags=whole.flags | {"pooled"})]
        found += own
    return found


def _changed_judges(tables: Sequence[Table]) -> set[str]:
    served = defaultdict(list)
    for table in tables:
        served[table.key.judge].append(table.served)
    return {judge for judge, own in served.items() if changes(*own)}


def _telling(board: Leaderboard) -> bool:
    """Two models need no leaderboard, nor do parts of one set that happen to share a prompt."""
    return len(board.models) > 2 and board.overlap >= 0.5


class Report:
    """What a set of results says, from the conclusion down to the details.

    - `failures` are the gates that were not met.
    - `opening` has the sentences to open with.
    - `leaderboards` rank three or more models, for the whole run and then for each group.
    - `overall` has the rows of the whole run, without groups. Pairings among many models are
      `pooled` into one row for each judge.
    - `rows` is what --json prints: every group and pairing.
    - `notes` concern several rows. What concerns one is among its `warnings`.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        boards: Sequence[Leaderboard],
        options: ReportOptions,
        suites: Suites,
    ) -> None:
        self.suites, self.by, self.size = suites, options.by, len(tables)
        self._tables, self._boards = tables, boards
        asked = options.leaderboard or options.control
        self.leaderboards = [
            board for board in boards if board.models and (asked or _telling(board))
        ]
        self.notes = [warning for board in boards if not board.models for warning in board.warnings]
        if any("pooled" in table.flags for table in tables):
            self.notes.append(
                f"The pairings would make over {MAX_ROWS:,} rows, so they share one. "
                "--leaderboard --json gives each model's figures."
            )
        self._ungrouped = regrouped(tables, group=WHOLE)
        self._whole = whole = adopt_failures(_pooled(self._ungrouped))
        coverage = tables[0].coverage
        self.notes += coverage.absent_judges()
        same = not options.by and len(whole) == len(tables)
        overall, recommendations = self._every_row if same else self._compared(whole)
        self.overall = [row for _, row in overall]
        groups = () if overall[1:] or whole[0].is_biased else self._groups_of(whole[0])
        self.opening = opening(overall, groups, self.leaderboards, recommendations)
        self.failures = []
        if gates := options.gates():
            name = namer(self.rows)
            changed = _changed_judges(self._whole)
            for (table, row), gate in itertools.product(self._every_row[0], gates):
                if why := unmet(gate, table, row, table.key.judge in changed):
                    self.failures.append(f"{name(row)}: {why}.")
            self.failures += coverage.unmet(options.min_coverage)

    def _compared(self, tables: Sequence[Table]) -> tuple[list[Entry], list[str]]:
        """The tables' rows with the figures that set them against each other, and the advice."""
        entries = _entries(tables, self.suites)
        between_groups(entries)
        with_ratings(entries, self._boards)
        return entries, list(recommend(entries, namer([row for _, row in entries])))

    @functools.cached_property
    def _every_row(self) -> tuple[list[Entry], list[str]]:
        return self._compared(self._tables)

    @functools.cached_property
    def groups(self) -> list[list[ReportRow]]:
        """For each row of `overall`, the rows of its groups. Pooled pairings have leaderboards."""
        return [[row for _, row in self._groups_of(table)] for table in self._whole]

    def _groups_of(self, whole: Table) -> list[Entry]:
        if not self.by or "pooled" in whole.flags:
            return []
        wanted = set(whole.members)
        found = [(table, row) for table, row in self._every_row[0] if table.key in wanted]
        return sorted(found, key=lambda entry: entry[0].key.order()[-1])

    @property
    def rows(self) -> list[ReportRow]:
        """There are `size` of them. They are worked out on demand, as thousands take long."""
        return [row for _, row in self._every_row[0]]

    def pairings(self, most: int) -> list[ReportRow]:
        """The rows of the whole run with no pairing pooled, or none if there are over `most`."""
        if len(self._ungrouped) > most:
            return []
        if not any("pooled" in row for row in self.overall):
            return self.overall
        if not self.by:
            return self.rows
        return [row for _, row in _entries(self._ungrouped, self.suites)]

    def homes(self) -> dict[Key, Key]:
        """For results that were joined to others, their own key and that of their row."""
        unpooled = (table for table in self._whole if "pooled" not in table.flags)
        return {
            member: table.key._replace(group=member.group)
            for table in (*self._tables, *unpooled)
            for member in table.members
        }


def report(
    results: Iterable[Result],
    options: ReportOptions,
    suites: Suites = no_suites,
    watch: Callable[[Iterable[Judgment]], Iterable[Judgment]] = iter,
) -> Report:
    """Read `results` once, keeping none. They pass through `watch`, such as a page's."""
    groups = Groups(options.by)
    with contextlib.closing(Contests(groups, options, suites)) as contests:
        judgments = contests.watch(watch(map(Judgment.of, results)))
        tables = collect(judgments, groups, suites, random_labels=options.random_labels)
        pairings = {table.key.models for table in tables if table.key.baseline}
        wanted = options.leaderboard or options.control
        # The rows of several pairings have ratings, even between two models.
        boards = contests.leaderboards(2 if wanted or len(pairings) > 1 else 3, tables[0].coverage)
    return Report(tables, _found(boards) if wanted else boards, options, suites)


def leaderboards(
    results: Iterable[Result], options: ReportOptions, suites: Suites = no_suites
) -> list[Leaderboard]:
    """The leaderboards alone, in memory that does not grow with the number of pairs."""
    groups, coverage = Groups(options.by), Coverage()
    with contextlib.closing(Contests(groups, options, suites)) as contests:
        for result in results:
            contests.add(Judgment.of(result))
            coverage.add(result)
        groups.check()
        boards = _found(contests.leaderboards(2, coverage))
    boards[0].warnings += coverage.warnings()
    return boards


def _found(boards: list[Leaderboard]) -> list[Leaderboard]:
    if not any(board.models for board in boards):
        raise UsageError(
            boards[0].warnings[0]
            if boards
            else "A leaderboard needs scored outputs of two or more named models on the same "
            "prompts. Judge one file for each model with --all-pairs, or name each output's "
            "model in the cases."
        )
    return boards
