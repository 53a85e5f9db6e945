"""What the guests of the group for snapshots do: fill, watch or look. Times are in milliseconds."""

import os
import select
import sys
import time

FOLDERS, FILES_IN_FOLDER, FILE_BYTES = 500, 100, 20_000
PATHS = [f"/tmp/tree/{folder}/{file}" for folder in range(FOLDERS) for file in range(FILES_IN_FOLDER)]


def fill() -> None:
    block = os.urandom(FILE_BYTES)
    for folder in range(FOLDERS):
        os.makedirs(f"/tmp/tree/{folder}")
    for path in PATHS:
        with open(path, "wb", buffering=0) as file:
            file.write(path.encode() + block[len(path):])


def watch() -> None:
    """Calls the sentry until its input ends, and then prints the longest time between two answers."""
    print("ready", flush=True)
    longest, last = 0.0, time.perf_counter()
    while not select.select([sys.stdin], [], [], 0.001)[0]:
        os.utime("/tmp")
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    print(1000 * longest)


def look() -> None:
    start = time.perf_counter()
    for path in PATHS[::2]:
        os.stat(path)
    print(1000 * (time.perf_counter() - start))


{"fill": fill, "watch": watch, "look": look}[sys.argv[1]]()
