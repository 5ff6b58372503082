"""Run LLM judges at the speed of the quota, pay for no call twice, and learn what to trust."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

import msgspec

from .config.adaptive import RankOptions, TuneOptions
from .config.analysis import NOISE_SAMPLE, CompareOptions, InquiryOptions, ReportOptions
from .config.keywords import Options
from .config.settings import AUDIT, EXPLAIN, JUDGING, Settings
from .console.output import check_outputs, write_results, write_rows
from .engine.usage import Progress
from .job import Job
from .records import (
    Call,
    Case,
    CaseFailed,
    JudgelineError,
    Message,
    Reply,
    Result,
    RunStopped,
    TryAgain,
    UsageError,
    Vote,
)
from .rewards.function import AsyncReward, Reward, async_reward, reward
from .session import Cases, OnProgress, Session, log
from .strategies import layers
from .strategies.brief import Brief, Judge, Layer, Note, Verdict
from .tasks.inquiry import Inquiry
from .tasks.results import Results

__version__ = "0.1.0"
__all__ = [
    "AsyncReward",
    "Brief",
    "Call",
    "Case",
    "CaseFailed",
    "Job",
    "Judge",
    "JudgelineError",
    "Layer",
    "Message",
    "Note",
    "Options",
    "Progress",
    "Reply",
    "Result",
    "Reward",
    "RunStopped",
    "Session",
    "TryAgain",
    "UsageError",
    "Verdict",
    "Vote",
    "as_dicts",
    "async_reward",
    "audit",
    "compare",
    "estimate",
    "explain",
    "layers",
    "load",
    "rank",
    "report",
    "reward",
    "run",
    "save",
    "stream",
    "tune",
]

_Path = str | os.PathLike[str]
_Probe = str | Callable[..., str | None]


def _for_one_job(options: Options) -> Session:
    return Session.of(Settings(options), log.warning, shared=False)


def run(cases: Cases, *, progress: OnProgress = False, **options: Unpack[Options]) -> list[Result]:
    """Judge dicts, cases or a file, and return the results in order. It works in a notebook too.

    The flags of `judgeline run` are keywords: `model`, `strategy`, `base_url`, `cache`, `rpm`, ...
    A case that fails gets a result that says so. `RunStopped` means that the user must act, and
    the same call then resumes. For many runs, use a `Session`.
    """
    with _for_one_job(options) as session:
        return session.run(cases, progress=progress)


@contextlib.asynccontextmanager
async def stream(
    cases: Cases, *, progress: OnProgress = False, **options: Unpack[Options]
) -> AsyncIterator[Job]:
    """Judge cases, and give results as they come: `async with stream(...) as results`.

    Takes what `run` takes. Cases are read only as results are taken, and leaving the block cancels
    the calls.
    """
    async with _for_one_job(options) as session, session.stream(cases, progress=progress) as job:
        yield job


def estimate(cases: Cases, **options: Unpack[Options]) -> dict[str, Any]:
    """The calls, tokens, cost and time that `run` would take, as ranges. Calls nothing."""
    with _for_one_job(options) as session:
        return session.estimate(cases)


def rank(
    files: Sequence[_Path],
    *,
    top: int | None = None,
    tolerance: float | None = None,
    progress: OnProgress = False,
    **options: Unpack[Options],
) -> list[Result]:
    """The pair results that settle the order of models, each with a file of outputs."""
    from .tasks.rank.ranking import Ranking

    own = {"top": top, "tolerance": tolerance, "all_pairs": True}
    settings = Settings({**options, **own}, (*JUDGING, RankOptions))
    ranking = Ranking(settings, [os.fspath(file) for file in files], log.warning)
    with Session.of(settings, log.warning, shared=False) as session:
        results = session.run(ranking.plan, progress=progress)
    log.warning("%s", "\n".join(ranking.summary()))
    return results


def tune(
    labelled: Cases,
    *,
    writer: str | None = None,
    rounds: int | None = None,
    random_labels: bool | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """The figures of `judgeline tune`, with its `rubric` and the whole judge as `config`."""
    from .tasks.tune.tuning import Tuning

    own = {"writer": writer, "rounds": rounds, "random_labels": random_labels}
    settings = Settings({**options, **own}, (*JUDGING, TuneOptions))
    tuning = Tuning(settings, labelled, log.warning)
    with Session.of(settings, log.warning) as session:
        figures = session.portal.call(tuning.over, session.arun)
    file = tuning.file(figures["rubric"])
    return figures | {"config": file and file.text}


def _inquire(settings: Settings, inquiry: Inquiry, progress: OnProgress) -> list[dict[str, Any]]:
    """The rows of the command's `--json`, or under `dry_run` the one row of the estimate."""
    from .console.report import write_page

    options = settings.of(InquiryOptions)
    with Session.of(settings, log.warning) as session:
        if options.dry_run:
            return [session.estimate(inquiry.most_calls())]
        findings = session.portal.call(session.inquire, inquiry, progress)
    write_page(findings, options.html)
    log.warning("%s", "\n".join([*findings.failures, *findings.remarks]))
    if findings.stopped:
        raise findings.stopped
    return findings.rows


