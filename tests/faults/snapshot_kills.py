"""Kills csbx at random moments of snapshot, rollback and delete. What was reported made must stay whole."""
from __future__ import annotations

import contextlib
import functools
import os
import random
import signal
import time
from typing import Callable, Iterator

from rig import Rig, descendants, eventually, expect, expect_clear_error, has_ended, reap

# Rewrites a part of the files, so that each snapshot shares some bytes with the one before it.
CHANGE = """mkdir -p /data; cd /data; head -c 1500000 /dev/urandom >large$(($1 % 3))
for i in $(seq 100); do echo $1 $i >small$(($1 % 3))-$i; done; rm small$(($1 % 3))-$(($1 % 100 + 1))"""
SUM = "md5sum /data/* | md5sum"
MOST_KEPT = 3
VICTIMS = [("create", "csbx"), ("rollback", "csbx"), ("delete", "csbx"), ("create", "csbx-sentry"),
           ("create", "csbx"), ("rollback", "csbx-sentry"), ("create", "csbx-broker")]


class Snapshots:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.store = rig.folder / "data/csbx"
        self.root = ["--rootfs", str(rig.bundle / "rootfs")]
        self.made: dict[str, str] = {}  # the sum of each one's files
        self.count = 0
        self.seconds: dict[str, float] = {}  # how long each verb takes when it is left alone

    def step(self, script: str) -> str:
        return self.rig.succeed("exec", self.rig.id, "--", "sh", "-ec", script, "sh", str(self.count))

    def change(self) -> tuple[str, str]:
        """Gives a new name, and the sum of the files that it is to have."""
        self.count += 1
        return f"s{self.count}", self.step(f"{CHANGE}; {SUM}")

    def arguments(self, verb: str, name: str) -> list[str]:
        return {"create": ["snapshot", verb, self.rig.id, name], "rollback": [verb, self.rig.id, name],
                "delete": ["snapshot", verb, name]}[verb]

    def complete(self, verb: str, name: str) -> None:
        start = time.monotonic()
        self.rig.succeed(*self.arguments(verb, name))
        self.seconds[verb] = time.monotonic() - start

    def add(self) -> str:
        name, total = self.change()
        self.complete("create", name)
        self.made[name] = total
        return name

    def start(self) -> None:
        """The sandbox lies on a snapshot, and an unnamed one shares bytes with it."""
        self.rig.succeed("up", self.rig.id, *self.root)
        first, second = self.add(), self.add()
        self.complete("rollback", first)
        self.complete("delete", second)
        del self.made[second]
        while len(self.made) > MOST_KEPT:
            self.rig.succeed("snapshot", "delete", oldest := next(iter(self.made)))
            del self.made[oldest]

    def kill(self, verb: str, name: str, victim: str, share: float) -> bool:
        """Returns whether the command has reported success."""
        output = self.rig.folder / "output"
        others = [pid for pid, its_name in descendants().items() if its_name == victim]
        command = self.rig.spawn(*self.arguments(verb, name), output=output)
        time.sleep(share * self.seconds[verb])
        for pid in [command.pid] if victim == "csbx" else others:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        status = self.rig.finish(command)
        if status > 0:
            expect(victim != "csbx", f"{verb} failed by itself: {output.read_text()}")
            expect_clear_error(status, output.read_text())
        return status == 0

    def verify(self, uncertain: str | None) -> None:
        """`uncertain` may be there or not, but if it is, it is whole."""
        listed = set(self.rig.succeed("snapshot", "list", "--quiet").split())
        if uncertain and uncertain not in listed:
            del self.made[uncertain]
        expect(listed == set(self.made), f"expected {sorted(self.made)}, but found {sorted(listed)}")
        for name, total in self.made.items():
            found = self.rig.succeed("do", "--from", name, *self.root, "--", "sh", "-c", SUM)
            expect(found == total, f"the files of {name} have changed: {found}")

    def check(self, verb: str, victim: str, share: float, choice: float) -> None:
        self.start()
        name, total = self.change()
        if verb == "create":
            self.made[name] = total
        else:
            name = list(self.made)[int(choice * len(self.made))]
        done = self.kill(verb, name, victim, share)
        if verb == "delete" and done:
            del self.made[name]
        if victim == "csbx":
            # A rollback goes on without its client, and may end a step that comes too soon.
            saved = self.made.get(name, total)
            allowed = {saved} if verb == "rollback" and done else {total, saved}
            eventually(lambda: self.rig.run("exec", self.rig.id, "--", "sh", "-c", SUM)[1] in allowed,
                       "the sandbox to have all of its old files or all of the snapshot's")
            self.add()
        else:
            eventually(lambda: all(map(has_ended, descendants())), "the sandbox to end")
        self.rig.succeed("down", self.rig.id)
        self.verify(None if done or verb == "rollback" else name)
        left = list((self.store / "unnamed").iterdir())
        expect(not left, f"left in the store: {left}")
        eventually(reap, "the orphans")
        self.rig.expect_nothing_left()


def cases(rig: Rig, rounds: int, seed: int) -> Iterator[tuple[str, Callable[[], None]]]:
    os.environ["XDG_DATA_HOME"] = str(rig.folder / "data")
    snapshots = Snapshots(rig)
    chance = random.Random(seed)
    for verb, victim in VICTIMS * rounds:
        share = 1.1 * chance.random()
        yield (f"{victim} killed at {share:.0%} of {verb}",
               functools.partial(snapshots.check, verb, victim, share, chance.random()))
