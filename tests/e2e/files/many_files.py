"""Writes a tar of so many small files, a thousand to a folder, to standard output."""
import sys
import tarfile

for number in range(int(sys.argv[1])):
    member = tarfile.TarInfo(f"many/{number // 1000}/{number:06}")
    member.size = 8
    sys.stdout.buffer.write(member.tobuf(tarfile.GNU_FORMAT) + b"content\n".ljust(tarfile.BLOCKSIZE, b"\0"))
sys.stdout.buffer.write(bytes(2 * tarfile.BLOCKSIZE))
