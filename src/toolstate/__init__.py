"""Tool-using conversations with a language model, as a state machine.

The names in `__all__` are the public interface. Everything in the packages below is private.
"""

import importlib as _importlib

import lazy_loader as _lazy_loader

# A name is imported on first use, so that a program pays only for what it touches.
_load, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = globals()[name] = _load(name)
    _importlib.import_module("toolstate._notebook")
    return value
