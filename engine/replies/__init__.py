"""Reading what a model said."""
