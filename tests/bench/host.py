"""What this process does to itself, so that every runtime that it starts inherits it at no cost."""

import ctypes
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from model import Failure

CGROUPS = Path("/sys/fs/cgroup")
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


def call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise Failure(f"{function}: {os.strerror(ctypes.get_errno())}")


@contextmanager
def new_namespace(name: str, flag: int) -> Iterator[None]:
    folder = os.getcwd()
    with open(f"/proc/self/ns/{name}") as original:
        call("unshare", flag)
        try:
            yield
        finally:
            call("setns", original.fileno(), flag)
            os.chdir(folder)


@contextmanager
def no_network() -> Iterator[None]:
    """From an empty namespace, no fault of a runtime's can reach the machine's interfaces."""
    with new_namespace("net", CLONE_NEWNET):
        yield


@contextmanager
def two_processors() -> Iterator[None]:
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(original)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, original)


@contextmanager
def one_cgroup_version() -> Iterator[None]:
    """crun refuses a mixture of the two."""
    with new_namespace("mnt", CLONE_NEWNS):
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        if (CGROUPS / "unified").is_mount():
            subprocess.run(["umount", CGROUPS / "unified"], check=True)
            # crun still makes a folder there for each container.
            subprocess.run(["mount", "-t", "tmpfs", "tmpfs", CGROUPS / "unified"], check=True)
        yield


@dataclass(frozen=True)
class Meter:
    """
    A cgroup around this process and all that it starts. rusage would miss processes that nobody waits for,
    such as runsc's. A container's own cgroup goes under its runtime's in version 1 and beside it in version
    2, so this process sits one level down.
    """
    folder: Path

    def seconds(self) -> float:
        """The CPU time so far, without this process's."""
        own = time.process_time()
        if (self.folder / "cpuacct.usage").exists():
            return int((self.folder / "cpuacct.usage").read_text()) / 1e9 - own
        return int((self.folder / "cpu.stat").read_text().split()[1]) / 1e6 - own

    def processes(self) -> set[int]:
        lists = self.folder.rglob("cgroup.procs")
        return {int(pid) for members in lists for pid in members.read_text().split()} - {os.getpid()}


@contextmanager
def meter() -> Iterator[Meter]:
    version_1 = (CGROUPS / "cpuacct").exists()
    root = CGROUPS / "cpuacct" if version_1 else CGROUPS
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    original = next(path for _, names, path in lines if ("cpuacct" if version_1 else "") in names.split(","))
    folder = root / f"csbx-bench-{os.getpid()}"
    (folder / "bench").mkdir(parents=True)
    try:
        (folder / "bench/cgroup.procs").write_text("0")
        yield Meter(folder)
    finally:
        Path(f"{root}{original}/cgroup.procs").write_text("0")
        for inner, _, _ in os.walk(folder, topdown=False):
            os.rmdir(inner)
