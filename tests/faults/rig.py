"""A bundle, a state folder and a mount namespace of a test's own, and the search for what csbx left in them.

The test is a subreaper, so every process that csbx leaves stays below it. Other containers do not disturb it.
"""
from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator

REPOSITORY = Path(__file__).resolve().parents[2]
PATIENCE = 30
PR_SET_CHILD_SUBREAPER = 36
CLONE_NEWNS = 0x20000


class Failure(Exception):
    pass


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def eventually(condition: Callable[[], object], what: str, patience: float = PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        expect(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(0.002)


def read_proc(pid: int | str, name: str) -> str:
    """Empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def descendants(pid: int | str = "self") -> dict[int, str]:
    """The name of each, by pid."""
    found = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in read_proc(pid, f"task/{thread}/children").split():
                found[int(child)] = read_proc(child, "comm").strip()
                found.update(descendants(child))
    return found


def has_ended(pid: int) -> bool:
    return read_proc(pid, "stat").rpartition(") ")[2][:1] in ("", "Z")


def reap() -> bool:
    """Whether no child is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False


def cgroup_homes() -> list[Path]:
    """Where csbx makes a cgroup when the config names none."""
    homes = []
    for line in read_proc("self", "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in (controllers.replace("name=", ""), "unified"):
            own = Path(f"/sys/fs/cgroup/{mount}{path}")
            homes += [own, own.parent]
    return [home for home in set(homes) if home.is_dir()]


class Rig:
    def __init__(self, csbx: Path, folder: Path) -> None:
        self.csbx = csbx
        self.folder = folder
        self.bundle, self.state, self.volume = folder / "bundle", folder / "state", folder / "volume"
        self.id = f"rig{os.getpid()}x"  # and the start of any other container's
        self.cgroup_homes = cgroup_homes()
        self.state.mkdir()
        self.volume.mkdir()
        subprocess.run([REPOSITORY / "rootfs-tools/busybox-bundle", self.bundle], check=True,
                       env={**os.environ, "CSBX": str(csbx)})
        self.config: dict[str, Any] = json.loads((self.bundle / "config.json").read_text())
        self.config["mounts"].append(
            {"destination": "/mnt", "type": "bind", "source": str(self.volume), "options": ["bind"]})
        self.config["linux"]["resources"] = {"memory": {"limit": 256 << 20}, "pids": {"limit": 256}}
        self.mounts = self.own_mounts()

    def set_command(self, *arguments: str) -> None:
        self.config["process"]["args"] = arguments
        (self.bundle / "config.json").write_text(json.dumps(self.config))

    def spawn(self, *arguments: str | Path, output: Path) -> subprocess.Popen[bytes]:
        """Both streams go to a file, since a container may keep them after the command has ended."""
        output.write_bytes(b"")
        with output.open("ab") as file:
            return subprocess.Popen([self.csbx, "--root", self.state, *arguments],
                                    stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    @staticmethod
    def finish(command: subprocess.Popen[bytes]) -> int:
        eventually(lambda: command.poll() is not None, "the command's end")
        return command.returncode

    def run(self, *arguments: str | Path) -> tuple[int, str]:
        with tempfile.NamedTemporaryFile(dir=self.folder) as output:
            status = self.finish(self.spawn(*arguments, output=Path(output.name)))
            return status, output.read().decode(errors="replace")

    def succeed(self, *arguments: str | Path) -> str:
        status, output = self.run(*arguments)
        expect(status == 0, f"{arguments[0]} ended with {status}: {output}")
        return output

    def own_mounts(self) -> list[str]:
        return [line for line in read_proc("self", "mountinfo").splitlines() if str(self.folder) in line]

    def cgroups(self) -> list[Path]:
        return [path for home in self.cgroup_homes for path in home.glob(f"csbx-{self.id}*")]

    def expect_nothing_left(self) -> None:
        with contextlib.suppress(Failure):
            eventually(reap, "the orphans", PATIENCE / 4)
        left = [*descendants().values(), *self.state.iterdir(), *self.cgroups(),
                *(mount for mount in self.own_mounts() if mount not in self.mounts)]
        expect(not left, "left behind: " + ", ".join(map(str, left)))

    def delete(self) -> None:
        self.succeed("delete", "--force", self.id)
        self.expect_nothing_left()

    def sweep(self) -> None:
        """Clears up after a failed test, without csbx."""
        for pid in descendants():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(reap, "killed processes")
        for cgroup in self.cgroups():
            cgroup.rmdir()
        subprocess.run(["find", self.state, "-mindepth", "1", "-delete"], check=True)

    @contextlib.contextmanager
    def mounted(self, target: Path, *arguments: str | Path) -> Iterator[None]:
        subprocess.run(["mount", *arguments, target], check=True)
        self.mounts = self.own_mounts()
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", target], check=True)


def expect_clear_error(status: int, output: str) -> None:
    # 255 is runc's status for an exec that failed.
    expect(0 < status < 128 or status == 255, f"expected an error, got status {status}: {output}")
    errors = [line for line in output.splitlines() if not line.startswith("csbx: warning: ")]
    expect(errors and all(line.startswith("csbx: ") for line in errors),
           f"expected an error from csbx, got status {status} and {output!r}")


@contextlib.contextmanager
def open_rig(csbx: Path) -> Iterator[Rig]:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS) or libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace; this test needs root")
    # Cut off from the host's, and then shared, so that a mount that csbx lets escape shows here.
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)
    with tempfile.TemporaryDirectory(prefix="csbx-rig-") as folder:
        rig = Rig(csbx.resolve(), Path(folder))
        try:
            yield rig
        finally:
            rig.sweep()
