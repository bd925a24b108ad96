"""What a real Slurm of two nodes can't be made to do, with stand-ins for its commands."""

import os
import pickle
import threading
from dataclasses import replace

import pytest

from bisectbot.builds.cache import Cache
from bisectbot.config.settings import Config, load_config
from bisectbot.errors import Cancelled, MachineFault, Mistake
from bisectbot.executors.executor import MachineSpec, Submission
from bisectbot.executors.slurm.cluster import SlurmCluster
from bisectbot.executors.slurm.executor import SlurmExecutor
from bisectbot.executors.slurm.interference import kills_for_memory
from bisectbot.executors.slurm.options import minutes_in, read_options
from bisectbot.executors.slurm.sizing import Sizing
from bisectbot.executors.slurm.spool import DONE, OUT_OF_MEMORY, JobFolder
from bisectbot.history.repository import Repository
from bisectbot.model.observations import Observation
from bisectbot.model.variants import Job, Purpose, Variant
from bisectbot.probe.experiment import Experiment
from bisectbot.probe.probe import Probe
from bisectbot.serving.line import ServeLine
from bisectbot.system.sandbox import Sandbox
from support.command import script
from support.repositories import line


class Bench:
    """The test plays Slurm and the jobs."""

    def __init__(self, folder, options=""):
        self.folder, self.repo, self.notices = folder, line(folder / "repo", 1), []
        submit = f'case "$*" in *--test-only*) exit 0;; esac; echo "$@" >> {folder}/submitted; env > {folder}/variables'
        script(folder / "bin/sbatch", submit)
        script(folder / "bin/squeue", f"cat {folder}/queue")
        script(folder / "bin/scancel", f'echo "$@" >> {folder}/cancelled')
        script(folder / "bin/sinfo", "echo 'short|30:00|8'; echo 'long*|2-00:00:00|64'")
        shell = {
            "PATH": f"{folder}/bin:{os.defpath}",
            "GITHUB_TOKEN": "made-up",
            "SQUEUE_STATES": "R",
        }
        self.experiment = Experiment(Probe("true", ("true",)))
        spec = MachineSpec(self.experiment, Config(slurm=options), Sandbox(shell=shell))
        repository = Repository(str(self.repo.path), folder / "cache")
        repository.sync()
        cache, notice = Cache(folder / "cache"), self.notices.append
        cluster = SlurmCluster(spec, repository, self.repo[1], cache, notice, threading.Event())
        self.executor = SlurmExecutor(cluster, spec, notice)

    def submit(self, suspect=None):
        job = Job(Variant(source=self.repo[1]), Purpose(kind="proof", suspect=suspect), timeout=600)
        ticket = self.executor.submit(Submission(job, self.experiment, "search", self.folder / "logs/1"))
        self.executor.poll(ticket)
        return ticket

    @property
    def submitted(self):
        return [dict(word.partition("=")[::2] for word in line.split()) for line in self.read("submitted").splitlines()]

    def read(self, name):
        return (self.folder / name).read_text()

    def says(self, **files):
        folder = JobFolder(self.folder / "cache/slurm/jobs" / self.submitted[-1]["--job-name"])
        for name, value in files.items():
            folder.write(name if name in ("node", "ended") else f"{folder.wanted()[0]}.{name}", value)

    def shows(self, ticket, state, reason="None"):
        """squeue shows the last job so. None: it doesn't know it."""
        row = f"{self.submitted[-1]['--job-name']}|7|{state}|n1|2030-01-02T03:04:05|{reason}\n"
        (self.folder / "queue").write_text(row if state else "")
        self.executor.cluster.jobs.hurry()
        return self.executor.poll(ticket)

    def ends(self, ticket, state, reason="None"):
        """And the task is submitted again, if it will be."""
        after = self.shows(ticket, state, reason)
        return after if after.observation else self.executor.poll(ticket)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize("state", ["PREEMPTED", "CANCELLED", "NODE_FAIL", "FAILED", "COMPLETED", None])
def test_a_job_that_ends_without_a_result_is_submitted_again(bench, state):
    ticket = bench.submit()
    bench.says(node="n1", doing="probing")
    assert bench.ends(ticket, state).observation is None and len(bench.submitted) == 2

    bench.says(node="n2", outcome=Observation(commit="a", status=1))
    assert bench.executor.poll(ticket).observation.status == 1


def test_a_time_limit_doubles_up_to_the_partitions_and_then_blames_the_machine(tmp_path):
    bench = Bench(tmp_path, "-p short")
    ticket = bench.submit()
    for _ in range(3):
        bench.says(node="n1", doing="probing")
        seen = bench.ends(ticket, "TIMEOUT").observation
    assert [job["--time"] for job in bench.submitted] == ["15", "30", "30"]
    assert seen.blames_the_machine and "longer --time" in seen.untestable


def test_a_kill_for_memory_is_no_verdict(bench):
    ticket = bench.submit()
    for _ in range(3):
        bench.says(node="n1", outcome=OUT_OF_MEMORY)
        seen = bench.ends(ticket, "RUNNING").observation
    assert seen.blames_the_machine and "--mem" in seen.untestable


