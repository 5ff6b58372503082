"""Adaptive rate limiting: finds the limits that nobody states, from refusals (429) and replies.

`Pace` finds a limit on the rate. The calls that the server took between two refusals measure it.
Calls go on at that rate, faster the longer none is refused, and while the server takes nothing,
single calls probe it with a growing backoff. `ConcurrencyLimit` finds a number of calls in flight
at which the server refuses, and `QueueDepth` keeps the queue short at a server that never refuses.

Nothing here reads a clock or does I/O, and all state is plain numbers, so that processes can share
it and a simulation can drive it.
"""

import math

from msgspec import Struct, field

from .random_refusals import RandomRefusals

FIRST_RATE, EAGER_RATE = 200.0, 1000.0  # Calls a second, until one is refused.
RAMP, CLIMB = 6.0, 0.5  # The most that one accepted call adds to that, and to a measured rate.
SLACK = 0.02  # Seconds' worth of calls that may go out at once, to make up for a late timer.
IDLE = 0.1  # Seconds. A longer wait for work is not the limiter's doing, and is not measured.
STRIDE = 12  # The fewest calls after a refusal before the pace passes the measured rate.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 1.5  # Seconds between probes.
DECAY = 0.8  # What each refusal leaves of the last rate that held.
TOO_BRIEF = 0.3  # Seconds. A rate that is measured over less says little.
BOOST = 1.15  # A refusal that may be random multiplies the pace by this.
DEEP_CUT = 0.85  # A rate that has fallen below this share of the best one tries to return to it.
RECOVERY = 5.0  # Seconds in which it first doubles on the way back.
HALF_LIFE = 300.0  # Seconds in which the best rate is half forgotten.
TOLERATED = 0.06  # The refusals that one accepted call makes up for.
SURE_PROBES = 4  # If more probes in a row than this are refused, the refusals are not random.
FIRST_IN_FLIGHT = 64  # Calls that may be in flight before anything is known.
SHORTEST_QUEUE = 8
TRIAL_EVERY = 70  # Calls between trials of a concurrency limit that is well confirmed.


class Stamp(Struct, gc=False):
    """What was known when a call was sent. It comes back with the reply or the refusal."""

    at: float
    number: int
    busy_time: float
    ahead: int  # The calls that were in flight.
    peak: float
    replies: int


class Cycle(Struct, gc=False):
    """A time in which the limiter takes calls, and the time after it in which it is closed.

    One closure may be an outage, after which the old rate is right. Closures that keep coming are
    a quota for a window of time. Once probing them costs too many refusals, calls are spread over
    the whole cycle.
    """

    opened_at: float = 0.0
    closed_at: float = 0.0
    closure: float = 0.0  # Seconds.
    taken: int = 0
    refusals: int = 0
    last_closure: float = 0.0
    debt: float = 0.0

    def owed(self) -> float:
        """The refusals of earlier cycles that accepted calls have not yet made up for."""
        return self.debt - TOLERATED * self.taken

    def next(self) -> "Cycle":
        debt = self.debt / 2 + self.refusals - TOLERATED * self.taken
        return Cycle(self.closed_at + self.closure, last_closure=self.closure, debt=debt)

    def rate(self) -> float:
        """The calls taken a second, if this closure is to be counted, and otherwise infinity."""
        if not self.taken or self.owed() <= 2:
            return math.inf
        closure = min(self.closure, 3 * self.last_closure)
        return self.taken / (self.closed_at - self.opened_at + closure)

    def extra_pause(self) -> float:
        """Seconds to add between probes, where they would be a large part of all calls."""
        for_small_quota = min(2.0, self.closure / 10) if self.taken < 400 else 0.0
        return max(for_small_quota, min(self.last_closure / 12, self.owed() / 5))


