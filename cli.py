"""The command line: parses options, calls the library, and prints."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import Struct

from . import commands
from .config.adaptive import RankOptions, TuneOptions
from .config.analysis import (
    CalibrateOptions,
    CompareOptions,
    InquiryOptions,
    ReportOptions,
    ReviewOptions,
)
from .config.curating import ExportOptions, FilterOptions
from .config.engine import EngineOptions
from .config.file import load_config
from .config.flags import command
from .config.inputs import BenchOptions, CandidateOptions, DataOptions, InputOptions
from .config.judging import JudgeOptions
from .config.proxy import ProxyOptions
from .config.run import OutputOptions, StopOptions, destination
from .config.service import RewardOptions, ServeOptions
from .config.settings import AUDIT, EXPLAIN, FOR_NOISE, ConfigOptions, Settings
from .console.maintenance import batch, cache
from .console.output import check_output, check_outputs, write_results, write_rows, write_text
from .console.process import exit_statuses, run_process
from .console.progress import say
from .console.sheets import check_suffix, write_csv
from .engine.preview import preview
from .engine.routes import check_providers_known
from .readers.rows import has_fields, read_rows
from .records import RESULT_FIELDS, Result, visible
from .suites.benchmarks import NAMES, suites
from .tasks import plan
from .tasks.bench import benchmark_data, of_benchmark
from .tasks.results import load_results, with_results

_RUN = (JudgeOptions, OutputOptions, InputOptions, EngineOptions, StopOptions, ConfigOptions)
_TUNE = (TuneOptions, JudgeOptions, InputOptions, EngineOptions, ConfigOptions)
_SERVE = (ServeOptions, RewardOptions, JudgeOptions, InputOptions, EngineOptions, ConfigOptions)

app = typer.Typer(
    help="Run LLM judges at the speed of the quota, pay for no call twice, and know how far to "
    "trust the result.",
    epilog="Example: judgeline run pairs.csv -m openai/gpt-6-luna | judgeline report -",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Loading rich would nearly double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(cache, name="cache")
app.add_typer(batch, name="batch")

Results = Annotated[list[str], typer.Argument(help="Files of results, or - for standard input.")]
Out = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write here, not to standard output.",
        callback=destination,
    ),
]


def _settings(flags: dict[str, Any], *more: type[Struct]) -> Settings:
    return Settings(flags, (*_RUN, *more))


@command(
    app,
    "run pairs.jsonl -m openai/gpt-6-luna -s default+swap -o results.jsonl",
    *_RUN,
    CandidateOptions,
    ProxyOptions,
)
def run(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(help="JSONL, JSON, CSV, Excel or Parquet files, or - for standard input."),
    ] = None,
    **flags: Any,
) -> None:
    """Judge cases, and write one result a line. To resume, run the same command again."""
    settings = _settings(flags | {"inputs": inputs or None}, CandidateOptions, ProxyOptions)
    planned = plan.of_files(settings, settings.of(OutputOptions).inputs)
    raise typer.Exit(commands.run(settings, plan.with_proxy(settings, planned)))


@command(
    app,
    "filter answers.jsonl -m openai/gpt-6-luna --keep 'score>=7' -o kept.jsonl",
    FilterOptions,
    ProxyOptions,
    JudgeOptions,
    InputOptions,
    EngineOptions,
    ConfigOptions,
    name="filter",
)
def filter_rows(
    input: Annotated[str, typer.Argument(help="A file of cases, or - for standard input.")],
    **flags: Any,
) -> None:
    """Judge each row, and write those that pass as they came in."""
    own = {name: flags.pop(name) for name in FilterOptions.__struct_fields__ if name in flags}
    options = FilterOptions(**own)
    raise typer.Exit(commands.filter_rows(Settings(flags), input, options))


@command(app, "rank models/*.jsonl -m openai/gpt-6-luna --top 1 -o pairs.jsonl", RankOptions, *_RUN)
def rank(
    files: Annotated[list[str], typer.Argument(help="One file of outputs for each model.")],
    **flags: Any,
) -> None:
    """Rank models, judging only the pairs that settle their order."""
    from .tasks.rank.ranking import Ranking, most_calls

    settings = _settings(flags | {"all_pairs": True}, RankOptions)
    if settings.of(OutputOptions).dry_run:
        say("These are the figures of all pairs. A ranking takes a part that the results decide.")
        raise typer.Exit(commands.run(settings, most_calls(settings, files)))
    ranking = Ranking(settings, files, say)
    try:
        raise typer.Exit(commands.run(settings, ranking.plan))
    finally:
        say(*ranking.summary())


@command(
    app,
    "tune labelled.jsonl -m openai/gpt-6-luna --writer openai/gpt-6.1-sol -o judge.toml",
    *_TUNE,
)
def tune(
    labelled: Annotated[list[str], typer.Argument(help="Cases or results, with labels.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the whole judge to NAME.toml, or only its rubric to any other name.",
        ),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate, and call nothing.")] = False,
    **flags: Any,
) -> None:
    """Write a rubric that brings the judge closer to your labels."""
    commands.tune(Settings(flags, _TUNE), labelled, output, dry_run=dry_run)


@command(app, "audit cases.jsonl -m openai/gpt-6-luna --html audit.html", *AUDIT)
def audit(
    inputs: Annotated[list[str], typer.Argument(help="Files of cases or, for --drift, results.")],
    **flags: Any,
) -> None:
    """Probe a judge for bias, or check it for drift, with no labels."""
    from .tasks.audit import audit_of

    settings = Settings(flags, AUDIT)
    check_outputs(settings, inputs)
    raise typer.Exit(commands.inquire(settings, audit_of(settings, inputs, say)))


@command(
    app, "bench llmbar -m openai/gpt-6-luna -o results.jsonl", BenchOptions, DataOptions, *_RUN
)
def bench(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(NAMES)}.")],
    responses: Annotated[
        list[str] | None, typer.Argument(help="Files of responses, in the benchmark's format.")
    ] = None,
    **flags: Any,
) -> None:
    """Run a benchmark. On a terminal, its report follows."""
    settings = _settings(flags, BenchOptions, DataOptions)
    data = benchmark_data(settings.of(DataOptions).data, settings.of(EngineOptions).cache, say)
    planned = of_benchmark(settings, name, responses or [], data)
    shows_report = sys.stderr.isatty() and not settings.of(OutputOptions).quiet
    kept: list[Result] = []
    status = commands.run(settings, planned, kept if shows_report else None)
    if kept:
        from .analysis.report.build import report
        from .console.report import say_report

        say_report(report(kept, ReportOptions(), suites(data)))
    raise typer.Exit(status)


@command(app, "serve -m openai/gpt-6-luna --scale 1-10 --port 8642", *_SERVE)
def serve(**flags: Any) -> None:
    """Judge over HTTP, with one quota, cache and budget."""
    from .server.serve import serve

    run_process(serve(Settings(flags, _SERVE)))


@command(app, "report results.jsonl --by subset --html report.html", ReportOptions, DataOptions)
def report(results: Results, **flags: Any) -> None:
    """Turn results into figures, each with its interval."""
    from .console.report import print_leaderboards, print_report
    from .tasks.report import make_report

    data = flags.pop("data", None)
    options = ReportOptions(**flags)
    check_output(options.html, results)
    made = with_results(lambda read: make_report(read, options, data, say, results), say, results)
    if isinstance(made, list):
        return print_leaderboards(made, options)
    print_report(made, options)
    raise typer.Exit(1 if made.failures else 0)


@command(
    app,
    "compare before.jsonl after.jsonl --require 'difference.low>=-2%' --flips flips.jsonl",
    CompareOptions,
    InquiryOptions,
    unlisted=FOR_NOISE,
)
def compare(
    first: Annotated[str, typer.Argument(help="A file of results.")],
    second: Annotated[
        str | None, typer.Argument(help="A second file, unless the first holds both.")
    ] = None,
    **flags: Any,
) -> None:
    """Compare two runs, judges or candidates. Only cases that both scored count."""
    own = {name: flags.pop(name) for name in CompareOptions.__struct_fields__ if name in flags}
    files = [path for path in (first, second) if path]
    raise typer.Exit(commands.compare(files, CompareOptions(**own), flags))


@command(app, "explain results.jsonl --writer openai/gpt-6.1-sol --html failures.html", *EXPLAIN)
def explain(
    results: Annotated[str, typer.Argument(help="A file of results, or - for standard input.")],
    second: Annotated[
        str | None, typer.Argument(help="A later file, to find which modes grew.")
    ] = None,
    **flags: Any,
) -> None:
    """Name the ways in which outputs fail, and how often each occurs."""
    from .tasks.explain.explaining import Explaining

    settings, files = Settings(flags, EXPLAIN), [results, second] if second else [results]
    check_outputs(settings, files)
    raise typer.Exit(commands.inquire(settings, Explaining(settings, files, say)))


@command(
    app,
    "prompts pairs.jsonl -s default+metrics --id 7",
    InputOptions,
    CandidateOptions,
    JudgeOptions,
    ConfigOptions,
)
def prompts(
    inputs: Annotated[list[str], typer.Argument(help="Files of cases.")],
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The case to show, if not the first.")
    ] = None,
    **flags: Any,
) -> None:
    """Print the exact prompts for one case, and call nothing."""
    settings = _settings(flags, CandidateOptions)
    settings.values.setdefault("model", ["any/model"])
    planned = plan.of_files(settings, inputs)
    case = planned.find(id, say)
    text = run_process(preview(planned.scorers, case, say))
    write_text(None, visible(text) if sys.stdout.isatty() else text)


@command(app, "calibrate labelled.jsonl --target 0.9 -o cascade.toml", CalibrateOptions)
def calibrate(results: Results, output: Out = None, **flags: Any) -> None:
    """Write a cascade that meets a target agreement with labels."""
    from .analysis.calibrate import calibrate

    options = CalibrateOptions(**flags)
    source = load_config(options.config)
    check_output(output, [*results, source.path] if output and not source.measured else results)
    calibration = with_results(lambda read: calibrate(read, options, source), say, results)
    check_providers_known(calibration.models, source)
    write_text(output, calibration.config)
    say(*calibration.summary())


@command(app, "review results.jsonl --sample 100 -o review.csv", ReviewOptions)
def review(results: Results, output: Out = None, **flags: Any) -> None:
    """Write a blind sheet for people to label."""
    from .analysis.labelling.review import review_sheet
    from .analysis.labelling.sheets import check_replaceable

    check_output(output, results)
    check_suffix(output, "csv")
    check_replaceable(output, read_rows, sheets_only=True)
    options = ReviewOptions(**flags)
    write_csv(with_results(lambda read: [*review_sheet(read, options, say)], say, results), output)


@command(app, "label results.jsonl first.csv second.csv -o labelled.jsonl")
def label(
    results: Annotated[str, typer.Argument(help="The results that the sheets were made from.")],
    sheets: Annotated[list[str], typer.Argument(help="The raters' filled sheets.")],
    output: Out = None,
) -> None:
    """Add the labels in review sheets to results."""
    from .analysis.labelling.readback import labelled
    from .analysis.labelling.sheets import is_own_column

    check_output(output, [results, *sheets])
    check_suffix(output, "jsonl")
    filled = {sheet: read_rows(sheet, is_own_column) for sheet in sheets}
    holds_results = output and output.is_file() and has_fields(output, RESULT_FIELDS)
    replaced = load_results([output], say) if output and holds_results else ()
    write_results(output, labelled(load_results([results], say), filled, say, replaced))


@command(app, "export results.jsonl --format dpo -o preferences.jsonl", ExportOptions)
def export(results: Results, output: Out = None, **flags: Any) -> None:
    """Export training data, or results as a table."""
    from .analysis.export import flat
    from .analysis.labelling.sheets import check_replaceable
    from .analysis.training import Export

    options = ExportOptions(**flags)
    check_output(output, results)
    check_suffix(output, "csv" if options.format == "csv" else "jsonl")
    if options.format == "csv":
        check_replaceable(output, read_rows, sheets_only=False)
        return with_results(lambda read: write_csv(flat(read, say), output), say, results)
    with_results(lambda read: write_rows(output, Export(options).rows(read, say)), say, results)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"judgeline {version('judgeline')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.freeze()  # Searching our modules for cycles at exit would take a tenth of a short command.
    # Cases and results are many and short-lived, and scanning them for cycles finds none.
    gc.set_threshold(50_000, 10, 10)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds 15 MB more.
    with exit_statuses():
        app()
