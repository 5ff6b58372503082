"""A task that asks a question about a judge or its results, and ends in findings."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from ..records import Result
from .plan import Plan

if TYPE_CHECKING:
    from ..analysis.report.document.findings import Findings

Run = Callable[[Plan], Awaitable[list[Result]]]
"""Judges a plan, and gives its results in the order of cases and then of scorers."""


class Inquiry(Protocol):
    """It reads its input and checks its options when it is made, and calls only in `over`."""

    def most_calls(self) -> Plan:
        """A plan with the most calls that it could make, for a dry run."""

    async def over(self, run: Run) -> "Findings":
        """All its plans share one session, and so one quota and one budget."""
