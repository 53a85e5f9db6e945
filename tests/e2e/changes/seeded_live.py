"""
seeded_live.py CSBX FIRST COUNT: for each seed, a sandbox makes rounds of random changes to a random tree,
and each round is applied while it runs on. That must not conflict, must make the host's tree the one that the
same operations give natively, and must leave the sandbox's as it was. At last the host edits some files that
were applied, which the changes of `down` must leave alone.
"""
import json
import os
import random
import shutil
import subprocess
import sys

import operations
from operations import Operations, snapshot

ROUNDS = 6


def csbx(*words, may_fail=False):
    result = subprocess.run([sys.argv[1], "--root", "../state", *words], stdin=subprocess.DEVNULL,
                            capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 or may_fail, f"{words}: {result.stderr}"
    return result.stdout


def assert_same(expected, found, what):
    """A folder's time is not a change of its own."""
    for path in sorted({*expected, *found}):
        one, other = (files.get(path, {}) for files in (expected, found))
        ignored = {} if "links" in one else {"time": 0}
        assert one | ignored == other | ignored, f"{what}: {path!r}:\n  expected {one}\n  found    {other}"


def untimed(files):
    return {path: file | {"time": 0} for path, file in files.items()}


def operate(seed, count):
    """Returns the sandbox's tree afterwards."""
    command = ["/usr/bin/python3", "-B", "/operations.py", seed, str(count)]
    left = json.loads(csbx("exec", "live", "--", *command))
    command[2] = operations.__file__
    native = json.loads(subprocess.check_output(command, cwd="native"))
    assert_same(untimed(native), untimed(left), f"{seed}: the sandbox's tree is not the native one")
    return left


def check(seed):
    choose = random.Random(seed)
    for turn in range(ROUNDS):
        left = operate(f"{seed} {turn}", choose.choice([1, 3, 10, 25]))
        if choose.random() < 0.3:
            csbx("snapshot", "create", "live", f"s{seed}-{turn}")
            csbx("rollback", "live", f"s{seed}-{turn}")
            csbx("snapshot", "delete", f"s{seed}-{turn}")
        if choose.random() < 0.3:
            part = choose.choice(["--only", "--exclude"]), choose.choice("abcdef")
            csbx("changes", "--sandbox", "live", "--apply", "tree", *part, may_fail=True)
        csbx("changes", "--sandbox", "live", "--apply", "tree")
        assert_same(left, snapshot("tree"), f"round {turn}: the applied tree is not the sandbox's")
    assert_same(left, operate("none", 0), "applying changed the sandbox's tree")
    Operations("tree", f"host {seed}").run(6, ["write", "create", "remove", "chmod", "mkdir"])
    edited = snapshot("tree")
    csbx("down", "live")
    csbx("changes", "changes.tar", "--apply", "tree")
    assert_same(edited, snapshot("tree"), "an edit of the host's is lost")


os.umask(0o022)
for number in range(int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])):
    folder = f"seed{number}"
    os.makedirs(f"{folder}/tree")
    os.chdir(folder)
    Operations("tree", f"tree {number}").run(40, 3 * ["create"] + 2 * ["mkdir"] + ["link", "symlink", "fifo"])
    subprocess.run(["cp", "-a", "tree", "native"], check=True)
    csbx("up", "live", "--cow", "tree:/work", "--workdir", "/work", "--changes", "changes.tar",
         "--ro", f"{operations.__file__}:/operations.py", "--timeout", "2m")
    try:
        check(number)
    except AssertionError as failure:
        if os.path.exists("../state/live"):
            csbx("down", "live")
        sys.exit(f"seed {number}: {failure}")
    os.chdir("..")
    shutil.rmtree(folder)
