"""cgroup limits, from files laid out as the kernel does."""

import pytest

from bisectbot.system.limits import Limits, own_limits

STEP = "system.slice/slurmstepd.scope/job_7/step_0"
CGROUPS = {
    "Slurm on v2, limited at the job": (
        f"0::/{STEP}\n",
        {f"{STEP}/memory.max": "max", f"{STEP}/../memory.max": 5000, f"{STEP}/cpu.max": "50000 100000"},
    ),
    "Slurm on v1": (
        "5:cpu,cpuacct:/slurm/job_7\n4:memory:/slurm/job_7\n1:name=systemd:/\n",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job_7/memory.limit_in_bytes": 5000,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": 100000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": 100000,
        },
    ),
    "a container that sees only its own group": ("0::/docker/abc\n", {"memory.high": 5000, "cpu.max": "1000 1000"}),
}


def machine(root, listing, files):
    for name, text in {"../../../proc/self/cgroup": listing, **files}.items():
        (path := (root / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}".strip() + "\n")
    return root


@pytest.mark.parametrize("name", CGROUPS)
def test_the_tightest_limit_above_this_process_counts(tmp_path, name):
    assert own_limits(machine(tmp_path, *CGROUPS[name])) == Limits(5000, 5000, 1)


def test_no_limit_and_another_groups_limit_change_nothing(tmp_path):
    files = {"ours/memory.max": "max", "ours/cpu.max": "max 100000", "theirs/memory.max": 5000}
    limited, unlimited = own_limits(machine(tmp_path, "0::/ours", files)), own_limits(tmp_path / "no cgroups")
    assert (limited.total_memory, limited.cores) == (unlimited.total_memory, unlimited.cores)
    assert limited.total_memory > 5000
