"""Whether the policy thinks. That is a fact about the run, which no one completion can change."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..common.thinking import has_tags, opens_thought, split_thinking, without_thinking
from ..records import Opened


class Policy:
    """Goes by what the user has `stated`, which is yes, no or auto, or else by most completions."""

    def __init__(self, stated: str) -> None:
        self._stated = stated
        self._seen = self._opening = self._closing = 0

    def observe(self, completions: Iterable[Sequence[str]]) -> None:
        """Count completions, each of which is the texts that the policy wrote."""
        for texts in completions:
            self._seen += 1
            tagged = list(filter(has_tags, texts))
            if any(without_thinking(text) != text for text in tagged):
                self._opening += 1
            elif any(split_thinking(text, "yes").thinking != text.strip() for text in tagged):
                self._closing += 1

    def opened(self, prompt: Any) -> Opened:
        """How to find the thinking in a completion of this prompt."""
        if self._stated == "no":
            return "never"
        if self._stated == "yes" or opens_thought(prompt) or 2 * self._closing > self._seen:
            return "yes"
        return "no" if 2 * (self._opening + self._closing) >= self._seen else "never"
