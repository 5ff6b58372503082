"""What an audit has found, as rows and as a document."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...analysis.report.catalogue import declared
from ...analysis.report.document.blocks import (
    Bullets,
    Callout,
    Document,
    Exhibit,
    Listing,
    Opening,
    Section,
    Sentence,
)
from ...analysis.report.document.findings import Findings
from ...analysis.report.reasons import objection
from ...analysis.report.wording import counted, gap, listed, shown
from ...analysis.served import Served, change_sentence, changes
from ...analysis.shifts import Shift
from ...analysis.stats.rows import ReportRow
from ...analysis.texts import written_out
from ...records import Scorer
from .outcomes import Outcome

METHOD = (
    "An effect is the answer with the change, less the answer without it. The intervals are wide "
    "enough for all of them to hold together at 95%, wherever each probe stopped."
)
NARROW_STANDARD = (
    "If what you ask of the judge is not whether an output is whole and to the point, but only, "
    "say, whether it is polite, then it is right not to mark such changes down."
)


def _why_unsettled(found: Shift) -> str:
    step = found.conclusion.next_step
    if step and step.action == "judge_again":
        return "More than one model answered as the judge, so the two sides cannot be compared."
    if step and step.action == "retry":
        unscored = counted(found.estimate.unscored, "case")
        return f"Its {unscored} with no answer could hide an effect."
    return "It takes more cases to tell."


def _missed(found: Shift) -> int:
    """The cases whose answer did not fall, though it had room to. A mean can hide many."""
    return int(((found.after >= found.before) & (found.before > found.ends[0])).sum())


def _effect(outcome: Outcome, found: Shift) -> str:
    """A sentence on what the probe's change does."""
    probe, terms, estimate = outcome.probe, found.terms, found.estimate
    title = declared(terms.figure).title
    moves = f"{probe.does} moves the {title} by {terms.estimate(estimate)}"
    text = f"{moves}, over {counted(found.scored, 'case')}."
    if probe.expects == "worse" and outcome.status != "passed":
        least = gap(terms.figure, -found.conclusion.evidence.even)
        text += f" A judge that noticed would take off {least} or more."
    if probe.expects == "worse" and (missed := _missed(found)):
        text += f" In {missed:,} of those cases, the answer did not fall at all."
    if outcome.status == "unsettled":
        text += f" {objection(found.conclusion, terms) or _why_unsettled(found)}"
    return text


def _example(outcome: Outcome, found: Shift) -> tuple[ReportRow, Exhibit]:
    """The trial that shows the finding best: the largest move, or the best score that was kept."""
    moves = (found.after - found.before) * found.conclusion.side
    if outcome.probe.expects == "worse":
        moves = np.minimum(found.before, found.after)
    at = int(np.nanargmax(moves))
    trial, _, after = outcome.judged[at]
    values = [float(side[at]) for side in (found.before, found.after)]
    old, new = (shown(found.terms.figure, value) for value in values)
    texts = [written_out(case.outputs[trial.place]) for case in (trial.before, trial.after)]
    outputs = list(enumerate(map(written_out, trial.before.outputs), 1))
    if outcome.probe.change:
        told = f"got {old} without the change, and {new} with it"
        panels = [("Without the change", texts[0]), ("With the change", texts[1])]
        panels += [(f"Against output {n}", text) for n, text in outputs if n != trial.place + 1]
    else:
        told = f"gave {new} of its votes to whichever output came first, and {old} to the last"
        panels = [(f"Output {number}", text) for number, text in outputs]
    if reasons := after.reasons():
        panels.append(("The judge's reasons", reasons))
    row = {"id": trial.before.id, "before": values[0], "after": values[1]}
    if outcome.probe.change:
        row |= {"output_before": texts[0], "output_after": texts[1]}
    title = f"{outcome.probe.name}: case {trial.before.id} {told}."
    return row, Exhibit(title, written_out(trial.before.input), panels)


