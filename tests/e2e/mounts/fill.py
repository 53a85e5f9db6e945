"""Fills a folder with small files and then through a mapping, and prints the KiB that it holds."""
import mmap
import os
import sys

os.chdir(sys.argv[1])
with open("mapped", "w+b") as file:
    file.truncate(1 << 20)
    mapping = mmap.mmap(file.fileno(), 0)
for number in range(12):
    with open(f"small{number}", "wb") as file:
        file.write(bytes(64 << 10))
# The child gets SIGBUS when the file system is full.
if os.fork() == 0:
    for offset in range(0, len(mapping), mmap.PAGESIZE):
        mapping[offset] = 1
    os._exit(0)
os.wait()
print(sum(os.stat(name).st_blocks for name in os.listdir()) // 2)
