"""Reading rows ahead of their turn, to check a file before anything is paid for."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..records import UsageError, loads
from .limits import NumberedRows
from .rows import Parse
from .values import Row


class Lookahead:
    """A file or a list can be `reread` from its start. A pipe shows only its `head`."""

    def __init__(self) -> None:
        self.reread: Callable[[Parse], Iterable[Any]] | None = None
        self._head: Callable[[], NumberedRows] = lambda: iter(())

    def set_head(self, head: Callable[[], NumberedRows]) -> None:
        self._head = head

    def rows(self, parse: Parse = loads) -> Iterator[Row]:
        """The rows that can be read now. A fault among them is reported when its turn comes."""
        try:
            rows = self.reread(parse) if self.reread else (row for _, row in self._head())
            yield from (row for row in rows if isinstance(row, dict))
        except UsageError:
            return
