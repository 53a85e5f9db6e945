"""mapped.py FILE...: a mapping that was made before a file's first write shows that write."""
import mmap
import sys

for path in sys.argv[1:]:
    with open(path, "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    before = mapping[:3]
    with open(path, "r+b") as file:
        file.write(b"new")
    print(before.decode(), mapping[:3].decode())
