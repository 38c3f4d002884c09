"""Replies kept by a hash of their request, so that a slow model answers each request once."""

import hashlib
import json
import time
from pathlib import Path

import toolstate as ts


class Cached(ts.Model):
    """`model` behind a JSON Lines file. `seconds` adds up what each reply took when it was live."""

    def __init__(self, name, model, path, window):
        self.name, self.model, self.path, self.window = name, model, path and Path(path), window
        self.seconds = 0.0
        lines = self.path.read_text("utf-8").splitlines() if path and self.path.exists() else []
        self.replies = {each["key"]: each for each in map(json.loads, lines)}

    def describe(self):
        return ts.Profile(window=self.window)

    def send(self, request):
        said = [(each.role, each.content, str(each.calls)) for each in request.messages]
        tools = [each.to_dict() for each in request.tools]
        text = json.dumps([self.name, said, tools, request.format, request.max_tokens])
        key = hashlib.sha256(text.encode()).hexdigest()[:20]
        if key not in self.replies:
            started, reply = time.perf_counter(), self.model.send(request)
            if reply.stop_reason == "error":
                return reply
            self.replies[key] = {
                "key": key,
                "text": reply.text,
                "calls": [[call.name, call.arguments] for call in reply.calls],
                "stop_reason": reply.stop_reason,
                "tokens": [reply.usage.input_tokens, reply.usage.output_tokens],
                "seconds": round(time.perf_counter() - started, 1),
            }
            if self.path:
                with self.path.open("a", encoding="utf-8") as file:
                    print(json.dumps(self.replies[key]), file=file)
        kept = self.replies[key]
        self.seconds += kept["seconds"]
        said = [kept["text"]] if kept["text"] else []
        parts = said + [ts.call(*call) for call in kept["calls"]]
        return ts.Reply(parts, kept["stop_reason"], usage=ts.Usage(*kept["tokens"], 1))
