# --- probe
# summary: The server of --serve gets slower. Prints latency_ms, ttft_ms, tpot_ms and tokens_per_second, for --metric.
# project: vllm
# client: true
# metric: latency_ms
# timing: true
# params:
#   input_len: {default: 128, help: Tokens in each prompt}
#   output_len: {default: 64, help: Tokens generated after each}
#   concurrency: {default: 1, help: Requests in flight at once}
#   requests: {default: "", help: "Timed requests; by default 8 times the concurrency"}
# ---
import time
from statistics import median

import probekit

WARM_UP_ROUNDS, TIMED_ROUNDS = 2, 8


def test(params: probekit.Params) -> str:
    input_len, output_len, concurrency = map(params.count, ("input_len", "output_len", "concurrency"))
    requests = params.count("requests") if params.text("requests") else TIMED_ROUNDS * concurrency
    # No prompt comes twice, or prefix caching would skip its prefill.
    warm_up = probekit.prompts([input_len] * WARM_UP_ROUNDS * concurrency, seed=1)
    timed = probekit.prompts([input_len] * requests, seed=2)
    server = probekit.served()

    server.complete(warm_up, output_len, concurrency=concurrency, stream=True)
    start = time.perf_counter()
    replies = server.complete(timed, output_len, concurrency=concurrency, stream=True)
    seconds = time.perf_counter() - start

    print(f"latency_ms: {1000 * median(reply.seconds for reply in replies):.3f}")
    print(f"ttft_ms: {1000 * median(reply.first_token_seconds for reply in replies):.3f}")
    if output_len > 1:
        decoding = median(reply.seconds - reply.first_token_seconds for reply in replies)
        print(f"tpot_ms: {1000 * decoding / (output_len - 1):.4f}")
    print(f"tokens_per_second: {requests * output_len / seconds:.2f}")
    return f"{requests} requests were timed, {concurrency} at a time"


if __name__ == "__main__":
    probekit.run(test)
