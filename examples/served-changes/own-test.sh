#!/bin/sh
# One of vLLM's own tests, as v0.6.3 has it: run this in a checkout of that tag. The arguments go to `bisectbot run`.
exec bisectbot run --good v0.6.3 --bad v0.6.4 "$@" \
  --probe tests/engine/output_processor/test_stop_checker.py::test_stop_on_eos_token
