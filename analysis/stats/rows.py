"""Figures by name. This is apart from the estimators, so that naming it does not load numpy."""

from typing import Any

ReportRow = dict[str, Any]
"""What an estimator gives, and a line of `report --json`."""
