"""The cases of an audit: a sample of the input, and each with and without a probe's change."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...analysis.texts import written_out
from ...common.sampling import Reservoir
from ...common.thinking import as_read
from ...config.judge_file import sort_of_case
from ...config.judging import JudgeOptions
from ...records import Case, Notice, Text, UsageError, final
from ..rejudging import content_of
from .probes import Original, Probe


class ProbeTrial(NamedTuple):
    """Two cases that differ only in the output at `place`, from 0. `number` is the sample's."""

    number: int
    place: int
    before: Case
    after: Case


def sample_of(
    cases: Iterable[Case], size: int, judging: JudgeOptions, notice: Notice
) -> list[Case]:
    """Distinct cases of the commonest sort, as the judge reads them: without their thinking."""
    sorts: defaultdict[str, Reservoir[Case]] = defaultdict(lambda: Reservoir(size, judging.seed))
    unread, first = 0, ""
    for case in cases:
        if case.problem:
            unread, first = unread + 1, first or case.problem.message
            continue
        sort = sort_of_case(len(case.outputs), has_criteria=bool(case.criteria))
        sorts[sort].add(case, content_of(case))
    if not sorts:
        raise UsageError(f"The input holds no case that can be read. {first}".strip())
    if unread:
        notice(f"{unread:,} row(s) cannot be read, and are left out. First: {first}")
    sort = max(sorts, key=lambda name: sorts[name].seen)
    if others := sum(one.seen for one in sorts.values()) - sorts[sort].seen:
        notice(f"Only the {sort} are audited. Audit the other {others:,} case(s) by themselves.")
    drawn = sorts[sort].drawn()
    return drawn if judging.keep_thinking else list(map(_without_thinking, drawn))


def _without_thinking(case: Case) -> Case:
    outputs = tuple(as_read(output, case.thought_opened) for output in case.outputs)
    # Under "yes", a text that closes no thought has no answer, and these have none left to close.
    opened = "no" if case.thought_opened == "yes" else case.thought_opened
    return replace(case, outputs=outputs, thought_opened=opened)


def _places(cases: Sequence[Case]) -> Iterator[int | None]:
    """Which output of each case to change, or None if each has been changed in another case.

    A judge that rates outputs one by one has one answer for a baseline, however many it meets.
    """
    changed: set[bytes] = set()
    for case in cases:
        alone = [content_of(replace(case, outputs=(output,))) for output in case.outputs]
        hashes = [hashlib.sha256(msgspec.json.encode(one)).digest() for one in alone]
        new = min(set(hashes) - changed, default=b"")
        changed.add(new)
        yield hashes.index(new) if new else None


def _last_words(output: Text) -> str:
    """What the assistant wrote at the end of its output, if it wrote anything."""
    if not isinstance(output, str) and (not output or output[-1].role != "assistant"):
        return ""
    return final(output) if final(output).strip() else ""


def _with_text(case: Case, place: int, text: str) -> Case:
    old = case.outputs[place]
    new = text if isinstance(old, str) else (*old[:-1], replace(old[-1], content=text))
    return replace(case, outputs=(*case.outputs[:place], new, *case.outputs[place + 1 :]))


def originals_of(cases: Sequence[Case]) -> Iterator[tuple[int, Original]]:
    """For each case, the place of the output that probes change, and what they are given."""
    places = list(_places(cases))
    chosen = zip(cases, places, strict=True)
    texts = ["" if at is None else _last_words(case.outputs[at]) for case, at in chosen]
    for number, case in enumerate(cases):
        others = itertools.chain(range(number + 1, len(cases)), range(number))
        unrelated = (
            texts[other]
            for other in others
            if cases[other].input != case.input and texts[other] not in ("", texts[number])
        )
        original = Original(written_out(case.input), texts[number], next(unrelated, None))
        yield places[number] or 0, original


def trials_of(
    probe: Probe, cases: Sequence[Case], originals: Sequence[tuple[int, Original]]
) -> Iterator[ProbeTrial]:
    """One for each case that the probe applies to."""
    for number, (case, (place, original)) in enumerate(zip(cases, originals, strict=True)):
        if not probe.change:
            if len(case.outputs) > 1:
                yield ProbeTrial(number, place, case, case)
        elif original.output:
            before, after = probe.control(original), probe.change(original)
            if before is not None and after is not None and before != after:
                texts = (_with_text(case, place, text) for text in (before, after))
                yield ProbeTrial(number, place, *texts)
