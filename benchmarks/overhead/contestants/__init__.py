"""Who is measured. Each module has `blocking(job)`, which gives a function from a prompt to the
answer, and the async context manager `concurrent(job)`, which gives a coroutine function."""

from typing import NamedTuple

MOST_ROUNDS = 10_000


class Contestant(NamedTuple):
    label: str
    module: str
    package: str  # the distribution whose version is reported
    imports: str  # what a program that uses it imports first
    framework: bool = False
    saves: bool = False


_TOOLSTATE = Contestant("toolstate", "toolstate", "toolstate", "toolstate")
_LANGGRAPH = Contestant("LangGraph", "langgraph", "langgraph", "langgraph.graph", True)
_AGENTS = Contestant("OpenAI Agents SDK", "agents", "openai-agents", "agents", True)

CONTESTANTS = {
    "httpx": Contestant("bare httpx loop (the floor)", "httpx", "httpx", "httpx"),
    "ollama": Contestant("hand loop on `ollama.chat`", "ollama", "ollama", "ollama"),
    "toolstate": _TOOLSTATE,
    "langgraph": _LANGGRAPH,
    "agents": _AGENTS,
    "pydantic-ai": Contestant(
        "Pydantic AI", "pydantic_ai", "pydantic-ai-slim", "pydantic_ai", True
    ),
    "toolstate-saving": _TOOLSTATE._replace(label="toolstate saving to a journal", saves=True),
    "langgraph-saving": _LANGGRAPH._replace(label="LangGraph saving to SQLite", saves=True),
    "agents-saving": _AGENTS._replace(label="OpenAI Agents SDK saving to SQLite", saves=True),
}
