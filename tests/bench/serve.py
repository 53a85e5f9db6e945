"""The group for `csbx serve`, through E2B's SDK. tests/api/serve_load.mjs has the loads."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from model import CSBX, REPOSITORY, Failure, Figure, Runtime, Settings, Trial


def load(runtime: Runtime, name: str) -> list[float]:
    program, *flags = runtime.command
    settings = {**os.environ, "CSBX": os.path.abspath(program), "CSBX_FLAGS": shlex.join(flags)}
    result = subprocess.run([REPOSITORY / "tests/api/run", Path(program).parent, "serve_load.mjs", name],
                            env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            check=False)
    if result.returncode:
        raise Failure(result.stderr.strip())
    return [float(word) for word in result.stdout.split()]


@contextmanager
def serve(settings: Settings) -> Iterator[Sequence[Trial]]:
    def cycle(runtime: Runtime) -> list[float]:
        bare, whole = load(runtime, "cycle")
        return [bare, whole, whole / bare]

    yield [Trial([Figure("serve, a bare do", "ms"), Figure("serve, create, run, kill", "ms"),
                  Figure("serve, those three over a bare do", "×", most=5)], cycle, runtimes=(CSBX,)),
           Trial([Figure("serve, memory for 1 GB up and down", "MiB", most=32)],
                 lambda runtime: load(runtime, "transfer"), runtimes=(CSBX,), once=(CSBX,))]
