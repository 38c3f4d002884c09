"""Keeping a server's secrets out of what the MCP SDK and its HTTP client log.

They log a server's whole URL. Each connection has a thread of its own, so the filter changes only
the records of those threads, and leaves alone what the rest of the program logs.
"""

import logging
import threading
from collections.abc import Callable

_thread = threading.local()
# httpcore2 makes its loggers only when the first request is sent, so they are named here.
_NOT_YET_MADE = ("httpcore2.http11", "httpcore2.http2", "httpcore2.proxy")


def mask_in_this_thread(mask: Callable[[str], str]) -> None:
    _thread.mask = mask
    for name in [*logging.root.manager.loggerDict, *_NOT_YET_MADE]:
        if name.partition(".")[0] in ("mcp", "httpx2", "httpcore2"):
            logging.getLogger(name).addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    if mask := getattr(_thread, "mask", None):
        text = logging.Formatter().format(record)  # This includes any traceback.
        record.msg, record.args, record.exc_info, record.exc_text = mask(text), (), None, None
    return True
