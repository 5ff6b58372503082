"""The plan of a benchmark's run."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ..config.inputs import BenchOptions, InputOptions
from ..config.judging import JudgeOptions
from ..config.settings import Settings
from ..engine.cache.store import data_folder
from ..readers.join import beside
from ..readers.selection import evenly, selected, shuffled
from ..records import Case, Notice, UsageError
from ..suites.benchmarks import load
from ..suites.benchmarks.common.base import Sources, check_subsets
from ..suites.benchmarks.common.data import Data
from .generate import generating
from .plan import Plan, scorers


def benchmark_data(chosen: Path | None, cache: Path | None, notice: Notice) -> Data:
    """The benchmarks' files: those in the `chosen` folder, or else downloads beside the cache."""
    return Data(chosen, data_folder(cache), notice)


def of_benchmark(settings: Settings, name: str, responses: Sequence[str], data: Data) -> Plan:
    benchmark = load(name)(data)
    benching, reading = settings.of(BenchOptions), settings.of(InputOptions)
    judging = settings.of(JudgeOptions)
    if benchmark.tests_judges and (responses or benching.candidate):
        raise UsageError(f"{benchmark.title} tests judges on its own outputs. Give only -m and -s.")
    if not (benchmark.tests_judges or responses or benching.candidate):
        raise UsageError(f"{name} needs a file of responses, or --candidate PROVIDER/MODEL.")
    for option in ("field", "baseline", "all_pairs", "join"):
        if getattr(reading, option) and option not in benchmark.reads:
            message = f"{name} does not take --{option.replace('_', '-')}"
            if option not in ("field", "join"):  # judgeline.toml may set these for other runs.
                raise UsageError(f"{message}. For that, use `judgeline run`.")
            data.notice(f"{message}, so it is ignored.")
    benching = replace(benching, candidate=list(dict.fromkeys(benching.candidate)))
    if benchmark.judge and judging.model not in ((), [benchmark.judge]):
        data.notice(f"-m replaces {name}'s own judge. To test a model, use --candidate instead.")
    paired = scorers(settings, benchmark.convention, benchmark.judge)
    if benchmark.scale or benchmark.convention.question:
        judges = (model for scorer in paired for model in scorer.models)
        if model := next(filter(settings.config.is_reward_model, judges), None):
            raise UsageError(f"{name} has grades of its own, which the reward model {model} lacks.")
    if benching.candidate:
        params = judging.model_params
        paired = [generating(one, benching.candidate, params, benchmark.respond) for one in paired]
    cases = list(benchmark.cases(Sources(responses, reading, benching)))
    if not cases:
        raise UsageError("There is nothing to pair. Give two or more models' answers.")
    if benching.subset and not benchmark.reads_subset:
        cases = _subsets(cases, benchmark.subsets, benching.subset)
    whole = (
        len(_selected(cases, replace(reading, shard=None), judging.seed)) if reading.shard else None
    )
    cases = _selected(cases, reading, judging.seed)
    files = beside(reading.baseline, responses)
    plan = Plan(paired, lambda notice: cases, files, lambda: len(cases))
    # The subsets are part of what is judged, and so of the run's name.
    return plan._replace(rows=sorted(benching.subset), size_of_whole=lambda: whole)


def _subsets(cases: list[Case], field: str | None, wanted: Sequence[str]) -> list[Case]:
    check_subsets(wanted, sorted({str(case.meta[field]) for case in cases}) if field else ())
    return [case for case in cases if case.meta[field or ""] in wanted]


def _selected(cases: list[Case], options: InputOptions, seed: int) -> list[Case]:
    """The same draw for every candidate. Subsets are drawn from in turn."""
    drawn: Iterable[Case] = {case.id: case for case in cases}.values()
    if options.balanced:
        drawn = selected(drawn, InputOptions(balanced=options.balanced), seed)
        options = replace(options, balanced=None, difficulty=True, shuffle=True)
    elif options.limit:
        drawn = evenly(shuffled(drawn, seed), "subset")
    ids = {case.id for case in itertools.islice(drawn, options.limit)}
    kept = (case for case in cases if case.id in ids)
    return list(selected(kept, replace(options, limit=None), seed))
