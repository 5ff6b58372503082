"""What a check for drift has found, as a row and as a document."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...analysis.conclusion import MANY_UNSCORED
from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import declare, declared, percent
from ...analysis.report.document.blocks import Document, Exhibit, Opening, Section, Sentence
from ...analysis.report.document.findings import Findings
from ...analysis.report.wording import counted, listed, shown
from ...analysis.served import Served
from ...analysis.shifts import HOPELESS, Shift
from ...analysis.stats.rows import ReportRow
from ...analysis.texts import written_out
from ...records import RunStopped

EXAMPLES = 3
GROSS = 0.5
"""A check that could have missed a change of this share of the scale has told nothing."""


declare("disagreement", "disagreement", percent, None)


class Redrawn(NamedTuple):
    """A stored answer, and two fresh ones on the same case."""

    old: Judgment
    first: Judgment
    second: Judgment


class Drifted(NamedTuple):
    """`means` has the shift in each figure, with the one that decides first.

    `served` is of all the stored results, and `differences` are those that the user asked for.
    """

    redrawn: Sequence[Redrawn]
    means: Sequence[Shift]
    disagreement: Shift | None
    served: Served
    differences: Sequence[str]
    stopped: RunStopped | None = None

    @property
    def fresh(self) -> list[Judgment]:
        return [one for case in self.redrawn for one in case[1:]]

    @property
    def failed(self) -> int:
        """The cases on which a fresh call got no reply."""
        return sum(any(one.result.status == "error" for one in case) for case in self.redrawn)

    @property
    def shifts(self) -> list[Shift]:
        return [*self.means, *filter(None, [self.disagreement])]

    @property
    def new_models(self) -> list[tuple[str, str]]:
        """Each model that was asked, with one that answers for it now and never did then."""
        then = self.served.counts()
        now = sorted({pair for one in self.fresh for pair in one.served()})
        return [(asked, name) for asked, name in now if name not in then.get(asked, (name,))]

    @property
    def changed(self) -> bool | None:
        """None if it was stopped, had too few cases, or a change could hide among failed calls."""
        if self.new_models or any(one.conclusion.side for one in self.shifts):
            return True
        return None if self.stopped or self.has_failed or self.is_too_small else False

    @property
    def has_failed(self) -> bool:
        is_overturned = self.failed and any(one.conclusion.overturned_by for one in self.shifts)
        return bool(is_overturned) or self.failed > MANY_UNSCORED * len(self.redrawn)

    @property
    def is_too_small(self) -> bool:
        return any(
            max(one.estimate.high, -one.estimate.low) > GROSS * one.terms.width
            for one in filter(None, [*self.means[:1], self.disagreement])
        )

    @property
    def is_negligible(self) -> bool:
        return bool(self.shifts) and all(one.conclusion.negligible for one in self.shifts)


def _rates(found: Shift) -> tuple[float, float]:
    """The figure before and after, on the cases that have both."""
    both = ~np.isnan(found.before + found.after)
    return float(found.before[both].mean()), float(found.after[both].mean())


def _headline(found: Drifted) -> str:
    judge, cases = found.redrawn[0].old.result.judge, counted(len(found.redrawn), "case")
    if found.stopped:
        return f"Whether {judge} has changed is not known: the check was stopped after {cases}."
    if found.changed is None:
        cause = "too many calls failed" if found.has_failed else f"{cases} are too few to tell"
        return f"Whether {judge} has changed is not known: {cause}."
    if found.differences:
        verdict = "does not answer as it did" if found.changed else "shows no change"
        return f"With {listed(found.differences)}, the judge {verdict}, on {cases}."
    if found.changed:
        return f"{judge} has changed, as {cases} that were judged again show."
    if found.is_negligible:
        return f"{judge} answers as it did, on {cases} that were judged again."
    return f"No change is shown in {judge}, on {cases} that were judged again."


def _what_to_do(found: Drifted) -> str:
    unparsed = [one.result.error for one in found.fresh if one.result.status == "unparsed"]
    if len(unparsed) > HOPELESS * len(found.fresh) and unparsed[0]:
        share = percent(len(unparsed) / len(found.fresh))
        return f"{share} of the fresh replies hold no verdict. First: {unparsed[0].message[:400]}"
    votes = (vote for one in found.fresh for vote in one.single_votes())
    models = sorted({vote.model for vote in votes if vote.model and "/" in vote.model})
    prune = [f"`{shlex.join(['judgeline', 'cache', 'prune', '--model', one])}`" for one in models]
    advice = f" The cache holds the old replies, so first run {listed(prune)}." if prune else ""
    return f"To compare these cases with new results, judge them again.{advice}"


def _details(found: Drifted) -> Iterator[str]:
    for asked, name in found.new_models:
        earlier = listed(list(found.served.counts()[asked]))
        yield f"{name} answers for {asked} now, where {earlier} did."
    for mean in found.means[:1]:
        figure = mean.terms.figure
        old, new = (shown(figure, value) for value in _rates(mean))
        yield (
            f"Their {declared(figure).title} was {old} and is {new}, a difference of "
            f"{mean.terms.estimate(mean.estimate)}."
        )
    if apart := found.disagreement:
        noise, across = map(percent, _rates(apart))
        yield (
            f"{across} of the fresh answers differ from the stored ones, and {noise} from each "
            f"other, which is the judge's own noise. The excess is "
            f"{apart.terms.estimate(apart.estimate)}."
        )
    if problems := [one.result.error for one in found.fresh if one.result.status == "error"]:
        failed = f"{found.failed:,} of {counted(len(found.redrawn), 'case')}"
        yield f"Calls failed on {failed}. First: {problems[0] and problems[0].message[:400]}"
    if found.changed and not found.differences:
        yield _what_to_do(found)
    elif found.changed is False and not found.is_negligible:
        yield "A change within those intervals could have been missed. More cases narrow them."


def _examples(found: Drifted) -> Iterator[Exhibit]:
    """Cases on which both fresh answers differ from the stored one, and agree with each other."""
    if not (found.changed and (apart := found.disagreement)):
        return
    excess = np.nan_to_num(apart.after - apart.before)
    for at in np.argsort(-excess, kind="stable")[: min(EXAMPLES, int((excess > 0).sum()))]:
        old, new, _ = found.redrawn[at]
        several = len(old.outputs) > 1
        panels = [
            (f"Output {number}" if several else "Output", written_out(output))
            for number, output in enumerate(old.outputs, 1)
        ]
        panels += [("Its reasons then", old.reasons()), ("Its reasons now", new.reasons())]
        then, now = (one.in_exact_words(one.value) for one in (old, new))
        title = f"Case {old.result.id} had {then}, and now has {now}."
        yield Exhibit(title, written_out(old.case().input), [one for one in panels if one[1]])


def _row(found: Drifted) -> ReportRow:
    row: ReportRow = {"changed": found.changed, "difference": None, "difference_ci": None}
    paid = [one.result for one in found.fresh] + list(
        found.stopped.results if found.stopped else ()
    )
    row["calls"] = sum(result.usage.calls for result in paid)
    if found.means:
        row |= found.means[0].fields("difference")
    if apart := found.disagreement:
        row["noise"], row["disagreement"] = _rates(apart)
        row["excess"] = apart.estimate.value
        row["excess_ci"] = [apart.estimate.low, apart.estimate.high]
    return row | {"cases": len(found.redrawn), "new_models": [name for _, name in found.new_models]}


def drift_findings(found: Drifted) -> Findings:
    headline, details = _headline(found), list(_details(found))
    sentences = [Sentence("judge", text) for text in (headline, *details)]
    document: Document = [Opening(sentences), Section("Examples", list(_examples(found)))]
    row = _row(found) | {"text": " ".join([headline, *details])}
    if found.changed is False:
        return Findings("audit", [row], document, [headline, *details])
    return Findings("audit", [row], document, details, [headline], found.stopped)
