"""Runs a shell script in a container. The root is read-only, and the folder guest/ is on /opt."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from model import REPOSITORY, Failure, Runtime

GUEST = REPOSITORY / "tests/bench/guest"
DESCRIPTORS = 10_100


def output_of(command: Sequence[str | Path], seconds: int) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Failure(f"no result in {seconds} seconds") from None
    if done.returncode:
        raise Failure(f"status {done.returncode}: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout


@dataclass(frozen=True)
class Bundle:
    rootfs: Path
    mounts: Mapping[str, Path] = field(default_factory=dict)  # more read-only folders, by destination
    network: str | None = None  # the path of a namespace to join

    def config(self, command: Sequence[str]) -> dict[str, Any]:
        config: dict[str, Any] = json.loads((REPOSITORY / "config.json.example").read_text())
        config["root"]["path"] = str(self.rootfs)
        config["process"].update(args=command, cwd="/tmp", terminal=False,
                                 rlimits=[dict(type="RLIMIT_NOFILE", hard=DESCRIPTORS, soft=DESCRIPTORS)])
        config["mounts"].append(dict(destination="/tmp", type="tmpfs", source="tmpfs"))
        for destination, source in {"/opt": GUEST, **self.mounts}.items():
            config["mounts"].append(
                dict(destination=destination, type="bind", source=str(source), options=["bind", "ro"]))
        for namespace in config["linux"]["namespaces"]:
            if namespace["type"] == "network" and self.network:
                namespace["path"] = self.network
        return config

    def run(self, runtime: Runtime, script: str, seconds: int, variant: str = "") -> str:
        """Returns the script's output, or raises Failure if it fails or takes longer than `seconds`."""
        # The limit inside lets the runtime clean up. The one outside is for a runtime that hangs.
        config = self.config(["timeout", "--verbose", str(seconds), "sh", "-ec", script])
        # From an empty namespace, no fault of a runtime's can reach the machine's interfaces.
        command = ["unshare", "--net", *runtime.command, *runtime.variants.get(variant, [])]
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            Path(folder, "config.json").write_text(json.dumps(config))
            return output_of([*command, "--root", f"{folder}/state", "run", "--bundle", folder,
                              f"bench-{os.getpid()}"], seconds + 10)
