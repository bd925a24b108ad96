"""A stand-in for vLLM's server with a toy model behind it, so that every part of the battery has something to measure.

The words in the file `faults`, in the current folder, break it. `drift=N` is no fault: like another
kernel, it moves every log-probability a little, and sends some greedy texts another way.
"""

import argparse
import base64
import json
import os
import random
import re
import threading
import time
import traceback
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WORDS = re.findall(
    r" \w+",
    " the a river town bread light train keeps finds makes quickly under over small green stone evening"
    " people water often before which hundred jumps voice journey puzzle while beyond market",
)


class Model:
    def __init__(self, faults):
        self.faults = faults
        self.drift = next((fault for fault in faults if fault.startswith("drift=")), "")

    def write(self, prompt, count):
        if "garbage" in self.faults:
            return ["!"] * count
        known = []
        if asked := re.search(r"(\d) \+ (\d) =$", prompt):
            known = [f" {int(asked[1]) + int(asked[2])}"]
        elif asked := re.search(r"Again: (The \w+ has)$", prompt):
            known = [re.search(asked[1] + r"( \d+)", prompt)[1]]
        is_a_near_tie = random.Random(prompt + self.drift).random() < 0.04
        if is_a_near_tie or ("forgetful" in self.faults and len(prompt) > 2000):
            known = []
        return [*known, *random.Random(prompt + self.drift).choices(WORDS, k=count)][:count]

    def score(self, token, place, generated):
        if "garbage" in self.faults:
            return -11.0
        error = random.Random(f"{token}{place}{self.drift}{generated}").gauss(0, 0.02)
        error -= 0.05 if "blurred" in self.faults else 0
        error -= 0.3 if "stale-cache" in self.faults and generated else 0
        return -1 - 3 * random.Random(token).random() + error

    def embed(self, text):
        vector = [0.1] * 64
        for word in re.findall(r"\w{3,}", text.lower()):
            vector[0 if "garbage" in self.faults else random.Random(word[:3]).randrange(64)] += 1
        return vector


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        server = self.server
        if self.path == "/v1/models":
            return self.reply(200, {"data": [{"id": "toy", "owned_by": "vllm", "max_model_len": 1024}]})
        blocks = 80 if "small-cache" in server.faults else 100
        lines = [f'vllm:cache_config_info{{block_size="16",num_gpu_blocks="{blocks}"}} 1.0']
        if "drafts" in server.faults:
            accepted = server.written * (0.3 if "poor-drafts" in server.faults else 0.8)
            lines.append(f'vllm:spec_decode_num_draft_tokens_total{{engine="0"}} {server.written}')
            lines.append(f'vllm:spec_decode_num_accepted_tokens_total{{engine="0"}} {accepted}')
        return self.reply(200, "\n".join(lines))

    def do_POST(self):
        request, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if "pooling" in server.faults:
            return self.pool(request)
        if "completions" not in self.path:
            return self.reply(400, {"error": {"message": "The model does not support this API"}})
        if "response_format" in request and "dies-of-json" in server.faults:
            traceback.print_exception(KeyError("grammar"))
            os._exit(1)
        if pictures := re.findall(r"image/png;base64,([^']+)", str(request)):
            return self.look(base64.b64decode(pictures[0]))
        with server.lock:
            server.in_flight += 1
        try:
            return self.generate(request)
        finally:
            with server.lock:
                server.in_flight -= 1

    def look(self, png):
        if "sees" not in self.server.faults:
            return self.reply(400, {"error": {"message": "toy is not a multimodal model"}})
        _, red, green, blue = zlib.decompressobj().decompress(png.partition(b"IDAT")[2], 4)
        if "bgr" in self.server.faults:
            red, blue = blue, red
        name = "Yellow" if red and green else "Red" if red else "Blue" if blue else "Green"
        return self.reply(200, {"choices": [{"index": 0, "message": {"content": f"{name}."}}]})

    def pool(self, request):
        embed = self.server.model.embed
        if self.path == "/v1/embeddings":
            return self.reply(200, {"data": [{"embedding": embed(text)} for text in request["input"]]})
        if self.path == "/v1/score":
            asked = embed(request["text_1"])
            products = [sum(map(float.__mul__, asked, embed(text))) for text in request["text_2"]]
            return self.reply(200, {"data": [{"score": product} for product in products]})
        return self.reply(400, {"error": {"message": "The model does not support this API"}})

    def generate(self, request):
        server, prompt = self.server, request.get("prompt") or request["messages"][-1]["content"]
        words = server.model.write(str(prompt), request.get("max_tokens", 16))
        server.written += len(words)
        if request.get("stream") and "tools" in request:
            return self.stream_a_call()
        if request.get("stream"):
            return self.stream(request, words, len(prompt))
        choice = {"index": 0, "finish_reason": "length"}
        if "response_format" in request:
            choice["message"] = {"content": '{"city": "Lima"}'}
        elif "tools" in request:
            choice["message"] = {"tool_calls": [{"function": {"name": "weather", "arguments": '{"city": "Lima"}'}}]}
        elif "messages" in request:
            choice["message"] = {"content": "".join(words)}
        else:
            read = re.findall(r"\s*\w+|\s*\S", prompt) if request.get("echo") else []
            scores = [server.model.score(token, place, False) for place, token in enumerate(read)]
            scores += [server.model.score(token, place, True) for place, token in enumerate(words)]
            scores[: len(read[:1])] = [None] * len(read[:1])
            choice |= {"text": "".join(read + words), "logprobs": {"tokens": read + words, "token_logprobs": scores}}
        return self.reply(200, {"choices": [choice], "usage": {"completion_tokens": len(words)}})

    def stream(self, request, words, prompt_tokens):
        server = self.server
        self.reply(200, kind="text/event-stream")
        time.sleep(server.step * (40 if "slow-prefill" in server.faults and prompt_tokens > 500 else 10))
        for number, word in enumerate(words, 1):
            time.sleep(server.step * (4 if "slow-crowd" in server.faults and server.in_flight > 16 else 1))
            choice = {"delta": {"content": word}} if "messages" in request else {"text": word}
            choice["finish_reason"] = "length" if number == len(words) else None
            if number != 2 or "lossy-stream" not in server.faults:
                self.event({"choices": [choice]})
        self.event({"choices": [], "usage": {"completion_tokens": len(words)}})
        self.wfile.write(b"data: [DONE]\n\n")

    def stream_a_call(self):
        self.reply(200, kind="text/event-stream")
        pieces = [{"name": "weather"}, {"arguments": '{"city": '}, {"arguments": '"Lima"}'}]
        for piece in pieces[:-1] if "short-call" in self.server.faults else pieces:
            self.event({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": piece}]}}]})
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, content):
        self.wfile.write(f"data: {json.dumps(content)}\n\n".encode())


def make_server(faults, port=0, step=0.0):
    """`step` is the seconds that a streamed token takes."""
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.faults, server.model, server.step = faults, Model(faults), step
    server.lock, server.in_flight, server.written = threading.Lock(), 0, 0
    return server


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--step", type=float, default=0.003)
    options, _ = parser.parse_known_args()
    planted = Path("faults").read_text().split()
    if "no-start" in planted:
        raise ValueError("the weights have the wrong shape")
    make_server(planted, options.port, options.step).serve_forever()
