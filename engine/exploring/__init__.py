"""Playing a hostile model and a fickle world against the core. Read `search.py` first."""
