"""A model server that answers at once, in Ollama's protocol and OpenAI's. It prints its URL.

The prompt is the script: "calls=6 width=2" gets six calls of `step`, two a reply, then "done".
Progress is the number of results in the request, so a client that drops history is found out.
"""

import asyncio
import json
import re
from contextlib import closing, suppress

SHOWN = {"capabilities": ["completion", "tools"]}


def due(body):
    """The arguments of the calls to ask for now. Parsing a long body would slow the server."""
    calls, width = map(int, re.search(rb"calls=(\d+) width=(\d+)", body).groups())
    done = body.count(b'"role":"tool"') + body.count(b'"role": "tool"')
    return [{"n": n} for n in range(done, min(done + width, calls))]


def message(calls, spell):
    if not calls:
        return {"role": "assistant", "content": "done"}
    asked = [
        {
            "id": f"call_{arguments['n']}",
            "type": "function",
            "function": {"name": "step", "arguments": spell(arguments)},
        }
        for arguments in calls
    ]
    return {"role": "assistant", "content": "", "tool_calls": asked}


def as_ollama(calls):
    return {
        "model": "m",
        "created_at": "2026-01-01T00:00:00Z",
        "message": message(calls, dict),
        "done": True,
        "done_reason": "stop",
        "prompt_eval_count": 10,
        "eval_count": 5,
    }


def as_openai(calls):
    reason = "tool_calls" if calls else "stop"
    return {
        "id": f"reply_{calls[0]['n'] if calls else 'last'}",
        "object": "chat.completion",
        "created": 1767225600,
        "model": "m",
        "choices": [{"index": 0, "message": message(calls, json.dumps), "finish_reason": reason}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


async def converse(reader, writer):
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            match head.split()[1]:
                case b"/api/show":
                    answer = SHOWN
                case b"/api/chat":
                    answer = as_ollama(due(body))
                case _:
                    answer = as_openai(due(body))
            data = json.dumps(answer).encode() + b"\n"
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%b" % (len(data), data)
            )


async def main():
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
