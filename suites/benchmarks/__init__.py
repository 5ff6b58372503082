"""The field's benchmarks. Each is one module here, which is loaded only when it is asked for."""

import functools
import importlib
import pkgutil
from typing import Any

from ...analysis.report.suite import Suite, Suites
from ...records import Result, UsageError, no_notice
from ..functional.figures import PassAtK
from .common.base import Benchmark
from .common.data import Data

NAMES = tuple(one.name.replace("_", "-") for one in pkgutil.iter_modules(__path__) if not one.ispkg)


@functools.cache
def load(name: str) -> type[Benchmark]:
    if name not in NAMES:
        raise UsageError(f"Unknown benchmark {name!r}. Known: {', '.join(NAMES)}.")
    module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    return next(one for one in Benchmark.__subclasses__() if one.__module__ == module.__name__)


def recorded(row: dict[str, Any], index: int, path: str) -> Result | None:
    """A row of the results that some benchmark's official tool wrote, if it is one."""
    return next(filter(None, (load(name).recorded(row, index, path) for name in NAMES)), None)


def suites(data: Data | None = None) -> Suites:
    """What a report is handed, to learn how the results of each `Result.suite` are scored.

    Without `data`, the figures that need a benchmark's files are left out.
    """
    data = data or Data(None, None, no_notice)

    @functools.cache
    def named(name: str | None) -> Suite:
        if name in NAMES:
            return load(name)(data)
        return PassAtK() if name == PassAtK.name else Suite()

    return named