def test_only_the_jobs_own_kills_for_memory_count(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    files = {
        "proc/self/cgroup": "0::/slurm/job_7/step_batch\n",
        "sys/fs/cgroup/slurm/memory.events": "oom_kill 50\n",
    }
    for name, text in (files | {"sys/fs/cgroup/slurm/job_7/memory.events": "oom 3\noom_kill 1\n"}).items():
        script(tmp_path / name, "#!").write_text(text)
    assert kills_for_memory(tmp_path) == 1


def test_a_suspects_runs_share_a_job_and_then_its_node_until_that_is_lost(bench):
    first, second = bench.submit("a"), bench.submit("a")
    assert len(bench.submitted) == 1
    bench.says(node="n1", outcome=Observation(commit="a"), ended=DONE)
    assert bench.executor.poll(first).observation

    bench.ends(second, "COMPLETED")
    assert bench.submitted[-1]["--nodelist"] == "n1"
    bench.ends(second, "PENDING", "ReqNodeNotAvail, UnavailableNodes:n1")
    assert "--nodelist" not in bench.submitted[-1] and "n1 is out of use" in bench.notices[-1]


def test_progress_says_why_a_job_waits_and_a_job_that_never_could_start_is_cancelled(bench):
    ticket = bench.submit()
    doing = bench.shows(ticket, "PENDING", "Priority").doing
    assert doing == "Slurm job 7 waits: other jobs come first; expected at 2030-01-02 03:04"
    bench.shows(ticket, "PENDING", "QOSMaxGRESPerUser")

    with pytest.raises(MachineFault, match="would never start job 7: QOSMaxWallDurationPerJobLimit"):
        bench.shows(ticket, "PENDING", "QOSMaxWallDurationPerJobLimit")
    assert bench.submitted[0]["--job-name"] in bench.read("cancelled")
    with pytest.raises(Cancelled):
        bench.executor.poll(ticket)


def test_nodes_that_lack_our_files_are_named_as_the_cause(bench):
    ticket = bench.submit()
    bench.ends(ticket, "FAILED")
    with pytest.raises(MachineFault, match="at the same paths"):
        bench.ends(ticket, "FAILED")


def test_a_controller_that_doesnt_answer_loses_no_job(bench):
    ticket = bench.submit()
    script(
        bench.folder / "bin/squeue",
        "echo 'squeue: error: Unable to contact slurm controller' >&2; exit 1",
    )
    assert bench.ends(ticket, None).observation is None
    assert len(bench.submitted) == 1 and "Unable to contact" in bench.notices[-1]


def test_a_full_queue_is_waited_for(bench):
    script(bench.folder / "bin/sbatch", "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1")
    assert "will be tried again: QOSMaxSubmit" in bench.executor.poll(bench.submit()).doing


def test_neither_a_job_nor_its_files_get_the_token(bench):
    served = ServeLine("vllm serve m --api-key $API_KEY", {"GITHUB_TOKEN": "made-up", "API_KEY": "named"})
    assert pickle.loads(pickle.dumps(served)).environment == {"API_KEY": "named"}

    bench.submit()
    assert "made-up" not in bench.read("variables") and "SQUEUE" not in bench.read("variables")
    spool = bench.folder / "cache/slurm"
    assert spool.stat().st_mode & 0o77 == 0
    assert not any(b"made-up" in path.read_bytes() for path in spool.rglob("*") if path.is_file())


def test_a_build_gets_the_users_options_without_the_gpus(bench):
    order = bench.executor.cluster.order
    spec = replace(
        order("run", 0, 0).spec,
        config=Config(slurm="-A lab --gres=gpu:h100:1,disk:9 --mem-per-gpu 9G"),
    )
    sizing = Sizing(spec, bench.executor.cluster.slurm, needs_a_gpu=True)
    common = "-A lab --nodes=1 --time=9"
    assert " ".join(sizing.words(order("build", 0, 9))) == f"{common} --gres=disk:9 --cpus-per-task=16"
    expected = f"{common} --mem-per-gpu=9G --gres=disk:9,gpu:h100:2 --cpus-per-task=4"
    assert " ".join(sizing.words(order("run", 2, 9))) == expected


@pytest.mark.parametrize(
    ("text", "kind", "count"),
    [
        ("", "", 0),
        ("--gres gpu", "", 1),
        ("-G4", "", 4),
        ("--gpus=a100_1g.10gb:2", "a100_1g.10gb", 2),
        ("--gres=gpu:h100", "h100", 1),
        ("--gres=gpu:2080ti:3", "2080ti", 3),
        ("#SBATCH -p gpu  # ours\r\n#SBATCH --gpus-per-node=8\r\n", "", 8),
    ],
)
def test_gpus_as_people_ask_for_them(text, kind, count):
    options = read_options(text)
    assert (options.gpu_kind, options.gpus) == (kind, count)


def test_times():
    times = {"90": 90, "1:30": 1.5, "1:30:00": 90, "1-0": 1440, "1-2:03": 1563, "1-2:03:30": 1563.5}
    assert {text: minutes_in(text) for text in times} == times


@pytest.mark.parametrize("text", ["gpu", "-N 2", "--wrap=true", "-o log", "--export=NONE", "-t soon", "-p", "-A 'a"])
def test_options_that_cant_work(text):
    with pytest.raises(Mistake, match="--slurm"):
        read_options(text)


@pytest.mark.parametrize(("text", "options"), [("''", ""), ("", ""), ("null", None), ("-p a", "-p a")])
def test_slurm_without_options_is_still_slurm(tmp_path, text, options):
    (tmp_path / "bisectbot.yaml").write_text(f"slurm: {text}\n")
    assert load_config().slurm == options
