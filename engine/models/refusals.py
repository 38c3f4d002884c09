"""What the refusals of servers mean, and what is done about each: the one table of them.

An address tells nothing behind a gateway, and lists of models grow stale, so a server's needs are
learnt from its refusals. The rows are tried from the top. A row with a `Quirk` changes the request,
which is sent again at once, and is passed over if it changes nothing. A row with a `Verdict` ends
the request. A refusal that fits no row is judged by its status, in `Endpoint.refused`.
"""

import re
from collections.abc import Container, Iterator
from enum import Enum, auto
from typing import Any

import httpx
from attrs import frozen

from toolstate.states.values import as_text


class Quirk(Enum):
    """Something that a server needs and its protocol does not say. A model object remembers it."""

    RESPONSES = auto()  # Use the Responses API in place of chat completions.
    NO_ENCRYPTED_REASONING = auto()
    SIGNED_CALLS = auto()  # Put a signature on calls that another model made.
    REASONING_CONTENT = auto()  # Put this field on every message of the assistant's.
    NO_CACHE_CONTROL = auto()
    NO_TEMPERATURE = auto()
    NO_IMAGES = auto()
    NO_WIDE_IMAGES = auto()
    NO_HEAVY_IMAGES = auto()
    PLAIN_PARAMETERS = auto()  # Give parameters names of ASCII letters and digits.
    NO_CALLS_WITHOUT_TOOLS = auto()  # Tell earlier calls in words when no tools are sent.
    REASONING_FORMAT = auto()  # Have llama.cpp's grammar allow for the template's thinking tags.
    NO_FORMAT = auto()  # Describe every output format in words.
    NOT_THIS_FORMAT = auto()  # Do so for the schema of this request alone.


class Verdict(Enum):
    OVERFLOW = auto()  # The engine shortens the conversation.
    BUSY = auto()  # The engine waits, and tries again.
    BAD_CALL = auto()  # The model is told what was wrong, and tries again.
    NO_TOOLS = auto()  # The model cannot call tools, which is final.
    FINAL = auto()  # No later try can work, whatever the status suggests.


class Refusal(Exception):
    """An error that a server reported, by its status or inside a response."""

    def __init__(self, response: httpx.Response, body: Any) -> None:
        self.response, self.code = response, ""
        self.link = as_text(body.get("signin_url", "")) if isinstance(body, dict) else ""
        match body:
            case [{"error": error}] | {"error": error} | {"detail": error} if error:
                body = error
        match body:
            case {"message": str(message)}:
                self.message, self.code = message, f"{body.get('code')} {body.get('type')}"
            case _:
                self.message = as_text(body)

    def meanings(self) -> Iterator[Quirk | Verdict]:
        """The meaning of each row that fits, in the table's order."""
        # Ollama quotes the model after `raw=`, and llama.cpp after a position. That is left out.
        words = re.split(r"\braw=|\bat pos \d+:", self.message[:2000])[0]
        for row in _TABLE:
            fits = re.search(row.pattern, f"{words}\n{self.code}", re.IGNORECASE | re.MULTILINE)
            if fits and self.response.status_code in row.statuses:
                yield row.meaning


@frozen
class _Row:
    meaning: Quirk | Verdict
    pattern: str  # This is searched for in the error's message and code.
    source: str  # This is a file of the server's, or a public report as repository#number.
    statuses: Container[int] = range(1000)


_INVALID = (400, 422)
_FAULTS_OF_OURS = (400, 403, 404, 415, 422)
_WHILE_GENERATING = (200, 500)  # An error in a stream comes under the status 200.

