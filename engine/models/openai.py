"""OpenAI's two protocols. Many other servers speak the first, chat completions."""

import os
from collections.abc import Mapping
from typing import Any

from toolstate.engine.models import chat_completions, responses
from toolstate.engine.models.endpoint import Endpoint, checked_headers, key_for
from toolstate.engine.models.grammars import for_any_server
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.refusals import Quirk
from toolstate.engine.models.served import DEFAULT_TIMEOUT, ServedModel
from toolstate.engine.models.writing import Post
from toolstate.states.errors import UsageError

_HOST = "api.openai.com"


class OpenAI(ServedModel):
    """A model at `base_url`, else at OPENAI_BASE_URL, else at OpenAI.

    `options` are further fields of each request, such as `temperature`. `window` is the model's
    context in tokens, which this protocol has no way to ask for. With `responses`, it speaks the
    Responses API from the start, and not only once the server has asked for it.
    """

    _provider = "openai"

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        window: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        headers: Mapping[str, str] | None = None,
        responses: bool = False,
    ) -> None:
        named, vendor = os.environ.get("OPENAI_BASE_URL"), f"https://{_HOST}/v1"
        if base_url is None:
            base_url = named or vendor
        key = key_for(base_url, api_key, "OPENAI_API_KEY", vendor, named)
        endpoint = Endpoint(
            base_url,
            ({"authorization": f"Bearer {key}"} if key else {}) | checked_headers(headers),
            if_down="start the server, or check base_url",
            if_denied="pass a valid api_key. OPENAI_API_KEY goes only to OpenAI or OPENAI_BASE_URL",
            if_missing=f"check the model's name ({name}) and base_url, which usually ends in /v1",
        )
        super().__init__(name, endpoint, options, timeout, window)
        if not isinstance(responses, bool):
            raise UsageError(f"responses must be True or False, not {responses!r}")
        if responses:
            self._settings["responses"] = True
            self._quirks = frozenset([Quirk.RESPONSES])

    def _post(self, request: Request, quirks: frozenset[Quirk], *, streamed: bool) -> Post:
        fields = {"model": self.name, "stream": streamed, **self._options_for(request)}
        hosted, schema = self._endpoint.host == _HOST, None
        if not request.tools:
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
            if request.format is not None and (
                request.format.get("type") == "object" or not hosted
            ):
                schema = {"name": "reply", "schema": for_any_server(request.format)}
        if schema and Quirk.REASONING_FORMAT in quirks:
            fields.setdefault("reasoning_format", "auto")
        if Quirk.RESPONSES in quirks:
            limit = self._max_tokens(request, *responses.LIMITS)
            origin = self._origin(responses.PATH)
            return responses.post(request, fields, schema, limit, origin, quirks)

        # OpenAI's newer models refuse the old name, and some local servers ignore the new one.
        newer = "max_completion_tokens" in fields or (hosted and "max_tokens" not in fields)
        option = "max_completion_tokens" if newer else "max_tokens"
        if limit := self._max_tokens(request, option):
            fields[option] = limit
        origin = self._origin(chat_completions.PATH)
        return chat_completions.post(request, fields, schema, origin, quirks)
