#!/bin/sh
# The regression of same-samples.sh, padded with four options and six fields. The ends are the commit that
# brought it and its parent, so this needs vLLM's own history. The arguments go to `bisectbot shrink`.
MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
BODY='{"model": "'$MODEL'", "prompt": "Once upon a time", "user": "someone", "top_p": 0.95, "n": 3, "seed": 1,
  "presence_penalty": 0.1, "stop": ["THE END"], "ignore_eos": true, "top_k": 500, "max_tokens": 8}'
exec bisectbot shrink 76a5e1327 --good 76a5e1327~ "$@" \
  --serve "vllm serve $MODEL --host 127.0.0.1 --port \$BISECTBOT_PORT --max-model-len 512 \
    --dtype float32 --max-num-seqs 16 --max-logprobs 5 --disable-log-stats" \
  --bad-if '"text":"([^"]{12,})".*"text":"\1"' \
  -- sh -c "curl -sS --fail-with-body \$BISECTBOT_URL/v1/completions -H 'Content-Type: application/json' -d '$BODY'"
