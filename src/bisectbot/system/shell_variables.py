"""Which of the shell's variables a run may depend on."""

import re
from collections.abc import Mapping

from ..text import digest
from .sandbox import SECRET_NAME

# These are known to change what vLLM does.
_SHAPES_A_RUN = re.compile(r"(VLLM|TORCH|PYTORCH|TRITON|NCCL)_\w+|CUDA_LAUNCH_BLOCKING")
# These describe the terminal, the login or the job that bisectbot runs in, and differ from one start to the next.
_DESCRIBES_THE_START = re.compile(
    r"_|__\w+|(OLD)?PWD|SHLVL|PS\d|PROMPT\w*|HIST\w+|LINES|COLUMNS|LS_COLORS|(NO_|FORCE_|CLI)COLOR\w*|COLOR\w+|"
    r"TMP(DIR)?|TEMP|MAIL|HOSTNAME|STY|WINDOW\w*|DISPLAY|XAUTHORITY|DEBUGINFOD_URLS|MOTD_SHOWN|CI|"
    r"INVOCATION_ID|JOURNAL_STREAM|MANAGERPID|NOTIFY_SOCKET|CUDA_VISIBLE_DEVICES|ROCR_VISIBLE_DEVICES|"
    r"GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|TERM\w*|TMUX\w*|ZELLIJ\w*|\w*SESSION\w*|"
    r"(SSH|XDG|DBUS|GPG|SUDO|WAYLAND|GNOME|GTK|KDE|KONSOLE|KITTY|ALACRITTY|WEZTERM|GHOSTTY|ITERM|VTE|WT|WSL|VSCODE|"
    r"DIRENV|SYSTEMD|MEMORY_PRESSURE|GIT|GITHUB|RUNNER|ACTIONS|BUILDKITE|SLURMD?|SRUN|PMIX?|PYTEST|BISECTBOT)_\w+"
)
# These name this machine's devices, folders, addresses, login or job, so they are wrong anywhere else.
_THE_MACHINES_OWN = re.compile(
    r"\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|CUDA_DEVICE_ORDER|"
    r"(LD_LIBRARY_|LIBRARY_|PYTHON|CUDA_|ROCM_)?PATH|(CUDA_|ROCM_|PYTHON)?HOME|LD_PRELOAD|"
    r"VIRTUAL_ENV|(OLD)?PWD|TMP(DIR)?|TEMP|USER|LOGNAME|SHELL|HOSTNAME|DISPLAY|XAUTHORITY|"
    r"VLLM_HOST_IP|RAY_(ADDRESS|JOB_ID)|(CONDA|SSH|XDG|DBUS|SUDO|SLURMD?|SRUN|PMIX?)_\w+"
)


def shaping_variables(shell: Mapping[str, str], text: str = "") -> dict[str, str]:
    """Those that are worth repeating elsewhere: vLLM's own, and any that the workload's `text` reads."""
    read = _read_by_a_run(shell, text)
    return {name: value for name, value in read.items() if not _THE_MACHINES_OWN.fullmatch(name)}


def _read_by_a_run(shell: Mapping[str, str], text: str) -> dict[str, str]:
    read = set(re.findall(r"""(?:\$\{?|environ(?:\[|\.get\()["']|getenv\(["'])(\w+)""", text))
    read -= {"PWD", "TMPDIR"}  # each run has its own
    return {
        name: value
        for name, value in shell.items()
        if (_SHAPES_A_RUN.fullmatch(name) or name in read)
        and not SECRET_NAME.search(name)
        and not name.startswith("BISECTBOT_")
    }


def variable_digests(shell: Mapping[str, str], text: str) -> dict[str, str]:
    """A digest of each variable that could change a verdict. Tested code may read any, so that is nearly all."""
    read = _read_by_a_run(shell, text)
    return {
        name: digest(name, value)
        for name, value in shell.items()
        if name in read or not (_DESCRIBES_THE_START.fullmatch(name) or SECRET_NAME.search(name))
    }
