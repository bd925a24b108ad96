"""SFTP that talks only to servers whose keys the user knows. fsspec's own accepts any key."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_OF_THE_MACHINE = Path("/etc/ssh/ssh_known_hosts")


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        raise paramiko.SSHException(f"the key of {hostname} isn't in ~/.ssh/known_hosts; log in there once with ssh")


class _KnownHostsOnly(SFTPFileSystem):  # type: ignore[misc]
    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        for path in (_OF_THE_MACHINE, Path.home() / ".ssh/known_hosts"):
            if path.is_file():
                self._learn(path.read_text(errors="replace").splitlines())
        self.client.set_missing_host_key_policy(_RefuseUnknown())
        try:
            self.client.connect(self.host, **self.ssh_kwargs)
        except BaseException:
            self.client.close()
            raise
        self.ftp = self.client.open_sftp()

    def _learn(self, lines: list[str]) -> None:
        """paramiko's own reader stops at a line with a marker, such as @cert-authority."""
        revoked = {line.split()[3] for line in lines if re.match(r"@revoked(\s+\S+){3}", line)}
        for line in map(str.strip, lines):
            if line.startswith(("#", "@")):
                continue
            with suppress(paramiko.hostkeys.InvalidHostKey):
                entry = paramiko.hostkeys.HostKeyEntry.from_line(line)
                if entry and entry.key.get_base64() not in revoked:
                    for name in entry.hostnames:
                        self.client.get_host_keys().add(name, entry.key.get_name(), entry.key)


def check_host_keys() -> None:
    """From now on, also where `sftp://` is one link of a chained URL."""
    for scheme in SFTPFileSystem.protocol:
        fsspec.register_implementation(scheme, _KnownHostsOnly, clobber=True)
