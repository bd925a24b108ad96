# Compiles one of vLLM's kernels alone, against whichever torch `python3` has.
# The script stands here, and in no file of its own, so that editing it changes the build's key.
build:
  inputs: [csrc/mamba/causal_conv1d/]
  outputs: [conv.so]
  command: |
    set -e
    cat > conv.cu <<'END'
    #include "csrc/mamba/causal_conv1d/causal_conv1d.cu"
    TORCH_LIBRARY(conv, library) { library.def("forward", &causal_conv1d_fwd); }
    END
    torch=$(python3 -c 'import importlib.util; print(importlib.util.find_spec("torch").submodule_search_locations[0])')
    # The last folder has the cuBLAS and cuSPARSE headers, where the toolkit lacks them.
    ccache nvcc -c conv.cu -o conv.o -O3 -std=c++17 -arch="$ARCHITECTURE" --expt-relaxed-constexpr -Xcompiler -fPIC \
      -I"$torch/include" -I"$torch/include/torch/csrc/api/include" -Xcompiler -idirafter,"$torch/../nvidia/cu13/include"
    nvcc -shared conv.o -o conv.so -arch="$ARCHITECTURE" -L"$torch/lib" -lc10 -lc10_cuda -ltorch_cpu -ltorch_cuda
build_env:
  ARCHITECTURE: sm_90
