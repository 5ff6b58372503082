"""`judgeline audit`: probes of a judge for bias, and the check for drift."""

from typing import Any

from ...config.adaptive import AuditOptions
from ...config.inputs import InputOptions
from ...config.settings import Settings
from ...records import Notice, UsageError
from ..inquiry import Inquiry
from .drift import Drift
from .probing import Audit


def audit_of(settings: Settings, given: Any, notice: Notice) -> Inquiry:
    """`given` holds cases or, under --drift, results."""
    if not settings.of(AuditOptions).drift:
        return Audit(settings, given, notice)
    if names := settings.given.keys() & set(InputOptions.__struct_fields__):
        flag = min(names).replace("_", "-")
        raise UsageError(
            f"--drift reads results, so leave out --{flag}. --max-cases caps its sample."
        )
    return Drift(settings, given, notice)
