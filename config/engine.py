"""The options of a run that concern calls: where they go, their limits and their cost."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from ..records import UsageError
from .options import POSITIVE, Flag, OptionGroup, at_least, positive_up_to

TIERS = ("standard", "flex", "priority", "fast", "auto")
TIMEOUT, FLEX_TIMEOUT = 180.0, 900.0


class Limits(OptionGroup, kw_only=True):
    """Limits that the user states. Each holds for one model at one endpoint."""

    rpm: Annotated[
        float | None,
        Flag("Requests a minute, for each model. Learned if not given.", "N", common=True),
        POSITIVE,
    ] = None
    tpm: Annotated[float | None, Flag("Tokens a minute, for each model.", "N"), POSITIVE] = None
    input_tpm: Annotated[float | None, Flag("Input tokens a minute.", "N"), POSITIVE] = None
    output_tpm: Annotated[float | None, Flag("Output tokens a minute.", "N"), POSITIVE] = None

    def per_minute(self) -> tuple[float | None, ...]:
        return self.rpm, self.tpm, self.input_tpm, self.output_tpm


class EngineOptions(Limits, kw_only=True):
    """Calls, limits and cost"""

    share: Annotated[
        float,
        Flag("The part of each stated or reported limit to use, such as 0.5.", "PART"),
        positive_up_to(1),
    ] = 1.0
    concurrency: Annotated[int, Flag("A ceiling on calls in flight.", "N"), POSITIVE] = 512
    timeout: Annotated[float, Flag("The deadline of one attempt.", "SECONDS"), POSITIVE] = TIMEOUT
    hedge: Annotated[
        float | None,
        Flag(
            "Send a call again if it takes this long, and use the first reply. Rewards choose a "
            "time by themselves, and 0 turns that off.",
            "SECONDS",
        ),
        at_least(0),
    ] = None
    retries: Annotated[int, Flag("Further attempts after a fault.", "N"), at_least(0)] = 8
    base_url: Annotated[str | None, Flag("Send every model's calls to this server.", "URL")] = None
    cache: Annotated[
        Path | None,
        Flag("The cache's folder. By default $JUDGELINE_CACHE, or the user's own.", "DIR"),
    ] = None
    offline: Annotated[bool, Flag("Use the cache alone. A miss is an error result.")] = False
    max_cost: Annotated[
        float | None,
        Flag("Stop before this run spends more than this.", "USD", common=True),
        POSITIVE,
    ] = None
    max_calls: Annotated[
        int | None,
        Flag("Stop before this run pays for more calls than this. It needs no price.", "N"),
        POSITIVE,
    ] = None
    price: Annotated[
        str | None, Flag("The model's price, in US dollars a million tokens.", "IN,OUT")
    ] = None
    service_tier: Annotated[
        str | None, Flag("Ask for this tier: flex is cheaper, and priority quicker.", "TIER")
    ] = None
    no_prompt_cache: Annotated[
        bool, Flag("Send every call at once, with no wait for the provider's prompt cache.")
    ] = False
    ordered: Annotated[bool, Flag("Give results in the order of the input.")] = False
    no_texts: Annotated[bool, Flag("Leave the cases' texts out of the results.")] = False
    providers: Mapping[str, Any] = {}
    http_client: Any = None

    batch: Annotated[
        bool,
        Flag(
            "Use the provider's batch API: half the price, within a day.",
            heading="Batch APIs and workers",
        ),
    ] = False
    poll: Annotated[float, Flag("How often to ask after a batch.", "SECONDS"), POSITIVE] = 30.0
    detach: Annotated[
        bool, Flag("Submit the batches and leave. The same command collects them later.")
    ] = False
    ray: Annotated[
        str | None, Flag("Run the workers on a Ray cluster: HOST:PORT, auto or local.", "ADDRESS")
    ] = None
    workers: Annotated[
        int | None,
        Flag("Judge in so many processes, to use more cores. With --ray, 2 by default.", "N"),
        POSITIVE,
    ] = None

    def check(self) -> None:
        if self.service_tier not in (None, *TIERS):
            raise UsageError(f"--service-tier is one of {', '.join(TIERS)}.")
        if self.batch and self.service_tier:
            raise UsageError("A batch has a price of its own, so leave out --service-tier.")
        if self.service_tier == "flex" and self.timeout == TIMEOUT:
            self.timeout = FLEX_TIMEOUT
        if self.batch and (self.ray or self.workers):
            flag = "--ray" if self.ray else "--workers"
            raise UsageError(f"With --batch the provider does the work, so leave out {flag}.")
        if self.batch and self.hedge:
            raise UsageError("A batch has no slow call to send again, so leave out --hedge.")
        if self.detach and not self.batch:
            raise UsageError("--detach goes with --batch.")
