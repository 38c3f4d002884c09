"""An MCP server on the official SDK. Given `http` or `sessions`, it prints its port first."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ListToolsResult, TextContent, ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse


class Paged(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        end = int((params and params.cursor) or 0) + 3
        cursor = str(end) if end < len(tools) else None
        return ListToolsResult(tools=tools[end - 3 : end], next_cursor=cursor)


server = Paged("shop", log_level="CRITICAL")


class User(BaseModel):
    id: int
    name: str


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_user(name: str) -> User:
    """Look up a user."""
    return User(id=7, name=name)


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def staff() -> list[User]:
    return [User(id=1, name="Ada")]


@server.tool(structured_output=False)
def picture(size: int = 1):
    return ["x" * size, Image(data=b"\x89PNG", format="png")]


@server.tool()
def fail(message: str) -> str:
    raise ToolError(message)


@server.tool()
async def pay(ledger: str, then: str = "return") -> str:
    with Path(ledger).open("a") as file:
        file.write("paid\n")
    if then == "die":
        os._exit(1)
    if then == "hang":
        await anyio.sleep_forever()
    return "paid"


@server.tool()
def process() -> dict[str, str]:
    return {"pid": str(os.getpid()), "cwd": os.getcwd(), "key": os.environ.get("SHOP_KEY", "")}


@server.tool(structured_output=False)
def echo(text: str):
    return text


@server.tool()
def closest(name: str) -> Annotated[CallToolResult, User]:
    texts = ['{"name": "Ada", "id": 7}', f"No one is called {name}."]
    content = [TextContent(type="text", text=text) for text in texts]
    return CallToolResult(content=content, structured_content={"id": 7, "name": "Ada"})


Word = Annotated[str, Field(pattern=r"^\p{L}+$")]


@server.tool()
def shout(word: Word) -> Word:
    return word.upper()


def with_sessions(app):
    """As a server of 2025, which keeps sessions. `/sessions` lists their ids."""
    ids = {}

    async def serve(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if id := headers.get(b"mcp-session-id"):
            ids[id.decode()] = None
        if scope.get("path") == "/sessions":
            return await JSONResponse(list(ids))(scope, receive, send)
        if headers.get(b"mcp-protocol-version", b"") > b"2026":
            return await JSONResponse("unknown version", 400)(scope, receive, send)
        return await app(scope, receive, send)

    return serve


if sys.argv[1:]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app()
    app = with_sessions(app) if sys.argv[1] == "sessions" else app
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
else:
    server.run()
