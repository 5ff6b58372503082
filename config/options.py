"""How an option is declared: as a field of an `OptionGroup`, with its flag and its range.

    share: Annotated[float, Flag("The part of each limit to use.", "PART"), SHARE] = 1.0

The flag, the key in judgeline.toml and the Python keyword all come from that one line.
"""

import collections.abc
import functools
import math
import types
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from ..records import UsageError


class Flag(NamedTuple):
    """Puts an option on the command line and in judgeline.toml.

    `takes` is the type on the command line, where that is narrower. With `file`, a path is read
    and the field gets the file's text. `heading` opens a section of the help, for this flag and
    those after it. A `common` flag is listed ahead of the sections instead.
    """

    help: str
    metavar: str | None = None
    short: str | None = None
    takes: Any = None
    file: bool = False
    heading: str | None = None
    common: bool = False


class Range(NamedTuple):
    """The numbers that an option allows. `words` completes the sentence "It must be ..."."""

    words: str
    allows: Callable[[float], bool]


def at_least(low: int) -> Range:
    return Range(f"{low} or more", lambda value: value >= low)


def between(low: int, high: int) -> Range:
    return Range(f"from {low} to {high}", lambda value: low <= value <= high)


def positive_up_to(high: float) -> Range:
    return Range(f"above 0 and at most {high}", lambda value: 0 < value <= high)


POSITIVE = Range("above zero", lambda value: 0 < value < math.inf)
COUNT = at_least(1)
SHARE = between(0, 1)


class Option(NamedTuple):
    """A field of an options struct. `takes` is the type of one value as a user writes it."""

    name: str
    flag: Flag | None
    range: Range | None
    takes: Any
    repeats: bool
    default: Any


@functools.cache
def options_of(shape: type[Struct]) -> dict[str, Option]:
    return {field.name: _option(field) for field in msgspec.structs.fields(shape)}


def _option(field: msgspec.structs.FieldInfo) -> Option:
    takes, *notes = get_args(field.type) if get_origin(field.type) is Annotated else (field.type,)
    flag = next((note for note in notes if isinstance(note, Flag)), None)
    allowed = next((note for note in notes if isinstance(note, Range)), None)
    if flag and (flag.file or flag.takes):
        takes = flag.takes or Path
    if get_origin(takes) in (Union, types.UnionType):
        takes = get_args(takes)[0]
    if repeats := get_origin(takes) in (list, tuple, collections.abc.Sequence):
        takes = get_args(takes)[0]
    default = None if field.default is msgspec.NODEFAULT else field.default
    return Option(field.name, flag, allowed, takes, repeats, default)


class OptionGroup(Struct, kw_only=True):
    """Options that belong together. A subclass's docstring is their heading in the help.

    Making one checks each number against its `Range`, and then calls `check`.
    """

    def __post_init__(self) -> None:
        for name, option in options_of(type(self)).items():
            value = getattr(self, name)
            if option.range and value is not None and not option.range.allows(value):
                shown = f"{value:g}" if isinstance(value, float) else value
                flag = name.replace("_", "-")
                raise UsageError(f"--{flag} must be {option.range.words}, not {shown}.")
        self.check()

    def check(self) -> None:
        """Raise `UsageError` for options that do not go together, and fill in what they imply."""