class Pace(Struct, gc=False):
    """Spaces calls at the rate that a hidden limiter allows. Rates are in calls a second."""

    cycle: Cycle = field(default_factory=Cycle)
    first_rate: float = FIRST_RATE
    rate: float = 0.0  # 0 until a call is refused.
    proven_rate: float = 0.0  # The last that held for a while. It decays with each refusal.
    best_rate: float = 0.0  # The highest that held. It decays with time.
    period: float = 0.0  # Seconds in the quota's window, once calls are spread over one.
    boost: float = 1.0  # Multiplies the pace, to test whether refusals are random.
    stride: float = STRIDE
    ramp: float = RAMP
    round_trip: float = 0.0  # Seconds that a refusal takes.
    sent: int = 0
    sent_at: float = 0.0
    busy_time: float = 0.0  # A clock that stands still while there is nothing to send.
    next_at: float = -1e9
    gap: float = 0.024  # Holds the first calls after a pause apart, and halves with each.
    pause: float = 0.0
    probes: int = 0
    faults: int = 0  # Since the last refusal. They are no sign that a faster pace would do.
    last_refused: int = 0  # The number of that call.
    last_refused_at: float = 0.0  # When it was sent, in `busy_time`.

    def rate_after(self, taken: int) -> float:
        """The rate to send at, once so many calls have gone since the last refusal."""
        if not self.rate:
            return self.first_rate + self.ramp * taken
        strides = taken / self.stride
        growth = min(30.0, 0.04 * (strides - 1) + 0.02 * strides**4)
        rate = min(self.rate * math.exp(growth), self.rate + CLIMB * taken)
        if self.rate < DEEP_CUT * self.best_rate:
            # Quota that was taken away may be given back at any time, however few calls go.
            doublings = min(30.0, ((self.busy_time - self.last_refused_at) / RECOVERY) ** 2)
            rate = max(rate, min(self.best_rate, self.rate * 2**doublings))
        return rate * self.boost

    def send(self, now: float, out_of_turn: bool) -> None:
        """Count a call, and set the time of the next. One that is out of turn delays no other."""
        if not self.sent:
            self.cycle.opened_at = self.sent_at = now
        spacing = 1 / self.rate_after(max(0, self.sent - self.last_refused - self.faults))
        held = self.next_at - self.sent_at
        self.busy_time += min(now - self.sent_at, max(IDLE, 2 * spacing, held))
        self.sent += 1
        self.sent_at = now
        if out_of_turn:
            return
        if self.gap > spacing:
            self.next_at = now + self.gap
        else:
            slack = min(SLACK, 0.001 + (self.sent - self.last_refused) * spacing / 8)
            self.next_at = max(self.next_at, now - slack) + spacing
        self.gap /= 2

    def first_reply(self, latency: float) -> None:
        # Slow replies leave time for a slow ramp, which overshoots a limit by less.
        self.ramp = max(RAMP / 2, RAMP / max(1, RAMP * latency))

    def measure_round_trip(self, seconds: float) -> None:
        # A long one is more often a stall in this process than a change in the network.
        usual = self.round_trip or seconds
        self.round_trip = usual + (seconds - usual) * (0.1 if seconds > usual else 0.7)

    def measure_rate(self, taken: int, busy_time: float) -> None:
        """A call was refused, and the limiter took so many since it last refused one."""
        seconds = max(busy_time - self.last_refused_at, 0.001)
        rate, pause = taken / seconds, 0.0
        self.best_rate *= 0.5 ** (seconds / HALF_LIFE)
        if taken >= STRIDE / 3 and seconds >= 2:
            self.best_rate = max(self.best_rate, min(self.rate, rate))
        if not self.rate:
            pause = TOO_BRIEF / taken  # The limiter had saved these up, and refills slowly.
        elif seconds < self.period:
            # A window's calls are spread unevenly, so the measure is averaged over its length.
            rate = self.proven_rate = self.rate + (rate - self.rate) * seconds / self.period
        elif seconds < TOO_BRIEF and taken < STRIDE:
            # They may have reached the limiter in a burst. A pause leaves it room for the next.
            rate = min(max(rate, 0.4 * self.rate), 0.9 * self.rate)
            pause = min(3 * self.pause, TOO_BRIEF / 2)
        # A refusal after only a few calls may have been a random one, and proves no rate.
        self.proven_rate = rate if taken >= STRIDE and seconds >= 1 else DECAY * self.proven_rate
        if seconds >= self.period and (taken > 1.5 * self.stride or rate < 2):
            # A limiter that saves nothing up refuses late, at a rate that is above the average.
            rate = max(rate, min(1.25 * rate, 0.9 * self.rate_after(taken - 1) / self.boost))
        rate = max(rate, self.proven_rate)
        if self.cycle.closure:
            self.cycle = self.cycle.next()
        self.cycle.taken += taken
        self.rate, self.pause, self.probes, self.gap = rate, max(0.5 / rate, pause), 0, 0.0
        # Faster calls are refused several at a time, so the limit is tried less often. A measure
        # from few calls is rough, and is tried sooner.
        self.stride = min(STRIDE + rate * (1 + 4 * self.round_trip), 3 + 2 * taken + rate / 2)

    def back_off(self, until: float) -> None:
        """Probe less often: the limiter has taken nothing since its last refusal, `until` then."""
        cycle = self.cycle
        if not self.probes:
            cycle.closed_at = self.sent_at
        self.probes += 1
        self.rate = self.rate or FIRST_RATE
        longest = max(LONGEST_PAUSE, 1 / self.rate) + cycle.extra_pause()
        longer = self.pause * (3 if self.pause < 0.3 else 1.5)
        self.pause = min(longest, max(SHORTEST_PAUSE, longer))
        self.gap = max(self.pause / 4, 1.5 * self.round_trip)
        if until - cycle.closed_at > max(0.2, 3 / self.rate):
            cycle.closure = until - cycle.closed_at
            if cycle.rate() < 0.9 * self.rate:
                self.rate = self.proven_rate = cycle.rate()
                if cycle.taken >= STRIDE and cycle.closure < 3 * cycle.last_closure:
                    self.period, self.best_rate = cycle.taken / self.rate, 0.0
                self.stride = max(STRIDE, 0.7 * cycle.taken)
            # The calls on their way when it closes again must be few beside those that it takes.
            safe = TOLERATED * cycle.taken / max(self.round_trip, 0.001)
            self.rate = min(self.rate, max(safe, 2 / LONGEST_PAUSE))

    def speed_up(self) -> None:
        """Test a refusal that may be random: a real limit refuses more of faster calls."""
        if self.rate:
            self.boost = min(1000.0, self.boost * BOOST)

    def raise_to(self, rate: float) -> None:
        """Undo a fall, since the refusal was about concurrency and not about the rate."""
        self.rate, self.pause = max(self.rate, min(rate, 4 * self.rate)), 0.0


