"""The built-in layers. Each is a function of a brief, the judge inside it, and its arguments."""

from ..brief import stack
from .notes import checks, cot, default, examples, metrics, reference, rubric, rules, safety
from .stages import samples, swap
from .tournaments import all_pairs, knockout, listwise, rate

__all__ = [
    "all_pairs",
    "checks",
    "cot",
    "default",
    "examples",
    "knockout",
    "listwise",
    "metrics",
    "rate",
    "reference",
    "rubric",
    "rules",
    "safety",
    "samples",
    "stack",
    "swap",
]
