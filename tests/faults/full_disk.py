"""Fills a small file system under the state folder, a volume and the audit log."""
from __future__ import annotations

import contextlib
import functools
import json
import os
import subprocess
from pathlib import Path
from typing import Callable, Iterator

from kills import WRITER, expect_synced_files
from rig import Rig, eventually, expect, expect_clear_error

PAGE = 4096
NO_SPACE = "no space left on device"


def fill(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("wb", buffering=0) as file:
        while file.write(bytes(PAGE)):
            pass


def create_in_little_room(rig: Rig, option: str, enough: bool) -> None:
    rig.set_command("true")
    with rig.mounted(rig.state, "-t", "tmpfs", "-o", option, "tmpfs"):
        status, output = rig.run("run", "--bundle", rig.bundle, rig.id)
        expect(not (status and enough), f"there was room: {output}")
        if status:
            expect_clear_error(status, output)
            expect(NO_SPACE in output.lower(), f"the cause is missing from: {output}")
        rig.delete()


def verbs_without_room(rig: Rig, started: bool) -> None:
    rig.set_command("sleep", "600")
    with rig.mounted(rig.state, "-t", "tmpfs", "-o", "size=256k", "tmpfs"):
        rig.succeed("create", "--bundle", rig.bundle, rig.id)
        if started:
            rig.succeed("start", rig.id)
        for verb in (["start"], ["pause"], ["resume"], ["update", "--pids-limit", "99"], ["state"]):
            fill(rig.state / "filler")
            status, output = rig.run(*verb, rig.id)
            if status:
                expect_clear_error(status, output)
        rig.succeed("delete", "--force", rig.id)
        (rig.state / "filler").unlink()
        rig.expect_nothing_left()


def fill_volume(rig: Rig) -> None:
    """A copy of the image, taken while it is mounted, is what a power cut would have left."""
    image, copy = rig.folder / "image", rig.folder / "copy"
    image.write_bytes(bytes(2 << 20))
    subprocess.run(["mkfs.ext4", "-q", "-b", "1024", "-E", "nodiscard", image], check=True)
    rig.set_command("sh", "-c", f"{WRITER}; echo more >/mnt/more; echo alive")
    with rig.mounted(rig.volume, "-o", "loop,commit=600", image):
        fill(rig.volume / "filler")
        os.truncate(rig.volume / "filler", (rig.volume / "filler").stat().st_size - 20 * 1024)
        subprocess.run(["sync", "--file-system", rig.volume], check=True)
        output = rig.succeed("run", "--bundle", rig.bundle, rig.id)
        copy.write_bytes(image.read_bytes())
    expect(NO_SPACE in output.lower() and output.endswith("alive\n"), f"expected just ENOSPC, got: {output}")
    with rig.mounted(rig.volume, "-o", "loop", copy):
        expect(expect_synced_files(rig, output), "nothing was written")
    rig.delete()


def fill_audit_log(rig: Rig, size: str, from_outside: bool) -> None:
    folder, output = rig.folder / "audit", rig.folder / "output"
    folder.mkdir(exist_ok=True)
    log, policy = folder / "log", rig.folder / "policy.json"
    policy.write_text(json.dumps({"version": 1, "audit": str(log)}))
    rig.set_command("sh", "-c", "echo ready; n=$(printf %0200d 0); while :; do : >/tmp/$n; done")
    with rig.mounted(folder, "-t", "tmpfs", "-o", f"size={size}", "tmpfs"):
        command = rig.spawn("--policy", policy, "run", "--bundle", rig.bundle, rig.id, output=output)
        if from_outside:
            eventually(lambda: output.read_text(), "the guest")
            fill(folder / "filler")
        status = rig.finish(command)
        ran, complaint = output.read_text().startswith("ready\n"), output.read_text().replace("ready\n", "")
        expect(ran == (size != "4k"), f"it must run if, and only if, the log has room at first: {complaint}")
        expect(status and complaint.startswith("csbx: ") and NO_SPACE in complaint.lower(),
               f"expected the job to stop for its log, got status {status} and {complaint!r}")
        if ran:
            # Whole records only, and the last says how the job ended.
            last = [json.loads(line) for line in log.read_text().splitlines()][-1]
            expect(last.get("reason") == "audit", f"the log ends with {last}")
    rig.delete()


def cases(rig: Rig) -> Iterator[tuple[str, Callable[[], None]]]:
    options = [f"size={pages * PAGE}" for pages in range(1, 7)] + [f"nr_inodes={n}" for n in range(1, 8)]
    for option in (*options, "size=256k"):
        yield (f"a state folder with {option}",
               functools.partial(create_in_little_room, rig, option, option == "size=256k"))
    yield "a state folder that fills after create", functools.partial(verbs_without_room, rig, False)
    yield "a state folder that fills after start", functools.partial(verbs_without_room, rig, True)
    yield "a volume", functools.partial(fill_volume, rig)
    yield "an audit log with no room", functools.partial(fill_audit_log, rig, "4k", False)
    yield "an audit log that fills its disk", functools.partial(fill_audit_log, rig, "6m", False)
    yield "an audit log whose disk another fills", functools.partial(fill_audit_log, rig, "16m", True)
