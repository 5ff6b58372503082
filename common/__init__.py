"""Plumbing that every part may use: temporary storage, writing files and loading plugins."""