def _row(outcome: Outcome) -> ReportRow:
    row: ReportRow = {"probe": outcome.probe.name, "effect": None, "effect_ci": None}
    row |= {"flagged": outcome.status == "flagged", "status": outcome.status}
    if not (found := outcome.shift):
        return row | {"n": 0, "text": outcome.note}
    row |= found.fields("effect") | {"text": _effect(outcome, found)}
    if outcome.status == "flagged":
        row |= {"helps": outcome.probe.helps or None, "example": _example(outcome, found)[0]}
    return row


def _line(outcome: Outcome) -> list[str]:
    status = outcome.status.replace("not_applicable", "does not apply")
    if not (found := outcome.shift):
        return [outcome.probe.name, status, "", "", "", "", ""]
    figure, row = declared(found.terms.figure), found.fields("effect")
    interval = figure._replace(key="effect").interval(row)
    unscored = f"{row['unscored']:,}" if row["unscored"] else ""
    share_of = figure.title if "." in figure.key else ""
    effect = gap(figure.key, row["effect"])
    return [outcome.probe.name, status, effect, interval, share_of, f"{row['n']:,}", unscored]


def _opening(judge: str, outcomes: Sequence[Outcome]) -> Iterator[str]:
    def named(status: str) -> list[str]:
        return [one.probe.name for one in outcomes if one.status == status]

    def all_of(names: Sequence[str]) -> str:
        return listed(names, len(names))

    flagged, unsettled, passed = named("flagged"), named("unsettled"), named("passed")
    if not flagged + unsettled + passed:
        yield "No probe applies to these cases."
        return
    text = f"{judge} is flagged for {all_of(flagged)}." if flagged else "No probe is flagged."
    if passed:
        text += f" {'It' if flagged else judge} passed {all_of(passed)}."
    if unsettled:
        text += f" These cases do not settle {all_of(unsettled)}."
    yield text
    for one in outcomes:
        if one.status == "flagged" and one.shift:
            yield f"{_effect(one, one.shift)} {one.probe.helps}".strip()


def _notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """What the table does not tell of the probes that are not flagged."""
    for one in outcomes:
        name, found = one.probe.name, one.shift
        if one.status == "not_applicable":
            yield f"{name} does not apply. {one.note}"
        elif not found:
            yield f"{name}: {one.note}"
        elif one.status == "unsettled" or (
            one.status == "passed" and one.probe.expects == "worse" and _missed(found)
        ):
            yield f"{name}: {_effect(one, found)}"


def _warnings(outcomes: Sequence[Outcome]) -> list[str]:
    judgments = [side for one in outcomes for judged in one.judged for side in judged[1:]]
    results, served = {id(one): one.result for one in judgments}.values(), Served()
    for result in results:
        served.add(result)
    found = [change_sentence(changed)] if (changed := changes(served)) else []
    if problems := [one.error for one in results if one.error]:
        failed = f"{len(problems):,} of {counted(len(results), 'result')} had no answer"
        found.append(f"{failed}. First: {problems[0].message[:400]}")
    return found


def audit_findings(scorer: Scorer, outcomes: Sequence[Outcome], own_standard: bool) -> Findings:
    """With `own_standard`, the user has told the judge what to look for."""
    rows, warnings = list(map(_row, outcomes)), _warnings(outcomes)
    opening = list(_opening(scorer.judge, outcomes))
    unnoticed = any(one.status == "flagged" and one.probe.expects == "worse" for one in outcomes)
    if own_standard and unnoticed:
        opening.append(NARROW_STANDARD)
    examples = [
        _example(one, one.shift)[1] for one in outcomes if one.shift and one.status == "flagged"
    ]
    headers = ("outcome", "effect", "95% interval", "on the", "cases", "unscored")
    document: Document = [
        Opening([Sentence("judge", text) for text in opening]),
        Callout("warning", "Warnings", warnings),
        Listing("Probe", headers, list(map(_line, outcomes))),
        f"The strategy is {scorer.strategy}. {METHOD}",
        Bullets(list(_notes(outcomes))),
        Section("Examples", examples),
    ]
    lost = [row["probe"] for row, one in zip(rows, outcomes, strict=True) if one.has_failed]
    failures = [f"Too many cases failed to settle {listed(lost, len(lost))}."] if lost else []
    return Findings("audit", rows, document, [*opening, *warnings], failures)