class ConcurrencyLimit(Struct, gc=False):
    """A number of calls in flight at which the server refuses.

    A rate limit also refuses at some level. So a trial call above the level is sent at a quiet
    moment, when a rate limit would take it. If it is refused all the same, that confirms the level.
    """

    level: int = 0  # 0 for none.
    peak: float = -1  # The most calls that one had ahead of it of late.
    confirmations: int = 0
    sure_level: int = -1  # The last that was confirmed more than once.
    step: int = 1  # By how much the next trial raises the level.
    trial: int = 0  # The number of the last trial call.
    due: float = 0.0  # The earliest time for the next.

    def next_trial(self, latency: float, sent_at: float) -> float:
        usual = latency / (self.level + 2)  # About the time from one call to the next.
        overdue = max(self.due + (20 if self.confirmations else 3) * usual, sent_at + 0.7 * usual)
        return max(self.due, min(sent_at + 1.5 * usual, overdue))

    def tried(self, number: int, ahead: int, due: float) -> None:
        self.trial, self.due = number, due
        self.level = ahead + self.step
        self.step *= 2
        if self.step > 4:
            self.confirmations = 0

    def refused(self, stamp: Stamp, taken: int, margin: float) -> bool:
        """Whether this confirms the level. The server's count may differ from ours by `margin`."""
        ahead = stamp.ahead
        near = 1 < self.step <= 2 + margin and ahead >= self.level - margin
        self.step = 1
        if stamp.number == self.trial or near or (ahead == self.sure_level and taken >= 10):
            if self.confirmations and ahead == self.level - 1:
                self.sure_level = ahead
            self.level = ahead
            self.confirmations = min(4, self.confirmations + 1)
            return True
        if taken or ahead < self.level:
            self.level = ahead if taken and ahead > stamp.peak - margin else 0
            if not self.level or margin <= 0.3:
                self.confirmations = 0
            elif self.confirmations and taken < 10:
                self.confirmations -= 1
            if not self.confirmations:
                self.due = 0.0
        return False

    def postpone_trial(self, latency: float, now: float) -> None:
        calls = min(TRIAL_EVERY, 12 * self.confirmations**2)
        self.due = now + latency * max(1, calls / self.level)


