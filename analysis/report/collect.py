"""Streams results into one table for each row of a report."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from math import nan
from typing import Any

import numpy as np

from ...records import Usage, UsageError
from ..judgment import Judgment
from .checks import checks_of
from .columns import (
    CASE,
    FINGERPRINT,
    PROXIED,
    SHARED,
    STATUSES,
    Key,
    Layout,
    Table,
    cluster_number,
    detail_layout,
    joined,
    regrouped,
)
from .coverage import Coverage
from .fingerprints import fingerprint
from .groups import WHOLE, Groups
from .kinds import figures_of
from .kinds.base import Names
from .proxied import drop_uneven_labels
from .random_labels import keep_only_random_labels
from .rewards import drop_users_columns, rewards_of
from .sides import Sides, flipped
from .suite import Suite, Suites, no_suites

MAX_ROWS = 10_000


def _stratum(judgment: Judgment) -> object:
    """A pair's goes by the model that the proxy preferred, since two models may change sides."""
    stratum, (candidate, baseline) = judgment.result.stratum, judgment.pairing
    if judgment.kind.shows == 2 and candidate != baseline:
        for output, model in (1, baseline), (2, candidate):
            if stratum == judgment.kind.in_words(output, None):
                return "won by", model
    return stratum


class _Growing:
    """Packs results into the records of a table, and keeps its sums."""

    def __init__(self, key: Key, suite: Suite, names: Names, coverage: Coverage) -> None:
        self.table = Table(key, suite, np.empty(0, CASE.dtype), coverage=coverage)
        self.kind, self.suite, self.names = figures_of(key.kind), suite, names
        self.cases = bytearray()
        self.parts: defaultdict[Layout, bytearray] = defaultdict(bytearray)
        self.count = 0

    def add(self, judgment: Judgment, place: int | None) -> None:
        """With its `place` in the input, the case gets a fingerprint."""
        result, table = judgment.result, self.table
        meta, usage, names, suite = result.meta, result.usage, self.names, self.suite
        case = f"{self.count}th" if result.id is None else str(result.id)
        cluster = cluster_number(result.cluster or case)
        identity = hash((None if result.id is None else case, cluster))
        if tests := judgment.tests:  # They tell apart coding tasks that share their text.
            cluster = cluster_number(f"{result.cluster or case}{tests}")
        fields_of_parts = suite.breakdowns.values()
        part = tuple(map(str, map(meta.get, fields_of_parts))) if fields_of_parts else ()
        self.cases += CASE.pack(
            *self.kind.fields(judgment), cluster, identity, self.kind.outputs > 0,
            STATUSES.index(result.status), names[part], names[result.source], False,
            names[judgment.served()],
            nan if usage.cost is None else usage.cost,
            nan if usage.full_cost is None else usage.full_cost,
        )  # fmt: skip
        self._add_usage(usage, cluster)
        parts = self.kind.parts(judgment, names)
        if result.strict is not None or suite.checked:
            parts = [*parts, *checks_of(result, names)]
        if result.rewards or "step" in meta:
            parts = [*parts, *rewards_of(judgment, names)]
        if result.proxy or result.picked:
            # Each run, such as a shard, has its own proxy and its own rate of auditing.
            stratum = names[result.run, _stratum(judgment)]
            parts = [*parts, (PROXIED, stratum, result.picked == "audit", result.proxy)]
        if place is not None:
            mark = FINGERPRINT.pack(self.count, cluster, names[None], *fingerprint(judgment), place)
            self.parts[FINGERPRINT] += mark
        for layout, *fields in parts:
            self.parts[layout] += layout.pack(self.count, cluster, *fields)
        for name, numbers in suite.details(judgment):
            layout = detail_layout(suite.columns)
            self.parts[layout] += layout.pack(self.count, cluster, names[name], *numbers)
        if result.status != "ok":
            table.errors[result.error.kind if result.error else result.status] += 1
        if plan := table.coverage.add(result):
            table.plans[plan] += 1
        if result.run:
            table.runs.add(result.run)
        table.flags.add("sequential" if result.sequential else "fixed size")
        if result.sequential:
            table.stop_rules.add(result.stop_rule)
        if not result.custom_prompt:
            table.flags.add("no prompt" if judgment.by_reward_models else "our prompt")
        self.count += 1

    def _add_usage(self, usage: Usage, cluster: int) -> None:
        total = self.table.usage
        total.calls += usage.calls
        total.cache_hits += usage.cache_hits
        total.input_tokens += usage.input_tokens
        total.output_tokens += usage.output_tokens
        total.full_tokens += usage.full_tokens
        if usage.shared_tokens or usage.shared_cost:
            shared = usage.shared_cost, usage.shared_tokens
            self.parts[SHARED] += SHARED.pack(self.count, cluster, self.names[None], *shared)
        if usage.estimated:
            self.table.flags.add("estimated")

    def finished(self, group: bytes, names: list[Any]) -> Table:
        table = self.table
        table.key, table.names = table.key._replace(group=group), names
        table.cases = np.frombuffer(self.cases, CASE.dtype)
        for layout, records in self.parts.items():
            table.by_layout[layout] = np.frombuffer(records, layout.dtype)
        return table


