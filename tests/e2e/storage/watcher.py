"""Prints the inotify events of the working folder and of its file `watched`, until one names `last`."""
import ctypes
import os
import struct

IN_MODIFY, IN_CREATE, IN_DELETE = 2, 0x100, 0x200
libc = ctypes.CDLL(None)
with open("own", "w") as file:
    file.write("the job's")
os.unlink("removed")
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b".", IN_MODIFY | IN_CREATE | IN_DELETE)
libc.inotify_add_watch(fd, b"sub/watched", IN_MODIFY)
print("ready", flush=True)
name = None
with os.fdopen(fd, "rb") as events:
    while name != "last":
        number, mask, _, length = struct.unpack("iIII", events.read(16))
        name = events.read(length).rstrip(b"\0").decode()
        print(number, hex(mask), name or "-")
