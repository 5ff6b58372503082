"""Searches for a rubric that brings a judge closer to the labels."""
