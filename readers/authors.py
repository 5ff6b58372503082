"""The models that wrote a row's outputs. Unless all of them are named, none is."""

from collections.abc import Mapping
from typing import Any

from ..records import Text
from .fields import Layout
from .limits import RowError
from .values import Row, portable, unpacked


def stated_authors(layout: Layout, parts: Mapping[str, Any]) -> tuple[str, ...]:
    """Who wrote a pair or a single output, as `model_1` and `model_2` or `model` say."""
    sides = ("model_1", "model_2") if layout.paired else ("model",)
    return _names([parts.get(side) for side in sides]) if sides[0] in parts else ()


def _names(authors: list[Any]) -> tuple[str, ...]:
    named = all(author and isinstance(author, str) for author in authors)
    return tuple(portable(authors)) if named else ()


def listed_authors(
    row: Row, layout: Layout, outputs: tuple[Text, ...], stated: tuple[str, ...]
) -> tuple[str, ...]:
    """Who wrote a list of outputs: as `models` says, or else as their keys or columns do."""
    fields = layout.values(row, "outputs")
    if "models" in layout.parts and (len(outputs) > 2 or "models" in layout.named):
        given = [unpacked(value) for _, value in layout.values(row, "models")]
        names = [name for each in given for name in (each if isinstance(each, list) else [each])]
        if len(names) == len(outputs):
            return _names(names)
        if any(names):
            raise RowError(
                f"{layout.name('models')} names {len(names)} models for {len(outputs)} outputs. If "
                "they are not the authors, use --field models=none."
            )
    if isinstance(keyed := unpacked(fields[0][1]), dict) and len(fields) == 1:
        return _names(list(keyed))
    if len(fields) == len(outputs) > 1:
        return _names([name for name, _ in fields])
    return stated if len(outputs) < 3 else stated * len(outputs)
