"""As much of vLLM's server as its clients see. The words in the file `faults`, in the current folder, break it."""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULTS = Path("faults").read_text().split() if Path("faults").exists() else []


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        options = self.server.options
        if self.path == "/health":
            self.reply(503 if "loading" in FAULTS else 200)
        elif self.path == "/v1/models":
            self.reply(200, {"data": [{"id": options.model, "owned_by": "vllm"}]})
        elif self.path == "/metrics":
            blocks = None if "early-v1" in FAULTS else 50 if "small-cache" in FAULTS else 100
            self.reply(200, f'vllm:cache_config_info{{block_size="16",num_gpu_blocks="{blocks}"}} 1.0')
        else:
            self.reply(404, {"detail": "Not Found"})

    def do_POST(self):
        request, options = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.options
        print("Received request:", request)
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.reply(401, {"error": "Unauthorized"})
        if request["model"] != options.model:
            return self.reply(404, {"object": "error", "message": "The model does not exist."})
        if ("embedding" in FAULTS) != (self.path == "/v1/embeddings"):
            return self.reply(400, {"error": {"message": "The model does not support this API"}})
        if "crowd" in FAULTS:
            self.server.crowd.wait()  # Only requests that are really in flight together get past this.
        if "hang" in FAULTS:
            time.sleep(600)
        if "segfault" in FAULTS:
            signal.raise_signal(signal.SIGSEGV)  # in this thread, so that it can't reply first
        if {"dies", "survives"} & set(FAULTS):
            traceback.print_exception(ZeroDivisionError("no blocks"))
            self.reply(500, "Internal Server Error")
            return "dies" in FAULTS and os._exit(0)  # as V1 does when its engine dies
        if "leak" in FAULTS:
            self.server.leaked = b"x" * 100_000_000
        return self.generate(request)

    def generate(self, request):
        words = [" !" if "garbage" in FAULTS else " Paris"] * request.get("max_tokens", 1)
        usage = {"completion_tokens": len(words)}

        def choices(text, part):
            return [{"index": 0, **({part: {"content": text}} if "messages" in request else {"text": text})}]

        if not request.get("stream"):
            return self.reply(200, {"choices": choices("".join(words), "message"), "usage": usage})
        self.reply(200, kind="text/event-stream")
        events = [*({"choices": choices(word, "delta")} for word in words), {"choices": [], "usage": usage}]
        if "stream-error" in FAULTS:
            events[1:] = [{"error": {"message": "the engine is dead"}}]
        time.sleep(0.05 * ("slow-start" in FAULTS))
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n" * ("stream-ends" not in FAULTS))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="stand-in")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--api-key")
    options, _ = parser.parse_known_args()
    print("GPUs:", os.environ.get("CUDA_VISIBLE_DEVICES"))
    print("GPU KV cache size: 1,234 tokens")
    traceback.print_exception(ImportError("an optional library is missing"))  # harmless: every start prints it
    if "worker" in FAULTS:
        print("worker:", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    if "no-start" in FAULTS:
        raise ValueError("the weights have the wrong shape")
    if "other-crash" in FAULTS:
        raise KeyError("rope_type")
    ThreadingHTTPServer.request_queue_size, ThreadingHTTPServer.allow_reuse_address = 64, "no-reuse" not in FAULTS
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    server.options, server.crowd = options, threading.Barrier(4)
    server.serve_forever()


if __name__ == "__main__":
    sys.exit(main())
