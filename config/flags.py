"""The fields of options structs as the flags of a command."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import typer
from msgspec import Struct
from typer.core import TyperCommand

from .options import Flag, Option, options_of

_Shapes = Sequence[type[Struct]]


class _Grouped(TyperCommand):
    """typer's plain help has no groups of options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                # A switch's opposite only serves to overrule judgeline.toml.
                name, help = record[0].partition(" / ")[0], record[1]
                if parameter.param_type_name == "argument":  # Its Python type tells a user nothing.
                    name = name.partition(" <")[0]
                title = getattr(parameter, "rich_help_panel", None)
                usual = f"{parameter.param_type_name.capitalize()}s"
                groups.setdefault(title or usual, []).append((name, help))
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _parameter(option: Option, flag: Flag, panel: str | None, hidden: bool) -> inspect.Parameter:
    """Each is None unless it is given, so that judgeline.toml can fill it."""
    name = option.name.replace("_", "-")
    if option.takes is bool:
        name += f"/--{name.removeprefix('no-')}" if name.startswith("no-") else f"/--no-{name}"
    usual = f" Default: {option.default:g}." if type(option.default) in (int, float) else ""
    declared = typer.Option(
        None,
        f"--{name}",
        *filter(None, [flag.short]),
        help=flag.help + usual,
        metavar=flag.metavar,
        show_default=False,
        rich_help_panel=panel,
        hidden=hidden,
    )
    takes: Any = list[option.takes] if option.repeats else option.takes  # type: ignore[name-defined]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, kind, default=declared, annotation=takes | None)


def _sections(shape: type[Struct], hidden: bool) -> Iterator[inspect.Parameter]:
    """The struct's docstring heads its flags in the help, until a flag has a heading of its own."""
    heading = shape.__doc__
    for option in options_of(shape).values():
        if flag := option.flag:
            heading = flag.heading or heading
            yield _parameter(option, flag, "Common options" if flag.common else heading, hidden)


def _build_command(function: Callable[..., None], shapes: _Shapes, unlisted: _Shapes) -> Any:
    """typer reads flags from a signature, so this makes one that has the options of `shapes`."""
    own = inspect.signature(function).parameters.values()
    parameters = [parameter for parameter in own if parameter.kind != parameter.VAR_KEYWORD]
    flags = [one for shape in (*shapes, *unlisted) for one in _sections(shape, shape in unlisted)]

    def call(**values: Any) -> None:
        unset = {flag.name for flag in flags if values[flag.name] is None}
        function(**{name: value for name, value in values.items() if name not in unset})

    call.__signature__ = inspect.Signature(parameters + flags)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters + flags}
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command()(call)
    return typer.main.get_command(alone)


def command(
    group: typer.Typer,
    example: str,
    *shapes: type[Struct],
    name: str | None = None,
    unlisted: _Shapes = (),
) -> Callable[[Callable[..., None]], None]:
    """Register a command, whose `**flags` are the fields of `shapes` that the user gave.

    It takes the flags of the `unlisted` too, and its help leaves them out.
    """

    def register(function: Callable[..., None]) -> None:
        built = functools.cache(lambda: _build_command(function, shapes, unlisted))

        class Deferred(_Grouped):
            """Builds its flags on first use, since those of all commands would take 0.1 s."""

            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings)
                del self.params, self.callback

            def __getattr__(self, attribute: str) -> Any:
                return getattr(built(), attribute)

        epilog = f"\b\nExample: judgeline {example}"  # The mark keeps it on one line.
        named = name or function.__name__
        group.command(named, cls=Deferred, help=function.__doc__, epilog=epilog)(lambda: None)

    return register
