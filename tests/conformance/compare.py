"""Runs CPython's own tests under runc and csbx, and lists those that pass only under runc."""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import container
from container import Results
from modules import MODULES, Module

REPOSITORY = Path(__file__).resolve().parents[2]
LEAST_PERCENT = 99.8


def parse_arguments() -> argparse.Namespace:
    groups = sorted({module.group for module in MODULES})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["all"],
                        help=f"a module, a group ({', '.join(groups)}) or all (the default)")
    parser.add_argument("--csbx", default=str(REPOSITORY / "build/csbx"), help="the program to test")
    parser.add_argument("--csbx-flags", default="", help="its global flags, as in --csbx-flags=--strict")
    parser.add_argument("--logs", type=Path, help="where output and tracebacks go (default: a new folder)")
    parser.add_argument("--refresh", action="store_true", help="run runc again despite its cached results")
    arguments = parser.parse_args()

    known = ["all", *groups, *(module.name for module in MODULES)]
    for name in set(arguments.names) - set(known):
        parser.error(f"unknown name {name} (known: {', '.join(known)})")
    if not shutil.which(arguments.csbx):
        parser.error(f"{arguments.csbx} is missing: run make")
    if os.geteuid() != 0:
        parser.error("this needs root: run it with sudo, or run make conformance")
    return arguments


def reference_results(rootfs: Path, module: Module, logs: Path, refresh: bool) -> Results:
    """runc's results, cached beside the root for as long as all that they depend on stays the same."""
    inputs = [repr(module), rootfs.name, os.uname().release, container.GUEST.read_text(),
              Path(container.__file__).read_text(), subprocess.check_output(["runc", "--version"], text=True)]
    key = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    cached = rootfs.parent / "conformance" / f"{module.name}-{key}.json"
    if cached.exists() and not refresh:
        return Results(**json.loads(cached.read_text()))

    log = logs / f"{module.name}.runc.log"
    results = container.run_module(["runc"], rootfs, module, log)
    if results.unfinished or not passed(results):
        sys.exit(f"{module.name} fails under runc: {results.unfinished or 'no test passes'}; see {log}")
    cached.parent.mkdir(exist_ok=True)
    partial = cached.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps(asdict(results)))
    partial.rename(cached)
    return results


def passed(results: Results) -> set[str]:
    return {test for test, (outcome, _) in results.tests.items() if outcome == "passed"}


def report(module: Module, expected: set[str], results: Results, log: Path) -> int:
    """Prints the differences, adds every traceback to the log, and returns how many tests agree."""
    agreed = expected & passed(results)
    print(f"{module.name:<14}{len(agreed):>5} of {len(expected)}")
    for test in sorted((expected - agreed) & results.tests.keys()):
        outcome, detail = results.tests[test]
        last_line = detail.strip().rpartition("\n")[2]
        print(f"    {test.removeprefix('test.')}: {outcome}: {last_line[:200]}")
    if absent := sorted(expected - results.tests.keys()):
        reason = results.unfinished or "they were not loaded"
        print(f"    {len(absent)} did not run, from {absent[0]} on: {reason}")
    with log.open("a", errors="backslashreplace") as output:
        for test, (outcome, detail) in results.tests.items():
            if outcome != "passed":
                print(f"\n== {test}: {outcome}\n{detail}", file=output)
    sys.stdout.flush()
    return len(agreed)


def main() -> int:
    arguments = parse_arguments()
    builder = subprocess.run([REPOSITORY / "rootfs-tools/debian-rootfs"], stdout=subprocess.PIPE, text=True)
    if builder.returncode:
        return builder.returncode
    rootfs = Path(builder.stdout.rstrip("\n"))
    logs = arguments.logs or Path(tempfile.mkdtemp(prefix="csbx-conformance-"))
    logs.mkdir(parents=True, exist_ok=True)
    print(f"Output and tracebacks go to {logs}", flush=True)

    csbx = [arguments.csbx, *shlex.split(arguments.csbx_flags)]
    agreed = total = 0
    for module in MODULES:
        if {module.name, module.group, "all"} & set(arguments.names):
            expected = passed(reference_results(rootfs, module, logs, arguments.refresh))
            log = logs / f"{module.name}.csbx.log"
            agreed += report(module, expected, container.run_module(csbx, rootfs, module, log), log)
            total += len(expected)

    percent = 100 * agreed / total
    print(f"{agreed} of the {total} tests that pass under runc pass under csbx: {percent:.2f}%"
          f" (at least {LEAST_PERCENT}% must)")
    return int(percent < LEAST_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
