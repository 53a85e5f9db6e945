"""The group for `csbx cp`: 1 GB in 50,000 files, beside a pipe between two tars on the host."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from changes import call
from model import CSBX, Failure, Figure, Runtime, Settings, Trial

FILES, FILES_IN_FOLDER, FILE_BYTES = 50_000, 100, 20_000
FIGURES = [
    Figure("cp, two tars", "ms"),
    Figure("cp, in", "ms"),
    Figure("cp, in over two tars", "×", most=2),
    Figure("cp, out", "ms"),
    Figure("cp, out over two tars", "×", most=2),
]


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def measure(runtime: Runtime, tree: Path) -> list[float]:
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        tars = milliseconds(lambda: subprocess.run(
            ["sh", "-c", 'tar -cC "$0" . | tar -xC "$1"', tree, folder], check=True))
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        own = replace(runtime, command=["env", f"XDG_DATA_HOME={folder}/data", *runtime.command,
                                        "--root", f"{folder}/state"])
        call(own, "up", "copies", "--disk", "unlimited", "--timeout", "10m")
        try:
            inward = milliseconds(lambda: call(own, "cp", tree, "copies:/tree"))
            outward = milliseconds(lambda: call(own, "cp", "copies:/tree", f"{folder}/back"))
        finally:
            call(own, "down", "copies")
        sizes = [path.stat().st_size for path in Path(folder, "back").glob("*/*")]
    if sizes != [FILE_BYTES] * FILES:
        raise Failure(f"{len(sizes)} files with {sum(sizes)} bytes came back")
    return [tars, inward, inward / tars, outward, outward / tars]


@contextmanager
def copies(settings: Settings) -> Iterator[Sequence[Trial]]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as folder:
        tree, contents = Path(folder, "tree"), os.urandom(FILE_BYTES)
        for number in range(FILES):
            path = tree / str(number // FILES_IN_FOLDER) / str(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        yield [Trial(FIGURES, lambda runtime: measure(runtime, tree), runtimes=(CSBX,), once=(CSBX,))]