class QueueDepth(Struct, gc=False):
    """Keeps the calls in flight to a few times those that the server is seen to serve at once.

    At a server that never queues, that grows as fast as the calls in flight do.
    """

    depth: float = FIRST_IN_FLIGHT
    least: float = FIRST_IN_FLIGHT
    parallel: float = 1.0
    quickest: float = 1e9  # The least latency so far.
    burst: int = 0  # The replies that have come since `burst_at`.
    burst_at: float = -1e9

    def expect(self, depth: int) -> None:
        """Allow so many calls in flight until a queue is seen."""
        self.depth = self.least = depth

    def answered(self, ahead: int, overtaken: int, latency: float, now: float) -> None:
        # Two signs that calls were served side by side: this one overtook them, or their replies
        # came closer together than any call has taken.
        if latency < self.quickest:
            self.quickest = latency
        if now - self.burst_at > 0.9 * self.quickest and now - self.burst_at > 0.9:
            self.burst, self.burst_at = 0, now
        self.burst += 1
        if overtaken >= self.parallel or self.burst > self.parallel:
            self._resize(max(overtaken + 1, self.burst))
        if ahead > 4 * self.parallel and self.least > SHORTEST_QUEUE:
            self.least = SHORTEST_QUEUE
            self._resize(self.parallel)

    def timed_out(self) -> None:
        self._resize(max(1.0, 0.9 * self.parallel))

    def _resize(self, parallel: float) -> None:
        self.parallel = parallel
        self.depth = max(self.least, parallel * min(32, max(4, parallel / 2)))


