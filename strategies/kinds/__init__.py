"""The kinds of answer. Each is a subclass of `Kind` in a module here, and needs no other entry."""

import functools
import importlib
import pkgutil

from .base import Kind


@functools.cache
def kinds() -> dict[str, type[Kind]]:
    """Every kind, by the name that results give it."""
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f".{entry.name}", __name__)
        for one in vars(module).values():
            if isinstance(one, type) and issubclass(one, Kind) and "name" in vars(one):
                found[one.name] = one
    return found
