"""Whole containers, timed from outside: the jobs of jobs.json, with and without a CPU limit, and the
shortest run there is."""

import functools
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import host
from bundle import Bundle, output_of
from model import (COMPARED, CRUN, CSBX, PLAIN_MODES, REPOSITORY, RUNC, RUNSC, Failure, Figure, Runtime,
                   Settings, Trial)

JOBS: dict[str, str] = json.loads((REPOSITORY / "tests/bench/jobs.json").read_text())
WALL = {name: Figure(f"{name}, wall", "ms") for name in JOBS}
CPU = {name: Figure(f"{name}, CPU", "ms") for name in JOBS}
# Without the two that csbx runs faster than runc, for its quick start and for its own loopback.
MAIN_JOBS = [name for name in JOBS if name not in ("start", "redis")]
LIMITED_WALL = {name: Figure(f"{name}, wall, CPU limit", "ms") for name in MAIN_JOBS}
START = Figure("start to exit of true", "ms")

# Every run's status and output must be runc's. Where those do not show what a job has done, one cheap
# command follows it.
SUFFIXES = {"shell": "echo $i", "make": "cksum *.o", "git": "git rev-parse 'HEAD^{tree}'", "redis": "wait $!"}
# This job removes what it made, so each runtime also has a run that is not timed.
CHECKS = {"tar": "tar cf - -C /usr include/linux | tar xf - && find . -type f -exec cksum {} + | sort"}
LONG_JOBS = {"read"}
SLOW_RUNTIMES = (RUNSC, *PLAIN_MODES)
MOST_SECONDS = 300


def timed(settings: Settings, runtime: Runtime, command: Sequence[str],
          cpus: int | None = None) -> tuple[str, float, float]:
    """The output, and the milliseconds of wall and CPU time."""
    with Bundle(settings.rootfs, cpus=cpus).container(runtime, command) as container:
        cpu, wall = settings.meter(), time.perf_counter()
        output = output_of(container.command(), MOST_SECONDS)
        wall, cpu = time.perf_counter() - wall, settings.meter() - cpu
    return output, wall * 1000, cpu * 1000


def job_trial(settings: Settings, name: str, cpus: int | None = None) -> Trial:
    checked: set[str] = set()

    @functools.cache
    def expected(script: str) -> str:
        """This first run also fills the page cache."""
        return timed(settings, settings.baseline, ["sh", "-c", script])[0]

    def compared(runtime: Runtime, script: str) -> list[float]:
        right = expected(script)
        output, wall, cpu = timed(settings, runtime, ["sh", "-c", script], cpus)
        if output != right:
            raise Failure(f"the output is {output[:200]!r}, and should be {right[:200]!r}")
        return [wall, cpu]

    def run(runtime: Runtime) -> list[float]:
        if name in CHECKS and runtime.name not in checked:
            compared(runtime, CHECKS[name])
            checked.add(runtime.name)
        return compared(runtime, f"{JOBS[name]} && {SUFFIXES[name]}" if name in SUFFIXES else JOBS[name])

    if cpus:
        return Trial([LIMITED_WALL[name]], lambda runtime: run(runtime)[:1])
    return Trial([WALL[name], CPU[name]], run, COMPARED, once=SLOW_RUNTIMES if name in LONG_JOBS else ())


@contextmanager
def jobs(settings: Settings) -> Iterator[Sequence[Trial]]:
    yield [job_trial(settings, name) for name in JOBS]


@contextmanager
def limited(settings: Settings) -> Iterator[Sequence[Trial]]:
    """The quota is as large as the machine, so it throttles nothing. But csbx never spins under one."""
    yield [job_trial(settings, name, len(os.sched_getaffinity(0))) for name in MAIN_JOBS]


@contextmanager
def start(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        return [timed(settings, runtime, ["true"])[1]]

    with host.one_cgroup_version():
        yield [Trial([START], run, (RUNC, CSBX, RUNSC, CRUN), repeats=10)]
