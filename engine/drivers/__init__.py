"""Carrying out the core's effects: requests, calls, waits and saving."""
