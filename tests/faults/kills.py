"""Kills each of csbx's processes at random moments, while a guest writes and syncs."""
from __future__ import annotations

import contextlib
import functools
import os
import random
import signal
import time
from typing import Callable, Iterator

from rig import Rig, descendants, eventually, expect, expect_clear_error, has_ended

# Prints each number once its file is synced.
WRITER = "i=0; while echo $i | dd of=/mnt/$i conv=fsync 2>/dev/null; do echo synced $i; i=$((i + 1)); done"


def expect_synced_files(rig: Rig, output: str) -> int:
    numbers = [line.split()[1] for line in output.splitlines() if line.startswith("synced ")]
    for number in numbers:
        path = rig.volume / number
        expect(path.exists() and path.read_text() == f"{number}\n", f"the synced file {number} is lost")
    return len(numbers)


def kill_named(name: str, delay: float) -> None:
    eventually(lambda: name in descendants().values(), name)
    time.sleep(delay)
    for pid in [pid for pid, its_name in descendants().items() if its_name == name]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_command(rig: Rig, verb: str, delay: float) -> str:
    output = rig.folder / "output"
    bundle = ["--bundle", str(rig.bundle)] if verb in ("create", "run") else []
    if not bundle:
        status = rig.finish(rig.spawn("create", "--bundle", rig.bundle, rig.id, output=output))
        expect(status == 0, output.read_text())
    if verb in ("pause", "delete"):
        rig.succeed("start", rig.id)
    options = ["--force"] if verb == "delete" else bundle
    command = rig.spawn(verb, *options, rig.id, output=output if bundle else rig.folder / "verb")
    time.sleep(delay if verb == "run" else delay / 8)
    command.kill()
    rig.finish(command)
    if verb == "run":
        eventually(lambda: all(map(has_ended, descendants())), "the container to end with its run")
    rig.delete()
    return output.read_text()


def kill_under_run(rig: Rig, name: str, delay: float) -> str:
    output = rig.folder / "output"
    command = rig.spawn("run", "--bundle", rig.bundle, rig.id, output=output)
    kill_named(name, delay)
    status = rig.finish(command)
    lines = output.read_text().splitlines(keepends=True)
    # The guest's shell has its say when it sees its children die first.
    expect_clear_error(status, "".join(line for line in lines if line.startswith("csbx")))
    rig.delete()
    return "".join(lines)


def kill_under_engine(rig: Rig, name: str, delay: float) -> str:
    """The container may outlive these. Each later command has to succeed or say why not."""
    output = rig.folder / "output"
    command = rig.spawn("run", "--detach", "--bundle", rig.bundle, rig.id, output=output)
    if name == "csbx-exec":
        expect(rig.finish(command) == 0, output.read_text())
        output = rig.folder / "exec"
        command = rig.spawn("exec", "--detach", rig.id, "sleep", "600", output=output)
    kill_named(name, delay)
    if rig.finish(command):
        expect_clear_error(command.returncode, output.read_text())
    status, complaint = rig.run("exec", rig.id, "true")
    if status:
        expect(name != "csbx-exec", f"the container did not outlive an exec: {complaint}")
        expect_clear_error(status, complaint)
    rig.delete()
    return (rig.folder / "output").read_text()


Scenario = Callable[[Rig, str, float], str]
VICTIMS: list[tuple[Scenario, str]] = [
    *((kill_command, verb) for verb in ("create", "start", "pause", "delete", "run")),
    *((kill_under_run, name) for name in ("csbx-broker", "csbx-sentry")),
    *((kill_under_engine, f"csbx-{name}") for name in ("broker", "sentry", "spawner", "relay", "exec")),
]


def check(rig: Rig, scenario: Scenario, victim: str, delay: float) -> None:
    for path in rig.volume.iterdir():
        path.unlink()
    expect_synced_files(rig, scenario(rig, victim, delay))


def cases(rig: Rig, rounds: int, seed: int) -> Iterator[tuple[str, Callable[[], None]]]:
    rig.set_command("sh", "-c", WRITER)
    chance = random.Random(seed)
    for scenario, victim in VICTIMS * rounds:
        # Most fall into the start, where the most is going on.
        delay = 0.3 * chance.random() ** 3
        yield (f"{scenario.__name__} {victim} after {delay:.4f} s",
               functools.partial(check, rig, scenario, victim, delay))
