"""Runs a test module under an OCI runtime, starting again after the test that crashed or hung."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modules import Module

GUEST = Path(__file__).with_name("guest.py")
SECONDS_PER_TEST = 90

DOCKER_CAPABILITIES = [
    "CAP_" + name
    for name in """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP
                   SETGID SETPCAP SETUID SYS_CHROOT""".split()
]


@dataclass
class Results:
    tests: dict[str, tuple[str, str]] = field(default_factory=dict)  # a test's outcome, and the detail
    unfinished: str = ""  # why some tests did not run


def write_config(bundle: Path, rootfs: Path) -> None:
    subprocess.run(["runc", "spec", "--bundle", bundle], check=True)
    path = bundle / "config.json"
    config: dict[str, Any] = json.loads(path.read_text())
    config["root"]["path"] = str(rootfs)
    config["process"].update(
        # The shell stays as pid 1, which signals treat specially and which must reap orphans.
        args=["sh", "-c", "python3 /mnt/guest.py; exit $?"],
        cwd="/tmp",
        terminal=False,
        capabilities={name: DOCKER_CAPABILITIES for name in ("bounding", "effective", "permitted")},
    )
    config["process"]["env"].append("LANG=C.UTF-8")
    config["hostname"] = "csbx"  # which the root's /etc/hosts knows
    config["mounts"] += [
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["mode=1777"]},
        {"destination": "/mnt", "type": "bind", "source": "shared", "options": ["bind"]},
    ]
    path.write_text(json.dumps(config))


def end(runtime: "subprocess.Popen[bytes]") -> None:
    """Kills the container first, so that the runtime can still clean up after it."""
    children = subprocess.run(["pgrep", "-P", str(runtime.pid)], stdout=subprocess.PIPE).stdout
    for child in children.split():
        with suppress(ProcessLookupError):
            os.kill(int(child), signal.SIGKILL)
    try:
        runtime.wait(10)
    except subprocess.TimeoutExpired:
        runtime.kill()
        runtime.wait()


def watch(runtime: "subprocess.Popen[bytes]", events: Path, deadline: float) -> str:
    """Waits until the container ends or should be ended, and says which."""
    size, changed = 0, time.monotonic()
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return f"the container ended with status {runtime.wait(1)}"
        if size != events.stat().st_size:
            size, changed = events.stat().st_size, time.monotonic()
        elif time.monotonic() - changed > SECONDS_PER_TEST:
            return f"no progress for {SECONDS_PER_TEST} seconds"
    return "the module ran out of time"


def attempt(command: list[str], events: Path, log: Path, deadline: float) -> str:
    events.write_text("")
    # Through a pipe, as under an engine: a runtime may change the owner of the files that it is given.
    with log.open("ab") as output, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output) as copier:
        pipe = copier.stdin
        runtime = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
        try:
            return watch(runtime, events, deadline)
        finally:
            if runtime.poll() is None:
                end(runtime)


def collect(events: Path, ending: str, results: Results) -> None:
    results.unfinished = ending
    # What follows the last newline is empty, or a line that a crash cut short.
    for line in events.read_text().split("\n")[:-1]:
        test, outcome, detail = json.loads(line)
        if outcome == "finished":
            results.unfinished = ""
        else:
            results.tests[test] = ("crashed", ending) if outcome == "started" else (outcome, detail)


def run_module(runtime: list[str], rootfs: Path, module: Module, log: Path) -> Results:
    results = Results()
    deadline = time.monotonic() + module.seconds
    log.write_text("")
    with tempfile.TemporaryDirectory(prefix="conformance-") as name:
        bundle, shared = Path(name), Path(name, "shared")
        shared.mkdir()
        shutil.copy(GUEST, shared)
        write_config(bundle, rootfs)
        while True:
            done = list(results.tests)
            job = dict(module=module.name, excluded=module.excluded, resources=module.resources, done=done)
            (shared / "job.json").write_text(json.dumps(job))
            command = [*runtime, "--root", f"{name}/state", "run", "--bundle", name,
                       f"conformance-{os.getpid()}-{len(done)}"]
            events = shared / "events.jsonl"
            collect(events, attempt(command, events, log, deadline), results)
            if not results.unfinished or len(results.tests) == len(done) or time.monotonic() >= deadline:
                return results
