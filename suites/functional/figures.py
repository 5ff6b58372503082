"""What a report adds for the results of functional tests."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ...analysis.report.catalogue import declare, percent
from ...analysis.report.suite import Suite
from ...analysis.stats.rows import ReportRow

if TYPE_CHECKING:
    from ...analysis.report.columns import Table
    from ...analysis.stats.intervals import Array

declare("pass@", "pass@{}", percent, "outputs")


class PassAtK(Suite):
    """The unbiased estimate of Chen et al. (arXiv 2107.03374), for each k that all tasks allow."""

    name = "tests"
    scale = (0, 1)

    def figures(self, table: Table, row: ReportRow) -> ReportRow:
        import numpy as np
        from scipy.special import comb

        from ...analysis.stats.intervals import by_cluster, mean

        cases = table.cases[table.cases["read"]]
        if not len(cases):
            return row
        scores = cases["value"]
        drawn, scored, passed = (
            by_cluster(flags, cases["cluster"])
            for flags in (np.ones(len(cases)), ~np.isnan(scores), scores == 1)
        )

        def chance(samples: Array, good: Array, k: int) -> Array:
            ways = np.where(samples >= k, comb(samples, k), math.nan)
            return np.asarray(1 - comb(samples - good, k) / ways)

        row = row | {"tasks": len(drawn)}
        fewest = int(drawn.min())
        for k in sorted({min(k, fewest) for k in (1, 5, 10, 100)}):
            if found := mean(f"pass@{k}", chance(scored, passed, k), np.arange(len(drawn))):
                ends = (passed, passed + drawn - scored)
                bounds = [float(np.nanmean(chance(drawn, good, k))) for good in ends]
                row |= found | {f"pass@{k}_bounds": bounds}
        return row
