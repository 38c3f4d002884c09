"""Turning a run into the source of a routine."""
