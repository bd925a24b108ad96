#!/bin/sh
# A fix, with `request`: a chat stream's running count of tokens never got past 1. The arguments go to `bisectbot run`.
MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
exec bisectbot run --bad v0.6.3 --good v0.6.4 "$@" \
  --serve "vllm serve $MODEL --dtype float32 --max-model-len 512 --disable-frontend-multiprocessing --port \$BISECTBOT_PORT" \
  --probe request --set stream=true --set 'match="completion_tokens":2\b' \
  --set 'body={"messages": [{"role": "user", "content": "Count to ten."}], "max_tokens": 4, "temperature": 0,
    "stream_options": {"include_usage": true, "continuous_usage_stats": true}}'
