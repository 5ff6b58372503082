"""A judge as a reward function, with the call that TRL makes."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

from ..config.judging import JudgeOptions
from ..config.keywords import RewardKeywords
from ..config.service import RewardOptions, TrainerOptions
from ..config.settings import JUDGING, Settings
from ..engine.portal import PerProcess
from ..readers.fields import parse_mapping
from ..records import UsageError
from ..session import Session, log
from ..strategies.build import Convention
from ..strategies.layers.tournaments import all_pairs
from ..tasks import plan
from .grading import Grader, Grades, Rollout, groups_of
from .local import LocalJudges
from .log import ResultLog

if TYPE_CHECKING:
    from .remote import RemoteJudges

_TRAINERS_OWN = ("completion_ids", "environments")  # Lists that are no columns of the data set.
_OWN = (RewardOptions, TrainerOptions)
_WITH_A_SERVER = (
    "model", "strategy", "field", "keep_thinking",
    *(name for shape in _OWN for name in shape.__struct_fields__),
)  # fmt: skip


class _RewardBase:
    """Holds only its options until it is called, and starts afresh in each process."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        if options.get("on_failure") is not None:  # It is a word or a number, and so declared text.
            options = {**options, "on_failure": str(options["on_failure"])}
        if isinstance(thinks := options.get("policy_thinks"), bool):  # As YAML reads yes and no.
            options = {**options, "policy_thinks": "yes" if thinks else "no"}
        self._settings = settings = Settings(options, (*JUDGING, *_OWN))
        self._trainer = trainer = settings.of(TrainerOptions)
        self.__name__ = trainer.name
        self._steps = itertools.count()
        self._say_once = functools.lru_cache(8)(log.warning)
        self._remote: PerProcess[RemoteJudges] = PerProcess()
        self._local = None if trainer.server else _local_judges(settings)
        self._judges()  # Shows now if the options do not go with a server.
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
        self._judges().portal.close()

    @property
    def counts(self) -> dict[str, int]:
        """Completions so far: `judged`, or failed through the `provider` or the `completion`."""
        return dict(self._grader.failures.counts)

    def _judges(self) -> "LocalJudges | RemoteJudges":
        return self._local or self._remote.get(lambda: _remote_judges(self._settings))

    def grade(self, rollouts: Sequence[Rollout], step: int | None = None) -> Grades:
        judges, groups = self._judges(), self._groups(rollouts)
        return judges.portal.call(self._grader.grade, judges.judge, rollouts, groups, step)

    async def agrade(self, rollouts: Sequence[Rollout], step: int | None = None) -> Grades:
        judges, groups = self._judges(), self._groups(rollouts)
        return await judges.portal.acall(self._grader.grade, judges.judge, rollouts, groups, step)

    async def acall(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        """The async form of the call."""
        grades = await self.agrade(_rollouts(prompts, completions, columns), self._step(columns))
        self._log_metrics(grades, columns)
        return grades.rewards

    def _step(self, columns: Mapping[str, Any]) -> int:
        step = getattr(columns.get("trainer_state"), "global_step", columns.get("step"))
        return step if isinstance(step, int) else next(self._steps)

    def _groups(self, rollouts: Sequence[Rollout]) -> list[list[int]]:
        groups = groups_of(rollouts)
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

    def _log_metrics(self, grades: Grades, columns: Mapping[str, Any]) -> None:
        if grades.marks and callable(log_metric := columns.get("log_metric")):
            for name, values in grades.metrics().items():
                log_metric(f"{self.__name__}/{name}", sum(values) / len(values))


class Reward(_RewardBase):
    """Call it with `prompts`, `completions` and other columns, for one float each."""

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        grades = self.grade(_rollouts(prompts, completions, columns), self._step(columns))
        self._log_metrics(grades, columns)
        return grades.rewards


class AsyncReward(_RewardBase):
    """As `Reward`, but the call is awaited, so that TRL runs it beside other async rewards."""

    __call__ = _RewardBase.acall


def _local_judges(settings: Settings) -> LocalJudges:
    session = Session.of(settings, log.warning, eager=True)
    judges = LocalJudges(session, trusted=True)
    # A knockout finds the best, and ranks the others by the luck of the draw.
    # A judge that was measured keeps the tournament that it was measured with.
    convention = None if settings.config.measured else Convention(tournament=all_pairs)
    session.scorers = plan.scorers(settings, convention)
    judges.check_gives_rewards()
    return judges


def _remote_judges(settings: Settings) -> "RemoteJudges":
    from .remote import RemoteJudges

    given = settings.given
    if others := [name for name in given if name not in _WITH_A_SERVER]:
        raise UsageError(f"The server sets {others[0]}, so give that to `judgeline serve`.")
    url = settings.of(TrainerOptions).server or ""
    return RemoteJudges(url, given.get("model"), given.get("strategy"), log.warning)


def _rollouts(
    prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]
) -> list[Rollout]:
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
        Rollout(prompt, completion, {name: values[index] for name, values in lists.items()})
        for index, (prompt, completion) in enumerate(zip(prompts, completions, strict=True))
    ]


def reward(**options: Unpack[RewardKeywords]) -> Reward:
    """A reward function for TRL and the like. It takes the options of `run`, and these:

    - `relative`: judge each group against itself, and not each completion alone.
    - `num_generations`: the size of a group, so that one that was split can be told.
    - `deadline`, `on_failure`, `max_failures`: what to do about slow and failed calls.
    - `hedge`: by default a call that is far slower than the others is sent again. 0 turns that off.
    - `log`: a results file to append to. `name`: what the trainer logs the reward as.
    - `server`: the URL of a `judgeline serve` to use in place of a session in this process.
    """
    return Reward(options)


def async_reward(**options: Unpack[RewardKeywords]) -> AsyncReward:
    """As `reward`, but its call is awaited."""
    return AsyncReward(options)
