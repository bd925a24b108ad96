# What sixty public bug reports say. Model-labelled, from excerpts of each thread, before `triage` was run on them.
# A whole thread may name more. docs/triage.md has the method.
# `serve` is the model (MODEL if none is named), then the name of each option and variable that isn't the machine's own.
repository: https://github.com/vllm-project/vllm
issues:
  # Regression reports. Their servers were used to tune the reading of commands, so only their versions are labelled.
  2959: {good: [0.2.6], bad: [0.3.1]}
  2971: {good: [0.2.7, 0.3.3], bad: [0.3.2, 0.3.0]}
  4852: {good: [0.4.0, 0.4.0.post1], bad: []}
  5450: {good: [0.4.3], bad: [0.5.0]}
  5523: {good: [0.4.2], bad: [0.5.0]}
  6461: {good: [0.5.1], bad: [0.5.2]}
  7290: {good: [], bad: [0.5.4]}
  7782: {good: [], bad: [0.5.4]}
  8178: {good: [0.5.5], bad: [0.6.0]}
  8807: {good: [0.3.3], bad: [0.6.1.post1]}
  8918: {good: [0.5.4], bad: [0.6.2, e2c6e0a82]}
  8936: {good: [0.6.1.post2], bad: [0.6.2]}
  9413: {good: [], bad: [0.6.3]}
  9731: {good: [0.5.4], bad: [0.5.5]}
  12124: {good: [], bad: [0.6.5]}
  12155: {good: [0.4.0.post1], bad: [0.6.4]}
  12529: {good: [0.6.0], bad: [0.7.0]}
  13218: {good: [0.5.3.post1, 0.5.3], bad: [0.7.2]}
  13819: {good: [0.4.0.post1], bad: [0.7.3]}
  15622: {good: [0.7.2], bad: [0.8.2]}
  15983: {good: [0.7.3], bad: [0.8.0, 0.8.2]}
  18168: {good: [], bad: [0.8.5]}
  21027: {good: [0.9.1], bad: [0.9.2]}
  21491: {good: [], bad: [0.9.2]}
  24817: {good: [], bad: [0.10.0]}
  24946: {good: [0.10.1.1], bad: [0.10.2]}
  25318: {good: [0.10.1], bad: [0.10.2]}
  30777: {good: [0.12.0, 0.10.1.1], bad: [0.13.0]}
  45293: {good: [0.21.0], bad: [0.22.0]}
  54237: {good: [0.27.1], bad: [0.28.0]}
  # Reports that show a server's command, compare versions, or name one that fails.
  7345: {good: [], bad: [], serve: /mnt/models/ trust-remote-code load-format tensor-parallel-size chat-template}
  8397: {good: [0.6.0], bad: [0.6.1]}
  9462: {good: [0.6.2], bad: [0.6.3]}
  9791: {good: [], bad: [0.6.3], serve: microsoft/Phi-3-small-8k-instruct trust-remote-code dtype}
  11160:
    good: []
    bad: [0.6.4]
    serve: /root/qwen2.5-72b-instruct-q4_K_S/Qwen2.5-72B-Instruct-Q4_K_S.gguf tensor-parallel-size served-model-name
  12771:
    good: []
    bad: []
    serve: ./pretrained/intervl2-8B VLLM_USE_V1 served-model-name tensor-parallel-size limit-mm-per-prompt
      pipeline-parallel-size gpu-memory-utilization max-num-batched-tokens max-seq-len-to-capture max-model-len
      enable-prefix-caching trust-remote-code
  12889:
    good: []
    bad: [0.7.2]
    serve: FINGU-AI/FINGU-2.5-instruct-70B VLLM_USE_V1 tensor-parallel-size enforce-eager dtype max-model-len
      distributed-executor-backend gpu-memory-utilization quantization load-format
  13135: {good: [0.6.3], bad: [0.6.6.post1]}
  14359:
    good: []
    bad: []
    serve: unsloth/Phi-4-mini-instruct-unsloth-bnb-4bit dtype quantization load-format enforce-eager max-model-len
      gpu-memory-utilization
  15002:
    good: [0.7.3]
    bad: []
    serve: cognitivecomputations/DeepSeek-R1-AWQ tensor-parallel-size gpu-memory-utilization max-model-len
      enable-chunked-prefill trust-remote-code max-num-batched-tokens dtype
  15236: {good: [], bad: [0.8.1, 0.6.3.post1]}
  15554:
    good: []
    bad: [0.8.2]
    serve: stelterlab/Mistral-Small-24B-Instruct-2501-AWQ VLLM_USE_V1 tensor-parallel-size gpu-memory-utilization
      guided-decoding-backend speculative-model num-speculative-tokens
  15631: {good: [], bad: []}
  15783: {good: [0.7.3], bad: []}
  21034: {good: [0.9.1], bad: [0.9.2]}
  21601: {good: [], bad: [0.9.2]}
  21706:
    good: []
    bad: [7728dd77b]
    serve: ~/Qwen3-Reranker-8B/ VLLM_CPU_OMP_THREADS_BIND VLLM_USE_V1 VLLM_CPU_KVCACHE_SPACE served-model-name
      trust-remote-code
  26525:
    good: [0.10.2]
    bad: [0.11.0]
    serve: openai/gpt-oss-120b served-model-name tensor-parallel-size gpu-memory-utilization enable-auto-tool-choice
      tool-call-parser
  27321: {good: [0.11.0], bad: []}
  30172: {good: [0.11.0], bad: [0.11.2]}
  33155: {good: [0.11.2], bad: [0.14.1]}
  36489:
    good: []
    bad: [0.17.0]
    serve: /models/Qwen3.5-397B-A17B-FP8 served-model-name enable-prefix-caching tensor-parallel-size
      enable-auto-tool-choice tool-call-parser speculative-config reasoning-parser gpu-memory-utilization
      language-model-only
  36615: {good: [], bad: [0.17.0], serve: Qwen/Qwen2.5-1.5B-Instruct}
  40756:
    good: [0.20.0]
    bad: [0.19.1]
    serve: /model/Qwen3.6-27B-FP8 VLLM_USE_FLASHINFER_SAMPLER PYTORCH_ALLOC_CONF VLLM_MARLIN_USE_ATOMIC_ADD
      VLLM_DISABLE_COMPILE_CACHE VLLM_LOG_STATS_INTERVAL served-model-name dtype enable-auto-tool-choice tool-call-parser
      reasoning-parser gpu-memory-utilization max-model-len max-num-seqs max-num-batched-tokens tensor-parallel-size
      kv-cache-dtype enable-prefix-caching no-enforce-eager trust-remote-code generation-config limit-mm-per-prompt
      speculative-config enable-log-requests
  44995: {good: [], bad: [0.22.1], serve: allendou/Fun-ASR-Nano-2512-vllm}
  45837: {good: [], bad: [0.18.0], serve: nvidia/NVIDIA-Nemotron-Parse-v1.2 VLLM_USE_V1 trust-remote-code}
  46169: {good: [], bad: [0.23.0], serve: Qwen/Qwen3.5-2B language-model-only}
  46179: {good: [], bad: [], serve: neuralmagic/Llama-3.2-1B-quantized.w8a8}
  48848:
    good: [0.21.0]
    bad: [0.25.1]
    serve: coder3101/gemma-4-26B-A4B-it-heretic max-model-len max-num-batched-tokens max-num-seqs gpu-memory-utilization
      dtype quantization enable-auto-tool-choice tool-call-parser reasoning-parser speculative-config
  49008: {good: [0.24.0], bad: [0.25.1, 0.25.0]}
