"""Keeps a table's features on disk, since those of a million rows take gigabytes."""

from collections.abc import Iterator

import numpy as np

from ...common.spool import Spool
from .features import BITS, Matrix
from .promise import Rows


class Features:
    """Blocks of rows. Each is mapped into memory only while it is used, and is never copied."""

    def __init__(self) -> None:
        self.size = 0
        self._spool: Spool[bytes] = Spool("the proxy's features", bytes, bytes)
        self._blocks: list[tuple[Rows, Rows, int, int]] = []

    def add(self, rows: Rows, matrix: Matrix) -> None:
        values = self._spool.append(matrix.data.astype(np.float32).tobytes())
        columns = self._spool.append(matrix.indices.astype(np.int32).tobytes())
        self._blocks.append((rows, matrix.indptr.astype(np.int32), values, columns))
        self.size += len(rows)

    def __iter__(self) -> Iterator[tuple[Rows, Matrix]]:
        for rows, starts, values, columns in self._blocks:
            data = np.frombuffer(self._spool.mapped(values), np.float32)
            indices = np.frombuffer(self._spool.mapped(columns), np.int32)
            yield rows, Matrix((data, indices, starts), shape=(len(rows), 2**BITS))

    def close(self) -> None:
        self._spool.close()
