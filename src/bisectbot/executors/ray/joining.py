"""Join an existing Ray cluster, or say quickly why not."""

import logging
import re
import signal
import socket
import sys
import threading
from contextlib import redirect_stdout
from typing import Any, TextIO

from ...errors import MachineFault, Mistake
from ...text import shorten

_ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")
_CONNECT_SECONDS = 10


class WithoutRaysMessages:
    """Standard output. A thread of Ray's prints there whenever a node is lost, which would spoil --json."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        is_rays = threading.current_thread().name.startswith("ray_")
        return getattr(sys.stderr if is_rays else self._stdout, name)


def join(address: str) -> None:
    parts = _ADDRESS.fullmatch(address)
    # Ray itself takes some other words as an order to start a new cluster.
    if address != "auto" and not (parts and int(parts["port"]) < 65536):
        raise Mistake(
            f"--ray '{address}' isn't a cluster's address. On one of its nodes give `auto` or HEAD:6379, "
            "and elsewhere ray://HEAD:10001."
        )
    try:
        import ray
    except ImportError as error:
        raise MachineFault("--ray needs Ray, which isn't installed. Run: pip install 'ray[client]'") from error
    if parts:  # Ray would go on trying for minutes
        try:
            socket.create_connection((parts["host"].strip("[]"), int(parts["port"])), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise MachineFault(f"No Ray cluster answers at {address}: {error}.") from error
    if ray.is_initialized():
        return
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with redirect_stdout(sys.stderr):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        sys.stdout = WithoutRaysMessages(sys.stdout)
    except Exception as error:  # Ray raises many kinds
        reason = shorten(" ".join(str(error).split()), 500) or type(error).__name__
        raise MachineFault(f"Can't join the Ray cluster at {address}: {reason}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray's own would exit with another status than an interruption's
