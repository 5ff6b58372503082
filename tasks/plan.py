"""What a job is to do: its scorers and its cases, put together from its options."""

import contextlib
import functools
import hashlib
import os
import stat
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from ..common.chunks import Chunk, MostRows
from ..common.files import paths_in
from ..config.curating import FilterOptions
from ..config.engine import EngineOptions
from ..config.inputs import CandidateOptions, InputOptions
from ..config.judging import JudgeOptions
from ..config.run import OutputOptions
from ..config.settings import Settings
from ..readers.cursors import draws_on_sqlite
from ..readers.frames import is_frame, records
from ..readers.join import Join, beside
from ..readers.reader import Reader
from ..readers.selection import first_chunks, selected
from ..records import Ask, Case, Notice, Result, Scorer, Shard, UsageError, no_notice
from ..strategies import build, reward_models
from ..strategies.brief import Judge
from ..suites import functional
from .conditions import Condition
from .generate import Matchups, generating
from .measured import as_measured
from .proxy.goal import Goal, goal_of

HASHED_MEGABYTES = 256  # Of each input file, for the name of a run.

Cases = Callable[[Notice], Iterable[Case] | AsyncIterable[Case]]

_STORED = (stat.S_IFREG, stat.S_IFDIR)


def _type_name(value: object) -> str:
    return type(value).__name__


_encode = msgspec.msgpack.Encoder(enc_hook=_type_name).encode


class Plan(NamedTuple):
    """What a job is to do. `files` are all that `cases` reads, and `rows` what it holds in memory.

    `size` is None where only judging the cases would tell. They are read on a thread if that
    `may_block`. `observe` is given each result as it is taken. Under --shard, `size_of_whole` is
    that of all shards. Where the input allows it, `chunks` gives the same cases for workers to
    read, so change a plan's cases only through `with_cases`. With a `goal`, a proxy settles some of
    the cases, and may learn from the verdicts of a `cheap` judge.
    """

    scorers: list[Scorer]
    cases: Cases
    files: Sequence[str] = ()
    size: Callable[[], int | None] = lambda: None
    rows: Sequence[Any] = ()
    may_block: bool = False
    observe: Callable[[Result], None] | None = None
    size_of_whole: Callable[[], int | None] = lambda: None
    thread_bound: bool = False  # Only the thread that gave the cases may read them.
    chunks: Callable[[Notice, MostRows], Iterator[Chunk]] | None = None
    goal: Goal | None = None
    cheap: Scorer | None = None

    def with_cases(self, cases: Cases) -> "Plan":
        return self._replace(cases=cases, chunks=None)

    def find(self, id: str | None, notice: Notice) -> Case:
        """The case with this id, or with none the first."""
        cases = self.cases(notice)
        for case in cases if isinstance(cases, Iterable) else ():
            if id in (None, str(case.id)):
                return case
        raise UsageError(f"No case has the id {id}." if id else "The input holds no case.")


def plan_of(scorer: Scorer, cases: Sequence[Case]) -> Plan:
    return Plan([scorer], lambda notice: cases, size=lambda: len(cases))


def mixed_plan(steps: Sequence[tuple[Scorer, Case]]) -> Plan:
    """Each case under a scorer of its own, in one job. A result's `source` is its step's number."""
    scorers = [scorer for scorer, _ in steps]

    async def decide(case: Case, ask: Ask) -> Result:
        return await scorers[int(case.source or 0)].decide(case, ask)

    models = tuple(dict.fromkeys(model for scorer in scorers for model in scorer.models))
    first = scorers[0] if scorers else Scorer("", "", (), decide)
    offline = all(scorer.offline for scorer in scorers)
    cases = [replace(case, source=str(number)) for number, (_, case) in enumerate(steps)]
    return plan_of(replace(first, models=models, offline=offline, decide=decide), cases)


def _checks() -> Judge:
    from ..strategies.checks import judge

    return judge


def scorers(
    settings: Settings, convention: build.Convention | None = None, judge: str | None = None
) -> list[Scorer]:
    """Each judge under each strategy, held to what its file says was measured."""
    return as_measured(settings, unchecked_scorers(settings, convention, judge))


def unchecked_scorers(
    settings: Settings, convention: build.Convention | None = None, judge: str | None = None
) -> list[Scorer]:
    chosen = settings.of(JudgeOptions)
    if judge and not chosen.model:
        chosen = replace(chosen, model=[judge])
    return scorers_of(settings, chosen, convention)


