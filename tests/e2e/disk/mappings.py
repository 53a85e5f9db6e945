"""Tries to pass a ceiling of 4 MiB without write(), in a folder or a memfd. Prints how each step ends."""
import errno
import mmap
import os
import sys

MIB = 1 << 20


def attempt(name, action):
    try:
        result = action()
        print(name, "works")
        return result
    except OSError as error:
        print(name, errno.errorcode[error.errno])


if sys.argv[1] == "memfd":
    fd = os.memfd_create("sparse")
else:
    fd = os.open(f"{sys.argv[1]}/sparse", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 64 * MIB)
attempt("large mapping", lambda: mmap.mmap(fd, 0))
attempt("allocation", lambda: os.posix_fallocate(fd, 0, 5 * MIB))
attempt("holes", lambda: [os.pwrite(fd, b"x", offset) for offset in range(0, 64 * MIB, 8192)])
attempt("overwriting", lambda: os.pwrite(fd, b"y", 8192))
os.ftruncate(fd, 0)
os.ftruncate(fd, 3 * MIB)
mapping = attempt("small mapping", lambda: mmap.mmap(fd, 0))
attempt("growth", lambda: os.ftruncate(fd, 5 * MIB))
attempt("far write", lambda: os.pwrite(fd, b"x", 32 * MIB))
with open("/tmp/other", "wb", buffering=0) as other:
    print("room is held", other.write(bytes(2 * MIB)) <= MIB)
mapping.write(bytes(3 * MIB))
