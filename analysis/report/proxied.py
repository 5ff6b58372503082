"""The figures of a row in which a proxy chose the cases that the judge saw.

The judged cases are mostly those that the proxy doubted, so no plain figure of them holds for the
row. It gets the estimates of `stats/strata.py`, and of its other figures only those named here.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from ..conclusion import MANY_UNSCORED
from ..stats.intervals import Array
from ..stats.rows import ReportRow
from ..stats.shares import by_figure
from ..stats.strata import Audit, in_proportion
from .columns import PROXIED, Table
from .groups import WHOLE
from .kinds import figures_of
from .paired import Measure
from .wording import between, counted, main_figure

ESTIMATED = re.compile(r"win_rate$|mean_score$|shares\.")
"""Matches the figures that are estimated from the audit."""

_UNBIASED = re.compile(r"corrected_|label_(win_rate|mean_score|shares)|labels_|rater_|mean_length$")
"""Figures of all cases that need no verdict on the settled ones."""

AGAINST_LABELS = re.compile(
    r"(accuracy|mean_error|kappa|precision|recall|kendall_tau|spearman|confusion)(_ci)?$"
)
"""Figures of the judged cases alone, which are given with a warning."""

FEWEST_WITHOUT_SCALE = 10
"""Where nothing limits the scores, a smaller audit says too little of their spread."""

UNEVEN_LABELS = 0.001
"""Labels are no random sample if chance would so rarely divide them as it did."""

JUDGE_THE_REST = "Judge every case without the proxy. The cache pays for those already judged."


def _audit(table: Table, name: str, measure: Measure) -> Audit:
    parts, size = table.parts(PROXIED), len(table.cases)
    strata, audited = np.full(size, -1), np.zeros(size, bool)
    strata[parts["of"]], audited[parts["of"]] = parts["name"], parts["audited"]
    low, high = 0.0, 1.0
    if name == "mean_score":
        low, high = table.scale or figures_of(table.key.kind).ends(table)
    if math.isinf(measure.width):
        return Audit(
            measure.values, (low, high), strata, audited, table.settled, FEWEST_WITHOUT_SCALE
        )
    low = min(low, high - measure.width)  # A rubric's faults reach below any score that was seen.
    return Audit(measure.values, (low, high), strata, audited, table.settled)


def _can_estimate(table: Table, audit: Audit) -> bool:
    """If the settled cases are absent, nothing tells how many each stratum had."""
    unknown = (audit.unaudited + table.missing) / (len(table.cases) + table.missing)
    return unknown <= MANY_UNSCORED and audit.unaudited < table.settled.sum()


def _mean(table: Table, name: str, measure: Measure) -> ReportRow:
    audit, has_scale = _audit(table, name, measure), math.isfinite(measure.width)
    if name == "mean_score" and not table.scale and np.isnan(measure.values).all():
        return {}
    if _can_estimate(table, audit):
        return audit.mean(name, audit.guess(), table.cases["cluster"], guessed=not has_scale)
    return audit.bounds(name) if has_scale else {}


def _shares(table: Table, measures: dict[str, Measure]) -> ReportRow:
    audits = {name: _audit(table, "shares", one) for name, one in measures.items()}
    if not all(_can_estimate(table, audit) for audit in audits.values()):
        return by_figure({name: audit.bounds("shares") for name, audit in audits.items()})
    guesses = in_proportion([audit.guess() for audit in audits.values()])
    rows = {
        name: audit.mean("shares", guess, table.cases["cluster"])
        for (name, audit), guess in zip(audits.items(), guesses, strict=True)
    }
    return by_figure(rows)


def estimates(table: Table) -> ReportRow:
    """The counts of the cases, and the judge's means. Where too little was audited, only bounds."""
    audited = int(table.parts(PROXIED)["audited"].sum())
    row: ReportRow = {"proxy": int(table.settled.sum()), "audited": audited}
    measures = figures_of(table.key.kind).measures(table)
    for name in ("win_rate", "mean_score"):
        if name in measures:
            row |= _mean(table, name, measures[name])
    return row | _shares(table, {one: measures[f"shares.{one}"] for one in table.key.categories})


