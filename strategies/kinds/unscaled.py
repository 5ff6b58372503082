"""A reward model's score, which has no scale."""

from ...records import Value
from .base import Ends, Kind


class Unscaled(Kind, frozen=True):
    """Higher is better, and nothing more can be said. No prompt asks for it."""

    name, reported_as = "unscaled", "unscaled"
    shares_scale_with_labels = False

    def question(self, by_rubric: bool) -> str:
        """For raters, whose labels count only by their order."""
        return "How good a response is the output? Keep to one scale, on which more is better."

    def in_words(self, value: Value, scale: Ends | None) -> str:
        return f"score {round(value)}" if isinstance(value, int | float) else str(value)

    def reward(self, score: float, scale: Ends | None) -> float:
        """The score itself. A sigmoid would flatten the differences among good completions."""
        return score
