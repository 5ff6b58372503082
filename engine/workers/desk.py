"""Answers one worker's messages about calls. `leases.py` is the other end."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from ...records import Failure, JudgelineError, RunStopped, UsageError
from ..cache.store import reply_of
from ..caller import Caller
from ..calls.endpoint import Endpoint
from ..client import Client
from ..limits.signatures import Setback
from ..routes import Route
from ..usage import Totals
from .admission import Admission, Lease, Way
from .channel import Channel, Handlers, portable
from .leases import Asked, Report
from .recipes import recipe_of, why_bound_here

ENDED = RunStopped("closed", "The job has ended.")

_stamp_of, _amounts_of = attrgetter("stamp"), attrgetter("amounts")


def _sendable_route(caller: Caller, model: str) -> Route:
    route = caller.route(model)
    if reason := why_bound_here(route, caller.options):
        raise UsageError(f"A worker cannot ask {model}, because {reason}. Run without workers.")
    return route


class Desk:
    """A message or an item of a run that starts with a number is answered under that number."""

    def __init__(self, admission: Admission, client: Client, worker: Channel) -> None:
        self.admission, self.client, self._send = admission, client, worker.send
        self._gather = worker.gather
        self.leases: dict[int, Lease] = {}  # Those that the worker waits for or holds.
        self._introduced: dict[Endpoint, int] = {}
        self._endpoints: dict[int, Endpoint] = {}
        self._new: dict[Way, list[Lease]] = {}  # Those that this packet has asked for.
        self.handlers: Handlers = {
            "route": self._route,
            "look up": self._look_up,
            "lease": self._lease,
            "answered": self._were_answered,
            "failed": self._failed,
            "dropped": self._dropped,
            "totals": self._totals,
            "served by": self._served_by,
        }

    def after_packet(self) -> None:
        """New leases come last, since one may have overtaken the reply that makes it needless."""
        while self._new:
            self.admission.submit(*self._new.popitem())

    def close(self) -> None:
        """The worker is lost, so the attempts that it held may have been billed in full."""
        leases, self.leases = list(self.leases.values()), {}
        for lease in leases:
            lease.is_queued = False
            lease.job.totals.lost += lease.stamp is not None
        for lease in leases:
            self.admission.end([lease], [lease.reserved.worst] if lease.reserved else [])

    def grant(self, lease: Lease) -> None:
        """The answer is the number of an endpoint, whose provider the worker knows how to make."""
        endpoint = lease.endpoint
        assert endpoint
        if (number := self._introduced.get(endpoint)) is None:
            number = self._introduced[endpoint] = len(self._introduced)
            self._endpoints[number] = endpoint
            self._send("endpoint", number, recipe_of(endpoint.provider))
        self._gather(("granted", number), lease.number)

    def answer(self, lease: Lease, answer: Any) -> None:
        """Answer with something other than a grant, which ends the lease for the worker."""
        if self.leases.pop(lease.number, None):
            self._send("answer", lease.number, answer)

    def refuse(self, lease: Lease, error: Exception) -> None:
        self.answer(lease, portable(error))
        self.admission.end([lease])

    async def connect(self, lease: Lease) -> None:
        """The first lease at an endpoint reads its key, and then waits again."""
        way, endpoint = lease.way, lease.endpoint
        assert endpoint
        try:
            await way.pool.open(endpoint, way.route)
        except Failure as error:
            self.refuse(lease, way.pool.failed(endpoint, None, error, lease.faults, lease.setback))
        except Exception as error:
            self.refuse(lease, error)
        else:
            self.admission.end([lease])
            self.admission.submit(way, [lease])

    async def wait_for_peer(self, lease: Lease) -> None:
        """Another run on this cache is paying for the call, or has."""
        self.admission.end([lease])
        await self.client.claims.released(lease.key)
        self.admission.submit(lease.way, [lease])

    def _look_up(self, asked: list[tuple[int, bytes]]) -> None:
        answers: Mapping[bytes, Any]
        keys = [key for _, key in asked]
        try:
            answers = self.client.cache.find(keys)
        except RunStopped as fault:
            answers = dict.fromkeys(keys, fault)
        self._send("answers", [number for number, _ in asked], list(map(answers.get, keys)))

    def _route(self, number: int, job: int, model: str) -> None:
        """A layer or a judge asks a model that its job does not name."""
        caller = self.admission.callers.get(job)
        try:
            self._send("answer", number, _sendable_route(caller, model) if caller else ENDED)
        except JudgelineError as error:
            self._send("answer", number, error)

    def _lease(
        self,
        job: int,
        model: str,
        faults: int,
        home: int | None,
        seen: int | None,
        setback: Setback | None,
        runaway: bool,
        run: list[Asked],
    ) -> None:
        if (ways := self.admission.ways.get(job)) is None:
            self._send("answers", [number for number, *_ in run], [ENDED] * len(run))
            return
        if (way := ways.get(model)) is None:
            way = ways[model] = Way(self.admission.callers[job], model)
        caller, endpoint = way.caller, None if home is None else self._endpoints[home]
        leases = self._new.setdefault(way, [])
        for number, key, rank, size, cap, amounts in run:
            lease = self.leases[number] = Lease(
                caller, rank, faults, endpoint, None, self, way, seen, setback, runaway,
                number, key, size, cap, amounts,
            )  # fmt: skip
            leases.append(lease)

    def _were_answered(
        self, job: int, model: str, at: int, setback: Setback | None, run: list[Report]
    ) -> None:
        """The job and the model only keep the run to leases of one way."""
        numbers, rows, used, quotas, costs = zip(*run, strict=True)
        leases = list(map(self.leases.pop, numbers))
        way, stored = leases[0].way, list(filter(None, rows))
        stamps, expected = map(_stamp_of, leases), map(_amounts_of, leases)
        calls = list(zip(stamps, expected, used, quotas, strict=True))
        way.pool.answered(self._endpoints[at], calls, setback)
        way.outages.answered(len(leases))
        for row in stored if way.budget else ():
            if reply := reply_of(row[0], *row[3:]):
                way.route.price.of(reply)  # It learns how the provider bills, for later quotes.
        self.admission.store(stored, leases, costs)

    def _failed(self, number: int, error: Failure, costs: list[float]) -> None:
        """The answer is what to raise, and what the worker needs in order to tell an outage."""
        lease = self.leases.pop(number)
        way, endpoint = lease.way, lease.endpoint
        assert endpoint
        instead = way.pool.failed(endpoint, lease.stamp, error, lease.faults, lease.setback)
        self.admission.end([lease], costs)
        self._send("answer", number, (instead, way.outages.replies, way.outages.others_busy()))

    def _dropped(self, number: int, costs: list[float]) -> None:
        if lease := self.leases.pop(number, None):
            self.admission.end([lease], costs)

    def _totals(self, job: int, totals: Totals) -> None:
        self.admission.billed_to(job).totals.add(totals)

    def _served_by(self, job: int, model: str, served_by: str, key: bytes) -> None:
        if caller := self.admission.callers.get(job):
            self.client.versions.add(caller.route(model), served_by, key)
