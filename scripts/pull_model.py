"""pull_model.py NAME: have the Ollama server download a model, and show how far it is."""

import sys

import httpx
import ollama
from tqdm import tqdm

(name,) = sys.argv[1:]
bars = {}
try:
    for step in ollama.Client(timeout=300).pull(name, stream=True):
        if step.total:
            if step.digest not in bars:
                bars[step.digest] = tqdm(desc=name, total=step.total, unit="B", unit_scale=True)
            bar = bars[step.digest]
            bar.update((step.completed or 0) - bar.n)
            if bar.n == bar.total:
                bar.close()
except (ollama.ResponseError, httpx.HTTPError, ConnectionError) as error:
    sys.exit(f"Cannot pull {name}: {error}")
