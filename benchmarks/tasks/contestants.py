"""Each framework on the same model, tools, system prompt and budget.

A contestant takes a task's turns and returns (answer, model requests, prompt tokens, reply
tokens). Each imports its framework on use.
"""

import functools

ROUNDS = 10
OPTIONS = {"num_ctx": 4096, "num_predict": 200, "temperature": 0}


_replies = {}


def toolstate(host, name, system, reads, writes, turns, *, guided, reuse=False):
    """With `reuse`, a request that this process has sent before is not sent again."""
    import toolstate as ts

    class Remembering(ts.Ollama):
        def send(self, request):
            key = repr((request.messages, request.tools, request.format))
            if not (reuse and key in _replies):
                _replies[key] = super().send(request)
            return _replies[key]

    tools = [ts.tool(fn, read_only=True) for fn in reads] + writes
    with Remembering(name, host=host, options=OPTIONS) as model:
        limits = ts.Limits(max_iterations=ROUNDS)
        engine = ts.Engine(model, tools, system=system, limits=limits, guided=guided)
        run = engine.run(turns[0])
        for turn in turns[1:]:
            run = engine.resume(run, turn)
    return run.final_result, run.usage.requests, run.usage.input_tokens, run.usage.output_tokens


def langgraph(host, name, system, reads, writes, turns):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_tool_call
    from langchain.messages import ToolMessage
    from langchain_core.tools import tool
    from langchain_ollama import ChatOllama

    @wrap_tool_call
    def show_errors(request, handler):
        try:
            return handler(request)
        except LookupError as error:
            return ToolMessage(f"Tool error: {error}", tool_call_id=request.tool_call["id"])

    agent = create_agent(
        ChatOllama(model=name, base_url=host, **OPTIONS),
        [tool(fn, parse_docstring="Args:" in fn.__doc__) for fn in reads + writes],
        system_prompt=system,
        middleware=[show_errors, ModelCallLimitMiddleware(run_limit=ROUNDS)],
    )
    messages = []
    for turn in turns:
        messages = agent.invoke({"messages": [*messages, ("user", turn)]})["messages"]
    used = [m.usage_metadata for m in messages if getattr(m, "usage_metadata", None)]
    tokens = (sum(usage[key] for usage in used) for key in ("input_tokens", "output_tokens"))
    return messages[-1].text, len(used), *tokens


def pydantic_ai(host, name, system, reads, writes, turns):
    from pydantic_ai import Agent, AgentRunError, ModelRetry, RunUsage, UsageLimits
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    def show_errors(fn):
        @functools.wraps(fn)
        def call(*args, **kwargs):
            try:
                return fn(*args, **kwargs)
            except LookupError as error:
                raise ModelRetry(str(error)) from error

        return call

    # This protocol has no num_ctx, and the server's default is the same 4096.
    agent = Agent(
        OllamaModel(name, provider=OllamaProvider(base_url=f"{host}/v1")),
        instructions=system,
        tools=[show_errors(fn) for fn in reads + writes],
        retries=3,
        model_settings={"temperature": 0, "extra_body": {"max_tokens": OPTIONS["num_predict"]}},
    )
    usage, history, answer = RunUsage(), None, None
    try:
        for turn in turns:
            limits = UsageLimits(request_limit=usage.requests + ROUNDS)
            result = agent.run_sync(turn, message_history=history, usage=usage, usage_limits=limits)
            history, answer = result.all_messages(), result.output
    except AgentRunError:
        answer = None
    return answer, usage.requests, usage.input_tokens, usage.output_tokens


CONTESTANTS = {
    "guided": functools.partial(toolstate, guided=True),
    "native": functools.partial(toolstate, guided=False),
    "langgraph": langgraph,
    "pydantic-ai": pydantic_ai,
}
