"""What a server may want that its protocol does not say.

An address tells nothing behind a gateway, and lists of models grow stale. So a quirk is learnt
from the refusal that names it, and is kept for the life of the model object.
"""

import re
from enum import Enum


class Quirk(Enum):
    """Each value is the pattern of a refusal."""

    # OpenAI's newer models take tools on the Responses API alone, and older ones do not encrypt.
    RESPONSES = r"v1/responses"
    NO_ENCRYPTED_REASONING = r"encrypted.content.{0,20}not supported"
    # Gemini and DeepSeek want their own fields even on a message that they did not write.
    SIGNED_CALLS = r"missing.{0,10}thought.signature"
    REASONING_CONTENT = r"missing.{0,10}reasoning_content|reasoning_content.{0,40}(missing|back)"
    NO_IMAGES = (
        r"image input|image_url is only|variant .image_url|multi-?modal|content\W* must be a string"
    )
    NO_CACHE_CONTROL = r"cache_control"


def named_in(refusal: str) -> frozenset[Quirk]:
    return frozenset(each for each in Quirk if re.search(each.value, refusal, re.IGNORECASE))
