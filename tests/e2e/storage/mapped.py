"""What a write through a mapping does to a file's times, and what a removed file that is mapped takes."""
import mmap
import os

fd = os.open("file", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 2 << 20)
mapping = mmap.mmap(fd, 0)
os.utime(fd, (1, 1))
print("unwritten", os.fstat(fd).st_mtime)
changed = os.fstat(fd).st_ctime_ns
mapping[0] = 1
print("written", os.fstat(fd).st_mtime_ns > changed, os.fstat(fd).st_ctime_ns > changed)
mapping[8192] = 1
os.utime(fd, (2, 2))
print("set", os.fstat(fd).st_mtime)