def proxied_figures(table: Table) -> ReportRow:
    """What takes the place of the figures of the table's kind. How many `passed` is unknown."""
    plain = figures_of(table.key.kind).figures(table)
    row = {key: plain[key] for key in plain if _UNBIASED.match(key) or AGAINST_LABELS.match(key)}
    return estimates(table) | row | ({"passed": None} if "passed" in plain else {})


def with_pseudo_outcomes(table: Table) -> Table:
    """The pairs as the controls for length and position need them. Other kinds have no controls."""
    if not (wins := figures_of(table.key.kind).measures(table).get("win_rate")):
        return table
    cases = table.cases.copy()
    cases["value"] = cases["preference"] = _audit(table, "win_rate", wins).pseudo_outcomes()
    leans = np.unique(cases["lean"][~np.isnan(wins.values)])
    if len(leans) == 1:  # The settled pairs would have been shown in the same order.
        cases["lean"] = leans[0]
    return replace(table, cases=cases)


def drop_uneven_labels(tables: Sequence[Table]) -> None:
    """Labels that avoid the judged cases, or the others, were not drawn from the whole run."""
    runs = {table.key._replace(group=WHOLE): list[Table]() for table in tables if table.is_biased}
    for table in tables if runs else ():
        runs.get(table.key._replace(group=WHOLE), []).append(table)
    for own in runs.values():
        judged = np.concatenate([~table.settled for table in own])
        labelled = np.concatenate([~np.isnan(table.cases["truth"]) for table in own])
        share = judged.sum() / (len(judged) + sum(table.missing for table in own))
        if labelled.any() and _is_uneven(judged[labelled], share):
            for table in own:
                table.cases["truth"] = math.nan
                table.flags.add("uneven labels")


def _is_uneven(hits: Array, share: float) -> bool:
    count, size = int(hits.sum()), len(hits)
    chance = min(bdtr(count, size, share), bdtr(size - count, size, 1 - share))
    return bool(chance < UNEVEN_LABELS)


def lacks_estimate(row: ReportRow) -> bool:
    return "proxy" in row and "pooled" not in row and figures_of(row["kind"]).headline not in row


def of_bounds(row: ReportRow) -> str:
    """What can be said of a row that `lacks_estimate`."""
    name, title, own = main_figure(row)
    whose = f" of {row['candidate']}" if "candidate" in row else ""
    text = f"The judge's {title}{whose} cannot be estimated from these results."
    if bounds := own.get(f"{name}_bounds"):
        text += f" It could be anything from {between(name, bounds)}."
    return text


def of_proxy(rows: Sequence[ReportRow]) -> str:
    """How many cases of these rows a proxy settled, if any."""
    if not (settled := sum(row.get("proxy", 0) for row in rows)):
        return ""
    cases, audited = (sum(row.get(key, 0) for row in rows) for key in ("n", "audited"))
    text = (
        f"A proxy settled {settled:,} of the {counted(cases, 'case')}, and none of its answers "
        "counts as the judge's."
    )
    if not audited or all(map(lacks_estimate, rows)):
        return text
    return (
        f"{text} What the judge would say of them is estimated from the "
        f"{counted(audited, 'case')} that it audited at random."
    )


def on_accuracy(table: Table) -> str:
    """What to know of any figure that sets the judge against the labels."""
    text = "Only the cases that the judge saw count, and those are the harder ones."
    if left_out := int(table.cases["labelled"][table.settled].sum()):
        text += f" That leaves out {counted(left_out, 'labelled case')} that a proxy settled."
    return text


def proxy_cautions(table: Table, row: ReportRow) -> Iterator[str]:
    if "uneven labels" in table.flags:
        yield (
            "The labels are not spread over the judged cases and the proxy's as a random sample "
            "would be, so they correct no figure. Draw them from the whole run."
        )
    if not table.is_biased:
        return
    yield (
        "A proxy chose the cases that the judge saw, so the figures which that choice would bias "
        "are left out, such as position and length bias, consistency, spread and rankings."
    )
    if lacks_estimate(row):
        why = "too few of the proxy's cases were audited"
        if table.missing_share() > MANY_UNSCORED or not row["proxy"]:
            why = "cases that the proxy did not pick are missing"
        yield f"There is no estimate of the judge's figure, since {why}."
    if any(map(AGAINST_LABELS.match, row)):
        yield f"The judge may do better against the labels than is shown. {on_accuracy(table)}"
