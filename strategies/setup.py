"""What results say of the options that they were judged with: a hash, and the options too."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..config.judging import JudgeOptions
from ..config.options import options_of
from ..config.secrets import public_extra
from ..records import Case, Label

WORDING = ("rubric", "rules", "template")
"""The options that a result's `question` holds, and so its `judged_with` does not."""

OWN_CODE = "own_code"
"""The key of `judged_with` that lists what took part in the judging, but is no option."""

BENCHMARK_PROMPTS = "a benchmark's prompts"

_NO_OPTIONS_OF_A_JUDGE = ("model", "strategy", "unsafe_no_sandbox")
_NOT_HASHED = ("seed", "max_tokens", "test_timeout", "test_memory", "model_params")


def given_options(
    options: JudgeOptions, models: Sequence[str], rubric: str | None
) -> dict[str, Any]:
    """The options of one scorer that differ from their defaults, as JSON would hold them."""
    tables = {name: dict(options.model_params.get(name, {})) for name in models}
    chosen = msgspec.structs.asdict(options) | {"rubric": rubric}
    chosen["model_params"] = {name: table for name, table in tables.items() if table}
    given = {
        name: chosen[name]
        for name, option in options_of(JudgeOptions).items()
        if name not in _NO_OPTIONS_OF_A_JUDGE
        and chosen[name] != option.default
        and (chosen[name] or type(chosen[name]) is float)
    }
    return msgspec.json.decode(msgspec.json.encode(given), type=dict[str, Any])


def setup_of(given: Mapping[str, Any]) -> str:
    """`Result.setup`: a hash of the options that keep results apart in a report."""
    hashed = {name: value for name, value in given.items() if name not in _NOT_HASHED}
    for model, table in given.get("model_params", {}).items():
        if asked := {name: value for name, value in table.items() if name != "max_tokens"}:
            hashed.setdefault("models", {})[model] = asked
    if "examples" in hashed:
        hashed["examples"] = [_as_hashed(example) for example in hashed["examples"]]
    encoded = msgspec.json.encode(hashed, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:8] if hashed else ""


def _as_hashed(example: Mapping[str, Any]) -> Case:
    """An example as stored setups have it: in a case's order, and without its labels' origin."""
    case = msgspec.convert(example, Case)
    labels = tuple(Label(one.value, one.rater, one.criterion, one.random) for one in case.labels)
    return replace(case, labels=labels, labelled_under="")


def judged_with(given: Mapping[str, Any], own_code: Sequence[str]) -> dict[str, Any] | None:
    """`Result.judged_with`: the options that the question does not hold, with no secrets."""
    recorded = _public({name: value for name, value in given.items() if name not in WORDING})
    if tables := recorded.get("model_params"):
        recorded["model_params"] = {model: _public(table) for model, table in tables.items()}
    if recorded.get("orders") != "random":
        recorded.pop("seed", None)  # It then only picks the cases.
    if own_code:
        recorded[OWN_CODE] = list(own_code)
    return recorded or None


def _public(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"extra": public_extra(options["extra"])} if "extra" in options else options
