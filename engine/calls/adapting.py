"""Adapts calls to a model that refuses one of the default parameters."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...records import Call, ParameterRefused, RunStopped
from ..limits.sizing import Sizing

FLAGS = {"cap": "max-tokens", "schema": "structured", "top_p": "top-p"}


def dropped(parameter: str) -> str:
    return f"{parameter} dropped"


def as_sent(call: Call, cap: int, changes: Sequence[str]) -> Call:
    """The call with this cap, and without the parameters that `changes` says were dropped."""
    if changes:
        names = [name for name in call.params.__struct_fields__ if dropped(name) in changes]
        call = replace(call, params=replace(call.params, **dict.fromkeys(names)))
    return call if cap == call.cap else replace(call, cap=cap)


class Adapter:
    """The defaults that one model has refused. What the user set is never dropped."""

    def __init__(self, sizing: Sizing) -> None:
        self._sizing = sizing
        self.dropped: list[str] = []

    def adapt(self, call: Call, cap: int) -> tuple[Call, tuple[str, ...]]:
        """The call as the model takes it, and a line for each default that it goes without."""
        changes = tuple(
            dropped(name)
            for name in self.dropped
            if name not in call.pinned and getattr(call.params, name) is not None
        )
        return as_sent(call, cap, changes), changes

    def learn(self, call: Call, cap: int, error: ParameterRefused) -> None:
        """Lower the cap or drop the refused parameter. Raises `RunStopped` if neither can help."""
        name = error.kind
        if name in call.pinned:
            flag = FLAGS.get(name, name)
            raise RunStopped("parameter", f"{error} Change or leave out --{flag}.") from error
        if name == "cap" and cap > 16:
            self._sizing.cap_refused(cap)
        elif getattr(call.params, name, None) is None:
            raise RunStopped("parameter", str(error)) from error
        elif name not in self.dropped:
            self.dropped.append(name)
