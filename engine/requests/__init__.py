"""The messages that a model is sent."""
