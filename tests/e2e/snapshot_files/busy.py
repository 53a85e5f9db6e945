"""
busy.py write: counts up for ever, in a database, through two mappings and in large writes, in that order.
busy.py check: fails unless the files are as they were at one instant, and prints the count.
"""
import itertools
import mmap
import os
import sqlite3
import struct
import sys

MAPPED = ["/tmp/mapped", "/dev/shm/mapped"]
MAPPED_BYTES = 4 << 20
LARGE_BYTES = 3 << 20


def map_file(path):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    os.ftruncate(fd, MAPPED_BYTES)
    return memoryview(mmap.mmap(fd, 0)).cast("Q")


def write():
    database.executescript("create table numbers (number, padding); create table total as select 0 as sum")
    mappings, large = [map_file(path) for path in MAPPED], os.open("/tmp/large", os.O_WRONLY | os.O_CREAT)
    # This process makes no system call, so only a pause keeps its writes out of the snapshot.
    if not os.fork():
        for number in itertools.count(1):
            for mapping in mappings:
                mapping[0] = number
                mapping[-1] = number
    for number in itertools.count(1):
        with database:
            database.execute("insert into numbers values (?, randomblob(3000))", [number])
            database.execute("update total set sum = sum + ?", [number])
        assert os.pwrite(large, struct.pack("Q", number) * (LARGE_BYTES // 8), 0) == LARGE_BYTES
        os.close(os.open("/tmp/ready", os.O_CREAT))


def check():
    assert database.execute("pragma integrity_check").fetchone() == ("ok",)
    count, total = database.execute("select max(number), sum(number) from numbers").fetchone()
    assert database.execute("select sum from total").fetchone() == (total,)
    with open("/tmp/large", "rb") as file:
        numbers = set(memoryview(file.read()).cast("Q"))
    assert numbers <= {count, count - 1}, (count, numbers)
    marks = [map_file(path)[at] for path in MAPPED for at in (0, -1)]
    assert marks == sorted(marks, reverse=True) and marks[0] - marks[-1] <= 1, marks
    print(count)


database = sqlite3.connect("/tmp/database")
globals()[sys.argv[1]]()
