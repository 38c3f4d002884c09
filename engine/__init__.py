"""The engine: one pure core, and the drivers that carry out what it decides."""
