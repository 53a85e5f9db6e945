"""hold_open.py FILE COMMAND...: runs it while every open of FILE waits. Exits with 77 if Linux cannot."""
import ctypes
import errno
import os
import subprocess
import sys

FAN_CLOEXEC, FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD = 1, 4, 1, 0x10000, -100

libc = ctypes.CDLL(None, use_errno=True)
group = libc.fanotify_init(FAN_CLOEXEC | FAN_CLASS_CONTENT, 0)
mask = ctypes.c_uint64(FAN_OPEN_PERM)
if group < 0 or libc.fanotify_mark(group, FAN_MARK_ADD, mask, AT_FDCWD, sys.argv[1].encode()):
    code = ctypes.get_errno()
    sys.exit(77 if code in (errno.ENOSYS, errno.EINVAL) else os.strerror(code))
sys.exit(subprocess.run(sys.argv[2:]).returncode)
