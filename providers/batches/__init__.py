"""The providers' batch APIs. Requests and replies are those of a direct call."""

from .anthropic import AnthropicBatches
from .base import BatchApi, Item, Missing, Status, Unread
from .gemini import GeminiBatches
from .openai import OpenAIBatches

APIS: dict[str, type[BatchApi]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "gemini": GeminiBatches,
}

__all__ = ["APIS", "BatchApi", "Item", "Missing", "Status", "Unread"]
