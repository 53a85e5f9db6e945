"""Runs a shell script in a container. The root is read-only, and the folder guest/ is on /opt."""

import itertools
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from model import REPOSITORY, Failure, Runtime

GUEST = REPOSITORY / "tests/bench/guest"
DESCRIPTORS = 10_100
CPU_PERIOD = 100_000
SERIALS = itertools.count()
# What engines give by default. tar and nginx change owners.
CAPABILITIES = [f"CAP_{name}" for name in "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_RAW "
                "NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split()]


def debian_root(*package_list: Path) -> Path:
    script = REPOSITORY / "rootfs-tools/debian-rootfs"
    return Path(subprocess.check_output([script, *package_list], text=True).strip())


def output_of(command: Sequence[str | Path], seconds: int) -> str:
    def expire(*_: object) -> None:
        raise Failure(f"no result in {seconds} seconds")

    # With a timeout of its own, subprocess polls for the exit, and that would show in a time.
    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        done = subprocess.run(command, input="", capture_output=True, text=True)
    finally:
        signal.alarm(0)
    if done.returncode:
        raise Failure(f"status {done.returncode}: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout


@dataclass(frozen=True)
class Container:
    """One that is ready to be run."""
    runtime: Sequence[str]  # with all its global flags
    folder: str
    id: str

    def command(self, *options: str) -> list[str]:
        return [*self.runtime, "run", *options, "--bundle", self.folder, self.id]


@dataclass(frozen=True)
class Bundle:
    rootfs: Path
    mounts: Mapping[str, Path] = field(default_factory=dict)  # more read-only folders, by destination
    network: str | None = None  # the path of a namespace to join
    cpus: int | None = None  # a CPU quota, as engines set it for --cpus
    cpuset: str | None = None

    def config(self, command: Sequence[str]) -> dict[str, Any]:
        config: dict[str, Any] = json.loads((REPOSITORY / "config.json.example").read_text())
        config["root"]["path"] = str(self.rootfs)
        config["process"].update(args=command, cwd="/tmp", terminal=False,
                                 rlimits=[dict(type="RLIMIT_NOFILE", hard=DESCRIPTORS, soft=DESCRIPTORS)],
                                 capabilities=dict.fromkeys(("bounding", "effective", "permitted"),
                                                            CAPABILITIES))
        config["process"]["env"].append("HOME=/tmp")
        config["mounts"].append(dict(destination="/tmp", type="tmpfs", source="tmpfs"))
        for destination, source in {"/opt": GUEST, **self.mounts}.items():
            config["mounts"].append(
                dict(destination=destination, type="bind", source=str(source), options=["bind", "ro"]))
        for namespace in config["linux"]["namespaces"]:
            if namespace["type"] == "network" and self.network:
                namespace["path"] = self.network
        limits: dict[str, int | str] = {}
        if self.cpus:
            limits.update(quota=self.cpus * CPU_PERIOD, period=CPU_PERIOD)
        if self.cpuset:
            limits.update(cpus=self.cpuset)
        if limits:
            config["linux"].setdefault("resources", {})["cpu"] = limits
        return config

    @contextmanager
    def container(self, runtime: Runtime, command: Sequence[str], variant: str = "") -> Iterator[Container]:
        """Leaving the context removes the container, if it is still there."""
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            flags = [*runtime.variants.get(variant, []), "--root", f"{folder}/state"]
            Path(folder, "config.json").write_text(json.dumps(self.config(command)))
            if runtime.policy:
                Path(folder, "policy.json").write_text(json.dumps(runtime.policy))
                flags += ["--policy", f"{folder}/policy.json"]
            container = Container([*runtime.command, *flags], folder, f"bench-{os.getpid()}-{next(SERIALS)}")
            try:
                yield container
            finally:
                if any(Path(folder, "state").glob(f"{container.id}*")):
                    subprocess.run([*container.runtime, "delete", "--force", container.id],
                                   capture_output=True)

    def run(self, runtime: Runtime, script: str, seconds: int, variant: str = "") -> str:
        """Returns the script's output, or raises Failure if it fails or takes longer than `seconds`."""
        with self.container(runtime, ["sh", "-ec", script], variant) as container:
            return output_of(container.command(), seconds)
