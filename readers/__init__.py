"""Rows of files as cases and results."""
