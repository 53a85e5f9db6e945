"""The groups that guest/calls.c times from inside: single calls, and calls from many processes or threads."""

import base64
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bundle import Bundle
from model import COMPARED, CSBX, NO_FAST_PATH, RUNC, RUNSC, Figure, Runtime, Settings, Trial

CALLS = {"stat": Figure("stat", "µs"), "open": Figure("open and close", "µs"),
         "read": Figure("a 4 KiB read", "µs"), "pipe": Figure("a pipe round trip", "µs"),
         "fork": Figure("fork", "µs"), "exec": Figure("fork and exec", "µs")}
THREADS, FLOODING_PROCESSES = 1000, 4
SCALING = Figure("two busy processes over one", "×")


@contextmanager
def with_program(settings: Settings) -> Iterator[Bundle]:
    """The root's own compiler builds /mnt/calls, so that it uses the C library that the jobs use."""
    script = "gcc -O2 -o calls /opt/calls.c; base64 calls"
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        program = Path(folder, "calls")
        program.write_bytes(base64.b64decode(Bundle(settings.rootfs).run(settings.baseline, script, 60)))
        program.chmod(0o755)
        yield Bundle(settings.rootfs, {"/mnt": Path(folder)})


@contextmanager
def single(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        return [float(word) for word in bundle.run(runtime, f"/mnt/calls {' '.join(CALLS)}", 60).split()]

    with with_program(settings) as bundle:
        yield [Trial(list(CALLS.values()), run, COMPARED)]


@contextmanager
def busy(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        script = f"for processes in 1 2; do /mnt/calls busy $processes {settings.seconds}; done"
        one, two = map(float, bundle.run(runtime, script, 2 * settings.seconds + 15).split())
        return [one / 1000, two / 1000, two / one]

    with with_program(settings) as bundle:
        yield [Trial([Figure("steps of one busy process", "k/s"), Figure("steps of two", "k/s"), SCALING],
                     run, (RUNC, CSBX, RUNSC, NO_FAST_PATH))]


@contextmanager
def crowded(settings: Settings) -> Iterator[Sequence[Trial]]:
    def among(waiting: str) -> Trial:
        def run(runtime: Runtime) -> list[float]:
            script = f"for threads in 1 {THREADS}; do /mnt/calls among $threads {waiting}; done"
            one, many = map(float, bundle.run(runtime, script, 60).split())
            return [one, many, many / one]

        return Trial([Figure(f"a read, no thread {waiting}", "µs"),
                      Figure(f"a read, {THREADS - 1} {waiting}", "µs"),
                      Figure(f"a read, {THREADS - 1} {waiting} over none", "×", most=1.5)], run)

    def flood(runtime: Runtime) -> list[float]:
        script = f"/mnt/calls flood {FLOODING_PROCESSES} {settings.seconds}"
        return [float(bundle.run(runtime, script, settings.seconds + 15)) / 1000]

    with with_program(settings) as bundle:
        yield [among("reading"), among("locking"), Trial([Figure("calls of a flood", "k/s")], flood)]
