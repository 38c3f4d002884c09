"""A model node and a ToolNode, with the tools bound once. Checkpoints have default durability."""

import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager

from langchain_ollama import ChatOllama
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from contestants import MOST_ROUNDS


def _graph(ask, tool, saver):
    graph = StateGraph(MessagesState)
    graph.add_node("model", ask)
    graph.add_node("tools", ToolNode([tool]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=saver)


def _inputs(job, prompt):
    config = {"recursion_limit": MOST_ROUNDS, "configurable": {"thread_id": job.new_id()}}
    return {"messages": [{"role": "user", "content": prompt}]}, config


def blocking(job):
    model, saver = ChatOllama(model="m", base_url=job.url).bind_tools([job.tool]), None
    if job.folder:
        from langgraph.checkpoint.sqlite import SqliteSaver

        saver = SqliteSaver(sqlite3.connect(f"{job.folder}/runs.db", check_same_thread=False))
    graph = _graph(lambda state: {"messages": [model.invoke(state["messages"])]}, job.tool, saver)
    return lambda prompt: graph.invoke(*_inputs(job, prompt))["messages"][-1].content


@asynccontextmanager
async def concurrent(job):
    model, saver = ChatOllama(model="m", base_url=job.url).bind_tools([job.atool]), None

    async def ask(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def run(prompt):
        return (await graph.ainvoke(*_inputs(job, prompt)))["messages"][-1].content

    async with AsyncExitStack() as stack:
        if job.folder:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            opening = AsyncSqliteSaver.from_conn_string(f"{job.folder}/runs.db")
            saver = await stack.enter_async_context(opening)
        graph = _graph(ask, job.atool, saver)
        yield run
