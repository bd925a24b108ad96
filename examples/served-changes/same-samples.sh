#!/bin/sh
# A regression, with curl: three seeded samples repeat each other. The arguments go to `bisectbot run`.
MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
exec bisectbot run --good v0.6.3 --bad v0.6.4 "$@" \
  --serve "vllm serve $MODEL --dtype float32 --max-model-len 512 --disable-frontend-multiprocessing" \
  --bad-if '"text":"([^"]+)".*"text":"\1"' \
  -- curl -sS --fail-with-body localhost:8000/v1/completions -H 'Content-Type: application/json' \
  -d '{"model": "'$MODEL'", "prompt": "Once upon a time", "n": 3, "seed": 1, "max_tokens": 8}'
