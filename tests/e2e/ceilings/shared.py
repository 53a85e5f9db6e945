"""shared.py ACTION KIND: a bounded load of shared memory, filled by workers that exit."""
import ctypes
import mmap
import os
import sys
import time

MIB = 1 << 20
SIZE, STEP = 60 * MIB, 10 * MIB
WRITABLE = mmap.PROT_READ | mmap.PROT_WRITE
IPC_RMID = 0
PATH = "/dev/shm/shared"

# Python's own mmap keeps a descriptor open.
libc = ctypes.CDLL(None)
libc.mmap.restype = libc.shmat.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t] + [ctypes.c_int] * 3 + [ctypes.c_long]


def open_file(kind):
    if kind == "zero":
        return os.open("/dev/zero", os.O_RDWR)
    file = os.memfd_create("shared") if "memfd" in kind else os.open(PATH, os.O_RDWR | os.O_CREAT)
    os.ftruncate(file, SIZE)
    return file


def create(kind):
    """Returns the address, and the steps that free the memory."""
    if kind == "system_v":
        segment = libc.shmget(0, SIZE, 0o600)
        address = libc.shmat(segment, None, 0)
        libc.shmctl(segment, IPC_RMID, None)
        return address, [lambda: libc.shmdt(ctypes.c_void_p(address))]
    file = -1 if kind == "anonymous" else open_file(kind)
    flags = mmap.MAP_SHARED | (mmap.MAP_ANONYMOUS if file < 0 else 0)
    address = libc.mmap(None, SIZE, WRITABLE, flags, file, 0)
    release = [lambda: os.close(file)] if file >= 0 else []
    if "dev_shm" in kind:
        release.append(lambda: os.unlink(PATH))
    while release and kind.startswith(("closed", "unlinked")):
        release.pop()()
    return address, release + [lambda: libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(SIZE))]


def fill(address):
    for offset in range(0, SIZE, STEP):
        if not os.fork():
            ctypes.memset(address + offset, 1, STEP)
            os._exit(0)
        assert os.wait()[1] == 0
    assert ctypes.string_at(address + SIZE - 1, 1) == b"\1"


def exceed(kind):
    fill(create(kind)[0])
    block = b"x" * SIZE
    time.sleep(10)
    return block


def reuse(kind):
    """The peak is the shared memory's. What follows fits only if that has been freed."""
    address, release = create(kind)
    fill(address)
    time.sleep(0.6)
    for step in release:
        step()
    time.sleep(0.1)
    block = b"x" * (45 * MIB)
    time.sleep(0.1)
    return block


globals()[sys.argv[1]](sys.argv[2])