class Controller(Struct, gc=False, forbid_unknown_fields=True):
    """Says when the next call may go to one endpoint, given what became of the earlier ones."""

    pace: Pace = field(default_factory=Pace)
    concurrency: ConcurrencyLimit = field(default_factory=ConcurrencyLimit)
    queue: QueueDepth = field(default_factory=QueueDepth)
    random_refusals: RandomRefusals = field(default_factory=RandomRefusals)
    replies: int = 0
    latency: float = 0.0
    sent_before_refusal: int = 0  # Calls up to this number went before the last one was known.

    def wait(self, in_flight: int, now: float) -> float:
        """Seconds until another call may go: infinite if one has to end first."""
        if in_flight + 1 > self.queue.depth:
            return math.inf
        at = now if self.random_refusals.test_calls else self.pace.next_at
        if 0 < self.concurrency.level <= in_flight:
            at = max(at, self.concurrency.next_trial(self.latency, self.pace.sent_at))
        return at - now if at > now else 0.0

    def held_by(self, in_flight: int) -> str:
        """What a call is waiting for."""
        if in_flight + 1 > self.queue.depth:
            return "server's queue" if self.queue.least < FIRST_IN_FLIGHT else "more replies"
        return "provider's refusals" if self.pace.rate else "ramp-up"

    def room(self) -> float:
        """The calls that may be in flight."""
        return min(self.queue.depth, self.concurrency.level or math.inf)

    def sent(self, in_flight: int, now: float) -> Stamp:
        pace, concurrency = self.pace, self.concurrency
        pace.send(now, out_of_turn=self.random_refusals.test_calls > 0)
        if self.random_refusals.test_calls:
            self.random_refusals.test_calls -= 1
        if 0 < concurrency.level <= in_flight:
            concurrency.tried(pace.sent, in_flight, now + 1.5 * pace.round_trip)
        stamp = Stamp(now, pace.sent, pace.busy_time, in_flight, concurrency.peak, self.replies)
        if in_flight > concurrency.peak:
            concurrency.peak = in_flight
        return stamp

    def answered(self, stamp: Stamp, now: float) -> None:
        latency = now - stamp.at
        if not self.replies:
            self.pace.first_reply(latency)
        overtaken = stamp.ahead - (self.replies - stamp.replies)
        self.queue.answered(stamp.ahead, overtaken, latency, now)
        self.replies += 1
        self.latency += (latency - self.latency) / min(self.replies, 20)

    def refused(self, stamp: Stamp, wait: float, now: float) -> None:
        """A call got a rate-limit error. Nothing is to be sent for `wait` seconds."""
        pace = self.pace
        taken = stamp.number - pace.last_refused - 1
        if stamp.number > self.sent_before_refusal:
            if taken > 0 and wait <= LONGEST_PAUSE:
                if not (run := self.random_refusals.run_length(stamp.number)):
                    return pace.speed_up()
                taken = max(1, taken - run + 1)
            self.sent_before_refusal, self.random_refusals.test_calls = pace.sent, 0
            pace.measure_round_trip(now - stamp.at)
            self._learn_limit(stamp, taken, now)
            pace.next_at = now + pace.pause
        else:
            # It belongs to a burst that has been acted on. The next call goes alone.
            pace.cycle.taken += max(0, taken)
            pace.gap = max(pace.gap, 1.2 * pace.round_trip)
        pace.cycle.refusals += 1
        self.concurrency.peak = 0.99 * self.concurrency.peak - 1
        if taken >= 0:
            pace.last_refused, pace.last_refused_at, pace.faults = stamp.number, stamp.busy_time, 0
        if wait > LONGEST_PAUSE:
            pace.back_off(now + wait)
            pace.sent_at = now + wait - 1  # Retry-After is rounded up to whole seconds.
        pace.next_at = max(pace.next_at, now + wait)

    def failed(self, timed_out: bool) -> None:
        """A call got neither a reply nor a refusal."""
        self.pace.faults += 1
        if timed_out:
            self.queue.timed_out()

    def _learn_limit(self, stamp: Stamp, taken: int, now: float) -> None:
        """Decide whether a refusal came from the rate or from concurrency, and slow down."""
        pace, limit = self.pace, self.concurrency
        if taken:
            pace.measure_rate(taken, stamp.busy_time)
            pace.boost = self.random_refusals.boost(pace.rate, taken)
        if self.latency:
            on_the_way = 2 * stamp.ahead * min(0.1, pace.round_trip / self.latency)
            if limit.refused(stamp, taken, margin=on_the_way):
                limit.postpone_trial(self.latency, now)
                headroom = min(4, 2 ** (limit.confirmations - 1))
                return pace.raise_to(headroom * limit.level / self.latency)
        if not taken:
            pace.back_off(stamp.at)
            if pace.probes > SURE_PROBES:
                self.random_refusals.rule_out()
                pace.boost = 1.0
        elif limit.confirmations:
            pace.raise_to(2 * limit.level / self.latency)
        elif self.latency and not pace.proven_rate and taken >= limit.level >= STRIDE:
            # No rate has held yet, and this one may have been measured while every slot was full.
            pace.raise_to(1.2 * limit.level / self.latency)
