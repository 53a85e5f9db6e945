"""The group for published ports: a guest's server through --publish, beside the same server on the host."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from model import CSBX, Failure, Figure, Runtime, Settings, Trial

BYTES = 1 << 30
ROUND_TRIPS = 5000
MAX_SLOWDOWN = 5
# Echoes single bytes until it gets a "d", and then sends the download and exits.
SERVER = f"""
import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
listener.settimeout(60)
print(flush=True)
connection = listener.accept()[0]
while connection.recv(1) == b"e":
    connection.send(b"e")
block = bytes(1 << 20)
for _ in range({BYTES} // len(block)):
    connection.sendall(block)
"""


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def measure(launcher: Sequence[str], port: int) -> list[float]:
    """Microseconds for a round trip, and milliseconds for the download."""
    with subprocess.Popen([*launcher, "-c", SERVER, str(port)], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as server:
        if not server.stdout or not server.stdout.readline():
            raise Failure("the server did not start")
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            start = time.monotonic()
            for _ in range(ROUND_TRIPS):
                connection.send(b"e")
                connection.recv(1)
            middle = time.monotonic()
            connection.send(b"d")
            block, received = bytearray(1 << 20), 0
            while size := connection.recv_into(block):
                received += size
            end = time.monotonic()
    if received != BYTES:
        raise Failure(f"{received} of {BYTES} bytes came")
    return [1e6 * (middle - start) / ROUND_TRIPS, 1e3 * (end - middle)]


@contextmanager
def ports(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        # Trials run in a new network namespace.
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        port = find_free_port()
        inside = measure([*runtime.command, "do", "--publish", f"{port}:{port}", "--", "python3"], port)
        outside = measure([sys.executable], find_free_port())
        return [inside[0], inside[0] / outside[0], inside[1], inside[1] / outside[1]]

    yield [Trial([Figure("published, round trip", "µs"),
                  Figure("published, round trip over host's", "×"),
                  Figure("published, 1 GiB", "ms"),
                  Figure("published, 1 GiB over host's", "×", most=MAX_SLOWDOWN)],
                 run, runtimes=(CSBX,))]
