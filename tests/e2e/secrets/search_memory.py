"""search_memory.py PID...: prints the name of each of those processes whose memory holds $TOKEN."""
import os
import sys

VALUE = os.environ["TOKEN"].encode()
# Larger mappings are address space that a sanitizer has set aside.
MAX_MAPPING = 1 << 30


def holds_value(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in maps:
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            try:
                if end - start < MAX_MAPPING and VALUE in os.pread(memory.fileno(), end - start, start):
                    return True
            except (OSError, OverflowError):
                pass
    return False


for each in sys.argv[1:]:
    if holds_value(each):
        print(open(f"/proc/{each}/comm").read().strip())
