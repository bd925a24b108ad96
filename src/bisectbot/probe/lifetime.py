"""One run under --serve: start the server, run the probe as its client, and stop it."""

import json
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from ..errors import Cancelled
from ..logparse.output import errors_in
from ..logparse.replies import errors_among, in_access_log
from ..model.failures import Rank
from ..serving import ports
from ..serving.command import ServerCommand
from ..serving.process import ServerProcess
from ..serving.replies import ReplyRecord, recording
from ..system import logs
from ..system.cancelling import Cancel
from ..system.gpus import visible_gpus
from ..system.processes import Finished, Launcher
from .experiment import Stage, Transcript

_CLIENT_GRACE_SECONDS = 5  # after its server has died
_GPU_RELEASE_SECONDS, _GPU_SLACK_GB = 5, 0.5
_QUOTED_LOG = 20_000
_TRUE = ("1", "true")


class RunCommand(Protocol):
    """Runs a command in the checkout, with `variables` on top of the probe's."""

    def __call__(
        self, launcher: Launcher, command: Sequence[str], variables: Mapping[str, str], log: Path, timeout: float | None
    ) -> Finished: ...


def server_log(probe_log: Path) -> Path:
    return probe_log.with_name(probe_log.name.removesuffix("probe.log") + "server.log")


