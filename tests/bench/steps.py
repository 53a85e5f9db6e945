"""The group for steps: `csbx exec` in a lasting sandbox, beside a job of its own."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from model import CSBX, Failure, Figure, Runtime, Settings, Trial

PAIRS = 100
MAX_SHARE = 0.5


def milliseconds(command: Sequence[str], store: str) -> float:
    """With posix_spawn, since the subprocess module's own work would be much of a step's time."""
    environment = {"PATH": os.environ["PATH"], "HOME": os.path.expanduser("~"), "XDG_DATA_HOME": store}
    streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    start = time.perf_counter()
    if os.waitpid(os.posix_spawn(command[0], list(command), environment, file_actions=streams), 0)[1]:
        raise Failure(f"{' '.join(command)} failed")
    return 1000 * (time.perf_counter() - start)


@contextmanager
def steps(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            def timed(*words: str) -> float:
                return milliseconds([*runtime.command, "--root", f"{folder}/state", *words], folder)

            timed("up", "bench")
            try:
                pairs = [(timed("do", "--", "true"), timed("exec", "bench", "--", "true"))
                         for _ in range(PAIRS)]
            finally:
                timed("down", "bench")
        job, step = (statistics.median(times) for times in zip(*pairs))
        return [job, step, step / job]

    yield [Trial([Figure("a bare job of true", "ms"), Figure("a step of true", "ms"),
                  Figure("a step over a bare job", "×", most=MAX_SHARE)], run, runtimes=(CSBX,))]
