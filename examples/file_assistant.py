"""A file assistant over MCP. It reads freely, and asks before it writes. Needs the mcp extra.

    python examples/file_assistant.py notes/ "Copy todo.txt to done.txt."

Its tools come from file_server.py, beside this file. Any other MCP server can take its place.
"""

import argparse
import sys
from pathlib import Path

import toolstate as ts

SERVER = [sys.executable, Path(__file__).resolve().with_name("file_server.py")]


def ask(pending) -> ts.Approve | ts.Deny:
    call = f"{pending.tool} with {pending.arguments}"
    if pending.attempts or pending.error:
        print(f"An earlier try: {pending.error or 'interrupted'!r}")
    if pending.reason == "unknown_outcome":  # A yes out of habit must not do it twice.
        answer = input(f'{call} may already have taken effect. Type "again" to repeat it: ')
        return ts.Approve() if answer.strip().lower() == "again" else ts.Deny()
    answer = input(f"Allow {call}? [y/N] ")
    return ts.Approve() if answer.strip().lower() in ("y", "yes") else ts.Deny()


def main() -> None:
    parser = argparse.ArgumentParser(description="Work on the files in a folder.")
    parser.add_argument("folder")
    parser.add_argument("request")
    parser.add_argument("--model", default="granite3.3:2b", help="an Ollama model")
    options = parser.parse_args()

    # We wrote this server, so we believe it when it says that a tool only reads.
    with ts.mcp(SERVER, cwd=options.folder, trust_hints=True) as served:
        tools = [ts.tool(each, approval=not each.read_only) for each in served]
        engine = ts.Engine(ts.Ollama(options.model), tools)
        run = engine.run(options.request)
        while run.pending:
            run = engine.resume(run, decisions={p.id: ask(p) for p in run.pending})
    run.raise_for_state()
    print(run.final_result)


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nStopped.")
