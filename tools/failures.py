"""From what a tool raised to what is recorded."""

import errno
import traceback

from toolstate.states.events import CallEffect, Outcome
from toolstate.states.values import brief
from toolstate.tools.masking import masked
from toolstate.tools.retry import Retry

# Libraries have no common base for errors of time and transport, and importing each would be slow.
# So an error is known by the name of one of its classes.
_UNCERTAIN = {
    *("InDoubt", "TimeoutError", "ConnectionError", "EOFError", "TimeoutExpired", "SSLError"),
    *("URLError", "IncompleteRead", "BadStatusLine", "SMTPServerDisconnected"),  # Python's clients
    *("TransportError", "TimeoutException", "NetworkError", "ProtocolError"),  # httpx and urllib3
    *("Timeout", "ChunkedEncodingError", "ContentDecodingError", "RetryError"),  # requests
    *("ClientConnectionError", "ClientPayloadError", "ConnectionClosed"),  # aiohttp and websockets
    *("OperationalError", "InterfaceError", "ConnectionFailure"),  # PEP 249's drivers and pymongo
    *("PostgresConnectionError", "APIConnectionError", "HTTPClientError", "RpcError"),
}
_NETWORK = {errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET, errno.EHOSTUNREACH, errno.ENOTCONN}


def failure_of(error: Exception, effect: CallEffect, retry: Retry) -> Outcome:
    kind = type(error).__name__
    recoverable = isinstance(error, (TimeoutError, ConnectionError, *retry.on))
    if not recoverable and effect != "write":
        import httpx

        recoverable = isinstance(error, httpx.TransportError)
    in_doubt = effect in ("write", "idempotent") and _is_uncertain(error)
    if effect == "write" and recoverable:
        in_doubt = True
        # A broken pipe is often the tool's own print, after its work was done.
        recoverable = bool(retry.writes) and not isinstance(error, BrokenPipeError)
    detail = masked(brief("".join(traceback.format_exception(error)), 100_000))
    note = "It may have taken effect." if in_doubt else None
    return Outcome(
        None, words_of(error) or kind, kind, recoverable, detail, note, in_doubt=in_doubt
    )


def words_of(error: BaseException) -> str:
    """The error's message as a model or a log may have it: short, and without passwords."""
    try:
        text = str(error).strip()
    except Exception:
        return ""
    # An error may quote another program's traceback, whose last line says what happened.
    if "Traceback (most recent call last)" in text:
        text = text.splitlines()[-1]
    return brief(masked(text[:100_000]), 500)


def _is_uncertain(error: BaseException) -> bool:
    """Whether the error, or one that led to it, leaves open what the other system did."""
    seen, unseen = set[int](), [error]
    while unseen:
        if id(error := unseen.pop()) in seen:
            continue
        seen.add(id(error))
        if (status := _http_status(error)) is not None:
            if status == 408 or status >= 500:
                return True
        elif any(kind.__name__ in _UNCERTAIN for kind in type(error).__mro__):
            return True
        if isinstance(error, OSError) and error.errno in _NETWORK:
            return True
        inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        unseen += [
            each for each in (error.__cause__, error.__context__, *inner) if each is not None
        ]
    return False


def _http_status(error: BaseException) -> int | None:
    """A server that answers with its own fault, or a gateway's, may have done the work first."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status
    return None
