"""Runs one command, and leaves none of its descendants alive.

    python -I -S supervisor.py STOP_FD RESULT_FD COMMAND...

It is a process of its own so that it outlives a driver that is killed: STOP_FD then closes, and it cleans up.
As a subreaper it adopts workers that daemonise or start their own session.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds enums, and half of the start-up time
import ctypes
import os
import select
import sys

_PR_SET_CHILD_SUBREAPER = 36


def children() -> list[int]:
    found, own = [], b"%d" % os.getpid()
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else []):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123 (pathlib would double the start-up time)
                if stat.read().rpartition(b")")[2].split()[1] == own:
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def end_descendants(group: int) -> None:
    targets = [-group]
    while targets:
        for target in targets:
            try:
                os.kill(target, signal.SIGKILL)
                os.waitpid(abs(target), 0)
            except OSError:
                continue
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        targets = children()


def supervise(stop: int, command: list[str]) -> str:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        child = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        return f"unstarted {error.errno}"
    try:
        while stop not in select.select([stop, woken], [], [])[0] and set(os.read(woken, 512)) == {signal.SIGCHLD}:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    return f"exited {os.waitstatus_to_exitcode(ended[1])}"
        return "stopped 0"
    finally:
        end_descendants(child)


if __name__ == "__main__":
    stop_fd, result_fd = int(sys.argv[1]), int(sys.argv[2])
    os.set_inheritable(stop_fd, False)
    os.set_inheritable(result_fd, False)
    os.write(result_fd, supervise(stop_fd, sys.argv[3:]).encode())
