"""Makes a run show itself in a notebook."""
