"""What a run says on standard error: notices, progress, its summary, and a dry run's estimate."""

import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from ..analysis.report.wording import counted
from ..engine.usage import Progress, Totals

PLAIN_INTERVAL = 15.0
RATE_SPAN = 20.0
BAR = 16
MANY_FOLLOW_UPS = 0.2
FEWER_FOLLOW_UPS = (
    "To avoid that, ask for JSON with --structured, have the verdict come last with the layer cot "
    "or in your template, or read a format of your own with --pattern."
)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def _dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.6f}".rstrip("0").ljust(5, "0")


def _spend(totals: Totals) -> str:
    if totals.unpriced and not totals.cost:
        return "cost unknown"
    cost = ("about " if totals.estimated else "") + _dollars(totals.cost)
    return f"{cost} and {totals.unpriced:,} calls of unknown cost" if totals.unpriced else cost


def printable(text: str) -> str:
    """One line with no control codes, since a message may quote a server or a file."""
    return "".join(character if character.isprintable() else " " for character in text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


class ProgressBar:
    """Two lines redrawn on a terminal, and elsewhere a plain line now and then."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet, self._live = quiet, sys.stderr.isatty()
        self._start = self._printed = time.monotonic()
        self._history = deque([(self._start, 0)])
        self._drawn = False

    def say(self, line: str) -> None:
        self.clear()
        say(line)

    def clear(self) -> None:
        if self._drawn:
            sys.stderr.write("\r\x1b[A\x1b[J")
            self._drawn = False

    def update(self, progress: Progress) -> None:
        now, done = time.monotonic(), progress.done
        self._history.append((now, done))
        while len(self._history) > 2 and now - self._history[0][0] > RATE_SPAN:
            self._history.popleft()
        if self._quiet or (not self._live and now - self._printed < PLAIN_INTERVAL):
            return
        self._printed = now
        first, second = self._lines(progress)
        if not self._live:
            return self.say(f"{first}, {second}")
        if progress.total:
            filled = min(BAR, BAR * done // progress.total)
            first = f"[{'#' * filled}{'-' * (BAR - filled)}] {first}"
        width = shutil.get_terminal_size().columns - 1
        self.clear()
        print(
            printable(first)[:width], printable(second)[:width], sep="\n", end="", file=sys.stderr
        )
        sys.stderr.flush()
        self._drawn = True

    def _lines(self, totals: Progress) -> tuple[str, str]:
        done, (then, before) = totals.done, self._history[0]
        rate = (done - before) / max(self._history[-1][0] - then, 1e-3)
        first = [f"{done:,}{f'/{totals.total:,}' if totals.total else ''} done", f"{rate:,.1f}/s"]
        if totals.stage:
            first.append(totals.stage)
        if totals.saving:
            first.append(f"saving about {totals.saving:.0%}")
        if totals.total and rate and done <= totals.total and not totals.stage:
            first.append(f"{_duration((totals.total - done) / rate)} left")
        first.append(_spend(totals))
        second = [f"held by {limit}" for limit in dict.fromkeys(totals.held_by.values())]
        second += [f"{totals.in_flight:,} in flight", f"{totals.cache_hits:,} cached"]
        second.append(f"{totals.retries:,} retries")
        return ", ".join(first), ", ".join(second)

    def summary(self, totals: Progress) -> None:
        self.clear()
        if self._quiet or not (totals.statuses or totals.calls):
            return
        statuses = ", ".join(f"{count:,} {status}" for status, count in totals.statuses.items())
        seconds, done = _duration(time.monotonic() - self._start), totals.statuses.total()
        results = counted(done, "result")
        if totals.total and done < totals.total:
            results = f"{done:,} of {totals.total:,} results"
        self.say(f"{results} in {seconds}: {statuses or 'none finished'}.")
        retries = f"{totals.retries:,} retries"
        if totals.refusals:
            retries += f" ({totals.refusals:,} for rate)"
        self.say(
            f"{counted(totals.calls, 'call')}, {totals.cache_hits:,} cache hits, {retries}, "
            f"{totals.input_tokens:,} tokens in, {totals.output_tokens:,} out, {_spend(totals)}."
        )
        if read := totals.cache_read_tokens:
            saved = f", and saved {_dollars(totals.saved)}" if totals.saved > 0 else ""
            share = read / max(read, totals.input_tokens)
            self.say(f"The provider's prompt cache held {share:.0%} of the tokens in{saved}.")
        again, replies = totals.replies["follow-up"], totals.replies["judge"]
        if again > replies * MANY_FOLLOW_UPS:
            self.say(
                f"{again:,} of {replies:,} replies needed a follow-up call. {FEWER_FOLLOW_UPS}"
            )
        if totals.hedges:
            self.say(
                f"Hedging sent {counted(totals.hedges, 'extra call')}. A call that it hung up is "
                "counted above, at the cost of the one that won."
            )
        if totals.lost:
            self.say(f"{counted(totals.lost, 'more call')} got no reply, and may have been billed.")
        if totals.problem:
            self.say(f"First problem ({totals.problem.kind}): {totals.problem.message[:400]}")


def estimate_lines(figures: dict[str, Any]) -> Iterator[str]:
    """The figures of a dry run, in words."""

    def span(values: list[float], show: Callable[[float], str] = "{:,}".format) -> str:
        return " to ".join(dict.fromkeys(map(show, values)))

    def line(name: str, row: dict[str, Any]) -> str:
        cost = span(row["cost"], _dollars) if row["cost"] else "cost unknown (see --price)"
        return (
            f"{name}: {span(row['calls'])} calls, {span(row['cache_hits'])} cache hits, about "
            f"{span(row['input_tokens'])} tokens in and {span(row['output_tokens'])} out, "
            f"{cost}, {span(row['seconds'], _duration)}"
        )

    errors = f", {figures['errors']:,} of which cannot be judged" if figures["errors"] else ""
    yield f"Dry run of {counted(figures['cases'], 'case')}{errors}. No call was made."
    for model, row in figures["models"].items():
        yield f"{line(model, row)} (held by {row['limit']})."
    if len(figures["models"]) > 1:
        yield f"{line('In all', figures)}."
    if read := figures["cache_read_tokens"][1]:
        yield (
            f"Up to {read:,} of the tokens in can come from the provider's prompt cache. The "
            "lower cost counts on that, and the higher one does not."
        )
    yield "A model that thinks writes more than this. --max-cost sets a firm bound."
