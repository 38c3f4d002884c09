"""Tools, their schemas and arguments, and references. Private: use `toolstate`."""
