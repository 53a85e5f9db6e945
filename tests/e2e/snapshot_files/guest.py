"""
guest.py SEED COUNT FOLDER...: makes random changes in each folder, and prints all that a program can see of
them and of the files that csbx generates, as JSON.
"""
import errno
import fcntl
import hashlib
import json
import mmap
import os
import socket
import stat
import sys

import operations

GENERATED = "/ /etc /etc/passwd /etc/hosts /etc/mtab /root /run /var /dev /dev/null".split()


class MoreOperations(operations.Operations):
    """Adds what a layer of changes does not record."""

    def do_chown(self):
        path = self.pick()
        owner = self.random.randrange(5000), self.random.randrange(5000)
        mode = os.lstat(path).st_mode
        if socket.gethostname() == "csbx":
            os.chown(path, *owner, follow_symlinks=False)
        if not stat.S_ISLNK(mode):
            os.chmod(path, mode)

    def do_map(self):
        with open(self.pick(stat.S_IFREG), "r+b") as file:
            if os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), 0) as mapping:
                    mapping[0] = self.random.randrange(256)

    def do_map_to_read(self):
        with open(self.pick(stat.S_IFREG), "rb") as file:
            if os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
                    assert mapping[:] == file.read()

    def do_program(self):
        with open(self.new(), "xb") as file:
            file.write(b"\x7fELF" + self.data())


def extents(fd, size):
    found, at = [], 0
    while at < size:
        try:
            start = os.lseek(fd, at, os.SEEK_DATA)
        except OSError as error:
            assert error.errno == errno.ENXIO
            break
        at = os.lseek(fd, start, os.SEEK_HOLE)
        found.append([start, at])
    return found


def attributes(path):
    status = os.lstat(path)
    return {name: getattr(status, "st_" + name) for name in
            "mode ino nlink uid gid rdev size blocks atime_ns mtime_ns ctime_ns".split()}


def describe(path):
    file = attributes(path)
    # Reading a link or listing a directory can move its access time, so that is taken afterwards.
    if stat.S_ISLNK(file["mode"]):
        return {"contents": os.readlink(path), **attributes(path)}
    keys = [key for key in os.listxattr(path) if key.startswith("user.")]
    file["xattrs"] = {key: os.getxattr(path, key).hex() for key in keys}
    if stat.S_ISREG(file["mode"]):
        with open(path, "rb", buffering=0) as opened:
            fcntl.fcntl(opened, fcntl.F_SETFL, os.O_NOATIME)
            file["contents"] = hashlib.sha256(opened.read()).hexdigest()[:16]
            file["extents"] = extents(opened.fileno(), file["size"])
    if stat.S_ISDIR(file["mode"]):
        file["listed"] = {entry.name: entry.inode() for entry in os.scandir(path)}
        file.update(attributes(path))
        # An empty /tmp or its like may be as csbx generated it, and so in no snapshot.
        if not file["listed"] and path in sys.argv[3:]:
            file["atime_ns"] = 0
    return file


def change(folders, seed, count):
    for number, folder in enumerate(folders):
        MoreOperations(folder, f"{seed} {number}").run(count)


def describe_all(folders):
    return {f"{number}/{os.path.relpath(path, folder)}": describe(path)
            for number, folder in enumerate(folders) for path in [folder, *operations.walk(folder)]}


if __name__ == "__main__":
    os.umask(0o022)
    change(sys.argv[3:], sys.argv[1], int(sys.argv[2]))
    generated = {path: {**attributes(path), "atime_ns": 0} for path in GENERATED}
    json.dump({"files": describe_all(sys.argv[3:]), "generated": generated}, sys.stdout)
