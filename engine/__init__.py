"""Gets calls answered: the cache, limits, retries, the budget and the streaming run.

Batches and Ray are imported only when they are used.
"""

from collections.abc import Sequence

from ..config.engine import EngineOptions
from ..config.file import Config
from ..records import Scorer
from .caller import Caller
from .client import Client


def new_caller(
    client: Client, scorers: Sequence[Scorer], options: EngineOptions, config: Config
) -> Caller:
    if options.batch:
        from .batch import BatchCaller

        return BatchCaller(client, scorers, options, config)
    return Caller(client, scorers, options, config)
