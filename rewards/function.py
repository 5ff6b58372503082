"""A judge as a reward function, with the call that TRL makes."""

import functools
import itertools
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

from msgspec.structs import replace

from ..config.judging import JudgeOptions
from ..config.keywords import RewardKeywords
from ..config.service import RewardOptions, TrainerOptions
from ..config.settings import JUDGING, Settings
from ..engine.portal import Portal
from ..readers.fields import parse_mapping
from ..records import Result, UsageError
from ..session import Session, log
from ..strategies.build import Convention
from ..strategies.layers.tournaments import all_pairs
from ..tasks import plan
from .local import LocalJudges
from .log import ResultLog
from .marks import check_scored
from .protocol import JudgeRequest
from .remote import RemoteJudges
from .steps import ONE_JUDGE, Grader, Judges, Sample, Step, groups_of

_TRAINERS_OWN = ("completion_ids", "environments")  # Lists that are no columns of the data set.
_OWN = (RewardOptions, TrainerOptions)
_WITH_A_SERVER = (
    "model", "strategy", "field", "keep_thinking",
    *(name for shape in _OWN for name in shape.__struct_fields__),
)  # fmt: skip


class _Remote:
    """The way to a server from one process."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        if others := [name for name in options if name not in _WITH_A_SERVER]:
            raise UsageError(f"The server sets {others[0]}, so give that to `judgeline serve`.")
        self._judges, self._options = RemoteJudges(url), options
        self.portal, self._pid = Portal(), os.getpid()

    async def judge(self, request: JudgeRequest) -> list[Result]:
        judge, strategy = self._options.get("model"), self._options.get("strategy")
        return await self._judges.judge(replace(request, judge=judge, strategy=strategy))

    def close(self) -> None:
        if self._pid == os.getpid():
            self.portal.close(self._judges.aclose)


class _Rewarding:
    """Holds only its options until it is called, and starts afresh in each process."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        choice = {
            name: str(options[name]) for name in ["on_failure"] if options.get(name) is not None
        }
        self._settings = settings = Settings({**options, **choice}, (*JUDGING, *_OWN))
        self._trainer = trainer = settings.of(TrainerOptions)
        self.__name__ = trainer.name
        self._steps = itertools.count()
        self._say_once = functools.lru_cache(8)(log.warning)
        self._remotes: dict[int, _Remote] = {}
        self._local: LocalJudges | None = None
        if trainer.server:
            self._way()
        else:
            check_scored(settings.of(JudgeOptions))
            session = Session.of(settings, log.warning, eager=True)
            self._local = LocalJudges(session, trusted=True)
            # A knockout finds the best, and ranks the others by the luck of the draw.
            session.scorers = plan.scorers(settings, Convention(tournament=all_pairs))
            if len(session.scorers) > 1:
                raise UsageError(ONE_JUDGE)
        field = settings.given.get("field", ())
        self._grader = Grader(
            settings.of(RewardOptions),
            log.warning,
            relative=trainer.relative,
            keep_thinking=settings.of(JudgeOptions).keep_thinking,
            fields=parse_mapping([field] if isinstance(field, str) else field),
            log=ResultLog(trainer.log) if trainer.log else None,
        )

    def __reduce__(self) -> tuple[type[Self], tuple[Mapping[str, Any]]]:
        return type(self), (self._options,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections and the cache. The end of the process does that too."""
        if self._local:
            self._local.session.close()
        else:
            self._close_remote()

    @property
    def counts(self) -> dict[str, int]:
        """Completions so far: `judged`, or failed through the `provider` or the `completion`."""
        return dict(self._grader.failures.counts)

    def _way(self) -> tuple[Portal, Judges]:
        if self._local:
            return self._local.session.portal, self._local.judge
        if os.getpid() not in self._remotes:
            made = _Remote(self._trainer.server or "", self._settings.given)
            self._remotes[os.getpid()] = made
            self._close_remote = weakref.finalize(self, made.close)
        remote = self._remotes[os.getpid()]
        return remote.portal, remote.judge

    def grade(self, samples: Sequence[Sample], step: int | None = None) -> Step:
        portal, judges = self._way()
        return portal.block_on(self._grader.grade(judges, samples, self._groups(samples), step))

    async def agrade(self, samples: Sequence[Sample], step: int | None = None) -> Step:
        portal, judges = self._way()
        work = self._grader.grade(judges, samples, self._groups(samples), step)
        return await portal.wait_for(work)

    async def acall(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        """The async form of the call."""
        step = await self.agrade(_samples(prompts, completions, columns), self._step(columns))
        return self._told(step, columns)

    def _step(self, columns: Mapping[str, Any]) -> int:
        step = getattr(columns.get("trainer_state"), "global_step", columns.get("step"))
        return step if isinstance(step, int) else next(self._steps)

    def _groups(self, samples: Sequence[Sample]) -> list[list[int]]:
        groups = groups_of(samples)
        sizes, whole = {len(group) for group in groups}, self._trainer.num_generations
        if whole:
            split = any(size % whole for size in sizes)
        else:
            several = os.environ.get("WORLD_SIZE", "1") != "1"
            uneven = len(sizes) > 1 or 1 in sizes
            split = self._trainer.relative and (uneven or (several and len(groups) == 1))
        if split:
            self._say_once(
                f"A group {'was' if whole else 'seems to be'} split across processes, and each "
                "process sees only its own part. Make the batch of each process a multiple of "
                "num_generations, and give that number to the reward."
            )
        return groups

    def _told(self, step: Step, columns: Mapping[str, Any]) -> list[float]:
        if step.marks and callable(log_metric := columns.get("log_metric")):
            for cause in ("provider", "completion"):
                failed = sum(mark.cause == cause for mark in step.marks)
                log_metric(f"{self.__name__}/{cause}_failures", failed / len(step.marks))
        return step.rewards


class Reward(_Rewarding):
    """Call it with `prompts`, `completions` and other columns, for one float from 0 to 1 each."""

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        step = self.grade(_samples(prompts, completions, columns), self._step(columns))
        return self._told(step, columns)


class AsyncReward(_Rewarding):
    """As `Reward`, but the call is awaited, so that TRL runs it beside other async rewards."""

    __call__ = _Rewarding.acall


def _samples(
    prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]
) -> list[Sample]:
    if isinstance(prompts, str) or isinstance(completions, str) or len(prompts) != len(completions):
        raise UsageError(
            "Give lists of prompts and completions, with one prompt for each completion."
        )
    lists = {}
    for name, values in columns.items():
        values = values.tolist() if hasattr(values, "tolist") else values
        if isinstance(values, list | tuple) and name not in _TRAINERS_OWN:
            if len(values) != len(prompts):
                raise UsageError(f"{name} has {len(values)} values for {len(prompts)} completions.")
            lists[name] = values
    return [
        Sample(prompt, completion, {name: values[index] for name, values in lists.items()})
        for index, (prompt, completion) in enumerate(zip(prompts, completions, strict=True))
    ]


def reward(**options: Unpack[RewardKeywords]) -> Reward:
    """A reward function for TRL and the like. It takes the options of `run`, and these:

    - `relative`: judge each group against itself, and not each completion alone.
    - `num_generations`: the size of a group, so that one that was split can be told.
    - `deadline`, `on_failure`, `max_failures`: what to do about slow and failed calls.
    - `log`: a results file to append to. `name`: what the trainer logs the reward as.
    - `server`: the URL of a `judgeline serve` to use in place of a session in this process.
    """
    return Reward(options)


def async_reward(**options: Unpack[RewardKeywords]) -> AsyncReward:
    """As `reward`, but its call is awaited."""
    return AsyncReward(options)
