"""listing_cost.py FOLDER FILL COUNT...: prints the milliseconds that listing each FOLDER/COUNT takes."""

import os
import statistics
import sys
import time


def cost(folder: str, count: int) -> float:
    start = time.perf_counter()
    with os.scandir(folder) as entries:
        if sum(1 for _ in entries) != count:
            sys.exit(f"{folder} does not list {count} names")
    return (time.perf_counter() - start) * 1000


for count in map(int, sys.argv[3:]):
    folder = f"{sys.argv[1]}/{count}"
    if int(sys.argv[2]):
        os.mkdir(folder)
        for number in range(count):
            os.mknod(f"{folder}/{number:06}")
    print(statistics.median(cost(folder, count) for _ in range(7)))
