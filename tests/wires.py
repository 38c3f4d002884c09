"""Replies in each protocol, whole or streamed, as their vendors document them."""

import json

from loopback import Response, piece, say, stream
from server_rules import signature

import toolstate as ts

PROTOCOLS = ("ollama", "openai", "responses", "anthropic")
_CACHED = {"cached_tokens": 6}


def connect(protocol, url, name="m", *, key=None, **settings):
    if protocol == "ollama":
        headers = {"Authorization": f"Bearer {key}"} if key else None
        return ts.Ollama(name, host=url, headers=headers, **settings)
    if protocol in ("openai", "responses"):
        settings["responses"] = protocol == "responses"
        return ts.OpenAI(name, base_url=f"{url}/v1", api_key=key or "", **settings)
    return ts.Anthropic(name, base_url=url, api_key=key or "", **settings)


def reply(protocol, text="", calls=(), *, thinking="", stop=None):
    """An item for a Server's script. It streams if asked to. A call is (name, arguments)."""

    def answer(request):
        whole, chunks = _WRITERS[protocol](request, text, calls, thinking, stop)
        return stream(*chunks) if request["stream"] else Response(body=whole)

    return answer


def chunks_of(protocol, text="", calls=()):
    """The chunks of a stream, up to the one that says why it stopped."""
    return _WRITERS[protocol]({}, text, calls, "", None)[1][: -_ENDING[protocol]]


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _ollama(request, text, calls, thinking, stop):
    made = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    reason = stop or "stop"
    chunks = [piece(thinking=half) for half in _halves(thinking)]
    chunks += [*map(piece, _halves(text)), piece(), *[piece(tool_calls=[each]) for each in made]]
    whole = say(text, thinking=thinking, tool_calls=made, done_reason=reason)
    cached = {"prompt_eval_cached_count": 6}
    return whole | cached, [*chunks, say(done_reason=reason) | cached]


def _openai(request, text, calls, thinking, stop):
    reason = stop or ("tool_calls" if calls else "stop")
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    usage["prompt_tokens_details"] = _CACHED
    made, deltas = [], [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": half} for half in _halves(thinking)]
    deltas += [{"content": half} for half in _halves(text)]
    for index, (name, arguments) in enumerate(calls):
        head, given = {"id": f"call_{name}{index}", "type": "function"}, json.dumps(arguments)
        made.append(head | {"function": {"name": name, "arguments": given}})
        pieces = [head | {"function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in _halves(given)]
        deltas += [{"tool_calls": [{"index": index, **each}]} for each in pieces]
    message = {"content": text or None, "reasoning_content": thinking, "tool_calls": made or None}
    whole = {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunks = [event({"choices": [choice], "usage": None}) for choice in choices]
    return whole, [*chunks, event({"choices": [], "usage": usage}), "data: [DONE]\n\n"]


def _responses(request, text, calls, thinking, stop):
    items = []  # each with the events that stream it
    if thinking:
        summary = [{"type": "summary_text", "text": thinking}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": None}
        if "reasoning.encrypted_content" in request.get("include", ()):
            item["encrypted_content"] = "opaque"
        items.append((item, "reasoning_summary_text", thinking))
    if text:
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        item["phase"] = "commentary" if calls else "final_answer"
        items.append((item, "output_text", text))
    for index, (name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{name}{index}"}
        item |= {"name": name, "arguments": json.dumps(arguments)}
        items.append((item, "function_call_arguments", item["arguments"]))
    events = [{"type": "response.created", "response": {"status": "in_progress", "error": None}}]
    for item, kind, content in items:
        events += [{"type": f"response.{kind}.delta", "delta": half} for half in _halves(content)]
        events.append({"type": "response.output_item.done", "item": item})
    whole = {
        "object": "response",
        "status": "incomplete" if stop else "completed",
        "error": None,
        "incomplete_details": stop and {"reason": stop},
        "output": [item for item, *_ in items],
        "usage": {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": _CACHED},
    }
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, list(map(event, events))


def _anthropic(request, text, calls, thinking, stop):
    reason = stop or ("tool_use" if calls else "end_turn")
    blocks = []  # each as it ends, as it starts, and its deltas
    if thinking:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(thinking)]
        signed = signature(request, request.get("messages"))
        deltas.append({"type": "signature_delta", "signature": signed})
        start = {"type": "thinking", "thinking": ""}
        blocks.append((start | {"thinking": thinking, "signature": signed}, start, deltas))
    if text:
        deltas = [{"type": "text_delta", "text": half} for half in _halves(text)]
        blocks.append(({"type": "text", "text": text}, {"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(calls):
        start = {"type": "tool_use", "id": f"toolu_{name}{index}", "name": name, "input": {}}
        halves = ["", *_halves(json.dumps(arguments) if arguments else "")]
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        blocks.append((start | {"input": arguments}, start, deltas))
    usage = {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 1}
    head = {"type": "message", "role": "assistant", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": head}, {"type": "ping"}]
    for index, (_, start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    written = {"output_tokens": 5}
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": written})
    ending = {"content": [b[0] for b in blocks], "stop_reason": reason, "usage": usage | written}
    return head | ending, [*map(event, events), event({"type": "message_stop"})]


_WRITERS = {"ollama": _ollama, "openai": _openai, "responses": _responses, "anthropic": _anthropic}
_ENDING = {"ollama": 1, "openai": 3, "responses": 1, "anthropic": 2}
