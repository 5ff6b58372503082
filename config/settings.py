"""Gathers the options of a run. Flags or keywords come first, then a named sweep, then [run]."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec
from msgspec import Struct

from ..records import Case, UsageError
from .adaptive import AuditOptions, RankOptions, TuneOptions
from .analysis import InquiryOptions
from .engine import EngineOptions, Limits
from .explaining import ExplainOptions, SortOptions
from .file import Config, check_names, load_config, read_text
from .inputs import BenchOptions, CandidateOptions, DataOptions, InputOptions
from .judging import Document, JudgeOptions
from .options import Flag, Option, OptionGroup, options_of
from .providers import with_named_providers
from .proxy import ProxyOptions
from .run import OutputOptions, StopOptions
from .service import RewardOptions, ServeOptions

T = TypeVar("T", bound=Struct)


class ConfigOptions(OptionGroup, kw_only=True):
    """Configuration"""

    config: Annotated[Path | None, Flag("Read this file, not ./judgeline.toml.", "FILE")] = None
    sweep: Annotated[str | None, Flag("Take the options of this sweep from it.", "NAME")] = None


JUDGING = (JudgeOptions, InputOptions, EngineOptions, StopOptions, ConfigOptions)
"""The options of any function that judges outputs."""

FOR_NOISE = (JudgeOptions, EngineOptions, ConfigOptions)
"""The options that `compare` takes only in order to judge a sample again."""

KEYWORDS = (*JUDGING, CandidateOptions, ProxyOptions)
"""The options that a program may give to a session or a job."""

AUDIT = (AuditOptions, InquiryOptions, JudgeOptions, InputOptions, EngineOptions, ConfigOptions)
EXPLAIN = (ExplainOptions, InquiryOptions, SortOptions, EngineOptions, ConfigOptions)

_IN_FILE = (
    *KEYWORDS, OutputOptions, BenchOptions, DataOptions, RankOptions, TuneOptions, RewardOptions,
    ServeOptions,
)  # fmt: skip
"""One judgeline.toml serves every command, and each passes over the options of the others."""
SESSION_ONLY = (
    *Limits.__struct_fields__, "share", "concurrency", "cache", "http_client", "ray", "workers",
    "config",
)  # fmt: skip


def _value(option: Option, value: Any, folder: Path | None, where: str) -> Any:
    """Check a plain value's type. `folder` is set for a config file, whose paths start there."""
    takes, is_file = option.takes, option.flag and option.flag.file
    if option.name == "inputs":
        return str(folder / value) if folder and value != "-" else os.fspath(value)
    if folder and isinstance(value, dict) and (is_file or option.name == "examples"):
        return _inline(option, value, where)
    if is_file and not folder and isinstance(value, str):
        if os.path.isfile(value) or re.fullmatch(r"\S+\.(md|txt|toml|jsonl?)", value):
            raise UsageError(f"{option.name} takes text or a Path. Pass Path({value!r}).")
        return value
    if takes is Path and isinstance(value, str | os.PathLike):
        path = (folder or Path()) / Path(value).expanduser()
        if not is_file:
            return path
        text = read_text(path, option.name)
        return Document(path, text) if option.repeats else text
    if not isinstance(value, str | int | float) and (not option.flag or option.flag.takes):
        return value  # An object from Python, which the part that uses it checks.
    try:
        return msgspec.convert(value, str if takes is Path else takes)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}{option.name}: {error}.") from None


def _inline(option: Option, table: dict[str, Any], where: str) -> Any:
    """What a config file holds itself, in place of a path: a text, or an example as JSON."""
    key = "case" if option.name == "examples" else "text"
    if option.name == "rubric" and key not in table:
        return table  # Several rubrics, each under its name.
    if table.keys() != {key} or not isinstance(table[key], str):
        raise UsageError(f'{where}{option.name} takes a path, or {{ {key} = "..." }}.')
    try:
        return msgspec.json.decode(table[key], type=Case) if key == "case" else table[key]
    except msgspec.DecodeError as error:
        raise UsageError(f"{where}{option.name}: {error}.") from None


def _checked(
    values: Mapping[str, Any], known: Mapping[str, Option], folder: Path | None, where: str
) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        option = known[name]
        if option.repeats and (name == "examples" or not isinstance(value, Mapping)):
            items = value if isinstance(value, list | tuple) else [value]
            checked[name] = [_value(option, item, folder, where) for item in items]
        else:
            checked[name] = _value(option, value, folder, where)
    return checked


