"""Prints every name, link and file under /proc and /sys, with a file of each kind of mount mapped."""

import mmap
import os
import sys

with open("/tmp/mapped", "wb") as file:
    file.write(b"x")
memory = os.memfd_create("own")
os.write(memory, b"x")
files = [os.open(path, os.O_RDONLY) for path in ("/tmp/mapped", __file__)] + [memory]
mappings = [mmap.mmap(fd, 1, prot=mmap.PROT_READ) for fd in files]

for top in "/proc", "/sys":
    for folder, folders, names in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + names):
            if os.path.islink(path) and os.path.exists(path):
                print(path, "->", os.readlink(path), flush=True)
            elif os.path.isfile(path) and not path.endswith("/mem"):  # that one is read by address
                with open(path, "rb") as file:
                    sys.stdout.buffer.write(f"{path}:\n".encode() + file.read().replace(b"\0", b" ") + b"\n")
