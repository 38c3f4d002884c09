"""An MCP server for the text files under the current folder. file_assistant.py starts it."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

ROOT = Path.cwd().resolve()
MAX_BYTES = 1_000_000
READS = ToolAnnotations(read_only_hint=True)

server = MCPServer("files", log_level="CRITICAL")


def inside(path: str) -> Path:
    resolved = (ROOT / path).resolve()
    if not resolved.is_relative_to(ROOT):
        raise ToolError(f"{path} is outside the folder")
    return resolved


@server.tool(annotations=READS)
def list_files(folder: str = ".") -> list[str]:
    """List the paths in a folder. Those of folders end in a slash."""
    if not inside(folder).is_dir():
        raise ToolError(f"there is no folder {folder}")
    paths = sorted(inside(folder).iterdir())
    return [path.relative_to(ROOT).as_posix() + ("/" if path.is_dir() else "") for path in paths]


@server.tool(annotations=READS)
def read_file(path: str) -> str:
    """Read a text file."""
    file = inside(path)
    if not file.is_file():
        raise ToolError(f"there is no file {path}")
    if file.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is larger than {MAX_BYTES:,} bytes")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text") from None


@server.tool()
def write_file(path: str, text: str) -> str:
    """Write a text file, replacing it if it exists."""
    file = inside(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return f"wrote {path}"


if __name__ == "__main__":
    server.run()
