"""`--ray`: Ray actors make the calls, and this process keeps the cache, quota and budget."""

from importlib.util import find_spec

from ...records import UsageError

if find_spec("ray") is None:
    raise UsageError("--ray needs Ray. Install it with `pip install '.[ray]'`, in a clone.")

from .coordinator import RayProviders

__all__ = ["RayProviders"]
