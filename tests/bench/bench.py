"""Measures runc and csbx in turn, and prints medians and their ratios. The status is 1 if a measurement
fails. A missed target is only shown, since a busy machine can be its cause."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import files
import network
import report
from model import REPOSITORY, Failure, Group, Runtime, Settings, Trial

GROUPS: dict[str, Group] = {"iperf3": network.iperf3, "epoll": network.epoll, "listing": files.listing}


def make_runtimes(arguments: argparse.Namespace) -> list[Runtime]:
    """The baseline, the runtime that the targets are for, and then any others."""
    links = {link: [f"--network={link}"] for link in ("none", "packet", "relay")}
    return [Runtime("runc", ["runc"]),
            Runtime("csbx", [arguments.csbx, *shlex.split(arguments.csbx_flags)], links)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", default=list(GROUPS),
                        help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each measurement (default: 3)")
    parser.add_argument("--seconds", type=int, default=3, help="the length of a timed run (default: 3)")
    parser.add_argument("--only", default="", metavar="TEXT", help="run what has TEXT in its name")
    parser.add_argument("--csbx", default=str(REPOSITORY / "build/csbx"), help="the program to measure")
    parser.add_argument("--csbx-flags", default="", help="more global flags for it")
    arguments = parser.parse_args()

    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {min(unknown)} (known: {', '.join(GROUPS)})")
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("--rounds and --seconds must be at least 1")
    if os.geteuid() != 0:
        parser.error("this needs root: run it with sudo, or run make bench")
    for runtime in make_runtimes(arguments):
        if not shutil.which(runtime.command[0]):
            parser.error(f"{runtime.command[0]} is missing: run make bench")
    return arguments


def measure(trial: Trial, runtimes: Sequence[Runtime], rounds: int) -> bool:
    """The runtimes take turns, so that a change in the machine's load falls on all alike."""
    results: list[list[Sequence[float]]] = [[] for _ in runtimes]
    for _ in range(rounds):
        for runtime, own in zip(runtimes, results):
            try:
                own.append(trial.run(runtime))
            except Failure as failure:
                print(f"FAIL {trial.figures[0].name}, under {runtime.name}: {failure}", flush=True)
                return False
    for index, figure in enumerate(trial.figures):
        report.print_figure(figure, [[values[index] for values in own] for own in results])
    return True


def main() -> int:
    arguments = parse_arguments()
    runtimes = make_runtimes(arguments)
    rootfs = subprocess.check_output([REPOSITORY / "rootfs-tools/debian-rootfs"], text=True).strip()
    print(f"Medians of {arguments.rounds}, on {len(os.sched_getaffinity(0))} cores with Linux "
          f"{os.uname().release} and a load of {os.getloadavg()[0]:.1f}")
    report.print_heading(runtimes)
    outcomes = []
    for name in arguments.groups:
        with GROUPS[name](Settings(Path(rootfs), arguments.seconds)) as trials:
            outcomes += [measure(trial, runtimes, arguments.rounds) for trial in trials
                         if any(arguments.only in figure.name for figure in trial.figures)]
    if not outcomes:
        raise Failure(f"no measurement has {arguments.only!r} in its name")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
