"""Gates: a figure must meet its limit, and no better evidence may say that it does not."""

from ...config.conditions import INEQUALITIES, Requirement, figure_at
from ...records import UsageError
from ..conclusion import Conclusion, Estimate, Evidence, Sample, conclude
from ..stats.rows import ReportRow
from .catalogue import count, declared, dollars
from .columns import Table
from .evidence import evidence_on, scale_at
from .proxied import AGAINST_LABELS, ESTIMATED, JUDGE_THE_REST
from .reasons import Terms, objection

_ON_THE_SCALE = ("mean_score", "mean_error", "score_sd")


def check_percent(gate: Requirement, name: str, width: float) -> None:
    """A per cent of what is no share could be of the scale or of the figure, so it is refused."""
    is_count = declared(name).format in (count, dollars)
    if gate.in_percent and (is_count or (name.endswith(_ON_THE_SCALE) and width != 1)):
        raise UsageError(
            f"--require {gate.figure}: the {declared(name).title} is no share, so a limit in per "
            "cent is ambiguous. Give it in the figure's own units, with no %."
        )


def overturned(gate: Requirement, end: str, evidence: Evidence, terms: Terms) -> str | None:
    """Why a gate that the judge's figure meets does not stand. `end` is that of its interval.

    A gate on the near end of the interval claims that the figure is shown to be past the limit. One
    on the figure itself, or on the far end, fails only if other evidence puts that past the limit.
    A bias that is only presumed casts doubt on a lead, and so fails only a gate that asks for one.
    """
    side = 1 if gate.sign.startswith(">") else -1
    weighed = evidence._replace(even=gate.limit - side * 1e-11 * gate.sign.endswith("="))
    if side * (gate.limit - evidence.even) < 0:
        shown = {name: one for name, one in evidence.controls.items() if not one.presumed}
        weighed = weighed._replace(controls=shown)
    if end != ("low" if side > 0 else "high"):
        weighed = weighed.at_point(end or "value")
    found = conclude(weighed, Sample(0))
    if found.side == side or not found.overturned_by:
        return None
    return denied(gate, found._replace(evidence=evidence, apparent=side), terms)


def denied(gate: Requirement, found: Conclusion, terms: Terms) -> str:
    """Says that only the judge's figure meets the gate, and what overturned it."""
    if found.overturned_by == "labels" and (labels := found.evidence.labels):
        why = f"The labels put {terms.subject} at {terms.estimate(labels)}."
    else:
        why = objection(found, terms)
    wanted = f"{gate.figure} must be {gate.sign} {gate.limit:g}"
    return (
        f"{wanted}. The judge's own figure meets that, but does not stand. {why.removesuffix('.')}"
    )


def overturned_count(gate: Requirement, known: int, unscored: int, terms: Terms) -> str | None:
    """Why a gate that a count of cases meets does not stand, if the unscored could add to it."""
    if INEQUALITIES[gate.sign](known + unscored, gate.limit):
        return None
    return (
        f"{gate.figure} must be {gate.sign} {gate.limit:g}. It is {known:,}, but the "
        f"{terms.counted(unscored)} that a side did not score could make it {known + unscored:,}. "
        "Run that side again"
    )


def _width(row: ReportRow, path: str) -> float:
    """That of the scale which the figure is on. With none, one up to 1 is taken for a share."""
    if scale := scale_at(row, path):
        return float(scale[1] - scale[0])
    return max(abs(figure_at(row, path) or 0), 1)


def _unsupported(gate: Requirement, path: str, end: str, judge: Estimate, terms: Terms) -> str:
    """Why a gate that a row meets does not stand, where a proxy chose the judge's cases."""
    wanted = f"{gate.figure} must be {gate.sign} {gate.limit:g}"
    if AGAINST_LABELS.match(path.partition(".")[0]):
        return f"{wanted}, but is known only on the cases that a proxy picked. {JUDGE_THE_REST}"
    worst = judge.low if gate.sign.startswith(">") else judge.high
    if ESTIMATED.match(path) and not end and not INEQUALITIES[gate.sign](worst, gate.limit):
        return (
            f"{wanted}. A proxy settled some cases, so it is only an estimate, "
            f"{terms.estimate(judge)}, and its whole interval must meet that"
        )
    return ""


def unmet(gate: Requirement, table: Table, row: ReportRow, changed_judge: bool) -> str | None:
    """Why a row of a report fails the gate, if it does. Its judge may have changed between rows."""
    path, end = gate.target(row)
    name = path.rpartition(".")[2]
    why, terms = gate.unmet(row), Terms("shares" if "shares." in path else name)
    if not (evidence := evidence_on(table, row | {"judge_changed": changed_judge}, path)):
        return why
    check_percent(gate, name, _width(row, path))
    if why and evidence.labels and evidence.labels_contradict():
        return (
            f"{why}. That is the judge's figure: the labels give {terms.estimate(evidence.labels)}"
        )
    if why or declared(name).about == "run":
        return why
    if table.is_biased and (why := _unsupported(gate, path, end, evidence.judge, terms)):
        return why.removesuffix(".")
    return overturned(gate, end, evidence, terms)