def _may_belong(failed: Key, home: Key) -> bool:
    outputs = figures_of(failed.kind).outputs
    return (
        failed != home
        and outputs in (0, figures_of(home.kind).outputs)
        and (failed.models == home.models or not (outputs or failed.candidate))
        and failed.suite in (None, home.suite)
        and failed.scale in (None, home.scale)
        and failed.categories in ((), home.categories)
    )


def _has_no_verdict(table: Table) -> bool:
    return bool(table.errors.total() + table.settled.sum() == len(table.cases))


def adopt_failures(tables: list[Table]) -> list[Table]:
    """A row that could not be read lacks its candidate, suite and kind, as may an older result.

    It counts in the one row of its run where it can belong, and otherwise keeps a row of its own.
    So does a case that a proxy settled, which lacks a scale that only the judge's answers state.
    """
    relatives: defaultdict[Any, dict[Key, Table]] = defaultdict(dict)
    for table in tables:
        key = table.key
        relatives[key.judge, key.strategy, key.setup, key.group][key] = table
    for near in relatives.values():
        failed = [key for key, table in near.items() if _has_no_verdict(table)]
        for key in sorted(failed, key=Key.order, reverse=True):  # Those that lack the least first.
            homes = [home for home in near if _may_belong(key, home)]
            homes = [home for home in homes if near[home].runs & near[key].runs] or homes
            if len(homes) == 1:
                near[homes[0]] = joined(homes[0], [near[homes[0]], near.pop(key)])
    kept = (table for near in relatives.values() for table in near.values())
    return sorted(kept, key=lambda table: table.key.order())


def collect(
    judgments: Iterable[Judgment],
    groups: Groups | None = None,
    suites: Suites = no_suites,
    *,
    random_labels: bool = False,
    fingerprints: bool = False,
) -> list[Table]:
    """One table for each `Key`. If pairs of models would make too many, all pairs share one.

    `random_labels` says that the input's labels are a random sample. With `fingerprints`, each case
    has a `FINGERPRINT`.
    """
    groups, names, sides = groups or Groups(()), Names(), Sides()
    growing: dict[tuple[Any, ...], _Growing] = {}
    coverage, pooled, spare = Coverage(), False, 0
    for number, judgment in enumerate(judgments):
        result, models = judgment.result, judgment.pairing
        kind, suite = figures_of(judgment.kind.reported_as), suites(result.suite)
        if pooled and all(models):
            models = (None, None)
        elif models[1]:
            sides.add(models, result)
        place = (
            result.judge, result.strategy, *models, result.suite, result.setup or None,
            kind.name, kind.scale(judgment, suite), judgment.kind.categories, groups.of(judgment),
        )  # fmt: skip
        if (table := growing.get(place)) is None:
            key = Key._make((*place[:-1], WHOLE))
            table = growing[place] = _Growing(key, suite, names, coverage)
            if len(growing) - spare > MAX_ROWS:
                pairings = {known[2:4] for known in growing if known[3]}
                if pooled or len(pairings) < 2:
                    raise UsageError(
                        f"The report would have over {MAX_ROWS:,} rows. Use --by on a field with "
                        "fewer values, or --leaderboard."
                    )
                pooled, spare = True, sum(known[3] is not None for known in growing)
        try:
            table.add(judgment, number if fingerprints else None)
        except (struct.error, OverflowError) as error:
            raise UsageError(f"Result {result.id!r} holds a number out of range.") from error
    if not growing:
        raise UsageError("There are no results to report on.")
    groups.check()
    tables, every_name = [], list(names)
    while growing:
        place, table = growing.popitem()
        tables.append(whole := table.finished(groups.spelling(place[-1]), every_name))
        if pooled and whole.key.baseline:
            whole.key = whole.key.without_models()
            whole.flags.add("pooled")
        elif sides.must_flip(whole.key.models, whole.key.suite):
            tables[-1] = flipped(whole)
    drop_users_columns(tables)
    tables = adopt_failures(regrouped(tables))
    if not random_labels:
        keep_only_random_labels(tables)
    drop_uneven_labels(tables)
    return tables
