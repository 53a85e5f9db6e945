"""Runs many containers, and many processes in one, and looks for whatever piles up."""
from __future__ import annotations

import argparse
import os
import re
import sys
import time
from pathlib import Path

from rig import Failure, Rig, descendants, eventually, expect, open_rig, read_proc

SETTLED_AFTER = 1000
SETTLED_AFTER_STEPS = 100
MOST_GROWTH = 1.1
# Each turn is a pipeline of two processes, one of which runs a program.
LOOP = "i=0; while [ $i -lt {} ]; do echo $i | /bin/cat >/tmp/file || exit; i=$((i + 1)); done"
BATCH = 500


def in_turn(rig: Rig, count: int) -> str:
    rig.set_command("sh", "-c", "echo it ran; exit 7")
    for number in range(count):
        result = rig.run("run", "--bundle", rig.bundle, f"{rig.id}{number}")
        expect(result == (7, "it ran\n"), f"container {number} gave {result}")
    return f"{count} containers"


def at_once(rig: Rig, count: int) -> str:
    rig.set_command("sh", "-c", "trap 'exit 7' TERM; echo ready; sleep 3600 & wait")
    outputs = [rig.folder / f"output{number}" for number in range(count)]
    commands = [rig.spawn("run", "--bundle", rig.bundle, f"{rig.id}{number}", output=output)
                for number, output in enumerate(outputs)]
    for output in outputs:
        eventually(output.read_text, f"a word in {output.name}", 300)
        expect(output.read_text() == "ready\n", output.read_text())
    sentries = list(descendants().values()).count("csbx-sentry")
    expect(sentries == count and len(rig.cgroups()) >= count, f"{sentries} ran at once, or not in cgroups")
    for command in commands:
        command.terminate()
    statuses = {rig.finish(command) for command in commands}
    expect(statuses == {7}, f"they ended with {statuses}")
    return f"{count} containers"


def measure(name: str) -> tuple[int, int]:
    """The KiB of its own that one of csbx's processes holds, and its descriptors."""
    pid = next(pid for pid, its_name in descendants().items() if its_name == name)
    sizes = re.findall(r"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", read_proc(pid, "status"), re.MULTILINE)
    return sum(map(int, sizes)), len(os.listdir(f"/proc/{pid}/fd"))


def judge_growth(first: dict[str, tuple[int, int]], last: dict[str, tuple[int, int]]) -> str:
    figures = "; ".join(f"{name} from {first[name][0]} to {last[name][0]} KiB, "
                        f"and from {first[name][1]} to {last[name][1]} descriptors" for name in first)
    expect(all(last[name][0] <= first[name][0] * MOST_GROWTH and last[name][1] <= first[name][1]
               for name in first), figures)
    return figures


def many_processes(rig: Rig, count: int) -> str:
    def spend(processes: int) -> dict[str, tuple[int, int]]:
        for left in range(processes // 2, 0, -BATCH):
            rig.succeed("exec", rig.id, "sh", "-c", LOOP.format(min(left, BATCH)))
        time.sleep(3)  # for the sentry's cache of descriptors to empty
        return {name: measure(name) for name in ("csbx-sentry", "csbx-broker")}

    rig.set_command("sleep", "86400")
    rig.succeed("run", "--detach", "--bundle", rig.bundle, rig.id)
    first, last = spend(SETTLED_AFTER), spend(count - SETTLED_AFTER)
    rig.succeed("delete", "--force", rig.id)
    return f"{count} processes; {judge_growth(first, last)}"


def many_steps(rig: Rig, count: int) -> str:
    """One step in ten leaves an orphan and has a report, and one in a hundred is stopped."""
    def spend(steps: int) -> dict[str, tuple[int, int]]:
        for number in range(steps):
            if number % 100 == 0:
                status, output = rig.run("exec", "--timeout", "20ms", rig.id, "--", "sleep", "60")
                expect(status == 124, f"a step that was to time out gave {status}: {output}")
            elif number % 10 == 0:
                rig.succeed("exec", "--report", rig.folder / "report", rig.id, "--", "sh", "-c", "true &")
            else:
                rig.succeed("exec", rig.id, "--", "sh", "-c", "echo it ran >/tmp/file")
        time.sleep(3)  # for the sentry's cache of descriptors to empty
        return {name: measure(name) for name in ("csbx-sentry", "csbx-broker")}

    os.environ["XDG_DATA_HOME"] = str(rig.folder / "data")
    rig.succeed("up", rig.id)
    first, last = spend(SETTLED_AFTER_STEPS), spend(count - SETTLED_AFTER_STEPS)
    rig.succeed("down", rig.id)
    return f"{count} steps; {judge_growth(first, last)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=f"{__doc__} A count of 0 leaves that part out.")
    parser.add_argument("--build", type=Path, default=Path("build"), help="where csbx is")
    parser.add_argument("--in-turn", type=int, default=2000, help="containers, one after another")
    parser.add_argument("--at-once", type=int, default=200, help="containers, all at the same time")
    parser.add_argument("--processes", type=int, default=100000, help="processes in one sandbox")
    parser.add_argument("--steps", type=int, default=10000, help="steps in one lasting sandbox")
    options = parser.parse_args()
    passed = True
    for part, count in ((in_turn, options.in_turn), (at_once, options.at_once),
                        (many_processes, options.processes), (many_steps, options.steps)):
        if not count:
            continue
        with open_rig(options.build / "csbx") as rig:
            start = time.monotonic()
            try:
                summary = part(rig, count)
                rig.expect_nothing_left()
                print(f"ok {part.__name__}: {summary} ({time.monotonic() - start:.0f} s)", flush=True)
            except Failure as failure:
                print(f"FAIL {part.__name__}: {failure}", flush=True)
                passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
