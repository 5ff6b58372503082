"""Merges the results of one case: copies, and those of a run that was resumed or overlaps another.

Equal cases of one run are samples, which their indices tell apart. So the third of them in one run
is merged only with the third in another. The results wait on disk while they are matched.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...common.spool import Spool, scratch_database
from ...records import PAID, Label, Notice, Result, Usage
from ..judgment import Judgment
from ..served import MOST_NAMED, served_pairs
from ..wrong_labels import TAKEN_BACK, disowns_labels, without_input_labels
from .coverage import Coverage, Plan
from .wording import counted

_encode, _decode = msgspec.json.Encoder(enc_hook=str).encode, msgspec.json.Decoder(Result).decode
_sorted = msgspec.json.Encoder(enc_hook=str, order="sorted").encode
_OF_THE_RUN = (
    "run", "index", "planned", "cases_read", "shard", "judges", "sequential", "stop_rule",
)  # fmt: skip

# `key` is a hash of the case and its judge, and `stem` one that leaves out the case's texts. `run`
# stands for a run's results by one judge, and `sample` tells the equal cases among them apart.
_TABLE = """
CREATE TABLE results (
    key, stem, lengths, lacks, id, run, planned, sample, has_place, file, plan,
    position INTEGER PRIMARY KEY
)
"""
_TEXTS, _OUTPUT = 1, 2
_LACKS = "SELECT DISTINCT lacks FROM results WHERE lacks ORDER BY lacks"
# A result that lacks its texts, or the output that a candidate failed to write, is of the same case
# as a fuller one in its place.
_FULLER_KEYS = f"""
SELECT own.position, fuller.key FROM results AS own JOIN results AS fuller USING (stem, run, sample)
WHERE own.has_place AND own.lacks = :lacks AND fuller.lacks < :lacks
    AND (:lacks = {_OUTPUT} OR own.lengths = fuller.lengths)
"""
# Pipes that start with the same case get the same name. Where that puts two cases in one place,
# the name stands for several runs, and each file is taken for one.
_SPLIT_NAMESAKES = """
UPDATE results SET run = run || ' in ' || file WHERE run IN (
    SELECT run FROM results WHERE has_place GROUP BY run, sample HAVING min(key) < max(key)
)
"""
# Older results have no index, and their equal lines may be samples or attempts. They are samples
# only in a file that holds the whole run, once or several times, and in which either a case comes
# more often than runs are resumed, or ids are shared anyway and few lines are equal.
_OLDER_SAMPLES = """
WITH counted AS (
    SELECT *, count(*) OVER (PARTITION BY run, file, key) AS copies,
        row_number() OVER (PARTITION BY run, file, key ORDER BY position) AS nth
    FROM results WHERE planned AND NOT has_place
), sampled AS (
    SELECT run, file, count(*) / planned AS passes FROM counted GROUP BY run, file
    HAVING count(*) % planned = 0 AND (
        max(copies) >= 5 * count(*) / planned
        OR count(DISTINCT id) < count(DISTINCT key) AND count(DISTINCT key) >= 0.75 * planned
    )
)
SELECT position, nth % ((copies + passes - 1) / passes) FROM counted JOIN sampled USING (run, file)
WHERE copies > 1
"""
_ALIKE = """
CREATE TABLE alike AS
SELECT group_concat(position) AS positions, group_concat(DISTINCT plan) AS plans FROM (
    SELECT *, dense_rank() OVER (PARTITION BY key, run ORDER BY sample) AS nth FROM results
) GROUP BY key, nth ORDER BY min(position)
"""


def results_spool() -> Spool[Result]:
    return Spool("the results", _encode, _decode)


def has_place(result: Result) -> bool:
    """Whether its run and index tell it from the equal cases of that run.

    A ranking numbers its pairs as it chooses them, and each attempt may choose others. A trainer
    may score every completion as a run of its own, so that equal completions get one place.
    """
    if result.index is None or not result.run or result.rewards or result.step is not None:
        return False
    return not (result.sequential and result.baseline and not result.planned)


def _row(result: Result, file: int, position: int) -> tuple[object, ...]:
    """The columns of `_TABLE` up to `file`."""
    judgment, placed = Judgment.of(result), has_place(result)
    judging = (result.judge, result.strategy, result.setup)
    fields = _sorted(result.meta), result.step
    stem = hash((judging, str(result.id), result.cluster, judgment.models, fields))
    key = hash((judgment.key(), result.lengths, result.suite, result.criteria, stem))
    lacks = _TEXTS if result.input is None else 0
    if len(result.lengths) < len(judgment.models):
        lacks = _OUTPUT
    if placed:
        run, sample = hash((result.run, judging)), result.index
    elif result.planned or result.sequential:
        run, sample = hash((result.run, judging, result.planned, file)), 0
    else:  # Every line of a file is a case of its own.
        run, sample = file, position
    lengths, id = hash(result.lengths), hash(result.id)
    return key, stem, lengths, lacks, id, run, result.planned, sample, placed, file


def _paid(results: Sequence[Result], usage: Usage) -> Usage:
    """`usage` with what all the results paid. A copy, labelled or not, paid nothing more."""
    bills = {_encode((one.usage, one.votes)): one.usage for one in results}.values()
    paid = {name: [getattr(bill, name) for bill in bills] for name in (*PAID, "cost")}
    sums = {name: None if None in values else sum(values) for name, values in paid.items()}
    return replace(usage, estimated=any(bill.estimated for bill in bills), **sums)


def _rater(label: Label) -> tuple[object, ...]:
    """A later label takes the place of an earlier one only if this is the same."""
    return label.rater, label.criterion, label.from_input


def _folded(results: Sequence[Result]) -> Result:
    """The last that was scored, with the labels and the bills of all. A proxy's comes last."""
    best = min(
        reversed(results),
        key=lambda one: (one.proxy, one.status != "ok", one.status == "error", one.input is None),
    )
    if not best.proxy and (proxied := [one for one in results if one.proxy or one.picked]):
        # Whichever run judged the case, it stays in the population of the last run's audit.
        best = replace(best, picked=proxied[-1].picked or "doubt", stratum=proxied[-1].stratum)
    known = [one.label for one in (*results, best) if one.label is not None]
    raters = {_rater(label): one for one in results for label in one.labels}
    return replace(
        best,
        label=known[-1] if known else None,
        labels=tuple(
            label for one in results for label in one.labels if raters[_rater(label)] is one
        ),
        usage=_paid(results, best.usage),
    )


