"""The group for the layer of changes: how writing, listing and applying one grow with its files."""

import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from model import CSBX, Failure, Figure, Runtime, Settings, Trial

FEW, MANY = 10_000, 100_000
FILES_IN_FOLDER = 100
MAX_GROWTH = 12
STEPS = ("writing", "listing", "applying")
# Rewrites every file, and says when it is done, since the layer is written from then on.
JOB = """
import os, time
for folder, _, names in os.walk("."):
    for name in names:
        with open(os.path.join(folder, name), "w") as file:
            file.write("new")
print(time.time())
"""


def call(runtime: Runtime, *arguments: str | Path) -> str:
    result = subprocess.run([*runtime.command, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                            text=True, check=False)
    if result.returncode:
        raise Failure(result.stderr.strip())
    return result.stdout


def measure(runtime: Runtime, count: int) -> list[float]:
    """Milliseconds for each step. In memory, so that the figures are csbx's and not the disk's."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/dev/shm") as folder:
        tree, layer = Path(folder, "tree"), Path(folder, "changes.tar")
        for number in range(count):
            path = tree / str(number // FILES_IN_FOLDER) / str(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("old")
        times = [float(call(runtime, "do", "--cow", tree, "--workdir", tree, "--changes", layer, "--",
                            "python3", "-c", JOB)), time.time()]
        listed = call(runtime, "changes", layer).count("\nfile ")
        times.append(time.time())
        call(runtime, "changes", layer, "--apply", tree)
        times.append(time.time())
        if listed != count or path.read_text() != "new":
            raise Failure(f"of {count} changes, {listed} were listed, or the last was not applied")
    return [1000 * (end - start) for start, end in zip(times, times[1:])]


@contextmanager
def changes(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        pairs = zip(measure(runtime, FEW), measure(runtime, MANY))
        return [value for few, many in pairs for value in (few, many, many / few)]

    yield [Trial([figure for step in STEPS for figure in (
        Figure(f"changes, {step}, {FEW:,}", "ms"),
        Figure(f"changes, {step}, {MANY:,}", "ms"),
        Figure(f"changes, {step}, {MANY:,} over {FEW:,}", "×", most=MAX_GROWTH))], run, runtimes=(CSBX,))]
