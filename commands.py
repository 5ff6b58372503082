"""How the commands that judge run their jobs: with a progress bar, and into files or a pipe."""

import contextlib
import errno
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config.analysis import CompareOptions, InquiryOptions
from .config.curating import FilterOptions
from .config.run import OutputOptions
from .config.settings import Settings
from .console.output import (
    Output,
    RowsOutput,
    RunOutput,
    check_output,
    check_outputs,
    write_rows,
    write_text,
)
from .console.process import run_process
from .console.progress import ProgressBar, estimate_lines, say
from .engine.usage import Progress
from .records import Result, Unproved
from .session import Session
from .tasks.inquiry import Inquiry
from .tasks.plan import Plan

if TYPE_CHECKING:
    from .analysis.report.document.findings import Findings
    from .tasks.filter import Filter

PARTING_GRACE = 3.0  # Seconds that calls in flight get to finish after an interrupt.


def run(settings: Settings, plan: Plan, kept: list[Result] | None = None) -> int:
    """Write the plan's results, and add them to `kept` if it is given. Returns the exit status."""
    options = settings.of(OutputOptions)
    check_output(options.output, [*plan.files, *settings.read])
    if options.dry_run:
        run_process(_estimate(settings, plan))
        return 0
    bar, encoded = ProgressBar(options.quiet), kept is None and plan.observe is None
    with RunOutput(options.output, bar.say) as output:

        async def write(results: list[Any]) -> None:
            if kept is not None:
                kept.extend(results)
            if output.is_terminal:
                bar.clear()
            await output.send_results(results)

        totals, is_proved = run_process(_judge(settings, plan, bar, output, write, encoded=encoded))
    return _status(totals.statuses["error"], is_proved)


def _status(failed: int, is_proved: bool) -> int:
    if not is_proved:
        return 3
    return 1 if failed else 0


def filter_rows(settings: Settings, path: str, options: FilterOptions) -> int:
    """Sort the rows of a file by their verdicts. Returns the exit status."""
    from .tasks.filter import Filter

    for target in {*options.targets().values(), options.results or options.output}:
        check_output(target, [path, *settings.read])
    with Filter(settings, path, options) as rows:
        if options.dry_run:
            run_process(_estimate(settings, rows.plan))
            return 0
        is_proved = run_process(_write_sorted(settings, rows, options))
        say(*rows.summary())
    return _status(rows.counts["unjudged"], is_proved)


async def _write_sorted(settings: Settings, rows: "Filter", options: FilterOptions) -> bool:
    """Write each row to the file for its fate, and its result to the file for results.

    False if a proxy's promise was not proved.
    """
    bar = ProgressBar(options.quiet)
    with contextlib.ExitStack() as stack:
        targets = options.targets().items()
        files = {fate: stack.enter_context(RowsOutput(to)) for fate, to in targets}
        log = options.results and stack.enter_context(RunOutput(options.results, bar.say))
        headed: set[str] = set()

        async def write_to(fate: str, content: bytes) -> None:
            bar.clear()
            await files[fate].send(content if fate in headed else rows.header + content)
            headed.add(fate)

        async def write(results: list[Result]) -> None:
            if log:
                await log.send_results(results)
            for fate, content in rows.sort(results).items():
                if fate in files:
                    await write_to(fate, content)

        totals, is_proved = await _judge(settings, rows.plan, bar, files["kept"], write)
        # A run in which no row could be judged leaves the files of judged rows as they were.
        if totals.statuses["ok"]:
            for fate in files.keys() - headed:
                await write_to(fate, b"")
    return is_proved


def tune(settings: Settings, labelled: Sequence[str], output: Path, *, dry_run: bool) -> None:
    """Write the judge that the search ends with, or only its rubric, and print its figures."""
    from .tasks.tune.tuning import Tuning

    check_output(output, [*labelled, *settings.read, settings.config.path])
    tuning, bar = Tuning(settings, labelled, say), ProgressBar()
    if dry_run:
        say("This leaves out the writer's three calls a round, and the judge's reasons.")
        return run_process(_estimate(settings, tuning.most_calls()))

    async def search() -> dict[str, Any]:
        async with Session.of(settings, say) as session:
            try:
                return await tuning.over(session.arun)
            finally:
                bar.summary(session.progress)

    figures = run_process(search())
    rubric = figures.pop("rubric")
    if output.suffix.lower() == ".toml" and (file := tuning.file(rubric)):
        write_text(output, file.text)
        say(*file.notes)
    elif rubric:
        # With not even a newline added, it is the judge that was tested.
        write_text(output, rubric)
    else:
        say(f"There is no rubric to use, so {output} was not written. Judge without --rubric.")
    write_rows(None, [figures])


def inquire(settings: Settings, inquiry: Inquiry) -> int:
    """Print what the inquiry finds. Returns the exit status."""
    from .console.report import print_findings

    options = settings.of(InquiryOptions)
    bar = ProgressBar(options.quiet)
    if options.dry_run:
        run_process(_estimate(settings, inquiry.most_calls()))
        return 0

    async def ask() -> "Findings":
        async with Session.of(settings, bar.say) as session:
            try:
                return await session.inquire(inquiry, bar.update)
            finally:
                bar.summary(session.progress)

    findings = run_process(ask())
    print_findings(findings, options)
    if findings.stopped:
        raise findings.stopped
    return 1 if findings.failures else 0


def compare(files: Sequence[str], options: CompareOptions, flags: dict[str, Any]) -> int:
    """Print the comparison, and write its flips. Returns the exit status."""
    from .analysis.report.document.findings import Findings
    from .console.report import print_findings
    from .tasks.compare import compared, settings_for

    settings = settings_for(options, flags)
    output = settings.of(InquiryOptions)
    check_outputs(settings, files, options.flips)
    found = compared(files, options, settings, say, write_rows, in_text=not output.json)
    if not isinstance(found, Findings):
        return inquire(settings, found)
    print_findings(found, output)
    return 1 if found.failures else 0


async def _estimate(settings: Settings, plan: Plan) -> None:
    async with Session.of(settings, say, shared=False) as session:
        figures = await session.aestimate(plan)
    say(*estimate_lines(figures))
    write_rows(None, [figures])


async def _judge(
    settings: Settings,
    plan: Plan,
    bar: ProgressBar,
    output: Output,
    write: Callable[[list[Any]], Awaitable[None]],
    *,
    encoded: bool = False,
) -> tuple[Progress, bool]:
    """Hand the plan's results to `write` as they come, for as long as `output` has a reader.

    If they may be `encoded`, those that workers have judged come as `Lines`. Returns the totals,
    and whether any promise was proved. The output is whole even if it was not.
    """

    def on_progress(progress: Progress) -> None:
        bar.update(progress)
        if output.is_abandoned():
            job.stop(BrokenPipeError(errno.EPIPE, "The reader has left"), grace=1)

    shortfall: list[str] = []
    async with Session.of(settings, bar.say, shared=False) as session:
        job = session.stream(plan, progress=on_progress)
        job.for_a_file, take = encoded, job.take_for_file if encoded else job.take
        try:
            async with job:
                try:
                    while results := await take():
                        await write(results)
                except Unproved as unproved:
                    shortfall.append(unproved.message)
                except BaseException:
                    await job.wind_down(PARTING_GRACE)  # A second interrupt ends this wait.
                    raise
        finally:
            bar.summary(job.progress)
    say(*job.conclusions, *shortfall)
    return job.progress, not shortfall
