"""Keeps a table's features on disk, since those of a million rows take gigabytes."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ...common.spool import Spool
from .features import BITS, Matrix
from .promise import Rows

S = TypeVar("S")
T = TypeVar("T")
MOST_THREADS = 4


def in_parallel(work: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """On threads, since numpy and scipy release the GIL."""
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as threads:
        return list(threads.map(work, items))


class Features:
    """Blocks of rows. Each is mapped into memory only while it is used, and is never copied."""

    def __init__(self) -> None:
        self.size = self.cells = 0  # The rows, and their features that are not zero.
        self._spool: Spool[bytes] = Spool("the proxy's features", bytes, bytes)
        self._blocks: list[tuple[Rows, Rows, int, int]] = []

    def add(self, rows: Rows, matrix: Matrix) -> None:
        values = self._spool.append(matrix.data.astype(np.float32).tobytes())
        columns = self._spool.append(matrix.indices.astype(np.int32).tobytes())
        self._blocks.append((rows, matrix.indptr.astype(np.int32), values, columns))
        self.size += len(rows)
        self.cells += matrix.nnz

    def map(self, work: Callable[[Rows, Matrix], T]) -> list[T]:
        """What `work` gives for each block's rows and their features."""

        def on(block: tuple[Rows, Rows, int, int]) -> T:
            rows, starts, values, columns = block
            data = np.frombuffer(self._spool.mapped(values), np.float32)
            indices = np.frombuffer(self._spool.mapped(columns), np.int32)
            return work(rows, Matrix((data, indices, starts), shape=(len(rows), 2**BITS)))

        return in_parallel(on, self._blocks)

    def close(self) -> None:
        self._spool.close()
