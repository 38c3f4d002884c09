"""What real servers refuse. Every loopback server holds every request to the rules of its wire.

Each rule raises Refused with the vendor's wording. Those of a single vendor, which would contradict
one another, are in tests/engine/models/test_dialects.py.
"""

import hashlib
import itertools
import json


class Refused(Exception):
    pass


def check(path, body):
    for ending, rules in _RULES.items():
        if path.partition("?")[0].endswith(ending):
            for rule in rules:
                rule(body)


def signature(body, messages):
    """Anthropic's, which binds a thinking block to all that came before it."""
    prefix = json.dumps([body.get("system"), body.get("tools"), messages], sort_keys=True)
    return f"bound:{hashlib.sha256(prefix.encode()).hexdigest()}"


def _alternate(roles):
    """Mistral's templates. `roles` has `calls` for an assistant's message that makes some."""
    roles = roles[1:] if roles[:1] == ["system"] else roles
    spoken = [role for role in roles if role not in ("calls", "tool")]
    if roles[:1] != ["user"] or spoken != (["user", "assistant"] * len(spoken))[: len(spoken)]:
        raise Refused("conversation roles must alternate user and assistant roles")
    for before, role in itertools.pairwise(roles):
        if role == "tool" and before not in ("calls", "tool"):
            raise Refused(f"Unexpected role 'tool' after role '{before}'")
        if role == "calls" and before not in ("user", "tool"):
            raise Refused("a function call turn must come after a user turn or a function response")


def _chat_roles(body):
    messages = body["messages"]
    _alternate(["calls" if each.get("tool_calls") else each["role"] for each in messages])
    for each in messages:
        if each["role"] == "assistant" and not (each["content"] or each.get("tool_calls")):
            raise Refused("Assistant message must have either content or tool_calls")
        if each["role"] == "tool" and not isinstance(each["content"], str):
            raise Refused("Image URLs are only allowed for messages with role 'user'")


def _anthropic_roles(body):
    """As llama.cpp hands them to a template."""
    roles = []
    for message in body["messages"]:
        kinds = [block["type"] for block in message["content"]]
        if not kinds:
            raise Refused("all messages must have non-empty content")
        roles += ["tool"] * kinds.count("tool_result")
        if set(kinds) != {"tool_result"}:
            roles.append("calls" if "tool_use" in kinds else message["role"])
    _alternate(roles)


def _responses_roles(body):
    roles = []
    for item in body["input"]:
        if item["type"] == "function_call":
            roles[-1:] = ["calls"] if roles[-1] in ("assistant", "calls") else [roles[-1], "calls"]
        elif item["type"] != "reasoning":
            roles.append(item.get("role", "tool"))
    _alternate(roles)


def _schemas(body):
    for tool in body.get("tools", ()):
        schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
        if schema["type"] != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
            raise Refused("schema must have type 'object' and not have 'anyOf' at the top level")
    _items([body.get(name) for name in ("tools", "response_format", "text", "output_config")])


def _items(data):
    if isinstance(data, dict):
        kind = data.get("type")
        if "array" in (kind if isinstance(kind, list) else [kind]) and "items" not in data:
            raise Refused("Invalid schema: array schema missing items")
        data = list(data.values())
    for each in data if isinstance(data, list) else ():
        _items(each)


def _bound_thinking(body):
    for at, message in enumerate(body["messages"]):
        signed = {block["signature"] for block in message["content"] if block["type"] == "thinking"}
        if signed and signed != {signature(body, body["messages"][:at])}:
            raise Refused("The block is bound to a different conversation")


def _stateless(body):
    if body.get("store") is not False:
        raise Refused("this organization keeps no data, so store must be false")
    for item in body["input"]:
        if "id" in item and not (item.get("encrypted_content") or item.get("content")):
            raise Refused(f"Item with id '{item['id']}' not found. Items are not persisted")
    if unknown := body.keys() & {"messages", "max_tokens", "reasoning_effort", "response_format"}:
        raise Refused(f"Unsupported parameter: '{min(unknown)}'")
    if body.get("max_output_tokens", 16) < 16:
        raise Refused("Invalid 'max_output_tokens': expected a value >= 16")


def _no_reload(body):
    if "shift" in body:
        raise Refused("the model would be loaded again for everyone else on this server")


_RULES = {
    "/api/chat": [_chat_roles, _no_reload],
    "/chat/completions": [_chat_roles, _schemas],
    "/responses": [_responses_roles, _schemas, _stateless],
    "/messages": [_anthropic_roles, _schemas, _bound_thinking],
}
