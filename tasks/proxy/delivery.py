"""The results of a run with a proxy: the judge's with their marks, and the proxy's own."""

from collections.abc import Iterator

import numpy as np

from ...engine.caller import Caller
from ...engine.usage import UsageMeter
from ...records import CaseFailed, Problem, Result
from .cheap_judge import CheapJudge
from .promise import DROPPED, UNKNOWN, Rows
from .purchases import CHUNK, Purchases
from .settling import Settling
from .table import Division, Table
from .targets import Target, unjudged

UNPAID = Problem("budget", "The budget ran out before the judge or the proxy had an answer.")
RULED_OUT = "ruled out"  # The stratum of the rows that a filter drops for their own columns.


class Delivery:
    """Gives out each row's result once, in chunks. If it is `ordered`, they wait for their turn."""

    def __init__(
        self,
        caller: Caller,
        table: Table,
        division: Division,
        target: Target,
        settling: Settling,
        judge: Purchases,
        cheap: CheapJudge | None,
        ordered: bool,
    ) -> None:
        self._caller, self._table, self._division, self._target = caller, table, division, target
        self._settling, self._judge, self._cheap, self._ordered = settling, judge, cheap, ordered
        self._is_final = np.zeros(len(table), bool)
        self._next_row = 0
        self.unanswered = 0  # Rows for the judge alone, which the budget did not reach.

    def judged(self, results: list[Result]) -> Iterator[list[Result]]:
        """What may be given out, now that these results of the judge are in."""
        self._is_final[[result.index or 0 for result in results]] = True
        return self._in_order() if self._ordered else iter([[*map(self._marked, results)]])

    def settled(self) -> Iterator[list[Result]]:
        """All that is left, with the proxy's answers."""
        for rows in _in_chunks(np.flatnonzero(~self._is_final)):
            self._is_final[rows] = True
            yield from self._in_order() if self._ordered else [[*map(self._result, rows)]]

    def held_back(self) -> Iterator[list[Result]]:
        """In a run that has stopped, the results whose turn will never come."""
        if self._ordered:
            waiting = self._next_row + np.flatnonzero(self._is_final[self._next_row :])
            for rows in _in_chunks(waiting):
                yield [*map(self._result, rows)]

    def _in_order(self) -> Iterator[list[Result]]:
        while (ready := self._is_final[self._next_row : self._next_row + CHUNK])[:1].any():
            start = self._next_row
            self._next_row += len(ready) if ready.all() else int(ready.argmin())
            yield [*map(self._result, range(start, self._next_row))]

    def _result(self, row: int) -> Result:
        if paid := self._judge.read([row]):
            return self._marked(paid[0])
        result = self._unpaid(row)
        result.index = row
        caller = self._caller
        caller.totals.count(caller.finish(caller.scorers[0], result, UsageMeter()))
        return self._marked(result)

    def _unpaid(self, row: int) -> Result:
        scorer, case = self._caller.scorers[0], self._table.case(row)
        place, is_ruled_out = self._division.places[row], self._division.is_ruled_out[row]
        if place < 0 and not is_ruled_out:
            self.unanswered += 1
            return scorer.failed(case, UNPAID)
        try:
            result = unjudged(scorer, case)
        except CaseFailed as error:  # The judge would not have been asked either.
            return scorer.failed(case, Problem(error.kind, error.message))
        self._target.fill(result, DROPPED if is_ruled_out else self._settling.frozen[place])
        result.proxy, result.stratum = True, RULED_OUT if is_ruled_out else None
        return result

    def _marked(self, result: Result) -> Result:
        """With how its row was chosen, and what the cheap judge cost."""
        place, settling = self._division.places[result.index or 0], self._settling
        is_audited = False
        if place >= 0 and settling.is_trained and settling.frozen[place] != UNKNOWN:
            result.stratum = self._target.name(settling.frozen[place])
            is_audited = settling.is_audited[place]
        if not (result.proxy or settling.asks_all):
            result.picked = "audit" if is_audited else "doubt"
        if self._cheap:
            self._cheap.add_usage(result)
        return result


def _in_chunks(rows: Rows) -> Iterator[list[int]]:
    return (rows[start : start + CHUNK].tolist() for start in range(0, len(rows), CHUNK))
