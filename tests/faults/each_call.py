"""Fails each allocation and each host call of `create` in turn, by the injector in csbx-faulty."""
from __future__ import annotations

import errno
import functools
import json
import mmap
import os
import struct
import subprocess
from typing import Callable, Iterator

from rig import Failure, Rig, eventually, expect, expect_clear_error

PLAN = struct.Struct("qq32sQ")  # as in injector.c
NEVER = 1 << 40


class Injector:
    def __init__(self, rig: Rig, flags: list[str]) -> None:
        self.rig, self.flags = rig, flags
        self.output = rig.folder / "output"
        self.path = rig.folder / "plan"
        self.path.write_bytes(bytes(PLAN.size))
        with self.path.open("r+b") as file:
            self.plan = mmap.mmap(file.fileno(), PLAN.size)

    def create(self, failing: int) -> tuple[int, int]:
        """Returns the exit status and the number of calls. No call fails afterwards."""
        self.plan[:] = PLAN.pack(failing, errno.ENOMEM, b"", 0)
        os.environ["CSBX_FAULT"] = str(self.path)
        command = self.rig.spawn(*self.flags, "create", "--bundle", self.rig.bundle, "--pid-file",
                                 self.rig.folder / "pid", self.rig.id, output=self.output)
        del os.environ["CSBX_FAULT"]
        status = self.rig.finish(command)
        calls = failing - PLAN.unpack(self.plan)[0]
        self.plan[:8] = bytes(8)
        return status, calls

    def failed_call(self) -> str:
        _, _, name, caller = PLAN.unpack(self.plan)
        program = f"{self.rig.csbx}-sentry" if name.startswith(b"*") else str(self.rig.csbx)
        places = subprocess.check_output(["addr2line", "-fips", "-e", program, hex(caller)], text=True)
        return f"{name.rstrip(bytes(1)).decode()} in {' '.join(places.split())}"

    def expect_working_container(self) -> None:
        """A failure that comes after the broker's last answer shows as a container that has stopped."""
        status, complaint = self.rig.run("start", self.rig.id)
        eventually(lambda: json.loads(self.rig.succeed("state", self.rig.id))["status"] == "stopped",
                   "the container's end")
        output = self.output.read_text()
        # A stream that cannot be copied is closed, and it is the guest that is told, by EPIPE.
        if status or ("it ran\n" not in output and "copy_stream" not in self.failed_call()):
            expect_clear_error(status or 125, complaint + output)

    def check(self, failing: int) -> None:
        try:
            status, _ = self.create(failing)
            if status:
                expect_clear_error(status, self.output.read_text())
            else:
                self.expect_working_container()
            output = self.output.read_text()
            expect("killed by signal" not in output, output)
            # Only a broker whose very answer was lost may end without a word.
            expect("the broker ended while" not in output or self.failed_call().startswith("sendmsg"), output)
            self.rig.delete()
        except Failure as failure:
            raise Failure(f"{self.failed_call()}: {failure}") from None


def cases(rig: Rig, flags: list[str], stride: int, seed: int) -> Iterator[tuple[str, Callable[[], None]]]:
    rig.set_command("echo", "it ran")
    injector = Injector(rig, flags)
    status, calls = injector.create(NEVER)
    expect(status == 0 and calls > 100, f"with no fault, create made {calls} calls and ended with {status}")
    expect(rig.cgroups(), "cannot find the container's cgroup")
    rig.delete()
    for failing in range(1 + seed % stride, calls + 1, stride):
        yield f"call {failing} of {calls}", functools.partial(injector.check, failing)
