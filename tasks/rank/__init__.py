"""Ranks models, choosing the next pairs from the results so far."""
