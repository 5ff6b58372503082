"""The interval of the figure that a run could stop on, which must allow for how it stopped."""

from collections.abc import Mapping

from ...records import StopRule
from ..stats.fixed_width import Sample
from ..stats.rows import ReportRow
from ..stats.sequences import anytime_interval
from .columns import Table, repeated_cases
from .kinds import figures_of


def _is_fixed_width(rule: StopRule | None, name: str, sample: Sample) -> bool:
    """False if the run may have stopped on a winner. Results without a rule do not say."""
    if rule and rule.when_decided and name == "win_rate":
        return sample.width(rule.risk) <= rule.width
    return rule is not None


def with_stopping(table: Table, row: ReportRow) -> ReportRow:
    """That takes cases drawn at random, so a row joined from other runs gets no such interval.

    A confidence sequence also needs each case to come once.
    """
    if "sequential" not in table.flags:
        return row
    row, kind = row | {"sequential": True}, figures_of(table.key.kind)
    name = kind.headline
    if "fixed size" in table.flags or name not in row:
        return row
    low, high = scale = (name == "mean_score" and table.scale) or (0, 1)
    samples, found = {}, kind.measures(table)
    for part in row[name] if isinstance(row[name], Mapping) else [None]:
        measure = found[name if part is None else f"{name}.{part}"]
        shares = (measure.values - low) / ((high - low) or 1)
        if ((shares < 0) | (shares > 1)).any():
            return row
        samples[part] = Sample(shares, measure.cases["cluster"], scale)
    followed = next(iter(samples.values()))
    fixed_width = all(_is_fixed_width(rule, name, followed) for rule in table.stop_rules)
    if not fixed_width and repeated_cases(table.cases):
        return row
    intervals = {}
    for part, sample in samples.items():
        own = sample.interval() if fixed_width else anytime_interval(sample.shares.tolist())
        ends = [low + end * (high - low) for end in own]
        if not fixed_width:
            # Where many cases share an instruction, the clustered interval can be the wider.
            ends += row.get(f"{name}_ci", ()) if part is None else row[f"{name}_ci"][part]
        intervals[part] = [float(min(ends)), float(max(ends))]
    method = "fixed_width" if fixed_width else "anytime_valid"
    return row | {f"{name}_ci": intervals.get(None, intervals), method: name}
