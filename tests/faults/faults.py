"""Makes csbx meet faults. After each it must have succeeded or said why not, and have left nothing behind."""
from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path
from typing import Callable, Iterator

import each_call
import full_disk
import kills
import snapshot_kills
from rig import Failure, Rig, open_rig

PARTS = ("calls", "kills", "disk", "snapshots")


def run_part(rig: Rig, name: str, cases: Iterator[tuple[str, Callable[[], None]]]) -> bool:
    count = failures = 0
    for title, check in cases:
        count += 1
        try:
            check()
        except Failure as failure:
            failures += 1
            print(f"# {title}: {str(failure).strip()}", flush=True)
            rig.sweep()
    print(f"{'FAIL' if failures else 'ok'} {name}: {count - failures} of {count} faults", flush=True)
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="where csbx and csbx-faulty are")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stride", type=int, default=1, help="fail only one call in so many")
    parser.add_argument("--rounds", type=int, default=20, help="how often each process is killed")
    parser.add_argument("--csbx-flags", type=shlex.split, default=[], help="for the create whose calls fail")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    passed = True
    for part in options.parts or PARTS:
        with open_rig(options.build / ("csbx-faulty" if part == "calls" else "csbx")) as rig:
            cases = {
                "calls": each_call.cases(rig, options.csbx_flags, options.stride, options.seed),
                "kills": kills.cases(rig, options.rounds, options.seed),
                "disk": full_disk.cases(rig),
                "snapshots": snapshot_kills.cases(rig, options.rounds, options.seed),
            }
            passed &= run_part(rig, part, cases[part])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
