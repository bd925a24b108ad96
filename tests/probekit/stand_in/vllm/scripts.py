"""`vllm serve`."""

import argparse
import json
import os
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import WORDS, launch, start
from .engine.arg_utils import NAMES

SWITCHES = ("enable_chunked_prefill", "enable_prefix_caching", "enforce_eager")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, text=""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        if self.path == "/metrics":
            self.reply(307)
        elif self.path == "/metrics/":
            self.reply(200, f'vllm:cache_config_info{{block_size="16",cache_dtype="{self.server.cache}"}} 1.0')
        else:
            self.reply(200, json.dumps({"data": [{"id": self.server.model_name}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        disabled = os.environ.get("VLLM_DISABLED_KERNELS", "").split(",")
        outranked = "hopper" in WORDS and not {"MacheteLinearKernel", "HummingLinearKernel"} <= set(disabled)
        launch("_C.machete_mm" if "machete" in WORDS or outranked else "_C.marlin_gemm", "float16")
        if "crowd-crash" in WORDS and request["max_tokens"] > 1:
            self.server.crowd.wait()  # Only requests that are really in flight together get past this.
            die(RuntimeError("CUDA error: an illegal memory access was encountered"))
        if self.server.dead:
            die(AssertionError("fp8e4nv isn't supported"))
        self.server.dead = "dies-after-one" in WORDS and self.server.cache == "fp8"
        self.reply(200, json.dumps({"usage": {"completion_tokens": request["max_tokens"]}}))


def die(error, last_words=threading.Lock()):  # noqa: B008
    last_words.acquire()
    traceback.print_exception(error)
    os._exit(1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs=2)
    for name in ("host", "port", "served_model_name", *NAMES):
        if name != "kv_cache_dtype" or "lacks-flag" not in WORDS:
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true" if name in SWITCHES else "store")
    options = parser.parse_args()
    config = start({name: getattr(options, name) for name in NAMES})
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer((options.host, int(options.port)), Handler)
    server.model_name, server.dead, server.crowd = options.served_model_name, False, threading.Barrier(4)
    server.cache = "auto" if "fp8-ignored" in WORDS else config.kv_cache_dtype or "auto"
    server.serve_forever()
