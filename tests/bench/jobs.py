"""Whole containers, timed from outside: the jobs of jobs.json, alone, under CPU limits and eight at once, and
the shortest run there is."""

import functools
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import host
from bundle import Bundle, output_of
from model import (COMPARED, CRUN, CSBX, DO, PLAIN_MODES, REPOSITORY, RUNC, RUNSC, Failure, Figure, Runtime,
                   Settings, Trial)

JOBS: dict[str, str] = json.loads((REPOSITORY / "tests/bench/jobs.json").read_text())
WALL = {name: Figure(f"{name}, wall", "ms") for name in JOBS}
CPU = {name: Figure(f"{name}, CPU", "ms") for name in JOBS}
# `start` measures only the start, in which csbx is quicker than runc.
MAIN_JOBS = [name for name in JOBS if name != "start"]
QUOTA_WALL = {name: Figure(f"{name}, wall, quota of two", "ms") for name in MAIN_JOBS}
ONE_PROCESSOR_WALL = {name: Figure(f"{name}, wall, one processor", "ms") for name in MAIN_JOBS}
AT_ONCE = 8
FULL_RATE = {name: Figure(f"{name}, {AT_ONCE} at once", "jobs/s") for name in MAIN_JOBS}
START = Figure("start to exit of true", "ms")
BUBBLEWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]

# Every run's status and output must be runc's. Where those do not show what a job has done, one cheap
# command follows it.
SUFFIXES = {"shell": "echo $i", "make": "cksum *.o", "git": "git rev-parse 'HEAD^{tree}'", "redis": "wait $!"}
# This job removes what it made, so each runtime also has a run that is not timed.
CHECKS = {"tar": "tar cf - -C /usr include/linux | tar xf - && find . -type f -exec cksum {} + | sort"}
LONG_JOBS = {"read"}
SLOW_RUNTIMES = (RUNSC, *PLAIN_MODES)
MOST_SECONDS = 300


def timed_command(settings: Settings, command: Sequence[str]) -> tuple[str, float, float]:
    """The output, and the milliseconds of wall and CPU time."""
    cpu, wall = settings.meter(), time.perf_counter()
    output = output_of(command, MOST_SECONDS)
    wall, cpu = time.perf_counter() - wall, settings.meter() - cpu
    return output, wall * 1000, cpu * 1000


def timed(settings: Settings, runtime: Runtime, command: Sequence[str],
          limited: Bundle | None = None) -> tuple[str, float, float]:
    if runtime.name == DO:
        return timed_command(settings, [*runtime.command, "do", "--rootfs", str(settings.rootfs), "--workdir",
                                        "/tmp", "--env", "HOME=/tmp", "--", *command])
    with (limited or Bundle(settings.rootfs)).container(runtime, command) as container:
        return timed_command(settings, container.command())


def script_of(name: str) -> str:
    return f"{JOBS[name]} && {SUFFIXES[name]}" if name in SUFFIXES else JOBS[name]


@functools.cache
def expected(settings: Settings, script: str) -> str:
    """This first run also fills the page cache."""
    return timed(settings, settings.baseline, ["sh", "-c", script])[0]


def compare(output: str, right: str) -> None:
    if output != right:
        raise Failure(f"the output is {output[:200]!r}, and should be {right[:200]!r}")


def job_runner(settings: Settings, name: str,
               limited: Bundle | None = None) -> Callable[[Runtime], list[float]]:
    checked: set[str] = set()

    def compared(runtime: Runtime, script: str) -> list[float]:
        right = expected(settings, script)
        output, wall, cpu = timed(settings, runtime, ["sh", "-c", script], limited)
        compare(output, right)
        return [wall] if limited else [wall, cpu]

    def run(runtime: Runtime) -> list[float]:
        if name in CHECKS and runtime.name not in checked:
            compared(runtime, CHECKS[name])
            checked.add(runtime.name)
        return compared(runtime, script_of(name))

    return run


@contextmanager
def jobs(settings: Settings) -> Iterator[Sequence[Trial]]:
    yield [Trial([WALL[name], CPU[name]], job_runner(settings, name), (*COMPARED, DO),
                 once=SLOW_RUNTIMES if name in LONG_JOBS else ()) for name in JOBS]


@contextmanager
def limited(settings: Settings) -> Iterator[Sequence[Trial]]:
    quota = Bundle(settings.rootfs, cpus=2)
    one = Bundle(settings.rootfs, cpuset=str(max(os.sched_getaffinity(0))))
    yield [Trial([figures[name]], job_runner(settings, name, bundle))
           for figures, bundle in ((QUOTA_WALL, quota), (ONE_PROCESSOR_WALL, one)) for name in MAIN_JOBS]


@contextmanager
def full(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(name: str, runtime: Runtime) -> list[float]:
        right = expected(settings, script_of(name))
        with ExitStack() as stack:
            command = ["sh", "-c", script_of(name)]
            containers = [stack.enter_context(Bundle(settings.rootfs).container(runtime, command))
                          for _ in range(AT_ONCE)]
            start = time.perf_counter()
            runs = [subprocess.Popen(["timeout", "-s", "KILL", str(2 * MOST_SECONDS), *container.command()],
                                     stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
                    for container in containers]
            outputs = [each.communicate()[0] for each in runs]
            seconds = time.perf_counter() - start
        for each, output in zip(runs, outputs):
            compare(f"status {each.returncode}: {output}", f"status 0: {right}")
        return [AT_ONCE / seconds]

    runtimes = (RUNC, CSBX, RUNSC)
    with host.two_processors():
        yield [Trial([FULL_RATE[name]], functools.partial(run, name), runtimes, once=runtimes)
               for name in MAIN_JOBS]


@contextmanager
def start(settings: Settings) -> Iterator[Sequence[Trial]]:
    def run(runtime: Runtime) -> list[float]:
        return [timed(settings, runtime, ["true"])[1]]

    def beside_bubblewrap(runtime: Runtime) -> list[float]:
        own, other = (timed_command(settings, [*command, "--", "true"])[1]
                      for command in ([*runtime.command, "do"], BUBBLEWRAP))
        return [own, other, own / other]

    figures = [Figure("csbx do -- true", "ms"), Figure("bwrap -- true", "ms"),
               Figure("csbx do over bwrap", "×", most=1.5)]
    with host.one_cgroup_version():
        yield [Trial([START], run, (RUNC, CSBX, RUNSC, CRUN), repeats=10),
               Trial(figures, beside_bubblewrap, (CSBX,), repeats=20)]
