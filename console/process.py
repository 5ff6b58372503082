"""A run as a process: the event loop, signals and the exit status."""

import asyncio
import contextlib
import gc
import os
import signal
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from ..engine.portal import new_loop
from ..records import JudgelineError, RunStopped
from .progress import say

T = TypeVar("T")
NO_RESUMING = "Fresh replies are not stored, so the same command would start afresh."


def run_process(main: Coroutine[Any, Any, T]) -> T:
    """Run to the end. Ctrl-C and SIGTERM cancel the run, so that every reply received is kept."""
    for name in ("SIGTERM", "SIGHUP"):
        # Under nohup, a closed terminal is to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # As in a shell's background job.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.freeze()  # What was loaded for the run need never be scanned for cycles.
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(main)


@contextlib.contextmanager
def exit_statuses() -> Iterator[None]:
    """End the process with one line and a status, for whatever stops a command."""
    status = 0
    try:
        yield
    except RunStopped as error:
        advice = "To resume, run the same command again." if error.resumes else NO_RESUMING
        status, line = 3, f"Stopped: {error} {advice}"
    except JudgelineError as error:
        status, line = 2, f"Error: {error}"
    except SystemExit as exit:
        # typer turns an interrupt into 130, and a closed pipe into 1.
        piped = isinstance(exit.__context__, BrokenPipeError)
        if exit.code != 130 and not piped:
            raise
        status, line = (141, "") if piped else (130, "Interrupted. The same command resumes.")
    if status:
        with contextlib.suppress(OSError):
            if line:
                say(line)
        # A thread may be stuck reading or writing a pipe, and must not hold up the exit.
        os._exit(status)
