"""OpenAI's chat completions, which llama.cpp, vLLM, LM Studio and Ollama also speak."""

import os
from collections.abc import Mapping
from typing import Any

from attrs import define, field

from toolstate.engine.models.endpoint import Endpoint, checked_headers, checked_key
from toolstate.engine.models.names import Names, names_of
from toolstate.engine.models.protocol import Request
from toolstate.engine.models.reading import BROKEN, Draft, finished
from toolstate.engine.models.schemas import as_object, simplified
from toolstate.engine.models.served import DEFAULT_TIMEOUT, ServedModel, encoded, joined
from toolstate.states.messages import Call, Image, Message, Reply, Text, ToolSpec
from toolstate.states.values import as_text, brief, dumps, encode

_HOST = "api.openai.com"


class OpenAI(ServedModel):
    """A model at `base_url`, else at OPENAI_BASE_URL, else at OpenAI.

    `options` are further fields of each request, such as `temperature`. `window` is the model's
    context in tokens, which this protocol has no way to ask for.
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
    ) -> None:
        if base_url is None:
            base_url = os.environ.get("OPENAI_BASE_URL") or f"https://{_HOST}/v1"
        key = checked_key(api_key, "OPENAI_API_KEY")
        endpoint = Endpoint(
            base_url,
            ({"authorization": f"Bearer {key}"} if key else {}) | checked_headers(headers),
            if_down="start the server, or check base_url",
            if_denied="pass a valid api_key, or set OPENAI_API_KEY",
            if_missing=f"check the model's name ({name}) and base_url, which usually ends in /v1",
        )
        super().__init__(name, endpoint, "/chat/completions", options, timeout, window)

    def _body(self, request: Request, *, streamed: bool) -> bytes:
        fields: dict[str, Any] = {"model": self.name, "stream": streamed}
        if streamed:
            fields["stream_options"] = {"include_usage": True}
        fields |= self.options
        # OpenAI's newer models refuse the old name, and some local servers ignore the new one.
        hosted = self._endpoint.host == _HOST
        newer = "max_completion_tokens" in fields or (hosted and "max_tokens" not in fields)
        option = "max_completion_tokens" if newer else "max_tokens"
        if limit := self._max_tokens(request, option):
            fields[option] = limit
        if not request.tools:
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
            if request.format is not None and (
                request.format.get("type") == "object" or not hosted
            ):
                schema = {"name": "reply", "schema": request.format}
                fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        names = names_of(request.tools)
        tools = encoded(request.tools, names.bound(_tool))
        messages = encoded(request.messages, names.bound(_message))
        return joined(fields, tools=tools, messages=messages)

    def _draft(self, request: Request, *, streamed: bool) -> Draft:
        return _Draft(names_of(request.tools))


def _tool(names: Names, spec: ToolSpec) -> bytes:
    function = {
        "name": names.sent(spec.name),
        "description": spec.description,
        "parameters": as_object(simplified(spec.parameters)),
    }
    return encode({"type": "function", "function": function})


def _message(names: Names, message: Message) -> bytes:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if result := message.result:
        wire["tool_call_id"] = result.call_id
    elif calls := message.calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": names.sent(call.name), "arguments": dumps(call.arguments)},
            }
            for call in calls
        ]
        if thinking := message.thinking:
            wire["reasoning_content"] = thinking
    elif any(isinstance(part, Image) for part in message.parts):
        wire["content"] = [_piece(p) for p in message.parts if isinstance(p, Text | Image)]
    return encode(wire)


def _piece(part: Text | Image) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": f"data:{part.media_type};base64,{part.data}"}}


@define
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(factory=list)  # pieces of JSON text


class _Draft(Draft):
    def __init__(self, names: Names) -> None:
        super().__init__()
        self._names = names
        self._calls: list[_PartialCall] = []
        self._latest: dict[int | None, _PartialCall] = {}  # by its index in a stream
        self._usage: dict[str, Any] = {}
        self._reason: str | None = None

    def add(self, data: dict[str, Any]) -> None:
        self._usage = data.get("usage") or self._usage
        choices = data.get("choices") if "usage" in data else data["choices"]
        if not choices or choices[0].get("index"):
            return
        choice = choices[0]
        whole = choice.get("message")
        message = whole or choice.get("delta") or {}
        self._reason = choice.get("finish_reason") or ("stop" if whole else self._reason)
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        thinking = message.get("reasoning_content") or message.get("reasoning")
        self.say(thinking=thinking, text=content)
        old_style = message.get("function_call")
        for given in message.get("tool_calls") or ([{"function": old_style}] if old_style else ()):
            self._add_call(given, whole=bool(whole))

    def _add_call(self, given: dict[str, Any], *, whole: bool) -> None:
        function, index, id = given.get("function") or {}, given.get("index"), given.get("id")
        call, name = self._latest.get(index), function.get("name")
        # Some servers number every call 0, or not at all.
        if call is None or whole or (name and call.name and (id != call.id if id else not call.id)):
            call = self._latest[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or id or "", call.name or name or ""
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(as_text(arguments))

    def reply(self) -> Reply:
        calls = [
            Call(self._names.declared(c.name), "".join(c.arguments), c.id) for c in self._calls
        ]
        parts = [*self.said(), *calls]
        tokens = self._usage.get("prompt_tokens"), self._usage.get("completion_tokens")
        match self._reason:
            case None:
                return BROKEN
            case "stop" | "eos" | "eos_token" | "stop_sequence" | "end_turn":
                return finished(parts, "end_turn", tokens)
            case "tool_calls" | "function_call":
                return finished(parts, "tool_use", tokens)
            case "length" | "model_length":
                return finished(parts, "max_tokens", tokens)
            case "content_filter":
                return finished(
                    parts, "malformed", tokens, "the server's content_filter stopped it"
                )
        return finished(parts, "error", tokens, f"the server stopped: {brief(self._reason)!r}")
