"""Where the embedded server listens: a socket in its private folder, or loopback on Windows."""

import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from memhold.datadir import generated_secret

SOCKET_NAME = ".s.PGSQL.5432"
PASSWORD_FILE = "password"
# macOS allows 104 bytes and Linux 108, the closing NUL included.
_LONGEST_SOCKET_PATH = 103


@dataclass(frozen=True)
class UnixSocket:
    """Needs no password: only the owner can enter the folder."""

    folder: Path
    password = None

    def settings(self) -> dict[str, str]:
        # "." is the cluster, however long its path.
        return {"listen_addresses": "", "unix_socket_directories": ".", "port": "5432"}

    def url(self, *, role: str, database: str) -> str:
        host = quote(str(self.folder))
        return f"postgresql://{role}@/{database}?host={host}&port=5432&sslmode=disable"

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            try:
                probe.connect(str(self.folder / SOCKET_NAME))
            except (FileNotFoundError, ConnectionRefusedError):
                return False
            except (BlockingIOError, TimeoutError):  # there, but busy
                pass
        return True


@dataclass(frozen=True)
class Loopback:
    port: int
    password: str

    def settings(self) -> dict[str, str]:
        port = str(self.port)
        return {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "port": port}

    def url(self, *, role: str, database: str) -> str:
        address = f"127.0.0.1:{self.port}"
        return f"postgresql://{role}:{self.password}@{address}/{database}?sslmode=disable"

    def answers(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(5)
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


Endpoint = UnixSocket | Loopback


def has_unix_sockets() -> bool:
    return sys.platform != "win32"


@contextmanager
def open_endpoint(folder: Path, *, in_use: bool) -> Iterator[Endpoint]:
    """Call it holding `gate.lock`. While the server is `in_use`, its address does not change."""
    cluster = folder / "cluster"
    path = str(cluster / SOCKET_NAME)
    if not has_unix_sockets():
        port = folder / "port"
        if not in_use:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port.write_text(str(probe.getsockname()[1]))
        yield Loopback(int(port.read_text()), generated_secret(folder, PASSWORD_FILE))
    # libpq reads a comma as the start of another host.
    elif path.isascii() and len(path) <= _LONGEST_SOCKET_PATH and "," not in path:
        yield UnixSocket(cluster)
    else:
        # Not TMPDIR, which may be as long as the path it would stand in for.
        with tempfile.TemporaryDirectory(prefix="memhold-socket-", dir="/tmp") as private:
            shortcut = Path(private, "cluster")
            shortcut.symlink_to(cluster)
            yield UnixSocket(shortcut)
