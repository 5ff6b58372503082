"""Writes config/keywords.py from the options structs: `make keywords`."""

import collections.abc
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from judgeline.config.options import options_of
from judgeline.config.service import RewardOptions, TrainerOptions
from judgeline.config.settings import KEYWORDS

TARGET = Path(__file__).parents[1] / "config/keywords.py"
HEAD = '''"""The options as Python keywords. `make keywords` writes this file."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

NameOrFunction = str | Callable[..., Awaitable[Any]]


class Options(TypedDict, total=False):
    """The keywords of `run`, `stream`, `estimate` and `Session`. None leaves one unset."""

'''
REWARD = """

class RewardKeywords(Options, total=False):
"""
OBJECTS = {
    "model": "NameOrFunction | Sequence[NameOrFunction]",
    "strategy": "NameOrFunction | Sequence[NameOrFunction | Sequence[NameOrFunction]]",
    "field": "str | Sequence[str] | Mapping[str, str]",
    "map_labels": "str | Sequence[str] | Mapping[Any, Any]",
    "rubric": "str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, str]",
    "policy_thinks": 'Literal["auto", "yes", "no"] | bool',
    "on_failure": 'Literal["mean", "raise"] | float',
    "extra": "str | Mapping[str, Any]",
}
"""Where Python takes more than the command line does."""


def written(takes):
    if takes is Path:
        return "str | PathLike[str]"
    if get_origin(takes) is Literal:
        return f"Literal{list(get_args(takes))}"
    if get_origin(takes) is collections.abc.Mapping:
        return f"Mapping[{', '.join(map(written, get_args(takes)))}]"
    return takes.__name__


def line(option):
    takes = "Any" if option.takes is Any else written(option.takes)
    if option.name in OBJECTS or (option.flag and option.flag.takes):
        takes = OBJECTS.get(option.name, "Any")
    elif option.repeats:
        takes += f" | Sequence[{takes}]"
    return f"    {option.name}: {takes}{'' if takes == 'Any' else ' | None'}\n"


def fields(*shapes):
    return "".join(line(option) for shape in shapes for option in options_of(shape).values())


def source():
    text = HEAD + fields(*KEYWORDS) + REWARD + fields(RewardOptions, TrainerOptions)
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", os.fspath(TARGET)]
    return subprocess.check_output(ruff, input=text, text=True)


if __name__ == "__main__":
    TARGET.write_text(source())
