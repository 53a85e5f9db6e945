"""compare_memory.py MARKER CREATOR BROKER SENTRY: says what the sentry's memory has of csbx's."""
import re
import struct
import sys

AT_PHDR, AT_RANDOM = 3, 25


def mappings(pid: str) -> list[tuple[int, int, str]]:
    with open(f"/proc/{pid}/maps") as maps:
        found = re.findall(r"^(\w+)-(\w+) r\S+ \S+ \S+ \S+ *(.*)$", maps.read(), re.M)
    return [(int(start, 16), int(end, 16), name) for start, end, name in found if not name.startswith("[v")]


def read(pid: str, start: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        return memory.read(size)


def holds(pid: str, needle: bytes) -> bool:
    return any(needle in read(pid, start, end - start) for start, end, _ in mappings(pid))


def auxiliary(pid: str, key: int) -> int:
    with open(f"/proc/{pid}/auxv", "rb") as vector:
        return next(int(value) for kind, value in struct.iter_unpack("QQ", vector.read()) if kind == key)


def canary(pid: str) -> bytes:
    """The C library takes it from the kernel's random bytes, with the first one zeroed."""
    return b"\0" + read(pid, auxiliary(pid, AT_RANDOM) + 1, 7)


def places(pid: str) -> set[int]:
    areas = {start for start, _, name in mappings(pid) if name in ("[heap]", "[stack]")}
    return areas | {auxiliary(pid, AT_PHDR)}


marker, creator, broker, sentry = sys.argv[1:]
print("csbx has the marker:", holds(creator, marker.encode()))
print("the sentry has the marker:", holds(sentry, marker.encode()))
print("each uses its canary:", holds(broker, canary(broker)) and holds(sentry, canary(sentry)))
print("the sentry has the broker's canary:", holds(sentry, canary(broker)))
print("addresses in common:", len(places(broker) & places(sentry)))
