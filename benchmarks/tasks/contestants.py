"""Each framework on the same model, tools, system prompt and budget.

A contestant takes a task's turns and returns (answer, model requests, prompt tokens, reply
tokens, seconds). Each imports its framework on use.
"""

import functools
import time

ROUNDS = 10
OPTIONS = {"num_ctx": 4096, "num_predict": 200, "temperature": 0}


def add_options(parser):
    parser.add_argument("--host", default="http://127.0.0.1:11434", help="or a URL in /v1")
    parser.add_argument("--model", default="smollm2-tools:1.7b")
    parser.add_argument("--cache", help="a file that keeps toolstate's replies, to go on later")
    parser.add_argument("--verbose", action="store_true", help="print each question and call")
    parser.set_defaults(shown=0, unshown=0)  # toolstate counts its writes of each kind here.


@functools.cache
def model_of(host, name, cache, **settings):
    from cache import Cached

    import toolstate as ts

    settings = OPTIONS | settings
    if host.endswith("/v1"):
        limits = {"temperature": 0, "max_tokens": settings["num_predict"]}
        live = ts.OpenAI(name, base_url=host, options=limits, timeout=3600)
    else:
        live = ts.Ollama(name, host=host, options=settings, timeout=3600)
    return Cached(name, live, cache, settings["num_ctx"])


@functools.cache
def _tool(fn, read_only):
    import toolstate as ts

    return ts.tool(fn, read_only=read_only)


def show(event):
    if event.type == "consulted":
        print(f"    {event.question.split(':')[0]} {event.question[-60:]!r} {event.answer}")
    elif event.type == "planned":
        from toolstate.states.plans import drawn

        print(drawn(event.plan))
    elif event.type == "call_started":
        print(f"    > {event.tool} {event.arguments}")


def toolstate(options, system, reads, writes, turns, *, guided, **settings):
    """Its seconds are those that the model took when each reply was live."""
    import toolstate as ts

    model = model_of(options.host, options.model, options.cache, **settings)
    tools = [_tool(fn, fn in reads) for fn in reads + writes]
    limits, before = ts.Limits(max_iterations=ROUNDS), model.seconds
    listener = show if options.verbose else None
    engine = ts.Engine(model, tools, system=system, limits=limits, guided=guided, on_event=listener)
    run, was_shown = None, options.shown
    for turn in turns:
        run = engine.resume(run, turn) if run else engine.run(turn)
        # Whatever guided mode shows first is approved unread.
        while shown := [each.id for each in run.pending if each.note]:
            options.shown += len(shown)
            run = engine.resume(run, decisions=dict.fromkeys(shown, ts.Approve()))
    options.unshown += len(run.writes) - options.shown + was_shown
    used = run.usage.requests, run.usage.input_tokens, run.usage.output_tokens
    return run.final_result, *used, model.seconds - before


def langgraph(options, system, reads, writes, turns, **settings):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_tool_call
    from langchain.messages import ToolMessage
    from langchain_core.tools import tool
    from langchain_ollama import ChatOllama
    from langchain_openai import ChatOpenAI

    @wrap_tool_call
    def show_errors(request, handler):
        try:
            return handler(request)
        except LookupError as error:
            return ToolMessage(f"Tool error: {error}", tool_call_id=request.tool_call["id"])

    settings, place = OPTIONS | settings, {"model": options.model, "base_url": options.host}
    if options.host.endswith("/v1"):
        limit = {"max_tokens": settings["num_predict"]}
        model = ChatOpenAI(**place, api_key="none", temperature=0, extra_body=limit, timeout=3600)
    else:
        model = ChatOllama(**place, **settings)
    agent = create_agent(
        model,
        [tool(fn.__name__, parse_docstring="Args:" in fn.__doc__)(fn) for fn in reads + writes],
        system_prompt=system,
        middleware=[show_errors, ModelCallLimitMiddleware(run_limit=ROUNDS)],
    )
    messages, started = [], time.perf_counter()
    for turn in turns:
        messages = agent.invoke({"messages": [*messages, ("user", turn)]})["messages"]
    used = [m.usage_metadata for m in messages if getattr(m, "usage_metadata", None)]
    tokens = (sum(usage[key] for usage in used) for key in ("input_tokens", "output_tokens"))
    return messages[-1].text, len(used), *tokens, time.perf_counter() - started


def pydantic_ai(options, system, reads, writes, turns):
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
        OllamaModel(options.model, provider=OllamaProvider(base_url=f"{options.host}/v1")),
        instructions=system,
        tools=[show_errors(fn) for fn in reads + writes],
        retries=3,
        model_settings={"temperature": 0, "extra_body": {"max_tokens": OPTIONS["num_predict"]}},
    )
    usage, history, answer, started = RunUsage(), None, None, time.perf_counter()
    try:
        for turn in turns:
            limits = UsageLimits(request_limit=usage.requests + ROUNDS)
            result = agent.run_sync(turn, message_history=history, usage=usage, usage_limits=limits)
            history, answer = result.all_messages(), result.output
    except AgentRunError:
        answer = None
    used = usage.requests, usage.input_tokens, usage.output_tokens
    return answer, *used, time.perf_counter() - started


CONTESTANTS = {
    "guided": functools.partial(toolstate, guided=True),
    "native": functools.partial(toolstate, guided=False),
    "langgraph": langgraph,
    "pydantic-ai": pydantic_ai,
}
