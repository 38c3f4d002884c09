"""From Python types to JSON Schema, and from checked JSON back to those types."""
