"""
seeded.py FIRST COUNT CSBX...: for COUNT seeds, takes a chain of snapshots between random changes to a --cow
folder, /tmp and /dev/shm. After each it goes on in the same sandbox, in a copy, or after a rollback to any
snapshot so far. A copy and a rollback must show every attribute as it was, the changes must give what they
give natively, and in the end --apply must bring them to the host.
"""
import json
import os
import random
import shutil
import subprocess
import sys

import guest
import operations

CSBX = sys.argv[3:]
FOLDERS = ["/work", "/tmp", "/dev/shm"]
NATIVE = ["native/work", "native/tmp", "native/shm"]
GENERATIONS = 5


def csbx(*arguments):
    result = subprocess.run([*CSBX, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, f"{arguments}: {result.stderr}"
    return result.stdout


def only(files, *keys):
    return {path: {key: file.get(key) for key in keys} for path, file in files.items()}


def assert_same(expected, found, what):
    differences = [f"{path!r}:\n  expected {expected.get(path)}\n  found    {found.get(path)}"
                   for path in sorted({*expected, *found}) if expected.get(path) != found.get(path)]
    assert not differences, "\n".join([what, *differences[:5]])


def up(name, *options):
    tests = os.path.dirname(os.path.abspath(guest.__file__))
    csbx("up", name, "--cow", "tree:/work", "--ro", f"{tests}:/tests", "--changes", f"{name}.tar", *options)


def run_guest(name, seed, count):
    command = "/usr/bin/python3", "-B", "/tests/guest.py", seed, str(count), *FOLDERS
    return json.loads(csbx("exec", name, "--", *command))


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-a", source, target], check=True)


def check(seed):
    choose = random.Random(seed)
    for folder in "tree", "native", *NATIVE[1:]:
        os.mkdir(folder)
    operations.Operations("tree", f"tree {seed}").run(
        40, 3 * ["create"] + 2 * ["mkdir", "link"] + ["symlink", "fifo", "xattr", "chmod"])
    copy("tree", NATIVE[0])
    for folder in NATIVE[1:]:
        os.chmod(folder, 0o1777)
    name, seen = f"s{seed}-0", {}
    up(name)
    for generation in range(1, GENERATIONS + 1):
        count, snapshot = choose.choice([1, 8, 25]), f"s{seed}-{generation}"
        seen[snapshot] = run_guest(name, snapshot, count)
        guest.change(NATIVE, snapshot, count)
        keys = "mode", "contents", "xattrs"
        assert_same(only(guest.describe_all(NATIVE), *keys), only(seen[snapshot]["files"], *keys),
                    f"before {snapshot}, the files are not the native ones")
        csbx("snapshot", "create", name, snapshot)
        copy("native", snapshot)

        way = choose.choice(["stay", "copy", "rollback"])
        if way == "copy":
            csbx("down", name)
            name = snapshot
            up(name, "--from", snapshot)
        elif way == "rollback":
            run_guest(name, "broken", 10)
            snapshot = choose.choice([snapshot, *seen])
            csbx("rollback", name, snapshot)
            copy(snapshot, "native")
        found = run_guest(name, "", 0)
        for part in found:
            assert_same(seen[snapshot][part], found[part], f"{way}: the files are not those of {snapshot}")
        if generation < GENERATIONS and choose.random() < 0.2:
            csbx("snapshot", "delete", snapshot)
            del seen[snapshot]
    csbx("down", name)
    csbx("changes", f"{name}.tar", "--apply", "tree")
    keys = "mode", "contents", "xattrs", "links"
    assert_same(only(operations.snapshot(NATIVE[0]), *keys), only(operations.snapshot("tree"), *keys),
                "the applied tree is not the job's")


os.umask(0o022)
for number in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
    os.mkdir(f"seed{number}")
    os.chdir(f"seed{number}")
    try:
        check(number)
    except AssertionError as failure:
        sys.exit(f"seed {number}: {failure}")
    os.chdir("..")
    shutil.rmtree(f"seed{number}")
print("held")
