"""Candidates: models that write the outputs of a case, just before it is judged."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..config.inputs import InputOptions
from ..config.judging import JudgeOptions
from ..records import (
    Ask,
    Call,
    Case,
    CaseFailed,
    Message,
    Notice,
    Result,
    Scorer,
    Text,
    UsageError,
)
from ..strategies.concurrency import together
from ..strategies.layers.tournaments import rate
from ..strategies.model import Model, model_of
from ..strategies.responding import Respond, single_turn
from ..strategies.strategy import strategies

RESPONSE_CAP = 2048


async def _write(
    model: Model, ask: Ask, messages: Sequence[Message], temperature: float, cap: int | None
) -> str:
    params, pinned = model.params, model.pinned
    if cap:
        pinned += ("cap",)
    if "temperature" not in pinned:
        params = replace(params, temperature=temperature)
    cap = model.max_tokens or cap or RESPONSE_CAP
    call = Call(model.name, tuple(messages), params, (), cap, pinned, purpose="respond")
    try:
        reply = await ask(call)
    except CaseFailed as error:
        raise CaseFailed(error.kind, f"{model.name} wrote no response. {error.message}") from None
    if reply.finish != "stop" and not reply.text.strip():
        kind = "truncated" if reply.finish == "length" else reply.finish
        message = f"{model.name} wrote no response ({kind})."
        if kind == "truncated":
            message += f' Raise max_tokens under [models."{model.name}"] in judgeline.toml.'
        raise CaseFailed(kind, message)
    return reply.text


def generating(
    scorer: Scorer,
    candidates: Sequence[str],
    model_params: Mapping[str, Mapping[str, Any]],
    respond: Respond = single_turn,
) -> Scorer:
    """The same scorer, which first has written what a case's last `models` have yet to write."""
    if unnamed := [name for name in candidates if "/" not in name]:
        raise UsageError(f"--candidate takes PROVIDER/MODEL, such as openai/{unnamed[0]}.")
    models = {name: model_of(name, JudgeOptions(model_params=model_params)) for name in candidates}

    async def decide(case: Case, ask: Ask) -> Result:
        if waiting := case.models[len(case.outputs) :]:
            writers = (functools.partial(_write, models[name], ask) for name in waiting)
            written = await together([respond(case, write) for write in writers])
            outputs = (*case.outputs, *(one.outputs[-1] for one in written))
            case = replace(written[-1], outputs=outputs)
        return await scorer.decide(case, ask)

    return replace(scorer, models=(*scorer.models, *candidates), decide=decide)


class Matchups:
    """Who meets whom on a user's own prompts. Any outputs that a row has come first."""

    def __init__(
        self, candidates: Sequence[str], reading: InputOptions, judging: JudgeOptions
    ) -> None:
        self.candidates = tuple(dict.fromkeys(candidates))
        self._baseline, self._all_pairs = bool(reading.baseline), reading.all_pairs
        self._rates = any(one.has(rate) for one in strategies(judging, "plain"))
        self._grades = bool(
            judging.scale or judging.categories or judging.questionnaire or judging.preset
        )

    def cases(self, case: Case, notice: Notice) -> Iterator[Case]:
        """The cases of one row. Its labels are dropped, since they are about other outputs."""
        given = self._given(case)
        names = (*(name for name, _ in given), *self.candidates)
        places = range(len(names))
        groups: Iterable[Sequence[int]] = [places]
        if self._all_pairs and len(names) > 1:
            groups = itertools.combinations(places, 2)
        elif (self._grades or case.criteria) and not (self._rates or self._baseline):
            groups = ((place,) for place in places[len(given) :])
            if given:
                notice("Only the candidates are graded. To compare with the rows, add -s rate.")
        elif self._baseline or len(given) == 1:
            groups = ((0, place) for place in places[1:])
        for group in groups:
            outputs = tuple(given[place][1] for place in group if place < len(given))
            models = tuple(names[place] for place in group)
            outputs = () if case.problem else outputs
            yield replace(case, outputs=outputs, models=models, label=None, labels=())

    def _given(self, case: Case) -> list[tuple[str, Text]]:
        """A row's own outputs, each after its author. A blank one waits to be filled."""
        if self._baseline:
            first, *second = case.models or ("baseline",)
            baseline, *own = case.outputs or ("",)
            return [(first, baseline), *(one for one in zip(second, own, strict=False) if one[1])]
        count = len(case.outputs) if any(case.outputs) else 0
        names: Sequence[str] = case.models
        if len(names) != count:
            names = ["baseline"] if count == 1 else [f"output {n + 1}" for n in range(count)]
        return list(zip(names, case.outputs, strict=False))
