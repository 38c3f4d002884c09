"""Guided mode: a grammar lets the model write only calls that can be right."""
