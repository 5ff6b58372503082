"""From a strategy as the user wrote it to its layers, each in its place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..common.plugins import load_plugin
from ..config.judging import JudgeOptions
from ..config.syntax import Arguments, parse_call, split
from ..records import UsageError
from . import layers
from .brief import Layer
from .plugins import bound, checked

_OURS = {name.replace("_", "-"): getattr(layers, name) for name in layers.__all__}
BUILT_IN = {name: layer for name, layer in _OURS.items() if name not in ("stack", "rubric")}
TOURNAMENTS = (layers.knockout, layers.all_pairs, layers.listwise)
PANEL = "panel"
"""Where a jury or cascade stands among the layers. Those before it wrap the whole of it."""
LAYER_OPTIONS = {"rules": ("rules", "default"), "examples": ("examples",), "samples": ("samples",)}
"""The options that are the argument of a built-in layer, each with the layers that take it."""


class Use(NamedTuple):
    """A layer with its arguments. `built_in` is the function, if it is one of ours."""

    name: str
    layer: Layer
    built_in: Any

    def ready(self, on_scale: bool) -> Layer:
        return self.layer if self.built_in else checked(self.name, self.layer, on_scale)


class Strategy(NamedTuple):
    """From the outside in: `outer`, the `tournament`, any jury or cascade, and `inner`.

    `functions` names the layers that a program gave as functions of its own.
    """

    name: str
    outer: Sequence[Use]
    tournament: Layer | None
    inner: Sequence[Use]
    functions: Sequence[str] = ()

    def has(self, built_in: Any) -> bool:
        """Whether it has this layer of ours or, for None, one of the user's."""
        return any(use.built_in is built_in for use in (*self.outer, *self.inner))


def name_of(thing: Any) -> str:
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def strategies(options: JudgeOptions, usual: str) -> list[Strategy]:
    written = [_listed(strategy) for strategy in options.strategy or [usual]]
    every = [layer for strategy in written for layer in strategy]
    named = [BUILT_IN.get(parse_call(one)[0]) if isinstance(one, str) else one for one in every]
    given: dict[str, Any] = {}
    brought = []
    for option, takers in LAYER_OPTIONS.items():
        if value := getattr(options, option):
            given |= dict.fromkeys(takers, value)
            # An option for a layer that no strategy names would be ignored, so it brings its layer.
            if not any(BUILT_IN[name] in named for name in takers):
                brought.append(option)
    return [_placed([*strategy, *brought], given) for strategy in written]


def _listed(strategy: Any) -> list[Any]:
    listed = [strategy] if isinstance(strategy, str) or callable(strategy) else strategy
    parts = (split(one, "+") if isinstance(one, str) else [one] for one in listed)
    return [layer for part in parts for layer in part if layer != "plain"]


def _placed(written: list[Any], given: dict[str, Any]) -> Strategy:
    name = "+".join(map(name_of, written)) or "plain"
    if written.count(PANEL) > 1:
        raise UsageError(f"The strategy {name} names {PANEL} twice.")
    at = written.index(PANEL) if PANEL in written else -1
    outer = [_use(layer, given) for layer in written[: max(at, 0)]]
    inner = [_use(layer, given) for layer in written[at + 1 :]]
    tournaments = [use for use in outer + inner if use.built_in in TOURNAMENTS]
    if len(tournaments) > 1:
        raise UsageError(f"The strategy {name} names more than one tournament. Choose one.")
    return Strategy(
        name,
        [use for use in outer if use not in tournaments],
        tournaments[0].layer if tournaments else None,
        [use for use in inner if use not in tournaments],
        [name_of(one) for one in written if callable(one) and BUILT_IN.get(name_of(one)) != one],
    )


def _use(layer: Any, given: dict[str, Any]) -> Use:
    """`given` holds the options that are the argument of a built-in layer which is given none."""
    name, arguments = parse_call(layer) if isinstance(layer, str) else (name_of(layer), None)
    thing = layer
    if isinstance(layer, str):
        thing = BUILT_IN.get(name) or load_plugin(name, "layer", [*BUILT_IN, "plain", PANEL])
    ours = thing in BUILT_IN.values()
    for option in ("rules", "examples"):
        if ours and arguments and name in LAYER_OPTIONS[option]:
            raise UsageError(f"The layer {name} takes no argument. Give its file with --{option}.")
    if ours and not arguments and name in given:
        arguments = Arguments((given[name],), {})
    return Use(
        name, bound(f"the layer {name_of(layer)}", thing, arguments, 2), thing if ours else None
    )
