"""What a sandbox costs while its guests wait: one in a sleep, and one in a read."""

import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bundle import Bundle
from model import CSBX, RUNC, RUNSC, Failure, Figure, Runtime, Settings, Trial

MEMORY = Figure("idle, broker and sentry", "MiB")
CPU = Figure("idle, CPU of all processes", "ms/s")
SETTLING_SECONDS = 0.5


def pss_mib(pids: Iterable[int]) -> float:
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def cpu_ms(pids: Iterable[int]) -> float:
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def named(pids: Iterable[int], name: str) -> list[int]:
    return [pid for pid in pids if Path(f"/proc/{pid}/comm").read_text().strip() == name]


@contextmanager
def waiting(settings: Settings, runtime: Runtime, stdin: int = subprocess.PIPE) -> Iterator[set[int]]:
    """Yields all the processes of a detached container. Its streams are pipes, as under an engine."""
    command = ["sh", "-c", f"echo ready; sleep {settings.seconds + 30} | cat"]
    others = settings.processes()
    with Bundle(settings.rootfs).container(runtime, command) as container, subprocess.Popen(
            container.command("--detach"), stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True) as starter:
        assert starter.stdout
        line = starter.stdout.readline()
        if line != "ready\n" or starter.wait():
            raise Failure(f"it did not start: {line.strip()}")
        time.sleep(SETTLING_SECONDS)
        yield settings.processes() - others


@contextmanager
def idle(settings: Settings) -> Iterator[Sequence[Trial]]:
    def whole(runtime: Runtime) -> list[float]:
        with waiting(settings, runtime) as pids:
            before = cpu_ms(pids)
            time.sleep(settings.seconds)
            return [pss_mib(pids), (cpu_ms(pids) - before) / settings.seconds]

    def parts(runtime: Runtime) -> list[float]:
        with waiting(settings, runtime) as pids:
            core = named(pids, "csbx-broker") + named(pids, "csbx-sentry")
            if len(core) != 2:
                raise Failure(f"{len(core)} processes are a broker or a sentry")
            own, spawner, total = pss_mib(core), pss_mib(named(pids, "csbx-spawner")), pss_mib(pids)
        # A relay shares pages with those two, so its own PSS would say more than it adds.
        with waiting(settings, runtime, subprocess.DEVNULL) as pids:
            return [own, spawner, pss_mib(pids) - total]

    yield [Trial([Figure("idle, all processes", "MiB"), CPU], whole, (RUNC, CSBX, RUNSC)),
           Trial([MEMORY, Figure("idle, the spawner adds", "MiB"), Figure("idle, a relay adds", "MiB")],
                 parts, (CSBX,))]
