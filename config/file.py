"""judgeline.toml: named providers and pools, limits for single models, and sweeps."""

import copy
import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Struct

from ..records import REWARD_PROVIDER, UsageError
from .engine import Limits
from .options import POSITIVE

DEFAULT_PATH = Path("judgeline.toml")
CONFIG_FORMAT = 1
MODEL_PARAMS = ("temperature", "top_p", "effort", "max_tokens", "extra")

T = TypeVar("T", bound=Struct)


class Capacity(Limits, kw_only=True):
    concurrency: Annotated[int | None, POSITIVE] = None


class EndpointTable(Capacity, kw_only=True):
    base_url: str | None = None
    key_env: str | None = None
    headers: dict[str, str] | None = None


class ProviderTable(EndpointTable, kw_only=True):
    """`kind` is the built-in provider that it behaves like. With `endpoints` it is a pool.

    `kind` may also name a user's own provider, which is called with `args`.
    """

    kind: str | None = None
    args: dict[str, Any] = {}
    service_tier: str | None = None
    price: str | None = None
    endpoints: list[EndpointTable] = []


class ModelTable(Capacity, kw_only=True):
    service_tier: str | None = None
    price: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    effort: str | None = None
    max_tokens: int | None = None
    extra: dict[str, Any] | None = None


class Measured(Struct, omit_defaults=True):
    """Says that [run] is a judge which the command `by` measured, on these sorts of `cases`.

    `fingerprint` tells whether it is still that judge. A calibration has a `target` and a `risk`.
    `served_by` has the model that answered for each one that was asked. `tuned_to` maps the key of
    each question whose labels a rubric was tuned to, to the key of the tuned judge's question.
    """

    by: str
    cases: list[str]
    target: float | None = None
    risk: float | None = None
    served_by: dict[str, str] = {}
    fingerprint: str = ""
    tuned_to: dict[str, str] = {}


class _Document(Struct):
    format: int = CONFIG_FORMAT
    measured: dict[str, Any] | None = None
    run: dict[str, Any] = {}
    sweeps: dict[str, dict[str, Any]] = {}
    providers: dict[str, dict[str, Any]] = {}
    models: dict[str, dict[str, Any]] = {}


class Config(Struct):
    path: Path = DEFAULT_PATH
    run: dict[str, Any] = {}
    sweeps: dict[str, dict[str, Any]] = {}
    providers: dict[str, ProviderTable] = {}
    models: dict[str, ModelTable] = {}
    measured: Measured | None = None

    def is_reward_model(self, model: str) -> bool:
        """By its provider, which may have a name of the user's."""
        provider, slash, _ = model.partition("/")
        kind = self.providers.get(provider, ProviderTable()).kind or provider
        return bool(slash) and kind == REWARD_PROVIDER

    def model_params(self) -> dict[str, dict[str, Any]]:
        """What each model's table says to ask it for."""
        return {
            model: {
                name: value for name in MODEL_PARAMS if (value := getattr(table, name)) is not None
            }
            for model, table in self.models.items()
        }

    def without_options(self, flags: Iterable[str]) -> "Config":
        """A copy in which no provider or model sets any of these options, so that the flag wins."""
        config = copy.deepcopy(self)
        endpoints = [table for pool in config.providers.values() for table in pool.endpoints]
        for name in {*Limits.__struct_fields__, "price", "service_tier"}.intersection(flags):
            for table in (*config.providers.values(), *config.models.values(), *endpoints):
                if hasattr(table, name):
                    setattr(table, name, None)
        return config


def check_names(names: Iterable[str], known: Iterable[str], what: str, where: str = "") -> None:
    known = sorted(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name.replace("-", "_").lower(), known, 1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise UsageError(f"{where}Unknown {what} {name!r}. {advice if known else ''}".strip())


def _table(values: Any, shape: type[T], where: str) -> T:
    if isinstance(values, dict):
        check_names(values, shape.__struct_fields__, "key", where)
    try:
        return msgspec.convert(values, shape)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{where}{error}") from None


def read_text(path: Path, option: str) -> str:
    """The text of the file that an option names."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path} for {option}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8 to use it for {option}.") from None


def load_config(chosen: Path | None) -> Config:
    """The file chosen, or judgeline.toml in the working folder if there is one."""
    path = chosen or DEFAULT_PATH
    if chosen is None and not path.exists():
        return Config()
    try:
        values = tomllib.loads(read_text(path, "config"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(version := values.get("format"), int) and version > CONFIG_FORMAT:
        raise UsageError(f"{path} has format {version}. Upgrade judgeline to read it.")
    document = _table(values, _Document, f"{path}: ")
    config = Config(path, document.run, document.sweeps)
    if document.measured is not None:
        config.measured = _table(document.measured, Measured, f"{path}, [measured]: ")
    for name, table in document.providers.items():
        where = f"{path}, [providers.{name}]: "
        endpoints = table.get("endpoints")
        for endpoint in endpoints if isinstance(endpoints, list) else ():
            _table(endpoint, EndpointTable, where)
        config.providers[name] = _table(table, ProviderTable, where)
    for name, table in document.models.items():
        where = f'{path}, [models."{name}"]: '
        if "/" not in name:
            raise UsageError(f"{where}Name the model as PROVIDER/MODEL.")
        config.models[name] = _table(table, ModelTable, where)
    return config
