"""The group for snapshots, on a sandbox with 1 GB in 50,000 changed files."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from changes import call
from idle import named, pss_mib
from model import CSBX, Failure, Figure, Runtime, Settings, Trial

CHAIN, COPIES, TURNS = 100, 200, 15
GUEST = Path(__file__).parent / "guest/snapshot_load.py"

FIGURES = [
    Figure("snapshot, a bare do", "ms"),
    Figure("snapshot, the command", "ms"),
    Figure("snapshot, pause", "ms"),
    Figure("snapshot, pause over a bare do", "×", most=10),
    Figure("snapshot, start from it", "ms"),
    Figure("snapshot, start over a bare do", "×", most=2),
    Figure(f"snapshot, lookups after {CHAIN} over 1", "×", most=1.5),
    Figure(f"snapshot, memory of 1 of {COPIES} copies", "MiB", most=4),
    Figure(f"snapshot, disk of 1 of {COPIES} copies", "MiB", most=1),
]


def milliseconds(runtime: Runtime, *arguments: str) -> float:
    start = time.perf_counter()
    call(runtime, *arguments)
    return 1000 * (time.perf_counter() - start)


def in_turn(turns: int, *measures: Callable[[], float]) -> list[float]:
    return [statistics.median(own) for own in zip(*([each() for each in measures] for _ in range(turns)))]


def guest(action: str) -> list[str]:
    return ["--", "python3", "-c", GUEST.read_text(), action]


def take_watched(runtime: Runtime, sandbox: str) -> tuple[float, float]:
    """The command's time, and the longest that a guest's call has taken meanwhile."""
    with subprocess.Popen([*runtime.command, "exec", sandbox, *guest("watch")], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as watcher:
        assert watcher.stdout
        if watcher.stdout.readline() != "ready\n":
            raise Failure("the guest that watches did not start")
        whole = milliseconds(runtime, "snapshot", "create", sandbox, "link0")
        return whole, float(watcher.communicate()[0])


def chain_ratio(runtime: Runtime, sandbox: str) -> float:
    """Each link is made by a sandbox that lies on the one before it."""
    for link in range(1, CHAIN + 1):
        call(runtime, "rollback", sandbox, f"link{link - 1}")
        call(runtime, "exec", sandbox, "--", "sh", "-c", f"echo {link} >>/tmp/tree/{link}/0")
        call(runtime, "snapshot", "create", sandbox, f"link{link}")

    def lookups(link: int) -> Callable[[], float]:
        return lambda: float(call(runtime, "do", "--from", f"link{link}", *guest("look")))

    first, last = in_turn(3, lookups(0), lookups(CHAIN))
    return last / first


def disk_mib(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def copy_costs(runtime: Runtime, settings: Settings, folder: Path, stack: ExitStack) -> list[float]:
    """The memory is that of all a copy's processes: the broker, the sentry, the spawner and the init."""
    others, disk = settings.processes(), disk_mib(folder)
    for number in range(COPIES):
        call(runtime, "up", f"copy{number}", "--from", "link0", "--scratch", str(folder))
        stack.callback(call, runtime, "down", f"copy{number}")
        call(runtime, "exec", f"copy{number}", "--", "test", "-s", f"/tmp/tree/{number}/0")
    pids = settings.processes() - others
    if len(named(pids, "csbx-sentry")) != COPIES:
        raise Failure("not all copies run")
    return [pss_mib(pids) / COPIES, (disk_mib(folder) - disk) / COPIES]


def measure(settings: Settings, plain: Runtime) -> list[float]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp")))
        os.environ["XDG_DATA_HOME"] = str(folder / "data")
        stack.callback(os.environ.pop, "XDG_DATA_HOME")
        runtime = replace(plain, command=[*plain.command, "--root", str(folder / "state")])
        call(runtime, "up", "source")
        stack.callback(call, runtime, "down", "source")
        call(runtime, "exec", "source", *guest("fill"))
        whole, pause = take_watched(runtime, "source")
        bare, start = in_turn(TURNS, lambda: milliseconds(runtime, "do", "--", "true"),
                              lambda: milliseconds(runtime, "do", "--from", "link0", "--", "true"))
        chain = chain_ratio(runtime, "source")
        copy = copy_costs(runtime, settings, folder, stack)
    return [bare, whole, pause, pause / bare, start, start / bare, chain, *copy]


@contextmanager
def snapshots(settings: Settings) -> Iterator[Sequence[Trial]]:
    yield [Trial(FIGURES, lambda runtime: measure(settings, runtime), runtimes=(CSBX,), once=(CSBX,))]
