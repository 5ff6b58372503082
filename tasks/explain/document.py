"""What `explain` found, as a document and as a page with the cases."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...analysis.judgment import Judgment
from ...analysis.report.catalogue import Figure, Filter, declare, declared, percent
from ...analysis.report.differences import have_one_judge
from ...analysis.report.document.blocks import (
    Block,
    Bullets,
    Callout,
    Cell,
    Chart,
    Document,
    Exhibit,
    Figures,
    Line,
    Listing,
    Opening,
    Plot,
    Section,
    Sentence,
    TextBlock,
)
from ...analysis.report.reasons import Terms, objection
from ...analysis.report.wording import counted, listed, with_interval
from ...analysis.texts import written_out
from .figures import Finding, Side, Sorted, first_problem
from .modes import NONE, Mode

MODE, RUN, UNSORTED = "failure mode", "results", "(unsorted)"
MANY_UNNAMED = 0.25
POOLED = " They are those of {} together, of which --pick chooses one."
NOT_ALIKE = "The two were not judged alike, which alone could change how many cases fail."

declare("failure_rate", "failure rate", percent, None)
_SHARE = Figure("share", "share of failures", percent, counts=True)
_RATE = Figure("rate", "share of all cases", percent, cases=None)
_DIFFERENCE = Figure("difference", "difference", percent, cases=None, even=0)
_TERMS = Terms("failure_rate", difference=True, two_sides=True)


def _names(sides: Sequence[Side]) -> list[str]:
    names = [side.failures.name for side in sides]
    return names if len(set(names)) == len(names) else [f"{names[0]} (first)", names[1]]


def _cases(mode: Mode) -> Filter:
    return {f"by.{MODE}": mode.name}


def _rate_sentence(side: Side, name: str) -> str:
    failures, row = side.failures, side.failure_rate()
    bounds = declared("failure_rate").bounds(row)
    return (
        f"{f'In {name}, ' if name else ''}{failures.failed.total():,} of "
        f"{counted(failures.cases.total(), 'judged case')} failed, which is "
        f"{with_interval(row, 'failure_rate')}."
        + (f" With the {failures.unjudged:,} unjudged, it is {bounds}%." if bounds else "")
        + (POOLED.format(listed(sorted(failures.pooled))) if len(failures.pooled) > 1 else "")
    )


def _commonest(found: Sequence[Finding]) -> Iterator[Sentence]:
    top = next((one for one in found if one.mode != NONE and one.row["count"]), None)
    if top:
        share = with_interval(top.row, "share", like="failure_rate")
        text = f'The commonest mode in the sample is "{top.mode.name}", at {share} of the failures.'
        yield Sentence("outputs", text, _cases(top.mode))


def _changes(found: Sequence[Finding]) -> Iterator[Sentence]:
    changed = [(one, one.change) for one in found if one.change and one.change.apparent]
    for one, change in sorted(changed, key=lambda pair: -pair[1].leading.value):
        verb = "grew" if change.apparent > 0 else "shrank"
        doubt = NOT_ALIKE if change.evidence.changed_judge else objection(change, _TERMS)
        text = (
            f'"{one.mode.name}" {verb if change.side else "may have changed"}, from '
            f"{percent(one.row['first']['rate'])} to {percent(one.row['rate'])} of all cases: a "
            f"difference of {_TERMS.estimate(change.leading)}. {doubt}"
        )
        yield Sentence("outputs", text.strip(), _cases(one.mode))
    if not any(one.row["grew"] for one in found):
        yield Sentence("outputs", "No mode is shown to have grown.")


def opening(sides: Sequence[Side], found: Sequence[Finding]) -> list[Sentence]:
    names = _names(sides) if len(sides) == 2 else [""]
    rules = list(dict.fromkeys(rule for side in sides for rule in side.failures.rules))
    rates = [Sentence("outputs", text) for text in map(_rate_sentence, sides, names)]
    leading = _changes(found) if len(sides) == 2 and len(found) > 1 else _commonest(found)
    return [*leading, *rates, Sentence("outputs", f"A failure is {', or '.join(rules)}.")]


def cautions(sides: Sequence[Side], found: Sequence[Finding]) -> Iterator[str]:
    for side, name in zip(sides, _names(sides), strict=True):
        yield from (f"In {name}: {warning}" for warning in side.failures.coverage.warnings())
        if settled := side.failures.settled:
            yield (
                f"A proxy settled {counted(settled, 'case')} of {name}, which count as unjudged. "
                "The judge saw the harder cases, so their failures may not be typical of all."
            )
        if side.unsorted:
            first = first_problem(side.sample)
            yield (
                f"{side.unsorted:,} of the {len(side.sample):,} sampled failures of {name} could "
                f"not be sorted. They count for no mode, and give each share bounds.{first}"
            )
    rest = next((one.row["share"] for one in found if one.mode == NONE), None)
    if len(found) > 1 and rest and rest > MANY_UNNAMED:
        yield (
            f"{percent(rest)} of the failures fit no mode. Read some of them and add a mode to the "
            "file of --save-modes, or try a stronger --writer."
        )
    if len(sides) == 2:
        first_run, second_run = (side.failures for side in sides)
        if not have_one_judge(first_run, second_run):
            yield NOT_ALIKE
        if first_run.instructions != second_run.instructions:
            yield "The two hold different cases, which alone could change how often a mode occurs."


def _shares(found: Sequence[Finding]) -> Chart:
    lines = [Line(one.mode.name, one.row, _cases(one.mode)) for one in found]
    cells: list[list[Cell]] = [[line.name, line.texts(_SHARE), line.texts(_RATE)] for line in lines]
    legend = "Brackets hold the 95% interval."
    if any(figure.bounds(line.row) for line in lines for figure in (_SHARE, _RATE)):
        legend += " Then comes the range with the cases that were not judged or not sorted."
    plots = [Plot(figure.title, "intervals", lines, [figure]) for figure in (_SHARE, _RATE)]
    text: list[TextBlock] = [Listing("mode", [_SHARE.title, _RATE.title], cells), legend]
    return Chart("Failure modes", plots, text)


def _differences(found: Sequence[Finding], names: Sequence[str]) -> Figures:
    lines = []
    for one in found:
        first = {f"first_{key}": value for key, value in one.row["first"].items()}
        lines.append(Line(one.mode.name, one.row | first, _cases(one.mode)))
    figures = [
        Figure(key, title, percent, cases={f"by.{RUN}": name}, counts=True)
        for key, title, name in zip(("first_rate", "rate"), ("first", "second"), names, strict=True)
    ]
    note = (
        f"Each is a share of all cases. The first is {names[0]}, and the second {names[1]}. The "
        f"intervals of the {len(found)} differences hold together."
    )
    return Figures("How often each mode occurs", lines, [*figures, _DIFFERENCE], note)


def _exhibit(one: Sorted, title: str) -> Exhibit:
    case, result = one.failure.case(), one.result
    reasons = (result and Judgment.of(result).reasons()) or one.failure.reasons()
    texts = [("Output", written_out(case.outputs[0])), ("The judge", reasons)]
    shown = [(name, text) for name, text in texts if text]
    return Exhibit(
        f"{title}Case {case.id}: {one.failure.verdict()}", written_out(case.input), shown
    )


def _examples(sides: Sequence[Side], found: Sequence[Finding]) -> Iterator[Block]:
    for one in found:
        examples = [example for side in reversed(sides) for example in side.of_mode(one.mode)]
        if len(found) == 1:  # There were too few failures for modes, so all of them are shown.
            yield from (_exhibit(example, "") for example in examples)
        elif examples:
            yield _exhibit(examples[0], f'"{one.mode.name}". ')


def document(sides: Sequence[Side], found: Sequence[Finding], method: str) -> Document:
    """`method` says where the modes and their shares come from, or why there are none."""
    blocks: list[Block] = [Opening(opening(sides, found)), method]
    blocks.append(Callout("warning", "Warnings", list(cautions(sides, found))))
    if len(found) > 1:
        names = _names(sides)
        figures = _differences(found, names) if len(sides) == 2 else _shares(found)
        meanings = [f"{one.mode.name}: {one.mode.description}" for one in found if one.mode != NONE]
        blocks += [figures, Section("What the modes mean", [Bullets(meanings)])]
    return [*blocks, Section("Examples", list(_examples(sides, found)))]


def _for_the_page(one: Sorted, run: str) -> Judgment:
    """The result with its mode as a field, and with the sorting as one more vote."""
    result = one.failure.judgment.result
    fields = {MODE: one.mode.name if one.mode else UNSORTED, RUN: run}
    sorting = one.result.votes if one.result else ()
    votes = (*result.votes, *(replace(vote, criterion="Failure mode") for vote in sorting))
    return Judgment.of(replace(result, meta=result.meta | fields, votes=votes))


def write_page(sides: Sequence[Side], made: Document, path: Path) -> None:
    from ...analysis.page import Page

    names = _names(sides)
    page = Page([MODE, RUN] if len(sides) == 2 else [MODE])
    cases = (
        _for_the_page(one, name)
        for side, name in zip(sides, names, strict=True)
        for one in side.sample
    )
    page.write_findings(path, "explain", f"Failures of {listed(names)}", made, cases)