def scorers_of(
    settings: Settings, chosen: JudgeOptions, convention: build.Convention | None = None
) -> list[Scorer]:
    """The scorers that the `chosen` options give, whatever judge the settings name."""
    chosen = replace(chosen, examples=list(_examples(chosen, settings.of(InputOptions))))
    judges = {"ifeval": _checks, "tests": lambda: functional.judge(chosen)}
    engine = settings.of(EngineOptions)
    concurrency = None if engine.batch else engine.concurrency  # A batch needs all calls at once.
    is_reward_model = settings.config.is_reward_model
    for option in ("candidate", "writer"):
        names = settings.values.get(option) or ()
        if name := next(filter(is_reward_model, [names] if isinstance(names, str) else names), ""):
            raise UsageError(
                f"{name} is a reward model and writes no text, so it is no --{option}."
            )
    convention = convention or build.Convention()
    built = build.Builder(chosen, judges, convention, concurrency, is_reward_model).scorers()
    return [
        replace(one, offline=(one.judge in judges and one.strategy == "plain")) for one in built
    ]


def with_proxy(
    settings: Settings,
    plan: Plan,
    filtering: FilterOptions | None = None,
    conditions: Sequence[Condition] = (),
) -> Plan:
    """The plan with any promise that the options make."""
    if not (goal := goal_of(settings, plan.scorers, filtering, conditions)):
        return plan
    if not (judge := goal.options.proxy_judge):
        return plan._replace(goal=goal)
    chosen = settings.of(JudgeOptions)
    if isinstance(judge, str) and settings.config.is_reward_model(judge):  # It reads no prompt.
        chosen = JudgeOptions(**{name: getattr(chosen, name) for name in reward_models.TAKEN})
    (cheap,) = scorers_of(settings, replace(chosen, model=[judge]))
    return plan._replace(goal=goal, cheap=cheap)


def _examples(chosen: JudgeOptions, reading: InputOptions) -> Iterator[Case]:
    for item in chosen.examples:
        reader = Reader(InputOptions(ignore_keys=reading.ignore_keys), chosen)
        for case in reader.files([str(item)]) if isinstance(item, Path) else reader.values([item]):
            if case.problem:
                raise UsageError(f"--examples: {case.problem.message}")
            yield case


def reader_of(settings: Settings, notice: Notice = no_notice) -> Reader:
    reading, unanswered = settings.of(InputOptions), bool(settings.of(CandidateOptions).candidate)
    if unanswered and reading.all_pairs:  # It is the candidates that meet, not the files.
        reading = replace(reading, all_pairs=False, join=None)
    quiet = settings.of(OutputOptions).quiet
    return Reader(reading, settings.of(JudgeOptions), notice, unanswered=unanswered, quiet=quiet)


def _with_candidates(settings: Settings, plan: Plan) -> Plan:
    """The plan whose cases are prompts, with the outputs that any candidates are to write."""
    if not (candidates := settings.of(CandidateOptions).candidate):
        return plan
    judging = settings.of(JudgeOptions)
    matchups = Matchups(candidates, settings.of(InputOptions), judging)

    def cases(notice: Notice) -> Iterable[Case] | AsyncIterable[Case]:
        prompts, once = plan.cases(notice), functools.cache(notice)
        if isinstance(prompts, AsyncIterable):
            return (case async for prompt in prompts for case in matchups.cases(prompt, once))
        return (case for prompt in prompts for case in matchups.cases(prompt, once))

    def size() -> int | None:
        """Only files can be read twice."""
        again = plan.files and plan.size() and cases(no_notice)
        return sum(1 for _ in again) if isinstance(again, Iterator) else None

    built = [generating(one, matchups.candidates, judging.model_params) for one in plan.scorers]
    return plan.with_cases(cases)._replace(scorers=built, size=size)


def of_values(settings: Settings, given: Any, built: list[Scorer], notice: Notice) -> Plan:
    """For a program: a path, a list of paths, a data frame, or any iterable of rows and cases."""
    reading = settings.of(InputOptions)
    if paths := paths_in(given):
        return of_files(settings, paths, built)
    if reading.baseline or (reading.all_pairs and not settings.of(CandidateOptions).candidate):
        raise UsageError("baseline and all_pairs join files, so give the cases as paths.")
    reader = reader_of(settings, notice)
    if isinstance(given, AsyncIterable):
        if reading.selects() or reading.group:
            raise UsageError("An async iterable is judged as it comes. Select the cases in it.")
        convert = reader.converter(given)
        return _with_candidates(settings, Plan(built, lambda _: convert.async_values(given)))
    if table := is_frame(given):
        given = records(given)
    elif isinstance(given, Mapping | Case):
        given = [given]
    elif not isinstance(given, Iterable):
        kind = type(given).__name__
        raise UsageError(f"Cases are an iterable, a data frame or a path, not a {kind}.")
    cases = selected(reader.values(given, table), reading, settings.of(JudgeOptions).seed)
    count = len(given) if isinstance(given, Sized) else None
    if reading.limit and count:
        count = min(count, reading.limit)
    known = not (reading.balanced or reading.part()[1] > 1 or reading.group)
    rows = given if isinstance(given, list | tuple) else ()
    plan = Plan(built, lambda _: cases, (), lambda: count if known else None, rows)
    if rows is not given:
        plan = plan._replace(may_block=True, thread_bound=draws_on_sqlite(given))
    if reading.shard and rows:
        plan = plan._replace(
            size_of_whole=lambda: of_values(_unsharded(settings), rows, built, no_notice).size()
        )
    return _with_candidates(settings, plan)


