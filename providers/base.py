"""What the engine knows of a provider."""

import functools
from typing import Protocol

from msgspec import Struct

from ..records import Call, Reply

BYTES_A_TOKEN = 3  # On the low side: a mark on too short a prefix is ignored, and costs nothing.


class Provider(Protocol):
    async def complete(self, call: Call) -> Reply:
        """Make one attempt. Raise `TryAgain`, `CaseFailed` or `RunStopped` if it gives no reply."""


class PromptCache(Struct, frozen=True, dict=True):
    """How a provider keeps the start of a prompt, for later calls that open with it too.

    - `shortest`: the fewest tokens that it keeps, or that are worth a wait.
    - `marked`: it keeps a prefix only where the request has a mark, and charges for that.
    - `per_slot`: only one call at a time can read a prefix.
    """

    shortest: int = 1024
    marked: bool = False
    per_slot: bool = False

    @functools.cached_property
    def shortest_bytes(self) -> int:
        return self.shortest * BYTES_A_TOKEN


class Service(Struct, frozen=True):
    """The facts about a provider that can be known without a key or a connection.

    - `url`: the base URL, if a flag or variable overrides the usual one. It joins the cache key.
    - `price_id`: the provider's name in genai-prices. `free` is for a model run in this process.
    - `reserves_cap`: the output cap counts against the token limit as soon as a call arrives.
    - `counts_output`: tokens written count against that limit.
    - `counts_cache_reads`: so do tokens read from the provider's prompt cache.
    - `slots`: the calls worth having in flight, for a server that queues the rest.
    - `prompt_cache`: None if it is not known to have one.
    - `tier_prices`: each service tier's price as a multiple of the standard one, where the list
      of prices has none.
    """

    url: str | None = None
    price_id: str | None = None
    free: bool = False
    reserves_cap: bool = False
    counts_output: bool = True
    counts_cache_reads: bool = True
    slots: int | None = None
    prompt_cache: PromptCache | None = None
    tier_prices: dict[str, float] = {}
