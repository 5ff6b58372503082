"""From options to a model's parameters, and the name of that setup."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ..config.judging import JudgeOptions
from ..records import Params, UsageError
from .model import Model

_CAP_FIELDS = re.compile(
    r'"(max_(?:completion_|output_)?tokens|maxOutputTokens|n|candidateCount)":\d'
)


def model_of(name: str, sampling: JudgeOptions, logprobs: bool = False) -> Model:
    """Flags go before the model's own table in judgeline.toml."""
    chosen = dict(sampling.model_params.get(name, {}))
    for field in ("temperature", "top_p", "effort", "max_tokens", "extra"):
        if (value := getattr(sampling, field)) is not None:
            chosen[field] = value
    if isinstance(extra := chosen.get("extra"), str):
        try:
            chosen["extra"] = msgspec.json.decode(extra, type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise UsageError(
                f'--extra takes a JSON object, such as {{"seed": 1}}: {error}.'
            ) from None
    if taken := _CAP_FIELDS.search(msgspec.json.encode(chosen.get("extra")).decode()):
        # The quota and the budget count on one reply, within the cap that the engine chose.
        raise UsageError(f"--extra may not set {taken[1]}. Use --max-tokens, or --samples.")
    if sampling.logprobs:
        chosen["logprobs"] = True
    cap = chosen.pop("max_tokens", None)
    pinned = (*chosen, *["cap"] * bool(cap), *["schema"] * sampling.structured)
    params = replace(Params(temperature=0.0, logprobs=logprobs or None), **chosen)
    return Model(name, params, pinned, cap, sampling.structured, None, not sampling.no_follow_up)


def setup_of(options: JudgeOptions, models: Sequence[str], rubric: str | None) -> str:
    """A hash of all that can change a scorer's verdicts, other than its judge and strategy."""
    tables = {name: dict(options.model_params.get(name, {})) for name in models}
    for table in tables.values():
        table.pop("max_tokens", None)
    chosen = asdict(options) | {"rubric": rubric}
    chosen["models"] = {name: table for name, table in tables.items() if table}
    for name in ("model", "strategy", "seed", "max_tokens", "model_params"):
        del chosen[name]
    del chosen["test_timeout"], chosen["test_memory"], chosen["unsafe_no_sandbox"]
    given = {name: value for name, value in chosen.items() if value or type(value) is float}
    encoded = msgspec.json.encode(given, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:8] if given else ""
