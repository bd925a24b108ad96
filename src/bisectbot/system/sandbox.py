"""What builds and probes may see: the variables that they inherit, and the files in a sandbox."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import bubblewrap

# Set by git for hooks and aliases. They would point a build's or probe's git at the user's repository.
REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES"),
        *("NAMESPACE", "PREFIX", "SHALLOW_FILE", "GRAFT_FILE", "IMPLICIT_WORK_TREE", "QUARANTINE_PATH"),
        *("LITERAL_PATHSPECS", "GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS"),
    )
)
_OUR_OWN = re.compile(
    r"(GITHUB|GH|GH_ENTERPRISE)_TOKEN|GITHUB_APP_.*|ACTIONS_.*|GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)"
    r"|BUILDKITE_API_TOKEN"
)
SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|KEY|PAT|AUTH|ASKPASS)($|_(?!\d+$))", re.I)
_ALLOWED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|NO_COLOR|USER|LOGNAME|CI|DO_NOT_TRACK"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO"
    # Compilers and interpreters
    r"|CC|CXX|(C|CXX|CPP|LD|RUST)FLAGS|CPATH|(C|CPLUS)_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_PRELOAD"
    r"|PKG_CONFIG_PATH|MAX_JOBS|VERBOSE|(CMAKE|NVCC|FETCHCONTENT)_\w+|\w+_SRC_DIR|JAVA_HOME|GOROOT"
    r"|CCACHE_(DIR|MAXSIZE)|RUSTUP_(HOME|TOOLCHAIN)|PYENV_(ROOT|VERSION)|PYTHON[A-Z]+"
    # GPUs, vLLM and its libraries
    r"|CUDA\w+|(NVIDIA|CUBLAS|CUDNN|NCCL|GLOO|ROCM|HIP|OMP|KMP|MKL|OPENBLAS|NVPL)_\w+"
    r"|(VLLM|TORCH[A-Z]*|PYTORCH|TRITON|FLASHINFER|SAFETENSORS)_\w+|TOKENIZERS_PARALLELISM"
    r"|HF_ENDPOINT|HF_HUB_(OFFLINE|\w+_TIMEOUT|(DIS|EN)ABLE_\w+)|TRANSFORMERS_OFFLINE"
)
# Settings that hold a password although their names don't say so.
_HOLDS_A_LOGIN = re.compile(r"\w+_CONNECTION_STRING|FSSPEC_\w+")
LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class Sandbox:
    """The default confines nothing, and withholds only our credentials for GitHub and Buildkite."""

    withhold_secrets: bool = False  # every variable that looks like one
    confine: bool = False  # under bubblewrap, with only the allowed variables and folders
    shown: tuple[Path, ...] = ()  # read-only, besides the system's own folders
    hidden: tuple[Path, ...] = ()  # even inside a folder that is shown
    granted: tuple[str, ...] = ()  # the names of more variables to allow
    variables: tuple[tuple[str, str], ...] = ()  # set on top of the inherited ones
    # The variables to choose from, in place of this process's. They are never stored.
    shell: Mapping[str, str] | None = field(default=None, repr=False, hash=False, metadata={"exclude": True})

    @property
    def offered(self) -> Mapping[str, str]:
        return os.environ if self.shell is None else self.shell

    def showing(self, paths: Iterable[Path]) -> "Sandbox":
        return replace(self, shown=tuple(dict.fromkeys([*self.shown, *paths])))

    def withheld(self) -> set[str]:
        """The names of this process's variables that a child doesn't get."""
        return {name for name, value in self.offered.items() if not self._passes(name, value)}

    def inherited(self) -> dict[str, str]:
        own = {name: value for name, value in self.offered.items() if self._passes(name, value)}
        return own | dict(self.variables)

    def environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        """All of a child's variables, with these on top."""
        if not self.confine:
            return self.inherited() | dict(variables)
        # A caller may have copied ours, which must not get them past the list.
        given = {
            name: value
            for name, value in variables.items()
            if value not in (os.environ.get(name), self.offered.get(name)) or self._passes(name, value)
        }
        return {"HOME": bubblewrap.EMPTY_HOME} | self.inherited() | given

    def wrap(self, command: list[str], writable: Sequence[Path], cwd: Path | None) -> list[str]:
        if not self.confine:
            return command
        return [*bubblewrap.words(self.shown, writable, self.hidden, cwd), "--", *command]

    def _passes(self, name: str, value: str) -> bool:
        return name in self.granted or _passes(name, value, self.withhold_secrets, self.confine)


@functools.cache  # it is asked for every variable of every child
def _passes(name: str, value: str, withhold_secrets: bool, confine: bool) -> bool:
    if name in REPOSITORY_VARIABLES or _OUR_OWN.fullmatch(name):
        return False
    if not (withhold_secrets or confine):
        return True
    if SECRET_NAME.search(name) or _HOLDS_A_LOGIN.fullmatch(name):
        return False
    if confine:
        return bool(_ALLOWED.fullmatch(name)) and not LOGIN_IN_URL.search(value)
    return name.lower().endswith("_proxy") or not LOGIN_IN_URL.search(value)
