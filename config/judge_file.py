"""The file that `tune` and `calibrate` write: one judge with all its options, for `--config`."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from . import toml
from .file import MODEL_PARAMS, Config, Measured
from .judging import JudgeOptions
from .options import options_of
from .secrets import WITHHELD, public_arguments, public_table, public_url

HEADER = (
    "# A judge that `judgeline {by}` measured. Use it with `judgeline run CASES --config FILE`.\n"
    "# What was measured holds for these options. To use other ones, delete [measured].\n"
)


class WholeJudge(NamedTuple):
    """All that decides a verdict. `models` are the language models in `name`.

    `options` are those of `JudgeOptions` that were given, as plain values with no secrets.
    """

    name: str
    strategy: str
    models: Sequence[str]
    options: Mapping[str, Any]

    def fingerprint(self) -> str:
        """Changes with all but the seed, which also picks cases, and leaves any order as random."""
        options = {name: value for name, value in self.options.items() if name != "seed"}
        if isinstance(extra := options.get("extra"), str) and extra != WITHHELD:
            options["extra"] = json.loads(extra)
        whole = (public_arguments(self.name), public_arguments(self.strategy), options)
        plain = json.loads(json.dumps(whole), parse_int=float)  # So that 1 and 1.0 are the same.
        return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:12]


def sort_of_case(outputs: int, *, has_criteria: bool) -> str:
    """Under the same options, cases get the same kind of question if they are of the same sort."""
    sort = {1: "single outputs", 2: "pairs"}.get(outputs, "sets of three or more outputs")
    return f"{sort} with criteria" if has_criteria else sort


class JudgeFile(NamedTuple):
    """The text of the file, and what its user must know that it could not hold."""

    text: str
    notes: list[str]


def judge_file(
    judge: WholeJudge, measured: Measured, source: Config, base_url: str | None
) -> JudgeFile:
    """`source` is the configuration that it was measured under.

    The tables of the judge's providers and models are copied from there, since a run that is
    given this file reads no judgeline.toml.
    """
    run = _run_table(judge)
    if base_url := base_url or source.run.get("base_url"):
        run["base_url"] = public_url(str(base_url))
    measured = msgspec.structs.replace(measured, fingerprint=judge.fingerprint())
    tables = {("measured",): msgspec.to_builtins(measured), ("run",): run}
    tables |= dict(_model_tables(judge, source))
    body = "\n".join(toml.table(path, values) for path, values in tables.items())
    notes = []
    if WITHHELD in body:
        notes.append(
            f"What may be a secret is written as {WITHHELD}. The file runs once you have filled "
            "that in, or give the option as a flag."
        )
    return JudgeFile(f"{HEADER.format(by=measured.by)}\n{body}", notes)


def _run_table(judge: WholeJudge) -> dict[str, Any]:
    """Texts stand in the file itself, so that it can be moved. The long ones come last."""
    short: dict[str, Any] = {
        "model": public_arguments(judge.name),
        "strategy": public_arguments(judge.strategy),
    }
    long: dict[str, Any] = {}
    for name, option in options_of(JudgeOptions).items():
        if name not in judge.options or not option.flag:
            continue
        value = judge.options[name]
        if option.flag.file:
            long[name] = {"text": value}
        elif name == "examples":
            long[name] = [{"case": json.dumps(case, ensure_ascii=False)} for case in value]
        elif name == "extra" and not isinstance(value, str) and "null" in json.dumps(value):
            short[name] = json.dumps(value)  # TOML has no null.
        else:
            short[name] = value
    return short | long


def _model_tables(judge: WholeJudge, source: Config) -> Iterator[tuple[Any, dict[str, Any]]]:
    for model in judge.models:
        provider = model.partition("/")[0]
        if provider in source.providers:
            yield ("providers", provider), public_table(source.providers[provider])
        known = msgspec.structs.asdict(source.models[model]) if model in source.models else {}
        table = {name: one for name, one in known.items() if one and name not in MODEL_PARAMS}
        if table := table | judge.options.get("model_params", {}).get(model, {}):
            yield ("models", model), table
