"""Counts calls, tokens and cost: for one result, and in all for a job."""

from collections import Counter

from msgspec import Struct, field

from ..records import Call, Problem, Reply, Result, Usage
from .prices import Price


def _plus(total: float | None, cost: float | None) -> float | None:
    return None if total is None or cost is None else total + cost


class UsageMeter:
    """One result's usage. A call asked twice, such as the metrics of both orders, counts once."""

    __slots__ = ("_counted", "adjusted", "usage")

    def __init__(self) -> None:
        self.usage = Usage()
        self.adjusted: tuple[str, ...] = ()
        self._counted: dict[bytes, bool] = {}  # False for a call that is paid for but not yet used.

    def used(self, key: bytes, call: Call, reply: Reply, price: Price) -> None:
        counted = self._counted.get(key)
        if counted:
            return
        usage, cost = self.usage, price.of(reply)
        if counted is None:
            usage.cache_hits += 1
        self._counted[key] = True
        if reply.estimated:
            usage.estimated = True
        usage.full_tokens += reply.input_tokens + reply.output_tokens
        usage.full_cost = _plus(usage.full_cost, cost)
        if call.shared:
            usage.shared_tokens += reply.input_tokens + reply.output_tokens
            usage.shared_cost += cost or 0.0
        if reply.adjusted:
            self.adjusted = tuple(sorted({*self.adjusted, *reply.adjusted}))

    def paid(self, key: bytes, reply: Reply) -> None:
        self._counted.setdefault(key, False)
        usage = self.usage
        usage.calls += 1
        usage.input_tokens += reply.input_tokens
        usage.output_tokens += reply.output_tokens
        usage.cost = _plus(usage.cost, reply.cost)


class _Counts(Struct, kw_only=True):
    """`replies` counts those that were used, bought or cached, by the purpose of their calls.

    `hedges` are the copies of slow calls that were sent. Both are keyword-only, so that they come
    after the fields of `Progress`, whose order is public.
    """

    replies: Counter[str] = field(default_factory=Counter)
    hedges: int = 0


class Totals(_Counts):
    """`cost` leaves out the `unpriced` calls. `lost` attempts got no reply, but may be billed.

    `problem` is the first that a result had. `cache_read_tokens` of the input came from the
    provider's prompt cache, which `saved` so many dollars once its writes are paid for.
    """

    statuses: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    cache_hits: int = 0
    retries: int = 0
    refusals: int = 0
    lost: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    estimated: bool = False
    problem: Problem | None = None
    cache_read_tokens: int = 0
    saved: float = 0.0

    def paid(self, reply: Reply, price: Price) -> None:
        self.calls += 1
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        if reply.cache_read_tokens or reply.cache_write_tokens:
            self.cache_read_tokens += reply.cache_read_tokens
            self.saved += price.saving(reply)
        self.estimated |= reply.estimated
        if reply.cost is None:
            self.unpriced += 1
        else:
            self.cost += reply.cost

    def count(self, result: Result) -> None:
        self.statuses[result.status] += 1
        self.cache_hits += result.usage.cache_hits
        self.problem = self.problem or result.error

    def add(self, other: "Totals") -> None:
        for name in Totals.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            summed = name not in ("estimated", "problem")
            setattr(self, name, ours + theirs if summed else ours or theirs)


class Progress(Totals):
    """The totals at one moment.

    `total` is the number of results to come in all, where that is known. `held_by` names the limit
    that each model's calls are waiting for. A job with a proxy says what `stage` it is at, and
    the `saving`: the share of its rows that the judge will probably not be asked about.
    """

    total: int | None = None
    in_flight: int = 0
    held_by: dict[str, str] = {}
    stage: str = ""
    saving: float | None = None

    @property
    def done(self) -> int:
        return self.statuses.total()
