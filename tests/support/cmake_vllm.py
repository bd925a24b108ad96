"""The tiny vLLM again, built as the real one is: setup.py drives CMake, which makes several libraries.

`_C` and `_moe_C` are its own. `_flash_C` and some Python come from another repository, at a pinned commit.
`vllm.numbers()` gives each library's number and the architectures that it was compiled for.
"""

import shutil

import pytest

from . import fake_vllm
from .repositories import Repo

_SETUP = """\
import os, shutil, subprocess, sys

lib, temp = os.path.abspath("build/lib"), "build/temp"
os.makedirs(temp, exist_ok=True)
targets = ["_C", "_moe_C", "_flash_C"]
flags = f"-DCMAKE_C_FLAGS=-DARCHITECTURES={len(os.environ['TORCH_CUDA_ARCH_LIST'].split())}"
# Without its trial compiles, CMake starts in a tenth of the time.
quick = ["-DCMAKE_C_COMPILER_FORCED=1", "-DCMAKE_C_COMPILER_ID_RUN=1", "-DCMAKE_C_COMPILER_ID=GNU"]
subprocess.check_call(["cmake", os.getcwd(), "-G", "Ninja", flags, "-DCMAKE_C_COMPILER_VERSION=12", *quick], cwd=temp)
subprocess.check_call(["cmake", "--build", ".", *(f"--target={name}" for name in targets)], cwd=temp)
for name in targets:
    subprocess.check_call(["cmake", "--install", ".", "--prefix", lib, "--component", name], cwd=temp)
assert os.path.exists(f"{lib}/vllm/flash/interface.py")
shutil.copytree(f"{lib}/vllm", "vllm", dirs_exist_ok=True)
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(stand_in C)
include(FetchContent)
include(cmake/utils.cmake)
library(_C vllm csrc/kernel.c)
library(_moe_C vllm csrc/moe/moe.c)
include(cmake/external_projects/more_kernels.cmake)
include(cmake/external_projects/flash.cmake)
"""
_UTILS = """\
function(library name folder)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX .abi3.so)
  target_include_directories(${name} PRIVATE ${CMAKE_SOURCE_DIR}/csrc)
  install(TARGETS ${name} DESTINATION ${folder} COMPONENT ${name})
endfunction()
"""
_FLASH = """\
FetchContent_Declare(flash GIT_REPOSITORY "{url}" GIT_TAG {pin})
FetchContent_MakeAvailable(flash)
library(_flash_C vllm/flash ${{flash_SOURCE_DIR}}/flash.c)
install(DIRECTORY ${{flash_SOURCE_DIR}}/python/ DESTINATION vllm/flash COMPONENT _flash_C)
"""
# As QuTLASS: always downloaded, and part of _C only for some GPUs.
_MORE_KERNELS = """\
FetchContent_Declare(more GIT_REPOSITORY "{url}" GIT_TAG {pin})
FetchContent_MakeAvailable(more)
if(USE_MORE)
  target_sources(_C PRIVATE ${{more_SOURCE_DIR}}/more.c)
endif()
"""
_PACKAGE = """\
import ctypes, os


def numbers():
    libraries = [ctypes.CDLL(f"{__path__[0]}/{name}.abi3.so") for name in ("_C", "_moe_C", "flash/_flash_C")]
    kinds = ["wheel" if one.architectures() > 1 else "here" for one in libraries]
    python = sorted(name for name in os.listdir(f"{__path__[0]}/flash") if name.endswith(".py"))
    return " ".join([*(f"{one.value()}:{kind}" for one, kind in zip(libraries, kinds)), *python])
"""


def c_file(value, include=None):
    code = f"int value(void) {{ return {value}; }}\nint architectures(void) {{ return ARCHITECTURES; }}\n"
    return f"#include {include}\n{code}" if include else code


def external(path):
    """The pinned project. Its second commit changes the kernel and drops a Python file."""
    repo = Repo(path)
    repo.commit({"flash.c": c_file(1), "more.c": "int more;\n", "python/interface.py": "", "python/old.py": ""})
    repo.commit({"flash.c": c_file(2), "python/old.py": None})
    repo.save()
    return repo


def pin(repo, number):
    return {"cmake/external_projects/flash.cmake": _FLASH.format(url=repo.path, pin=repo[number])}


def first_files(repo):
    return pin(repo, 0) | {
        "setup.py": _SETUP,
        "CMakeLists.txt": CMAKE,
        "cmake/utils.cmake": _UTILS,
        "cmake/external_projects/more_kernels.cmake": _MORE_KERNELS.format(url=repo.path, pin=repo[0]),
        "csrc/kernel.c": c_file(1),
        "csrc/moe/moe.c": c_file("MOE", '"moe.h"'),
        "csrc/moe/moe.h": "#include <common.h>\n",
        "csrc/common.h": "#define MOE 1\n",
        "vllm/__init__.py": _PACKAGE,
    }


def own_environment(folder):
    """With the machine's real CMake and Ninja."""
    python, _ = fake_vllm.own_environment(folder)
    for name in ("cmake", "ninja"):
        if not shutil.which(name):
            pytest.skip(f"{name} isn't installed")
        (folder / "bin" / name).unlink()
    return python
