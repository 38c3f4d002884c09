"""download_smollm2.py SIZE FOLDER: fetch the weights. Exits with 3 if the hub refuses them."""

import sys

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError

# Named one by one, because some mirrors serve a model's files but not its listing.
FILES = (
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)


def refused(error: BaseException | None) -> bool:
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code in (401, 403, 404)
    return error is not None and refused(error.__cause__)


size, folder = sys.argv[1:]
repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
try:
    for name in FILES:
        hf_hub_download(repository, name, local_dir=folder)
except Exception as error:
    print(f"Cannot download {repository}: {error.__cause__ or error}", file=sys.stderr)
    sys.exit(3 if refused(error) else 1)
