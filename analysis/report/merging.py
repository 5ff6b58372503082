"""Several files of results as one, in which a case that they share counts once.

Within a file every line is its own case: ten samples may well be the same text. So the third of
equal lines in one file is a duplicate only of the third in another.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...common.spool import Spool, scratch_database
from ...records import Notice, Result, Usage
from ..judgment import Judgment
from .columns import PAID, PlannedRun

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Result).decode
_ALIKE = """
SELECT group_concat(file || ' ' || place) FROM (
    SELECT *, row_number() OVER (PARTITION BY key, file ORDER BY place) AS nth FROM results
) GROUP BY key, nth ORDER BY min(place)
"""


def plan_of(result: Result) -> PlannedRun | None:
    """A run that was free to stop, or did not know its size, can lack nothing."""
    if not result.planned or result.sequential:
        return None
    return PlannedRun(result.run, result.judge, result.strategy, result.setup, result.planned)


def _key(result: Result) -> int:
    """The same case, judged in the same way. Lengths and fields tell cases with no texts apart."""
    judging = (result.judge, result.strategy, result.setup, result.suite)
    fields = msgspec.json.encode(result.meta, order="sorted")
    return hash((Judgment.of(result).key(), result.lengths, fields, judging))


def _paid(results: Sequence[Result], usage: Usage) -> Usage:
    """`usage` with what all the results paid. A copy, labelled or not, paid nothing more."""
    bills = {_encode((one.usage, one.votes)): one.usage for one in results}.values()
    paid = {name: [getattr(bill, name) for bill in bills] for name in (*PAID, "cost")}
    sums = {name: None if None in values else sum(values) for name, values in paid.items()}
    return replace(usage, estimated=any(bill.estimated for bill in bills), **sums)


def _folded(results: Sequence[Result]) -> Result:
    """The last that was scored, with the labels and the bills of all."""
    best = min(reversed(results), key=lambda one: (one.status != "ok", one.status == "error"))
    known = [one.label for one in (*results, best) if one.label is not None]
    raters = {(label.rater, label.criterion): one for one in results for label in one.labels}
    return replace(
        best,
        label=known[-1] if known else None,
        labels=tuple(
            label
            for one in results
            for label in one.labels
            if raters[label.rater, label.criterion] is one
        ),
        usage=_paid(results, best.usage),
    )


def merged(files: Sequence[Iterable[Result]], notice: Notice) -> Iterator[Result]:
    """Results in the order of their first appearance. Those of several files wait on disk."""
    if len(files) == 1:
        yield from files[0]
        return
    held: Counter[tuple[int, PlannedRun | None]] = Counter()
    duplicates = 0
    with (
        Spool("the results", _encode, _decode) as spool,
        scratch_database("the results", "CREATE TABLE results (key, file, place)") as index,
    ):

        def spooled() -> Iterator[tuple[int, int, int]]:
            for file, results in enumerate(files):
                for result in results:
                    held[file, plan_of(result)] += 1
                    yield _key(result), file, spool.append(result)

        index.executemany("INSERT INTO results VALUES (?, ?, ?)", spooled())
        for (places,) in index.execute(_ALIKE):
            alike, whole = [], False
            for file, place in sorted(tuple(map(int, one.split())) for one in places.split(",")):
                result, _ = spool.read(place)
                alike.append(result)
                if plan := plan_of(result):
                    whole |= not held[file, plan] % plan.size
            duplicates += len(alike) - 1
            result = _folded(alike) if alike[1:] else result
            if whole:  # Its run lacks nothing, however many of its cases other files share.
                result.planned = None
            yield result
    if duplicates:
        notice(
            f"{duplicates:,} results repeat a case of another file. Each case counts once, with "
            "its last scored result, all its labels and all that was paid for it."
        )
