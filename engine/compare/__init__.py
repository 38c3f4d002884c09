"""Telling whether a change to an engine has made it better."""
