"""hold_open.py FILE COMMAND...: runs it while every open of FILE waits. Exits with 77 if it cannot."""
import ctypes
import subprocess
import sys

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD = 1, 4, 1, 0x10000, -100

libc = ctypes.CDLL(None)
group = libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, 0)
if libc.fanotify_mark(group, FAN_MARK_ADD, ctypes.c_uint64(FAN_OPEN_PERM), AT_FDCWD, sys.argv[1].encode()):
    sys.exit(77)
sys.exit(subprocess.run(sys.argv[2:]).returncode)
