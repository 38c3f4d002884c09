"""Logs and spans of a run."""