def of_files(settings: Settings, inputs: Sequence[str], built: list[Scorer] | None = None) -> Plan:
    reading = settings.of(InputOptions)
    if not inputs:
        raise UsageError("Name an input file, or - for standard input.")
    files = beside(reading.baseline, inputs)
    for path in files:
        if path != "-" and not os.access(path, os.R_OK):
            raise UsageError(f"The input {path} does not exist or is not readable.")
    if reading.baseline and settings.of(CandidateOptions).candidate and len(files) != 2:
        raise UsageError(
            "With --candidate, --baseline goes with one other file, of prompts. Without "
            "--baseline, the candidates meet the outputs that the input holds."
        )
    silent, seed = reader_of(settings), settings.of(JudgeOptions).seed
    join: Join | None = None  # The latest, so that counting its cases takes no second join.

    def cases(notice: Notice) -> Iterable[Case]:
        nonlocal join
        reader = reader_of(settings, notice)
        join = reader.join(files) if reader.joins else None
        return selected(join.cases(notice) if join else reader.files(files), reading, seed)

    def chunks(notice: Notice, most: MostRows) -> Iterator[Chunk]:
        read = functools.partial(reader_of(settings, notice).chunks, files)
        return first_chunks(read, most, reading.limit) if reading.limit else read(most)

    def size() -> int | None:
        with contextlib.suppress(UsageError):  # The run reports it, after the rows before it.
            if not reading.selects():
                return join.count() if join else silent.count(files)
            read = join.cases(no_notice) if join else silent.files(files)
            return sum(1 for _ in selected(read, reading, seed))
        return None

    built, piped = built or scorers(settings), any(map(_is_stream, files))
    if piped or "-" in files:
        return _with_candidates(settings, Plan(built, cases, files, may_block=piped))
    plan = Plan(built, cases, files, size, chunks=chunks if reading.takes_rows_in_turn() else None)
    plan = _with_candidates(settings, plan)
    return plan._replace(size_of_whole=lambda: of_files(_unsharded(settings), inputs, built).size())


def _unsharded(settings: Settings) -> Settings:
    return settings.overridden({"shard": "1/1"})


def _is_stream(name: str) -> bool:
    """Whether reading this input may wait for another program."""
    try:
        return stat.S_IFMT(os.stat(0 if name == "-" else name).st_mode) not in _STORED
    except OSError:
        return False


def run_name(plan: Plan, reading: InputOptions, first: Case) -> str:
    """`Result.run`: a digest of what is judged, and by whom. How calls are made is no part of it.

    Of an input that can be read only once, the first case is all that is known in time.
    """
    return _digest(plan, reading, replace(first, source=None))


def shard_of(plan: Plan, reading: InputOptions, first: Case) -> Shard | None:
    """`Result.shard`. Each shard starts with another case, so their common name has none."""
    number, count = reading.part()
    if count == 1:
        return None
    whole = _digest(plan, replace(reading, shard=None), first.suite)
    return Shard(number or count, count, whole, plan.size_of_whole())


def _given_fields(case: Case) -> dict[str, Any]:
    """A struct's encoding shows how many fields it could have, so a new one would rename runs."""
    optional = ((name, getattr(case, name)) for name in case.__struct_fields__[2:])
    given = {name: value for name, value in optional if value not in (None, "", (), {})}
    del given["thought_opened"]  # The reader works it out, so it says nothing new of the input.
    return {"input": case.input, "outputs": case.outputs} | given


def _digest(plan: Plan, reading: InputOptions, start: object) -> str:
    chosen = {name: value for name, value in asdict(reading).items() if value}
    chosen |= {"shard": reading.part(), "baseline": bool(reading.baseline)}
    judges = [(one.judge, one.strategy, one.setup, one.models) for one in plan.scorers]
    digest = hashlib.sha256()
    for part in (judges, chosen, start, *plan.rows):
        try:
            digest.update(_encode(_given_fields(part) if isinstance(part, Case) else part))
        except OverflowError:  # MessagePack has no integers past 64 bits.
            digest.update(msgspec.json.encode(part, enc_hook=_type_name))
        except (TypeError, ValueError, RecursionError):
            digest.update(ascii(type(part)).encode())
    for path in filter(os.path.isfile, plan.files):
        digest.update(b"%d" % os.path.getsize(path))
        with open(path, "rb") as file:
            for _ in range(HASHED_MEGABYTES):
                digest.update(file.read(2**20))
    return digest.hexdigest()[:12]
