"""A stdio server of the 2024 protocol, with the faults that the SDK's server cannot have."""

import json
import sys

TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}},
    {"name": "two words", "inputSchema": {"type": "object"}},
    {"name": "broken", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/gone"}}}},
]

print("Listening. This line is not JSON.", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}
            answer = {"result": {"protocolVersion": "2024-11-05", **about}}
        case "tools/list":
            answer = {"result": {"tools": TOOLS, "nextCursor": "always the same"}}
        case "tools/call":
            answer = request["params"]["arguments"]
        case _:
            answer = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
