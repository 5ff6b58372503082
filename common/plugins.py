"""Loads a user's own judge, layer or provider, by import path or by entry point."""

import importlib
import os
import sys
from collections.abc import Iterable
from typing import Any

from ..records import UsageError


def load_plugin(name: str, kind: str, built_in: Iterable[str], meant: str | None = None) -> Any:
    """The object at module:name, or the entry point `name` of the group judgeline.KINDs.

    For an unknown name, the error suggests the closest of the `built_in` and installed names.
    With `meant`, it suggests the closest to that.
    """
    # Few runs have a plugin, and these are slow to import.
    import difflib
    import pkgutil
    from importlib.metadata import entry_points

    installed = None if ":" in name else entry_points(group=f"judgeline.{kind}s")
    if installed is not None and name not in installed.names:
        known = sorted({*built_in, *installed.names})
        close = difflib.get_close_matches(meant or name, known, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        raise UsageError(f"Unknown {kind} {name!r}. {advice}")
    # An installed command does not look in the working folder, where users keep such a module.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()  # A notebook may have written the module a moment ago.
    try:
        return pkgutil.resolve_name(name) if installed is None else installed[name].load()
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        raise UsageError(f"Cannot load the {kind} {name}: {problem}") from error