def explain(
    results: Results,
    second: Results | None = None,
    *,
    failure: str | Sequence[str] | None = None,
    pick: str | Sequence[str] | None = None,
    writer: str | None = None,
    sample: int | None = None,
    modes: _Path | None = None,
    save_modes: _Path | None = None,
    html: _Path | None = None,
    dry_run: bool | None = None,
    progress: OnProgress = False,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """The rows of `judgeline explain --json`: one for each failure mode, the commonest first."""
    from .tasks.explain.explaining import Explaining

    own = {"failure": failure, "pick": pick, "writer": writer, "sample": sample, "html": html}
    own |= {"modes": Path(modes) if isinstance(modes, str) else modes, "save_modes": save_modes}
    settings = Settings({**options, **own, "dry_run": dry_run}, EXPLAIN)
    inputs = [results] if second is None else [results, second]
    check_outputs(settings, inputs)
    return _inquire(settings, Explaining(settings, inputs, log.warning), progress)


def audit(
    cases: Cases,
    *,
    drift: bool = False,
    probe: _Probe | Sequence[_Probe] = (),
    must_notice: _Probe | Sequence[_Probe] = (),
    max_cases: int | None = None,
    pick: str | None = None,
    html: _Path | None = None,
    dry_run: bool | None = None,
    progress: OnProgress = False,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """The rows of `judgeline audit --json`. With `drift`, give results in place of cases."""
    from .tasks.audit import audit_of

    own = {"drift": drift, "probe": probe, "must_notice": must_notice, "max_cases": max_cases}
    settings = Settings({**options, **own, "pick": pick, "html": html, "dry_run": dry_run}, AUDIT)
    check_outputs(settings, [cases])
    return _inquire(settings, audit_of(settings, cases, log.warning), progress)


def report(
    results: Iterable[Result | dict[str, Any]] | _Path,
    *,
    by: str | Sequence[str] = (),
    data: _Path | None = None,
    leaderboard: bool = False,
    control: str | Sequence[str] = (),
    random_labels: bool = False,
) -> list[dict[str, Any]]:
    """The rows of `judgeline report --json`, whose flags the keywords are."""
    from .tasks.report import make_report
    from .tasks.results import with_results

    options = ReportOptions(
        by=by, control=control, leaderboard=leaderboard, random_labels=random_labels
    )
    folder = Path(data) if data else None
    made = with_results(
        lambda read: make_report(read, options, folder, log.warning), log.warning, results
    )
    return [row for board in made for row in board.rows()] if isinstance(made, list) else made.rows


def compare(
    first: Results,
    second: Results | None = None,
    *,
    pick: str | Sequence[str] = (),
    random_labels: bool = False,
    flips: _Path | None = None,
    html: _Path | None = None,
    noise: bool = False,
    noise_sample: int = NOISE_SAMPLE,
    dry_run: bool | None = None,
    progress: OnProgress = False,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """The rows of `judgeline compare --json`, whose flags the keywords are.

    Each side is results, their dicts, or a path. Only `noise` makes calls, and takes `options`.
    """
    from .analysis.report.document.findings import Findings
    from .console.report import write_page
    from .tasks.compare import compared, settings_for

    own = CompareOptions(
        pick=pick,
        random_labels=random_labels,
        flips=Path(flips) if flips else None,
        noise=noise,
        noise_sample=noise_sample,
    )
    settings = settings_for(own, {**options, "html": html, "dry_run": dry_run})
    inputs, page = [first] if second is None else [first, second], settings.of(InquiryOptions).html
    check_outputs(settings, inputs, own.flips)
    found = compared(inputs, own, settings, log.warning, write_rows)
    if not isinstance(found, Findings):
        return _inquire(settings, found, progress)
    write_page(found, page)
    return found.rows


def as_dicts(results: Iterable[Result]) -> list[dict[str, Any]]:
    """The results as their JSON has them, for `pandas.json_normalize` and the like."""
    return [msgspec.json.decode(msgspec.json.encode(result)) for result in results]


def save(results: Iterable[Result], path: _Path) -> None:
    """Write results as NDJSON, as `judgeline run -o` does."""
    write_results(Path(path), results)


def load(path: _Path) -> list[Result]:
    """Read results: judgeline's own, AlpacaEval's annotations or FastChat's judgments."""
    from .tasks.results import load_results

    return list(load_results([Path(path)], log.warning))