class Settings:
    """All the options of one session or job. Each part takes its own struct with `of`.

    `shapes` are the structs whose fields may be given.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        shapes: Sequence[type[Struct]] = KEYWORDS,
        config: Config | None = None,
    ) -> None:
        known = _known(ConfigOptions, *shapes)
        check_names(given, known, "option")
        self._shapes = shapes
        self._groups: dict[type[Struct], Any] = {}
        self.given = given = {name: value for name, value in given.items() if value is not None}
        self.values = _checked(given, known, None, "")
        self.read = _input_paths(given, known, None)
        self.read_for_config: list[Path] = []
        choosing = self.of(ConfigOptions)
        self._loaded = config or load_config(choosing.config)
        self.config = self._loaded.without_options(given)
        self.values = self._from_file(choosing.sweep) | self.values
        self._name_providers()
        self.values.setdefault("model_params", self.config.model_params())
        if self.of(StopOptions).wanted():
            if self.values.get("balanced"):
                raise UsageError("Stopping early needs a random order, so leave out --balanced.")
            self.values["shuffle"] = True

    def overridden(self, options: Mapping[str, Any]) -> "Settings":
        """The settings of a job that has options of its own."""
        if not options:
            return self
        changed = Settings(self.given | dict(options), self._shapes, self._loaded)
        for name in SESSION_ONLY:
            if changed.values.get(name) != self.values.get(name):
                raise UsageError(f"A session's jobs share its {name}, so give that to Session().")
        return changed

    def _name_providers(self) -> None:
        """Move providers' arguments from the names of models, which are stored, to the config."""
        providers = dict(self.config.providers)

        def named(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(named, value))
            return with_named_providers(value, providers) if isinstance(value, str) else value

        for name in self.values.keys() & {"model", "candidate", "writer", "proxy_judge"}:
            self.values[name] = named(self.values[name])
        self.config = msgspec.structs.replace(self.config, providers=providers)

    def _from_file(self, sweep: str | None) -> dict[str, Any]:
        """The options that [run] and the sweep set, of those that were not given."""
        config, known = self.config, _known(*_IN_FILE, *self._shapes)
        del known["config"], known["sweep"]
        keys = [name for name, option in known.items() if option.flag or name == "inputs"]
        tables = {"run": config.run} | {f"sweeps.{name}": t for name, t in config.sweeps.items()}
        for name, table in tables.items():
            check_names(table, keys, "key", f"{config.path}, [{name}]: ")
        if sweep is not None:
            check_names([sweep], config.sweeps, "sweep", f"{config.path}: ")
        values = config.run | config.sweeps.get(sweep or "", {})
        wanted = {name: value for name, value in values.items() if name not in self.values}
        checked = _checked(wanted, known, config.path.parent, f"{config.path}: ")
        self.read_for_config = _input_paths(wanted, known, config.path.parent)
        # The file's rule for stopping is for run and bench. All else needs every result.
        if OutputOptions not in self._shapes or RankOptions in self._shapes:
            checked.pop("stop_when_decided", None)
            checked.pop("stop_width", None)
        if ProxyOptions not in self._shapes:
            checked.pop("agreement", None)
        if BenchOptions not in self._shapes:
            checked.pop("candidate", None)  # The file's candidates are for benchmarks alone.
        return checked

    def of(self, shape: type[T]) -> T:
        """Made and checked once, and then shared by all who ask."""
        if shape not in self._groups:
            names = self.values.keys() & shape.__struct_fields__
            self._groups[shape] = shape(**{name: self.values[name] for name in names})
        return cast(T, self._groups[shape])


def _input_paths(
    given: Mapping[str, Any], known: Mapping[str, Option], folder: Path | None
) -> list[Path]:
    """The files that options name. They are inputs too, which -o must not overwrite."""
    paths: list[Path] = []
    for name, value in given.items():
        if name not in ("output", "cache", "html", "save_modes"):
            option = known[name]
            takes_text = option.flag and option.flag.file and not folder
            names_files = option.takes is Path and not takes_text
            for one in value if isinstance(value, list | tuple) else [value]:
                if isinstance(one, os.PathLike) or (names_files and isinstance(one, str)):
                    paths.append((folder or Path()) / Path(one).expanduser())
    return paths


def _known(*shapes: type[Struct]) -> dict[str, Option]:
    return {name: option for shape in shapes for name, option in options_of(shape).items()}
