"""Which of the shell's variables go to another machine, into a reproduction, or to a later start."""

import pytest

from bisectbot.system.shell_variables import shaping_variables, variable_digests

OWN = "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES PATH LD_LIBRARY_PATH CUDA_HOME HOSTNAME RAY_ADDRESS"


@pytest.mark.parametrize("name", [*OWN.split(), "SLURM_JOB_ID", "VLLM_HOST_IP"])
def test_the_machines_own_variable_stays_here_but_still_tells_runs_apart(name):
    repeated = {"SIZE": "3", "MODEL_PATH": "/models/small", "VLLM_USE_V1": "1"}
    shell = repeated | {name: "0", "UNREAD": "1"}
    text = f"echo ${name} $SIZE $MODEL_PATH"

    assert shaping_variables(shell, text) == repeated
    assert variable_digests(shell, text) != variable_digests(shell | {name: "1"}, text)
