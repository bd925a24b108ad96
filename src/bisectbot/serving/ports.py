"""A port for a server under test, on which no other program can be taken for it."""

import errno
import itertools
import random
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import psutil

from ..errors import Cancelled, MachineFault, Mistake

# Below the range from which Linux picks ports itself: a server takes minutes to bind the one that it was given.
_FREE_PORTS = range(20_000, 32_000)
_LINGERS_SECONDS = 130  # twice as long as Linux keeps a closed connection
_POLL_SECONDS = 0.1


@contextmanager
def reserved(host: str, fixed: int | None, cancel: threading.Event) -> Iterator[int]:
    """The `fixed` port, once other runs on this machine are done with it, or else a free one."""
    for port in itertools.repeat(fixed) if fixed else random.sample(_FREE_PORTS, 1000):
        # A name in Linux's abstract namespace is a lock that reaches as far as the port does, and ends with us.
        with socket.socket(socket.AF_UNIX) as lock:
            try:
                lock.bind(f"\0bisectbot-port-{port}")
            except OSError:
                _pause(cancel)
                continue
            if fixed:
                wait_until_free(host, port, cancel, reuse=True)
            if fixed or can_bind(host, port, reuse=False):
                yield port
                return
    raise MachineFault("No port is free for the server.")


def any_free(cancel: threading.Event) -> int:
    with reserved("127.0.0.1", None, cancel) as port:
        return port


def can_bind(host: str, port: int, *, reuse: bool) -> bool:
    """Without `reuse`, as vLLM 0.6.2 and 0.6.3 do it, a connection that was closed in the last minute is in the way."""
    ipv6 = ":" in host
    for address in (host, "::" if ipv6 else ""):
        with socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
            try:
                trial.bind((address, port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return False
                raise Mistake(f"--serve: nothing here can listen on {host}, port {port}: {error.strerror}.") from None
    return True


def wait_until_free(host: str, port: int, cancel: threading.Event, *, reuse: bool) -> None:
    deadline = time.monotonic() + _LINGERS_SECONDS
    while not can_bind(host, port, reuse=reuse):
        require_ours(port, ())
        closing = any(one.laddr and one.laddr.port == port for one in psutil.net_connections("tcp"))
        if (not closing or time.monotonic() > deadline) and not can_bind(host, port, reuse=reuse):
            raise _held(port, None)
        _pause(cancel, 1)


def require_ours(port: int, ours: Collection[int]) -> None:
    """That our server started proves nothing: from 0.7, two vLLMs can listen on one port."""
    for one in psutil.net_connections("tcp"):
        if one.status == psutil.CONN_LISTEN and one.laddr and one.laddr.port == port and one.pid not in ours:
            raise _held(port, one.pid)


def _held(port: int, pid: int | None) -> MachineFault:
    return MachineFault(
        f"Port {port} is held by another program{f' (process {pid})' if pid else ''}, which would be tested in place "
        "of the commit. Stop it, or give the server `--port $BISECTBOT_PORT` and the client $BISECTBOT_URL."
    )


def _pause(cancel: threading.Event, seconds: float = _POLL_SECONDS) -> None:
    if cancel.is_set():
        raise Cancelled("Cancelled.")
    time.sleep(seconds)