@dataclass(frozen=True)
class Serving:
    command: ServerCommand
    stage: Stage
    launcher: Launcher
    run: RunCommand
    sanitizer: Sequence[str]  # the words to put in front of the server
    log: Path  # the probe's
    timeout: float | None  # for the start and the client together

    def with_client(self, client: Sequence[str], variables: Mapping[str, str]) -> Transcript:
        fetched, pinned = self._fetch_models()
        if fetched and not fetched.ok:  # it has reported why
            return Transcript(fetched, fetched.output, fetched.output)
        host, cancel, free_gb = self.command.host, self.launcher.cancel, self._free_gpu_memory()
        if free_gb:
            variables = {**variables, "BISECTBOT_GPU_FREE_MB": f"{1000 * free_gb:.0f}"}
        with ports.reserved(host, self.command.fixed_port, cancel) as port:
            lingering = not ports.can_bind(host, port, reuse=False)
            ran = self._attempt(port, pinned, client, variables)
            if not ran.done.ok and re.search("address already in use", ran.done.output, re.I):
                ports.require_ours(port, ())
                if lingering:  # the last run's connections were in the way, which is no fault of this commit's
                    ports.wait_until_free(host, port, cancel, reuse=False)
                    ran = self._attempt(port, pinned, client, variables)
        self._wait_for_gpu_memory(free_gb)
        return ran

    def _fetch_models(self) -> tuple[Finished | None, dict[str, str]]:
        """Outside the run's time. Also returns the variables that hold the server to what was fetched."""
        variables = {**os.environ, **self.stage.variables, **self.command.variables}
        online = variables.get("HF_HUB_OFFLINE") == "0" or variables.get("VLLM_USE_MODELSCOPE", "").lower() in _TRUE
        if online or not self.command.models:
            return None, {}
        view = self.stage.scratch / "models"
        job = json.dumps([str(view), self.command.models])
        own = {name: value for name, value in self.command.variables.items() if name.startswith("HF_")}
        if folder := self.command.option("download-dir"):  # vLLM looks for weights there, and nowhere else
            own["HF_HUB_CACHE"] = folder
        done = self.run(
            self.launcher, [str(self.stage.python), "-m", "probekit.server_models", job], own, self.log, None
        )
        return done, {"HF_HUB_CACHE": str(view), "HF_HUB_OFFLINE": "1"} if view.exists() else {}

    def _free_gpu_memory(self) -> float:
        if "BISECTBOT_GPU_SLICE" in self.stage.variables:  # it comes and goes with the neighbours, and isn't waited for
            return 0.0
        return sum(gpu.free_gb for gpu in visible_gpus(self.stage.variables.get("CUDA_VISIBLE_DEVICES", "")))

    def _wait_for_gpu_memory(self, before_gb: float) -> None:
        """The driver may free a killed server's memory a little later, and vLLM sizes its cache by what is free."""
        most, since = -1.0, 0.0
        while (free_gb := self._free_gpu_memory()) < before_gb - _GPU_SLACK_GB:
            if free_gb > most:
                most, since = free_gb, time.monotonic()
            elif time.monotonic() - since > _GPU_RELEASE_SECONDS:  # the rest is another program's
                return
            time.sleep(0.2)

    def _attempt(
        self, port: int, pinned: Mapping[str, str], client: Sequence[str], variables: Mapping[str, str]
    ) -> Transcript:
        address = {"BISECTBOT_PORT": str(port), "BISECTBOT_URL": self.command.url(port)}
        with recording(self.launcher, self.stage.scratch, self.stage.variables) as record:
            started, server, answered = time.monotonic(), self._start({**address, **pinned}, record), None
            try:
                if ready := server.gets_ready(self.timeout):
                    record.begin()
                    variables = {**variables, "BISECTBOT_START_SECONDS": f"{time.monotonic() - started:.2f}"}
                    left = self.timeout and max(self.timeout - (time.monotonic() - started), 0.001)
                    answered = self._run_client(server, client, {**variables, **address}, left)
                seconds, replies = time.monotonic() - started, record.counts()
                sound = answered is not None and server.still_serves(answered)
            finally:
                ended = server.stop()
        if self.launcher.cancel.is_set():
            raise Cancelled("Cancelled.")

        whole, answer = server.output(), answered.output if answered else ""
        said, everything = server.output(since_ready=True), f"{whole}\n{answer}"
        replies = in_access_log(said) if replies is None else replies
        transcript = partial(Transcript, while_starting=whole.removesuffix(said), while_serving=said, replies=replies)
        if not (sound and answered and answered.ok) or errors_among(replies or {}):  # reports quote the probe's log
            logs.note(self.log, f"the end of {server.log.name}")
            with logs.appending(self.log) as write:
                write(said[-_QUOTED_LOG:].encode())
        if sound and answered and not any(error.rank is Rank.GPU_FAULT for error in errors_in(whole)):
            return transcript(replace(answered, seconds=seconds, output=f"{said}\n{answer}"), answer, everything)
        # The client's own errors only follow from the server's, so they are left out.
        status = ended.status if ended else 0
        if not status and (ready or ended):
            said = f"{whole if sound else said}\nerror: the server {'ended' if ended else 'stopped working'}"
        done = Finished(status or 1, timed_out=not (ready or ended), seconds=seconds, output=said)
        return transcript(done, answer, everything, server_failed=True)

    def _start(self, variables: Mapping[str, str], record: ReplyRecord) -> ServerProcess:
        stop, log = Cancel(self.launcher.cancel), server_log(self.log)
        lent = self.stage.variables.get("CUDA_VISIBLE_DEVICES")
        text = self.command.text if lent is None else self.command.on_gpus(list(filter(None, lent.split(","))))
        launcher = replace(record.launcher, cancel=stop)
        variables = {"PYTHONFAULTHANDLER": "1", **record.variables, **variables}

        def run(command: Sequence[str]) -> Finished:
            return self.run(launcher, [*self.sanitizer, *command], variables, log, None)

        return ServerProcess(text, variables["BISECTBOT_URL"], log, stop, run)

    def _run_client(
        self, server: ServerProcess, client: Sequence[str], variables: Mapping[str, str], timeout: float | None
    ) -> Finished | None:
        """None if it had to be stopped, since it went on waiting for a dead server."""
        own = {**self.launcher.sandbox.inherited(), **self.stage.variables, **self.command.variables}
        key = self.command.option("api-key") or own.get("VLLM_API_KEY", "")
        direct = ",".join(filter(None, ["localhost,127.0.0.1,::1", own.get("no_proxy") or own.get("NO_PROXY")]))
        variables = {**variables, "no_proxy": direct, "NO_PROXY": direct}  # or curl would ask the proxy for the server
        # A sandbox hides the folder of logs. Not in the scratch folder, which the server can write.
        start_log = self.stage.scratch.with_name("server.log")
        start_log.write_bytes(server.log.read_bytes())
        variables = {**variables, "BISECTBOT_SERVER_LOG": str(start_log), "BISECTBOT_API_KEY": key}
        if not self.launcher.confines:  # it hides other processes too
            variables["BISECTBOT_SERVER_PIDS"] = " ".join(map(str, server.pids()))
        stop = Cancel(self.launcher.cancel)
        grace = threading.Timer(_CLIENT_GRACE_SECONDS, stop.set)
        grace.daemon = True
        server.running.add_done_callback(lambda _: grace.start())
        try:
            with suppress(Cancelled):
                return self.run(replace(self.launcher, cancel=stop), client, variables, self.log, timeout)
            return None
        finally:
            grace.cancel()
