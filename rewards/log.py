"""A results file that any number of processes append to."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from ..console.output import check_output
from ..readers.results import ResultEncoder
from ..records import Result, RunStopped


class ResultLog:
    def __init__(self, path: Path) -> None:
        check_output(path, ())
        self._path = path.absolute()

    def append(self, results: Sequence[Result]) -> None:
        """One write, which the system keeps whole among those of other processes.

        Each write has the wording of its questions, since the file may be moved away at any time.
        """
        lines = ResultEncoder().lines(results)
        if self._path.suffix == ".gz":
            lines = gzip.compress(lines, compresslevel=1)
        try:
            with self._path.open("ab") as file:
                file.write(lines)
        except OSError as error:
            raise RunStopped("disk", f"Cannot write {self._path}: {error.strerror}.") from error
