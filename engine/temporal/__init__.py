"""The same core, driven as a Temporal workflow."""
