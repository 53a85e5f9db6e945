"""Measures csbx and its peers in turn, and prints medians, their ratios to runc's, and the targets. The
status is 1 if a measurement fails. A missed target is only shown, since a busy machine can be its cause."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import calls
import changes
import copies
import files
import host
import idle
import jobs
import network
import ports
import proxy
import report
import serve
import snapshots
import steps
import targets
from bundle import debian_root
from model import (AUDIT, COMPARED, CRUN, DO, NO_FAST_PATH, PLAIN_MODES, PTRACE, REPOSITORY, RUNC, RUNSC,
                   STRICT, Failure, Group, Result, Runtime, Settings, Trial)

GROUPS: dict[str, Group] = {
    "jobs": jobs.jobs, "limited": jobs.limited, "calls": calls.single, "start": jobs.start, "idle": idle.idle,
    "full": jobs.full, "crowded": calls.crowded,
    "busy": calls.busy, "iperf3": network.iperf3, "nginx": network.nginx, "epoll": network.epoll,
    "ports": ports.ports,
    "cp": copies.copies,
    "listing": files.listing, "changes": changes.changes, "snapshots": snapshots.snapshots,
    "serve": serve.serve,
    "steps": steps.steps,
    "proxy": proxy.proxy}
RUNTIMES = (*COMPARED, DO, CRUN)
MODE_FLAGS = {NO_FAST_PATH: ["--fast-path=off"], PTRACE: ["--platform=ptrace"], STRICT: ["--strict"]}


def make_runtime(name: str, arguments: argparse.Namespace) -> Runtime:
    if name == RUNSC:
        path = subprocess.check_output([REPOSITORY / "tests/bench/get-runsc"], text=True).strip()
        # Without a cgroup of its own, all of it stays in the meter's.
        return Runtime(name, [path, "--network=none", "--overlay2=root:memory", "--ignore-cgroups"],
                       rounds=arguments.rounds)
    program = shutil.which(name if name in (RUNC, CRUN) else arguments.csbx)
    if not program:
        raise Failure(f"the program for {name} is missing: run make bench")
    if name in (RUNC, CRUN):
        return Runtime(name, [program], rounds=arguments.rounds)
    return Runtime(name, [program, *shlex.split(arguments.csbx_flags), *MODE_FLAGS.get(name, [])],
                   {link: [f"--network={link}"] for link in ("none", "packet", "relay")},
                   {"audit": "audit.log"} if name == AUDIT else {},
                   arguments.mode_rounds if name in PLAIN_MODES else arguments.rounds)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", default=list(GROUPS),
                        help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--runtimes", type=lambda text: text.split(","), default=RUNTIMES, metavar="NAME,...",
                        help=f"any of {', '.join(RUNTIMES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each measurement (default: 3)")
    parser.add_argument("--mode-rounds", type=int, default=1,
                        help=f"the same for {', '.join(PLAIN_MODES)} (default: 1)")
    parser.add_argument("--seconds", type=int, default=1, help="the length of a timed run (default: 1)")
    parser.add_argument("--only", default="", metavar="TEXT", help="run what has TEXT in its name")
    parser.add_argument("--csbx", default=str(REPOSITORY / "build/csbx"), help="the program to measure")
    parser.add_argument("--csbx-flags", default="", help="more global flags for it")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every sample there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG chart of the jobs there")
    arguments = parser.parse_args()

    choices = (("group", arguments.groups, GROUPS), ("runtime", arguments.runtimes, RUNTIMES))
    for kind, given, known in choices:
        if unknown := set(given) - set(known):
            parser.error(f"unknown {kind} {min(unknown)} (known: {', '.join(known)})")
    if min(arguments.rounds, arguments.mode_rounds, arguments.seconds) < 1:
        parser.error("--rounds, --mode-rounds and --seconds must be at least 1")
    for path in (arguments.json, arguments.chart):
        if path and not path.parent.is_dir():
            parser.error(f"the folder of {path} does not exist")
    if os.geteuid() != 0:
        parser.error("this needs root: run it with sudo, or run make bench")
    return arguments


def measure(trial: Trial, runtimes: Sequence[Runtime], failures: list[str]) -> list[Result]:
    """The runtimes take turns, so that a change in the machine's load falls on all alike."""
    runs: dict[str, list[Sequence[float]]] = {
        runtime.name: [] for runtime in runtimes if runtime.name in trial.runtimes}
    for turn in range(max(runtime.rounds for runtime in runtimes) * trial.repeats):
        for runtime in runtimes:
            turns = 1 if runtime.name in trial.once else runtime.rounds * trial.repeats
            if runtime.name not in runs or turn >= turns:
                continue
            try:
                runs[runtime.name].append(trial.run(runtime))
            except Failure as failure:
                del runs[runtime.name]
                failures.append(f"{trial.figures[0].name}, under {runtime.name}")
                print(f"FAIL {failures[-1]}: {failure}", flush=True)
    return [Result(figure, {name: [values[index] for values in own] for name, own in runs.items()})
            for index, figure in enumerate(trial.figures) if runs]


def measure_group(name: str, settings: Settings, runtimes: Sequence[Runtime], arguments: argparse.Namespace,
                  failures: list[str]) -> list[Result]:
    results: list[Result] = []
    with GROUPS[name](settings) as offered, host.no_network():
        trials = [trial for trial in offered if any(arguments.only in each.name for each in trial.figures)]
        columns = [each.name for each in runtimes if any(each.name in trial.runtimes for trial in trials)]
        if columns:
            report.print_heading(name, columns)
        for trial in trials:
            for result in measure(trial, runtimes, failures):
                report.print_result(result, columns)
                results.append(result)
    means = list(targets.summarise(results))
    for mean in means:
        report.print_result(mean, columns)
    return results + means


def main() -> int:
    arguments = parse_arguments()
    runtimes = [make_runtime(name, arguments) for name in RUNTIMES if name in arguments.runtimes]
    rootfs = debian_root()
    machine = (f"{len(os.sched_getaffinity(0))} cores with Linux {os.uname().release} and a load of "
               f"{os.getloadavg()[0]:.1f}")
    print(f"Medians (and their ratios to runc's) of {arguments.rounds}, or of {arguments.mode_rounds} for "
          f"{', '.join(PLAIN_MODES)}, on {machine}")
    results: list[Result] = []
    failures: list[str] = []
    with host.meter() as meter:
        settings = Settings(rootfs, arguments.seconds, make_runtime(RUNC, arguments), meter.seconds,
                            meter.processes)
        for name in arguments.groups:
            results += measure_group(name, settings, runtimes, arguments, failures)
    if not results and not failures:
        raise Failure(f"no measurement of these runtimes has {arguments.only!r} in its name")

    verdicts = list(targets.judge(results))
    report.print_verdicts(verdicts)
    if arguments.json:
        report.write_json(arguments.json, machine, results, verdicts)
    if arguments.chart and not report.write_chart(arguments.chart, results):
        failures.append("the chart, which needs a job under runc")
    if failures:
        raise Failure(f"these failed: {'; '.join(failures)}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
