"""The fields of options structs as the flags of a command."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import typer
from msgspec import Struct
from typer.core import TyperCommand

from .options import Flag, Option, options_of

_OFF = "off_"


class _Grouped(TyperCommand):
    """typer's plain help has no groups of options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":  # Its Python type tells a user nothing.
                    record = record[0].partition(" <")[0], record[1]
                title = getattr(parameter, "rich_help_panel", None)
                usual = f"{parameter.param_type_name.capitalize()}s"
                groups.setdefault(title or usual, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _parameter(name: str, takes: Any, declared: Any) -> inspect.Parameter:
    """Each is None unless it is given, so that judgeline.toml can fill it."""
    annotation = Annotated[takes | None, declared]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _flags(option: Option, flag: Flag, panel: str | None) -> Iterator[inspect.Parameter]:
    name = option.name.replace("_", "-")
    usual = f" Default: {option.default:g}." if type(option.default) in (int, float) else ""
    declared = typer.Option(
        f"--{name}",
        *filter(None, [flag.short]),
        help=flag.help + usual,
        metavar=flag.metavar,
        show_default=False,
        rich_help_panel=panel,
    )
    takes: Any = list[option.takes] if option.repeats else option.takes  # type: ignore[name-defined]
    yield _parameter(option.name, takes, declared)
    if takes is bool:
        # Only to overrule judgeline.toml, so it is left out of the help.
        opposite = name.removeprefix("no-") if name.startswith("no-") else f"no-{name}"
        yield _parameter(_OFF + option.name, bool, typer.Option(f"--{opposite}", hidden=True))


def _sections(shape: type[Struct]) -> Iterator[inspect.Parameter]:
    """The struct's docstring heads its flags in the help, until a flag has a heading of its own."""
    heading = shape.__doc__
    for option in options_of(shape).values():
        if flag := option.flag:
            heading = flag.heading or heading
            yield from _flags(option, flag, "Common options" if flag.common else heading)


def _build_command(function: Callable[..., None], shapes: Sequence[type[Struct]]) -> Any:
    """typer reads flags from a signature, so this makes one that has the options of `shapes`."""
    own = inspect.signature(function).parameters.values()
    parameters = [parameter for parameter in own if parameter.kind != parameter.VAR_KEYWORD]
    flags = [parameter for shape in shapes for parameter in _sections(shape)]

    def call(**values: Any) -> None:
        given: dict[str, Any] = {}
        for flag in flags:
            if (value := values.pop(flag.name)) is not None:
                off = flag.name.startswith(_OFF)
                given[flag.name.removeprefix(_OFF)] = False if off else value
        function(**values, **given)

    call.__signature__ = inspect.Signature(parameters + flags)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters + flags}
    alone = typer.Typer(add_completion=False, rich_markup_mode=None)
    alone.command()(call)
    return typer.main.get_command(alone)


def command(
    group: typer.Typer, example: str, *shapes: type[Struct], name: str | None = None
) -> Callable[[Callable[..., None]], None]:
    """Register a command, whose `**flags` are the fields of `shapes` that the user gave."""

    def register(function: Callable[..., None]) -> None:
        built = functools.cache(lambda: _build_command(function, shapes))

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
