"""The figures of each kind of answer. A kind names its module here in `Kind.reported_as`."""

import functools
import importlib

from ..columns import UNREAD
from .base import KindFigures


@functools.cache
def figures_of(name: str) -> KindFigures:
    if name == UNREAD:
        return KindFigures()
    found: KindFigures = importlib.import_module(f".{name}", __name__).FIGURES
    return found
