"""What tokens cost, from --price or the genai-prices library."""

import math
import time
from typing import Any, NamedTuple

from ..providers import Service
from ..records import Reply, UsageError

REFRESH_SECONDS = 60  # Some prices depend on the time of day.
CONTEXTS = {
    "batch": {"processing": "batch"},
    "flex": {"service_tier": "flex"},
    "priority": {"service_tier": "priority"},
    "fast": {"speed": "fast"},
}


class Rates(NamedTuple):
    """US dollars a million tokens, for prompts of more than `start` tokens."""

    start: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    thinking: float
    request: float = 0.0


def _stated(price: str) -> Rates:
    parts = [part.strip() for part in price.split(",")]
    try:
        read, written = map(_dollars, parts[:2])
        cache = {name.strip(): _dollars(text) for name, text in (p.split("=") for p in parts[2:])}
        if cache.keys() - {"read", "write"}:
            raise ValueError
    except ValueError:
        raise UsageError(
            f"A price is IN,OUT in US dollars a million tokens, such as 0.15,0.6, not {price!r}. "
            "The prompt cache's prices may follow, as in 1,10,read=0.1,write=1.25."
        ) from None
    return Rates(0, read, written, cache.get("read", read), cache.get("write", read), written)


def _dollars(text: str) -> float:
    if not 0 <= (amount := float(text.strip().removeprefix("$"))) < math.inf:
        raise ValueError
    return amount


def _listed(provider: str, model: str, tier: str) -> list[Rates]:
    """The library's prices as floats, longest prompts first: its own sum takes 450 µs a call."""
    import genai_prices

    try:
        listing = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1, output_tokens=1),
            model,
            provider_id=provider,
            price_context=CONTEXTS.get(tier),
        ).model_price
    except LookupError:
        return []
    prices: dict[str, Any] = vars(listing)
    if prices.get("input_mtok") is None or prices.get("output_mtok") is None:
        return []

    def rate(name: str, start: int, otherwise: float = 0.0) -> float:
        price = prices.get(name)
        if price is None:
            return otherwise
        reached = [step.price for step in getattr(price, "tiers", ()) if step.start <= start]
        return float(reached[-1] if reached else getattr(price, "base", price))

    starts = {step.start for price in prices.values() for step in getattr(price, "tiers", ())}
    return [
        Rates(
            start,
            read := rate("input_mtok", start),
            written := rate("output_mtok", start),
            rate("cache_read_mtok", start, read),
            rate("cache_write_mtok", start, read),
            rate("output_reasoning_mtok", start, written),
            rate("requests_kcount", start) * 1000,
        )
        for start in sorted(starts | {0}, reverse=True)
    ]


def preload() -> None:
    """Load the library now, so that no call has to wait for it."""
    import genai_prices.data  # noqa: F401


class Price:
    """The price of one model. The library is slow to load, so it waits for the first question.

    `tier` is the service tier that is asked for. A reply is priced by the one that served it.
    The tier "batch" has the listed batch price, or else half of the direct one.
    """

    def __init__(
        self, service: Service, model: str, stated: str | None, tier: str | None = None
    ) -> None:
        self.stated = stated is not None
        self.tier = tier if tier in ("batch", *service.tier_prices) else ""
        if tier == "fast" and not self.tier:
            self.tier = "priority"  # OpenAI's other name for it.
        self._service, self._model = service, model
        stated = "0,0" if stated is None and service.free else stated
        self._fixed = [] if stated is None else [_stated(stated)]
        self._rates: dict[str, list[Rates]] = {}
        self._expires = 0.0
        # A provider may serve a call on the standard tier, or on one that its account prefers.
        self._possible = {"batch"} if tier == "batch" else {"", self.tier}
        self._overrun = 0
        self.tried = False  # Whether any reply has shown how the provider counts.

    def rates(self, input_tokens: float = 0, tier: str = "") -> Rates | None:
        """None if the price is unknown."""
        if (now := time.monotonic()) > self._expires:
            self._rates, self._expires = {}, now + REFRESH_SECONDS
        if tier not in self._rates:
            self._rates[tier] = self._look_up(tier)
        for rates in self._rates[tier]:
            if input_tokens > rates.start or not rates.start:
                return rates
        return None

    def _look_up(self, tier: str) -> list[Rates]:
        """A tier with no price of its own, as with --price, costs a multiple of the standard."""
        provider = None if self._fixed else self._service.price_id
        standard = _listed(provider, self._model, "") if provider else self._fixed
        if provider and tier and (own := _listed(provider, self._model, tier)) != standard:
            return own
        factor = 0.5 if tier == "batch" else self._service.tier_prices.get(tier, 1.0)
        return [Rates(rates.start, *(rate * factor for rate in rates[1:])) for rates in standard]

    def of(self, reply: Reply) -> float | None:
        """The user's price comes first, then the charge noted in the reply, then the list.

        What the reply shows of the provider's billing is kept for `at_most`.
        """
        self.tried |= reply.stand_in is None
        if reply.tier:
            self._possible.add(reply.tier)
        if 0 < reply.cap < reply.output_tokens:
            self._overrun = max(self._overrun, reply.output_tokens)
        # A reply notes the direct charge. In a batch that holds only if the reply was free.
        if reply.cost is not None and not self.stated and not (self.tier == "batch" and reply.cost):
            return reply.cost
        rates = self._rates_of(reply)
        if rates is None:
            return None
        read, written = reply.cache_read_tokens, reply.cache_write_tokens
        return (
            (reply.input_tokens - read - written) * rates.input
            + read * rates.cache_read
            + written * rates.cache_write
            + (reply.output_tokens - reply.thinking_tokens) * rates.output
            + reply.thinking_tokens * rates.thinking
            + rates.request
        ) / 1e6

    def saving(self, reply: Reply) -> float:
        """What the prompt cache took off the reply's cost. A write makes it negative."""
        if not (rates := self._rates_of(reply)):
            return 0.0
        return (
            reply.cache_read_tokens * (rates.input - rates.cache_read)
            - reply.cache_write_tokens * (rates.cache_write - rates.input)
        ) / 1e6

    def _rates_of(self, reply: Reply) -> Rates | None:
        return self.rates(reply.input_tokens, "batch" if self.tier == "batch" else reply.tier)

    def at_most(self, input_tokens: float, output_tokens: float) -> float:
        """The most that so many tokens can cost, however the provider counts them.

        Where thinking has run past the output cap, twice the longest reply is allowed for. With no
        price it is 0, which only a budget in calls sees, since --max-cost refuses such a model.
        """
        output_tokens += 2 * self._overrun
        costs = [
            input_tokens * max(rates.input, rates.cache_write)
            + output_tokens * max(rates.output, rates.thinking)
            + rates.request
            for tier in self._possible
            if (rates := self.rates(input_tokens, tier))
        ]
        return max(costs, default=0.0) / 1e6
