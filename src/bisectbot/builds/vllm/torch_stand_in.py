"""A CMake package for torch that asks for no CUDA.

The default index's torch is a CUDA build, whose own CMake files abort without CUDA's libraries.
vLLM's CPU code needs only torch's headers, its CPU libraries and its C++ ABI.
"""

from pathlib import Path

_PACKAGE = """
set(TORCH_INSTALL_PREFIX [==[{root}]==])
set(TORCH_INCLUDE_DIRS "${{TORCH_INSTALL_PREFIX}}/include" "${{TORCH_INSTALL_PREFIX}}/include/torch/csrc/api/include")
set(TORCH_CXX_FLAGS -D_GLIBCXX_USE_CXX11_ABI={abi})
set(TORCH_LIBRARIES torch)
set(Torch_VERSION {version})
if(NOT TARGET torch)
  add_library(torch INTERFACE IMPORTED)
  target_include_directories(torch INTERFACE ${{TORCH_INCLUDE_DIRS}})
  target_compile_options(torch INTERFACE ${{TORCH_CXX_FLAGS}})
  target_compile_features(torch INTERFACE cxx_std_17)
  foreach(name torch torch_cpu c10)
    target_link_libraries(torch INTERFACE "${{TORCH_INSTALL_PREFIX}}/lib/lib${{name}}.so")
  endforeach()
endif()
"""


def write(folder: Path, torch_root: Path, version: str, cxx11_abi: bool) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    text = _PACKAGE.format(root=torch_root, version=version.partition("+")[0], abi=int(cxx11_abi))
    (folder / "TorchConfig.cmake").write_text(text)
    return folder