def _superseded(standing: Result, alike: Sequence[Result]) -> set[str]:
    """The models that answered for the same judge before, and have no part in what stands."""
    pairs = served_pairs(standing)
    earlier = {pair for one in alike for pair in served_pairs(one)} - pairs
    return {served for asked, served in earlier if asked in dict(pairs)}


class _Plans:
    """Counts a case that several runs planned, such as one with --limit, towards the largest.

    The others are then smaller by that case, and lack no more and no less than they did.
    """

    def __init__(self) -> None:
        self._coverage = Coverage()
        self._numbers: dict[Plan | None, int] = {}
        self._owners: dict[str, int] = {}
        self._smaller_sizes: dict[int, int] = {}

    def number_of(self, result: Result) -> int:
        return self._numbers.setdefault(self._coverage.add(result), len(self._numbers))

    def divide(self, cases: Iterable[tuple[str, int]]) -> None:
        """`cases` counts those in each set of plans, whose numbers are written as in "0,2"."""
        shared = {text: ([*map(int, text.split(","))], count) for text, count in cases}
        sizes, held = [plan.size if plan else 0 for plan in self._numbers], Counter[int]()
        for numbers, count in shared.values():
            held.update(dict.fromkeys(numbers, count))
        for text, (numbers, count) in shared.items():
            owner = self._owners[text] = max(numbers, key=lambda n: (sizes[n], held[n], -n))
            for number in numbers:
                if number != owner and sizes[number]:
                    size = self._smaller_sizes.get(number, sizes[number])
                    self._smaller_sizes[number] = size - count

    def placed(self, result: Result, alike: Sequence[Result], plans: str) -> Result:
        """`result`, which stands for all that are `alike`, in the plan that it counts towards."""
        owner = self._owners[plans]
        if alike[1:]:
            own = [one for one in alike if self.number_of(one) == owner]
            home = max(own, key=lambda one: (one.planned or 0, one.cases_read))
            result = replace(result, **{name: getattr(home, name) for name in _OF_THE_RUN})
        if owner not in self._smaller_sizes:
            return result
        size, shard = self._smaller_sizes[owner], result.shard
        return replace(result, planned=size, shard=shard and replace(shard, planned=size))


def _match(index: sqlite3.Connection) -> None:
    """Fill the table `alike`, which has a row for each case."""

    def update(column: str, query: str, **values: int) -> None:
        changes = index.execute(query, values).fetchall()
        index.executemany(f"UPDATE results SET {column} = ?2 WHERE position = ?1", changes)

    for (lacks,) in index.execute(_LACKS).fetchall():
        update("key", _FULLER_KEYS, lacks=lacks)
    update("sample", _OLDER_SAMPLES)
    index.execute(_SPLIT_NAMESAKES)
    index.execute(_ALIKE)


def merged(files: Sequence[Iterable[Result]], notice: Notice) -> Iterator[Result]:
    """One result for each case and judge, in the order of their first appearance."""
    plans, repeats, superseded = _Plans(), 0, Counter[str]()
    mislabelled: set[str] = set()
    with (
        results_spool() as spool,
        scratch_database("the results", _TABLE) as index,
    ):

        def rows() -> Iterator[tuple[object, ...]]:
            for file, results in enumerate(files):
                for result in results:
                    if disowns_labels(result):
                        mislabelled.add(result.run)
                    position = spool.append(result)
                    yield *_row(result, file, position), plans.number_of(result), position

        index.executemany(f"INSERT INTO results VALUES ({', '.join('?' * 12)})", rows())
        _match(index)
        plans.divide(index.execute("SELECT plans, count(*) FROM alike GROUP BY plans"))
        for positions, numbers in index.execute("SELECT * FROM alike ORDER BY rowid"):
            alike = [spool.read(at)[0] for at in sorted(map(int, positions.split(",")))]
            alike = [without_input_labels(one) if one.run in mislabelled else one for one in alike]
            standing = alike[0]
            if alike[1:]:
                repeats, standing = repeats + len(alike) - 1, _folded(alike)
                superseded.update(_superseded(standing, alike))
            yield plans.placed(standing, alike, numbers)
    if mislabelled:
        notice(TAKEN_BACK)
    if repeats:
        notice(
            f"{repeats:,} results repeat a case. Each case counts once, with its last scored "
            "result, all its labels and all that was paid for it."
        )
    for served, cases in superseded.most_common(MOST_NAMED):
        notice(
            f"Another model judged {counted(cases, 'case')} that {served} had judged. The "
            f"verdicts of {served} on those count in no figure."
        )
