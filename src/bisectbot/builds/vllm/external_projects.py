"""The projects that vLLM's build downloads, such as FlashAttention, and how to configure it without them."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...system import untrusted

_FOLDER = "cmake/external_projects"
# What a downloaded project's own CMake files take from vLLM's.
_INHERITED = r"CMAKE_(C|CXX|CUDA)_(FLAGS|STANDARD|ARCHITECTURES).*|CMAKE_BUILD_TYPE|VLLM_GPU_.*|CUDA_ARCHS"
_RECORD_SETTINGS = """
function(bisectbot_record_{name})
  get_cmake_property(variables VARIABLES)
  list(REMOVE_DUPLICATES variables)
  list(SORT variables)
  set(named {words})
  set(text "")
  foreach(variable IN LISTS variables)
    if(variable IN_LIST named OR variable MATCHES "^({inherited})$")
      string(APPEND text "${{variable}}=${{${{variable}}}}\\n")
    endif()
  endforeach()
  foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${{property}})
    string(APPEND text "${{property}}=${{value}}\\n")
  endforeach()
  file(WRITE "${{CMAKE_BINARY_DIR}}/{name}.settings" "${{text}}")
endfunction()
bisectbot_record_{name}()
"""
_EMPTY_DOWNLOAD = "not-downloaded"


@dataclass(frozen=True)
class ExternalProject:
    script: str  # the CMake file that downloads and builds it
    text: str

    @property
    def name(self) -> str:
        return re.sub(r"\W", "_", Path(self.script).stem)

    @property
    def code(self) -> str:
        return re.sub(r"(?m)^\s*#.*", "", self.text)

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.code))

    @property
    def adds_to_vllms_libraries(self) -> bool:
        """As QuTLASS adds its kernels to `_C`, for some GPUs. Such a script always has to run."""
        changed = re.findall(r"\b(?:target_\w+|set_target_properties|add_dependencies)\(\s*(\w+)", self.code)
        defined = re.findall(r"\b(?:define_\w+|\w*add_(?:library|custom_target))\(\s*(\w+)", self.code)
        return bool(set(changed) - set(defined))

    def leave_out(self, checkout: Path) -> None:
        """In its place, CMake writes down the settings that it would have been built with."""
        script = _RECORD_SETTINGS.format(name=self.name, words=" ".join(sorted(self.words)), inherited=_INHERITED)
        untrusted.to_write(checkout, checkout / self.script).write_text(script)

    def settings(self, build: Path) -> str | None:
        """What `leave_out` had CMake write. None if this target's build never includes the script."""
        record = build / f"{self.name}.settings"
        return record.read_text(errors="replace") if untrusted.is_file(build, record) else None

    def skip_download(self, checkout: Path) -> None:
        """It gets an empty folder. If it turns out to use that, `uses_a_skipped_download` shows it."""
        untrusted.new_folder(checkout, checkout / _EMPTY_DOWNLOAD)
        names = set(re.findall(r"FetchContent_Declare\(\s*([\w-]+)", self.code))
        folder = f'"${{CMAKE_SOURCE_DIR}}/{_EMPTY_DOWNLOAD}"'
        lines = [f"set(FETCHCONTENT_SOURCE_DIR_{name.upper()} {folder})" for name in sorted(names)]
        untrusted.to_write(checkout, checkout / self.script).write_text("\n".join([*lines, self.text]))

    def put_back(self, checkout: Path) -> None:
        untrusted.to_write(checkout, checkout / self.script).write_text(self.text)


def external_projects(checkout: Path) -> list[ExternalProject]:
    scripts = sorted((checkout / _FOLDER).glob("*.cmake"))
    return [ExternalProject(f"{_FOLDER}/{path.name}", untrusted.read_text(checkout, path)) for path in scripts]


def uses_a_skipped_download(text: str) -> bool:
    return f"/{_EMPTY_DOWNLOAD}" in text
