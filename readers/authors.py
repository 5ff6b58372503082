"""The models that wrote a row's outputs. Unless all of them are named, none is."""

from collections.abc import Mapping
from typing import Any

from ..records import Text
from .fields import Layout
from .limits import RowError
from .values import portable, unpacked


def stated_authors(plan: Layout, parts: Mapping[str, Any]) -> tuple[str, ...]:
    """Who wrote a pair or a single output, as `model_1` and `model_2` or `model` say."""
    paired = "output_1" in plan.parts or "output_2" in plan.parts
    if ("model_1" if paired else "model") not in parts:
        return ()
    return _names([parts.get("model_1"), parts.get("model_2")] if paired else [parts["model"]])


def _names(authors: list[Any]) -> tuple[str, ...]:
    named = all(author and isinstance(author, str) for author in authors)
    return tuple(portable(authors)) if named else ()


def listed_authors(
    row: Mapping[Any, Any], plan: Layout, outputs: tuple[Text, ...], stated: tuple[str, ...]
) -> tuple[str, ...]:
    """Who wrote a list of outputs: as `models` says, or else as their keys or columns do."""
    fields = plan.values(row, "outputs")
    if "models" in plan.parts and (len(outputs) > 2 or "models" in plan.named):
        given = [unpacked(value) for _, value in plan.values(row, "models")]
        names = [name for each in given for name in (each if isinstance(each, list) else [each])]
        if len(names) == len(outputs):
            return _names(names)
        if any(names):
            raise RowError(
                f"{plan.name('models')} names {len(names)} models for {len(outputs)} outputs. If "
                "they are not the authors, use --field models=none."
            )
    if isinstance(keyed := unpacked(fields[0][1]), dict) and len(fields) == 1:
        return _names(list(keyed))
    if len(fields) == len(outputs) > 1:
        return _names([name for name, _ in fields])
    return stated if len(outputs) < 3 else stated * len(outputs)
