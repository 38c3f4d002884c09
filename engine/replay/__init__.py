"""Checking an engine against a recorded run."""
