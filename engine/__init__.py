"""The engine: one core, and the drivers that carry out what it decides."""
