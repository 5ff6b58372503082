"""What a command other than `report` has found, in every form that it can be shown in."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ....records import RunStopped
from ...stats.rows import ReportRow
from .blocks import Document


class Findings(NamedTuple):
    """`--json` prints the `rows`, with the `remarks` on standard error. All else has `document`.

    `title` names the command in its page. With any `failures`, the command exits with 1. If it was
    `stopped`, these are the findings so far. `write_page` takes the place of the plain page.
    """

    title: str
    rows: list[ReportRow]
    document: Document
    remarks: Sequence[str] = ()
    failures: Sequence[str] = ()
    stopped: RunStopped | None = None
    write_page: Callable[[Path], None] | None = None
