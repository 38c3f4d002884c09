"""Tool-using conversations with a language model, as a state machine.

The names in `__all__` are the public interface. Everything in the packages below is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolstate._pictures import diagram as diagram
    from toolstate._pictures import report as report
    from toolstate.engine.compare.diffs import diff as diff
    from toolstate.engine.compare.evaluation import evaluate as evaluate
    from toolstate.engine.compare.rehearsal import rehearse as rehearse
    from toolstate.engine.compiling.source import to_routine as to_routine
    from toolstate.engine.config import Limits as Limits
    from toolstate.engine.config import TurnContext as TurnContext
    from toolstate.engine.engine import Engine as Engine
    from toolstate.engine.journal.copying import fork as fork
    from toolstate.engine.journal.copying import save as save
    from toolstate.engine.journal.postgres import Postgres as Postgres
    from toolstate.engine.journal.protocol import Journal as Journal
    from toolstate.engine.journal.reading import load as load
    from toolstate.engine.models.anthropic import Anthropic as Anthropic
    from toolstate.engine.models.ollama import Ollama as Ollama
    from toolstate.engine.models.openai import OpenAI as OpenAI
    from toolstate.engine.models.protocol import Delta as Delta
    from toolstate.engine.models.protocol import Model as Model
    from toolstate.engine.models.protocol import Profile as Profile
    from toolstate.engine.models.protocol import Request as Request
    from toolstate.engine.models.scripted import Scripted as Scripted
    from toolstate.engine.models.scripted import call as call
    from toolstate.engine.replay.replayer import replay as replay
    from toolstate.engine.requests.prompt import image as image
    from toolstate.engine.routines.steps import Steps as Steps
    from toolstate.engine.routines.steps import ask_user as ask_user
    from toolstate.engine.routines.steps import routine as routine
    from toolstate.engine.temporal.client import Temporal as Temporal
    from toolstate.engine.workflow import Move as Move
    from toolstate.engine.workflow import Phase as Phase
    from toolstate.engine.workflow import Workflow as Workflow
    from toolstate.states.errors import BadReference as BadReference
    from toolstate.states.errors import JournalError as JournalError
    from toolstate.states.errors import ModelError as ModelError
    from toolstate.states.errors import ReplayMismatch as ReplayMismatch
    from toolstate.states.errors import StepFailed as StepFailed
    from toolstate.states.errors import ToolstateError as ToolstateError
    from toolstate.states.events import Approve as Approve
    from toolstate.states.events import Deny as Deny
    from toolstate.states.events import Event as Event
    from toolstate.states.events import Pending as Pending
    from toolstate.states.events import Resolve as Resolve
    from toolstate.states.messages import Message as Message
    from toolstate.states.messages import Reply as Reply
    from toolstate.states.messages import Result as Result
    from toolstate.states.messages import Usage as Usage
    from toolstate.states.run import OrchestrationState as OrchestrationState
    from toolstate.states.table import State as State
    from toolstate.tools.mcp.server import mcp as mcp
    from toolstate.tools.registry import ToolRegistry as ToolRegistry
    from toolstate.tools.resolver import (
        resolve_argument_dependencies as resolve_argument_dependencies,
    )
    from toolstate.tools.retry import Retry as Retry
    from toolstate.tools.signature import CallContext as CallContext
    from toolstate.tools.tool import Tool as Tool
    from toolstate.tools.tool import tool as tool
else:
    # A name is imported on first use, so that a program pays only for what it touches.
    _MODULES = {
        "_pictures": "diagram report",
        "engine.compare.diffs": "diff",
        "engine.compare.evaluation": "evaluate",
        "engine.compare.rehearsal": "rehearse",
        "engine.compiling.source": "to_routine",
        "engine.config": "Limits TurnContext",
        "engine.engine": "Engine",
        "engine.journal.copying": "fork save",
        "engine.journal.postgres": "Postgres",
        "engine.journal.protocol": "Journal",
        "engine.journal.reading": "load",
        "engine.models.anthropic": "Anthropic",
        "engine.models.ollama": "Ollama",
        "engine.models.openai": "OpenAI",
        "engine.models.protocol": "Delta Model Profile Request",
        "engine.models.scripted": "Scripted call",
        "engine.requests.prompt": "image",
        "engine.replay.replayer": "replay",
        "engine.routines.steps": "Steps ask_user routine",
        "engine.workflow": "Move Phase Workflow",
        "engine.temporal.client": "Temporal",
        "states.errors": (
            "BadReference JournalError ModelError ReplayMismatch StepFailed ToolstateError"
        ),
        "states.events": "Approve Deny Event Pending Resolve",
        "states.messages": "Message Reply Result Usage",
        "states.run": "OrchestrationState",
        "states.table": "State",
        "tools.mcp.server": "mcp",
        "tools.registry": "ToolRegistry",
        "tools.resolver": "resolve_argument_dependencies",
        "tools.retry": "Retry",
        "tools.signature": "CallContext",
        "tools.tool": "Tool tool",
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'toolstate' has no attribute {name!r}")
        _import_module("toolstate._notebook")
        value = globals()[name] = getattr(_import_module(f"toolstate.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
