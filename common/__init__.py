"""Plumbing that every part may use: temporary storage, files, plugins and thinking tags."""
