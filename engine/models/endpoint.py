"""A server's address and credentials, and what its faults mean. No credential leaves this file."""

import base64
import hashlib
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote

import httpx

from toolstate.engine.models.connections import Connections
from toolstate.engine.models.refusals import Refusal, Verdict
from toolstate.states.errors import ModelError, UsageError
from toolstate.states.messages import Reply
from toolstate.states.values import brief, dumps

_SHORTEST_SECRET = 4  # Hiding anything shorter would only garble the message.
_SHORTEST_KEY = 16  # A part of the URL's path that is this long may be a key.
_LONGEST_SETTING = 10  # An option such as "low" or "adaptive" is recorded as it is.
_CREDENTIAL = re.compile(r"key|token|secret|pass|auth|credential|header", re.IGNORECASE)
_PLAIN_HEADERS = {"accept", "accept-encoding", "anthropic-version", "content-type", "user-agent"}
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[\t -~]*", re.ASCII)


class Endpoint:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        if_down: str,
        if_denied: str,
        if_missing: str,
    ) -> None:
        """The three `if_` texts tell the user what to do about each kind of fault."""
        self._if_down = if_down
        self._advice = {401: if_denied, 403: if_denied, 404: if_missing}
        given = _parse(url)
        self._base = given.copy_with(userinfo=b"")
        self._urls: dict[str, httpx.URL] = {}
        self.host, self.path = given.host, given.path.rstrip("/")
        self.address = f"{given.scheme}://{given.netloc.decode()}"

        sent = httpx.Headers({"content-type": "application/json", "user-agent": "toolstate"})
        if given.userinfo:
            pair = f"{given.username}:{given.password}".encode()
            sent["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        sent.update(checked_headers(headers))
        sent["accept-encoding"] = "identity"  # The limit on a reply's size then bounds memory.
        try:
            self.connections = Connections(self._base, sent)
        except ImportError:
            raise UsageError(
                f"the proxy for {self.address} speaks SOCKS: pip install 'httpx[socks]', "
                "or name the host in NO_PROXY"
            ) from None
        except (ValueError, httpx.InvalidURL):
            raise UsageError(
                "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY must be an http, https or socks5 URL"
            ) from None
        except OSError:
            raise UsageError("SSL_CERT_FILE or SSL_CERT_DIR cannot be read") from None

        values = [value for name, value in sent.items() if name not in _PLAIN_HEADERS]
        secrets = {value.split(" ", 1)[-1] for value in values}  # This drops "Bearer".
        secrets |= {given.password or given.username, *given.params.values()}
        secrets |= {part for part in given.path.split("/") if len(part) >= _SHORTEST_KEY}
        secrets |= {form for each in secrets for form in (quote(each, ""), dumps(each)[1:-1])}
        long_enough = [each for each in secrets if len(each) >= _SHORTEST_SECRET]
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def url(self, path: str) -> httpx.URL:
        if path not in self._urls:
            self._urls[path] = self._base.copy_with(path=self.path + path)
        return self._urls[path]

    def disguised(self, value: Any, name: str = "") -> Any:
        """Options for the record. Text that could be a credential is given as a short digest."""
        match value:
            case dict():
                return {key: self.disguised(each, f"{name} {key}") for key, each in value.items()}
            case list():
                return [self.disguised(each, name) for each in value]
            case str() if (
                len(value) > _LONGEST_SETTING
                or _CREDENTIAL.search(name)
                or any(secret in value for secret in self._secrets)
            ):
                return f"sha256:{digest(value)[:6]}"
        return value

    def quoted(self, text: str) -> str:
        """A server's words, made fit for an error: on one line, brief and without credentials."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        line = " ".join(text[:2000].split())
        return brief("".join(filter(str.isprintable, line)), 400)

    def unreachable(self, error: Exception, seconds: float) -> Reply:
        cause = self.quoted(str(error)) or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            problem = f"cannot connect to {self.address} ({cause}): {self._if_down}"
        elif isinstance(error, TimeoutError | httpx.TimeoutException):
            problem = (
                f"{self.address} timed out after {seconds:.3g} s: "
                "raise the model's timeout, or max_seconds if that is lower"
            )
        else:
            problem = f"the connection to {self.address} broke: {cause}"
        return Reply((), "error", problem=problem)

    def refused(self, refusal: Refusal, verdict: Verdict | None) -> Reply:
        """The Reply for an error that the server reported, or ModelError if it is final."""
        response, status = refusal.response, refusal.response.status_code
        said = self.quoted(refusal.message) or response.reason_phrase
        problem = f"{self.address} answered {status}: {said}"
        if verdict is Verdict.OVERFLOW or status == 413:
            return Reply((), "error", problem=problem, overflow=True)
        if verdict is Verdict.NO_TOOLS:
            raise ModelError(f"{problem}. Use Engine(guided=True), which needs no tool support")
        if verdict is Verdict.BAD_CALL:
            advice = "Write it as valid JSON, and name a tool that is on offer"
            problem = f"its tool call could not be parsed ({said}). {advice}"
            return Reply((), "malformed", problem=problem)
        if verdict is Verdict.BUSY or (
            not verdict and (status in (200, 408, 429) or status >= 500)
        ):
            return Reply((), "error", problem=problem, retry_after=_retry_after(response.headers))
        if response.is_redirect:
            raise ModelError(f"{problem}. Redirects are not followed: give the final address")
        advice = self._advice.get(status, "check the model and its options")
        if refusal.link:
            advice = f"sign in with `ollama signin`, or at {self.quoted(refusal.link)}"
        raise ModelError(f"{problem.rstrip('.')}. To mend it, {advice}")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Refuses here what httpx would refuse later, with the value in its message."""
    if not isinstance(headers, Mapping | None):
        raise UsageError("headers must be a dict of strings")
    checked = {}
    for name, value in (headers or {}).items():
        if not isinstance(value, str) or not _HEADER.fullmatch(f"{name}\n{value.strip()}"):
            raise UsageError("a key or header must be one line of ASCII text")
        checked[str(name).lower()] = value.strip()
    return checked


def key_for(url: str, given: Any, variable: str, *owners: str | None) -> str:
    """The key that was given, or else that of the environment if `url` is one of its `owners`.

    Those are the vendor's address and the one that the environment names. Any other gets no key.
    """
    if not isinstance(given, str | None):
        raise UsageError(f"api_key must be text, not {type(given).__name__}")
    if given is None and any(_same_server(url, owner) for owner in owners if owner):
        given = os.environ.get(variable)
    return (given or "").strip("\ufeff \t\r\n")


def _same_server(one: str, other: str) -> bool:
    try:
        first, second = _parse(one), _parse(other)
    except UsageError:
        return False
    return (first.scheme, first.netloc) == (second.scheme, second.netloc)


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            parsed.raw_host.decode().encode("idna")  # The resolver would raise on an empty label.
            return parsed
    except (httpx.InvalidURL, ValueError, TypeError, AttributeError):
        pass
    raise UsageError("the server's address must be a URL such as http://localhost:8080/v1")


def _retry_after(headers: httpx.Headers) -> float | None:
    """The standard header holds either seconds or a date. OpenAI's own is more exact."""
    with suppress(KeyError, ValueError):
        if 0 <= (seconds := float(headers["retry-after-ms"]) / 1000) < math.inf:
            return seconds
    value = headers.get("retry-after", "")
    try:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