# fmt: off
_TABLE = (
    # llama.cpp says this when the cache that all its requests share is full.
    _Row(Verdict.BUSY, r"context size has been exceeded",
         "llama.cpp's tools/server/server-context.cpp", _WHILE_GENERATING),
    _Row(Verdict.BAD_CALL, r"^tool '.*' not found$",
         "Ollama's model/parsers/ministral.go", _WHILE_GENERATING),

    _Row(Verdict.OVERFLOW, r"(exceed|longer than|larger than).{0,60}context(?! deadline)",
         "llama.cpp's tools/server/server-context.cpp, and Ollama's llm/llama_server.go"),
    _Row(Verdict.OVERFLOW, r"no user query found", "ollama/ollama#17778"),
    _Row(Verdict.OVERFLOW, r"context(?! deadline).{0,40}(exceed|overflow|too small)",
         "LM Studio, in lmstudio-ai/lmstudio-bug-tracker#546, and OpenAI's code"),
    _Row(Verdict.OVERFLOW,
         r"cannot truncate prompt|(greater than|too (long|large)).{0,60}context(?! deadline)",
         "LM Studio, in continuedev/continue#11279 and tinyhumansai/openhuman#3550"),
    _Row(Verdict.OVERFLOW, r"maximum (context|model|prompt) length",
         "OpenAI, in neulab/prompt2model#353, and xAI, in cline/cline#3120"),
    _Row(Verdict.OVERFLOW, r"request too large", "OpenAI's 429, in Aider-AI/aider#1880"),
    _Row(Verdict.OVERFLOW, r"(prompt|input) (is )?too long", "anthropics/claude-code#12186"),
    _Row(Verdict.OVERFLOW, r"input token count.{0,40}exceeds", "google-gemini/gemini-cli#4692"),

    _Row(Quirk.RESPONSES, r"v1/responses", "OpenAI, in BerriAI/litellm#34569", _FAULTS_OF_OURS),
    _Row(Quirk.NO_ENCRYPTED_REASONING, r"encrypted.content.{0,20}not supported",
         "OpenAI, in pydantic/pydantic-ai#2865"),
    _Row(Quirk.SIGNED_CALLS, r"missing.{0,10}thought.signature",
         "Gemini, in securo-finance/securo#884"),
    _Row(Quirk.REASONING_CONTENT,
         r"missing.{0,10}reasoning_content|reasoning_content.{0,40}(missing|back)",
         "DeepSeek's guide to thinking mode"),
    _Row(Quirk.NO_CACHE_CONTROL, r"cache_control",
         "Bedrock and Vertex, in UKGovernmentBEIS/inspect_ai#3851", _INVALID),
    _Row(Quirk.NO_TEMPERATURE, r"temperature", "OpenAI, in QwenLM/qwen-code#921", _INVALID),
    _Row(Quirk.NO_WIDE_IMAGES, r"image dimensions exceed",
         "Anthropic, in anthropics/claude-code#4778 and #49537"),
    _Row(Quirk.NO_HEAVY_IMAGES, r"image exceeds \d+ MB", "anthropics/claude-code#19631"),
    _Row(Quirk.NO_IMAGES, r"image input", "llama.cpp's tools/server/server-common.cpp"),
    _Row(Quirk.NO_IMAGES,
         r"image_url is only|variant .image_url|multi-?modal|content\W* must be a string",
         "DeepSeek, in lessweb/deepcode-cli#50", _FAULTS_OF_OURS),
    _Row(Quirk.PLAIN_PARAMETERS, r"property keys should match pattern",
         "Anthropic, in anthropics/claude-code#34771"),
    _Row(Quirk.NO_CALLS_WITHOUT_TOOLS, r"toolConfig field must be defined|without .tools=. param",
         "Bedrock, in onyx-dot-app/onyx#7842, and LiteLLM's own check for it"),
    _Row(Quirk.REASONING_FORMAT, r"failed to initialize samplers",
         "llama.cpp with --reasoning-format none, under SmolLM3's template", _INVALID),
    _Row(Quirk.NO_FORMAT, r"response_format.{0,40}unavailable",
         "DeepSeek, in llm-exe/llm-exe#662"),
    _Row(Quirk.NOT_THIS_FORMAT, r"JSON schema|json_schema|grammar|required for format",
         "llama.cpp's common/json-schema-to-grammar.cpp, and Ollama 0.24", _WHILE_GENERATING),

    _Row(Verdict.NO_TOOLS, r"not support tools|tools param requires|enable-auto-tool-choice",
         "llama.cpp's tools/server/server-common.cpp, and Ollama 0.24"),
    _Row(Verdict.FINAL, r"^(option .* must be|invalid JSON schema|template: )", "Ollama 0.24"),
    _Row(Verdict.FINAL, r"Jinja Exception|roles must alternate|image input", "llama.cpp b9222"),

    _Row(Verdict.BAD_CALL,
         r"pars(e|ing)\b|syntax error|invalid character|unmarshal|unexpected end of JSON"
         r"|(invalid|malformed|incomplete) tool.?call|^(unexpected )?EOF$",
         "ollama/ollama#12064 and #12884", _WHILE_GENERATING),
    _Row(Verdict.BAD_CALL, r"empty function name|mismatched arg_key",
         "Ollama's model/parsers/glm46.go", _WHILE_GENERATING),
    _Row(Verdict.BAD_CALL, r"does not match the expected .* format",
         "llama.cpp's common/chat.cpp", _WHILE_GENERATING),
    _Row(Verdict.BAD_CALL, r"tool_use_failed|output_parse_failed|json_validate_failed",
         "Groq's codes, as in groq/groq-typescript#28"),

    # Servers limit schemas in too many ways to list, so any invalid request is tried without one.
    _Row(Quirk.NOT_THIS_FORMAT, r"", "Anthropic's 16 unions, in vercel/ai#17268", _INVALID),
)
# fmt: on
