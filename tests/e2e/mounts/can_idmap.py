"""can_idmap.py DIRECTORY: asks Linux for an idmapped mount of it. Exits with 77 if it has none."""
import ctypes
import errno
import os
import struct
import subprocess
import sys

OPEN_TREE, MOUNT_SETATTR = 428, 442
AT_FDCWD, AT_EMPTY_PATH, OPEN_TREE_CLONE, MOUNT_ATTR_IDMAP = -100, 0x1000, 1, 0x100000

libc = ctypes.CDLL(None, use_errno=True)
holder = subprocess.Popen(["unshare", "--map-root-user", "sh", "-c", "echo; cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
holder.stdout.readline()
change = struct.pack("4Q", MOUNT_ATTR_IDMAP, 0, 0, os.open(f"/proc/{holder.pid}/ns/user", os.O_RDONLY))
holder.communicate()
tree = libc.syscall(OPEN_TREE, AT_FDCWD, os.fsencode(sys.argv[1]), OPEN_TREE_CLONE)
if tree < 0 or libc.syscall(MOUNT_SETATTR, tree, b"", AT_EMPTY_PATH, change, ctypes.c_size_t(len(change))):
    sys.exit(77 if tree >= 0 and ctypes.get_errno() == errno.EINVAL else os.strerror(ctypes.get_errno()))
