"""
seeded.py CSBX CHECK FIRST COUNT: runs a check with COUNT seeds, each in a folder of the working directory,
which stays if the check fails. A job makes random changes to a random tree under --cow, and then:

  equal    --apply makes the tree equal to one that the same operations changed natively
  edits    the host makes random edits too, and --apply loses none of them
  stopped  --apply is killed, or finds the disk full, at a random call, and a second one completes it
"""
import collections
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile

import operations
from operations import Operations, snapshot

CSBX = sys.argv[1]
CALLS = "openat,write,mkdirat,linkat,symlinkat,renameat,unlinkat,fchmod,fsetxattr,utimensat,syncfs,fsync"


def without(files, *keys):
    return {path: {key: file[key] for key in file if key not in keys} for path, file in files.items()}


def assert_same(expected, found, what):
    differences = [f"{path!r}:\n  expected {expected.get(path)}\n  found    {found.get(path)}"
                   for path in sorted({*expected, *found}) if expected.get(path) != found.get(path)]
    assert not differences, "\n".join([what, *differences[:5]])


def apply(*options, tree="tree", before=()):
    return subprocess.run([*before, CSBX, "changes", "changes.tar", "--apply", tree, *options],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def assert_applies(*options, **keywords):
    result = apply(*options, **keywords)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)


def run_job(seed):
    """Returns the tree as the job left it."""
    os.mkdir("tree")
    start = Operations("tree", f"tree {seed}")
    start.run(50, 3 * ["create"] + 2 * ["mkdir"] + ["link", "symlink", "fifo", "xattr", "chmod"])
    copy("tree", "native")
    before = snapshot("tree")
    command = ["/usr/bin/python3", "-B", "/operations.py", str(seed), str(start.random.choice([2, 10, 40]))]
    left = json.loads(subprocess.check_output(
        [CSBX, "do", "--cow", "tree:/work", "--workdir", "/work", "--changes", "changes.tar",
         "--ro", f"{operations.__file__}:/operations.py", "--", *command], stdin=subprocess.DEVNULL))
    command[2] = operations.__file__
    native = json.loads(subprocess.check_output(command, cwd="native"))
    assert_same(before, snapshot("tree"), "the job changed the host's tree")
    assert_same(without(native, "time"), without(left, "time"), "the job's tree is not the native one")
    # A folder in which a name only came and went has no entry, and so keeps its time.
    with tarfile.open("changes.tar") as layer:
        entries = {os.path.relpath(name.replace("/.wh%.", "/.wh."), "work") for name in layer.getnames()}
    for path in left.keys() & before.keys() - entries:
        if "links" not in left[path]:
            left[path]["time"] = before[path]["time"]
    return left


def check_equal(seed):
    left = run_job(seed)
    assert_applies()
    assert_same(left, snapshot("tree"), "the applied tree is not the job's")
    assert_applies()
    assert_same(left, snapshot("tree"), "applying again changed the tree")


def changed_paths(before, after):
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


def check_edits(seed):
    def state():
        return without(snapshot("tree"), "time", "links")

    left = without(run_job(seed), "time", "links")
    original = state()
    Operations("tree", f"host {seed}").run(1 + seed % 4)
    edited, exactly = state(), snapshot("tree")
    hosts, jobs = changed_paths(original, edited), changed_paths(original, left)
    result = apply()
    if result.returncode:
        assert "conflict: tree" in result.stderr and hosts, result.stderr
        assert_same(exactly, snapshot("tree"), "a refused apply changed the tree")
        apply("--force")
        unseen = {path: edited[path] for path in edited if path not in original and path not in left}
        forced = state()
        assert_same(unseen, {path: forced.get(path) for path in unseen}, "--force lost a file")
        return "refused"
    merged = state()
    for paths, side, what in ((hosts, edited, "the host's edit"), (jobs, left, "the job's change")):
        # A folder can get its mode from one side and its extended attributes from the other.
        for path in paths:
            old, new, now = original.get(path) or {}, side.get(path) or {}, merged.get(path) or {}
            keys = [key for key in {*old, *new} if old.get(key) != new.get(key)]
            assert all(now.get(key) == new.get(key) for key in keys), f"{what} is lost: {path!r}: {new} {now}"
    return "merged"


def check_stopped(seed):
    left, choose = run_job(seed), random.Random(seed)
    original, strace = snapshot("tree"), ["strace", "-o", "trace", "-e", f"trace={CALLS}"]
    copy("tree", "counted")
    assert_applies("--from", "/work", tree="counted", before=strace)
    with open("trace") as trace:
        lines = trace.read()
    calls = re.findall(r"^(\w+)\(", lines, re.MULTILINE)
    first = lines[:max(lines.find('".csbx-apply", O_WRONLY'), 0)].count("\n")
    for turn in range(4):
        name, fault = f"stopped{turn}", choose.choice(2 * ["signal=KILL"] + ["signal=TERM", "error=ENOSPC"])
        # Each kind of call is as likely as another, or the renames would seldom be met.
        call = choose.choice(sorted(set(calls[first:]) - {"openat"}))
        when = choose.randint(calls[:first].count(call) + 1, calls.count(call))
        what = f"{fault} at {call} number {when}"
        copy("tree", name)
        inject = f"inject={call}:{fault}:when={when}"
        result = apply("--from", "/work", tree=name, before=[*strace, "-e", inject])
        if "nothing is changed" in result.stderr:
            assert_same(original, snapshot(name), f"{what}: the tree is not the old one")
        if fault == "signal=TERM" and "nothing is changed" not in result.stderr:
            assert_same(left, snapshot(name), f"{what}: the tree is neither the old nor the new")
        assert_applies("--from", "/work", tree=name)
        found = snapshot(name)
        # The journal has come and gone there, and a layer with no change to the folder has no time for it.
        found["."]["time"] = left["."]["time"]
        assert_same(left, found, f"{what}: a second apply did not complete it")


os.umask(0o022)
outcomes = collections.Counter()
for number in range(int(sys.argv[3]), int(sys.argv[3]) + int(sys.argv[4])):
    folder = os.path.abspath(f"seed{number}")
    os.mkdir(folder)
    os.chdir(folder)
    try:
        outcomes[globals()["check_" + sys.argv[2]](number) or "held"] += 1
    except AssertionError as failure:
        sys.exit(f"seed {number}: {failure}")
    os.chdir("..")
    shutil.rmtree(folder)
print(*sorted(outcomes))
