"""A real Slurm of two nodes, each with four made-up GPUs. It has no accounting and no cgroups."""

import os
import re
import socket
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import fake_gpus
from .command import script, wait_until
from .namespaces import Namespace, namespace

NODES = ("n1", "n2")
_GPUS = 4


@dataclass
class Cluster:
    machine: Namespace
    folder: Path
    gpus: dict[str, fake_gpus.Gpus]  # by node

    def queue(self, states="PENDING,RUNNING,SUSPENDED,COMPLETING"):
        """Each job's number and name."""
        listing = self.machine.output("squeue", "--noheader", f"--states={states}", "--format=%i %j")
        return [tuple(line.split()) for line in listing.splitlines()]

    def history(self):
        """A dictionary for each job that has ended, as Slurm logged it."""
        log = self.folder / "ended.txt"
        lines = log.read_text().splitlines() if log.exists() else []
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def _settings(folder):
    host = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge,cred_expire=10",  # a requeued job waits that long
        "StateSaveLocation": folder / "state",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmdSpoolDir": folder / "%n",
        "JobCompType": "jobcomp/filetxt",
        "JobCompLoc": folder / "ended.txt",
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "KillWait": 2,
        "SlurmdParameters": "config_overrides",  # the nodes claim more processors than they have
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
    }
    lines = [f"{name}={value}" for name, value in settings.items()]
    for port, node in enumerate(NODES, 7001):
        address = f"NodeHostname={host} NodeAddr=127.0.0.1 Port={port}"
        lines.append(f"NodeName={node} {address} CPUs=8 Gres=gpu:h100:{_GPUS}")
    return "\n".join([*lines, "PartitionName=main Nodes=ALL Default=YES MaxTime=120", ""])


@contextmanager
def slurm_cluster(folder):
    """Only a job finds GPUs. A socket goes into `folder`, so its path must be short."""
    with namespace("slurmctld", "slurmd", "sbatch", "munged") as machine:
        folder.chmod(0o755)  # for an ordinary user's jobs
        for name in ("state", *NODES):
            (folder / name).mkdir(parents=True)
        for number in range(_GPUS):  # Slurm gives a job its variables only for real devices
            os.mknod(folder / f"gpu{number}", 0o20666, Path(os.devnull).stat().st_rdev)
        (folder / "gres.conf").write_text(f"Name=gpu Type=h100 File={folder}/gpu[0-{_GPUS - 1}]\n")
        (folder / "slurm.conf").write_text(_settings(folder))
        gpus = {node: fake_gpus.nvidia_smi(folder / f"{node}-tools", *["9.0"] * _GPUS) for node in NODES}
        on_a_node = f'[ -z "$SLURMD_NODENAME" ] || exec {folder}/"$SLURMD_NODENAME"-tools/nvidia-smi'
        script(folder / "bin" / "nvidia-smi", on_a_node)
        machine.variables |= {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }

        log = folder / "daemons.log"
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
        machine.daemon(log, "munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists, 30)
        machine.daemon(log, "slurmctld", "-D")
        for node in NODES:
            machine.daemon(log, "slurmd", "-D", "-N", node)
        wait_until(
            lambda: machine.run("sinfo", "--noheader", "--format=%D %T").out.split() == ["2", "idle"],
            60,
        )
        yield Cluster(machine, folder, gpus)
