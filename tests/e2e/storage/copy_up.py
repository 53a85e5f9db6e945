"""copy_up.py CASE, in a --cow folder whose file `large` has 3 MiB of "a", a hole, and an "a" at 1 GiB."""
import errno
import mmap
import os
import signal
import sys
import threading

MIB = 1 << 20


def free_mib():
    return os.statvfs(".").f_bavail * os.statvfs(".").f_frsize // MIB


def opening():
    before = free_mib()
    fd = os.open("large", os.O_RDWR)
    private = mmap.mmap(fd, 4096, mmap.MAP_PRIVATE)
    private[0] = ord("p")
    os.write(fd, b"")
    print(os.read(fd, 1).decode(), before - free_mib())
    os.pwrite(fd, b"b", 1)
    print(os.pread(fd, 3, 0).decode(), before - free_mib(), os.fstat(fd).st_size)
    print(os.pread(fd, 2, (1 << 30) - 1))


def writers():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    reader = os.open("large", os.O_RDONLY)
    threads = [threading.Thread(target=os.pwrite, args=(os.open("large", os.O_WRONLY), b"%d" % i, i))
               for i in range(1, 8)]
    for thread in threads:
        thread.start()
    os.pwrite(os.open("large", os.O_WRONLY), b"0", 0)
    for thread in threads:
        thread.join()
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(os.read(reader, 9).decode())


def cutting():
    os.truncate("large", MIB + 1)
    with open("large", "rb") as file:
        print(file.read() == b"a" * (MIB + 1))


def no_room():
    fd = os.open("large", os.O_RDWR)
    before = free_mib()
    try:
        os.write(fd, b"b")
    except OSError as error:
        print(errno.errorcode[error.errno], os.read(fd, 2).decode(), os.fstat(fd).st_size,
              before - free_mib())


def mapping_again():
    fd = os.open("large", os.O_RDWR)
    mmap.mmap(fd, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ).close()
    os.truncate("large", 4096)
    mmap.mmap(fd, 4096)[0] = ord("m")
    print(os.read(fd, 2).decode())


globals()[sys.argv[1]]()
