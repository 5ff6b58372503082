"""`--proxy-judge`: a cheap judge of every row, whose verdicts are features."""

from collections.abc import Callable
from typing import Any

from ...analysis.judgment import Judgment
from ...records import PAID, Result
from .promise import Rows
from .purchases import Purchases


class CheapJudge:
    def __init__(self, purchases: Purchases) -> None:
        self._purchases = purchases

    async def ask(self, rows: Rows, on_result: Callable[[Result], None]) -> None:
        self._purchases.ask(rows)
        async for results in self._purchases.answered(rows):
            for result in results:
                on_result(result)

    def verdict(self, row: int) -> tuple[Any, ...]:
        """Its answer as a name, and as a number. One that failed is a name of its own."""
        judgment = Judgment.of(*self._purchases.read([row]))
        number = judgment.preference if judgment.kind.shows == 2 else judgment.score
        return f"={judgment.kind.in_words(judgment.value, judgment.scale)}", number

    def add_usage(self, result: Result) -> None:
        """So that the results add up to the bill."""
        for own in self._purchases.read([result.index or 0]):
            for name in (*PAID, "cost", "full_tokens", "full_cost"):
                values = getattr(result.usage, name), getattr(own.usage, name)
                setattr(result.usage, name, None if None in values else sum(values))
            result.usage.estimated |= own.usage.estimated
