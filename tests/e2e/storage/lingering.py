"""Under --disk 4M: a removed file counts for as long as it is mapped, and no longer."""
import ctypes
import mmap
import os

SIZE = 3 << 20
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p


def fits():
    fd = os.open("other", os.O_WRONLY | os.O_CREAT)
    os.unlink("other")
    written = os.write(fd, bytes(SIZE))
    os.close(fd)
    return written == SIZE


for _ in range(3):
    fd = os.open("file", os.O_RDWR | os.O_CREAT)
    os.ftruncate(fd, SIZE)
    address = libc.mmap(None, SIZE, mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
    os.unlink("file")
    os.close(fd)
    print(fits(), end=" ")
    libc.munmap(ctypes.c_void_p(address), SIZE)
    print(fits())
