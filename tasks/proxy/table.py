"""The cases of a run with a proxy, which are all read before any is judged. They wait on disk."""

import difflib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.spool import Spool
from ...readers.values import dig, steps_of
from ...records import Case, UsageError
from .features import BLOCK, Row, as_number, checksum, featurise, plain
from .promise import DROPPED, UNKNOWN, Rows
from .store import Features, in_parallel

MOST_FOR_RANKS = 2000  # Rows whose numbers stand for those of the whole table.
AT_A_STEP = 8  # Blocks.
RANKS = np.linspace(0, 1, 21)

_FOR_THE_JUDGE, _RULED_OUT = 0, -1  # In place of a case's shape.


class Division(NamedTuple):
    """The `rows` that the proxy may settle, and the `others`, which only the judge can answer.

    `places` has each row's number among the first, or -1. A row that `is_ruled_out` needs neither.
    """

    rows: Rows
    others: Rows
    places: Rows
    is_ruled_out: NDArray[np.bool_]
    odd: int  # Of the others, those that are sound, and only of another shape.


class Table:
    """A case's row is its index. Add all the cases, and then `divide` them."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = {name: steps_of(name.removeprefix("meta.")) for name in columns}
        self._unseen, self._seen = set(columns), set[str]()
        self._cases: Spool[Case] = Spool("the cases")
        self._positions, self._prompts, self._shapes = array("q"), array("L"), array("h")
        self._texts = array("q")  # A hash of each case's texts.
        self.features = Features()

    def __len__(self) -> int:
        return len(self._positions)

    def add(self, case: Case, known: int = UNKNOWN, is_sound: bool = True) -> None:
        """`known` is the class that the case has whatever the judge says, if it has one."""
        self._positions.append(self._cases.append(case))
        self._texts.append(hash((case.input, case.outputs)))
        self._prompts.append(checksum(plain(case.input)))
        if not is_sound or known != UNKNOWN:
            self._shapes.append(_RULED_OUT if known == DROPPED and is_sound else _FOR_THE_JUDGE)
        else:  # Cases of one shape are asked one kind of question.
            self._shapes.append(2 * len(case.outputs) + bool(case.criteria))
        if self._unseen:
            self._unseen -= {
                name for name, value in self._values(case).items() if value is not None
            }
            self._seen.update(case.meta if len(self._seen) < 100 else ())

    def case(self, row: int) -> Case:
        return self._cases.read(self._positions[row])[0]

    def distinct(self, rows: Rows) -> int:
        """How many of the rows are no copy of another of them."""
        return len(np.unique(np.asarray(self._texts)[rows]))

    def _values(self, case: Case) -> dict[str, Any]:
        return {name: dig(case.meta, steps) for name, steps in self._columns.items()}

    def divide(self) -> Division:
        """The proxy's rows are those of the commonest shape."""
        shapes = np.asarray(self._shapes)
        counts = Counter(shapes[shapes > _FOR_THE_JUDGE].tolist())
        is_usual = np.isin(shapes, [shape for shape, _ in counts.most_common(1)])
        is_ruled_out = shapes == _RULED_OUT
        if counts and self._unseen:
            name, seen = min(self._unseen), sorted(map(str, self._seen))
            near = difflib.get_close_matches(name, seen, 10, 0)
            raise UsageError(
                f"--proxy-feature {name}: no row has that column, or it is read as a part of the "
                f"case, such as its label. The other columns are: {', '.join(near) or 'none'}."
            )
        others = np.flatnonzero(~is_usual & ~is_ruled_out)
        odd = counts.total() - int(is_usual.sum())
        places = np.where(is_usual, np.cumsum(is_usual) - 1, -1)
        return Division(np.flatnonzero(is_usual), others, places, is_ruled_out, odd)

    def featurise(
        self, rows: Rows, verdict: Callable[[int], tuple[Any, ...]] | None
    ) -> Iterator[int]:
        """Work out the `features` of these rows, and give their count after each step.

        `verdict` gives that of any cheap judge on a row. The rows of one prompt go in one
        block, where they are compared.
        """

        def row(place: int) -> Row:
            case = self.case(rows[place])
            return Row(
                case, (*self._values(case).values(), *(verdict(rows[place]) if verdict else ()))
            )

        some = np.random.default_rng(0).permutation(len(rows))[:MOST_FOR_RANKS]
        edges = [*map(_ranks, zip(*(row(place).hints for place in some), strict=True))]
        order = np.argsort(np.asarray(self._prompts)[rows], kind="stable")
        blocks = np.split(order, range(BLOCK, len(order), BLOCK))
        for start in range(0, len(blocks), AT_A_STEP):
            step = blocks[start : start + AT_A_STEP]
            matrices = in_parallel(lambda places: featurise([*map(row, places)], edges), step)
            for places, matrix in zip(step, matrices, strict=True):
                self.features.add(places, matrix)
            yield self.features.size

    def close(self) -> None:
        self._cases.close()
        self.features.close()


def _ranks(values: Sequence[Any]) -> Any:
    """The numbers that divide a column into parts of equal size."""
    numbers = np.array([*map(as_number, values)])
    numbers = numbers[~np.isnan(numbers)]
    return np.unique(np.quantile(numbers, RANKS, method="lower")) if len(numbers) else numbers
