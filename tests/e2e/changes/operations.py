"""
operations.py SEED COUNT: makes random changes in the working directory, and prints a snapshot of it as JSON.
The same seed makes the same changes to the same tree.
"""
import errno
import hashlib
import json
import os
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c", "d", "e", "f", ".wh.a", ".wh..wh..opq", "two\nlines", "é", "\udcff", "n" * 255]
TIMES = [-1, -500_000_000, -86_400_123_456_789, 0, 1, 1_234_567_890_123_456_789]
EXPECTED_ERRORS = (errno.EEXIST, errno.ENOENT, errno.ENOTEMPTY, errno.EISDIR, errno.ENOTDIR, errno.EINVAL)


def walk(top):
    """Every path below `top`, in an order that depends on the names alone."""
    for name in sorted(os.listdir(top)):
        path = os.path.join(top, name)
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from walk(path)


def snapshot(top):
    """All that a layer records of each path, but for owners. `links` has the file's other names."""
    files, names = {}, {}
    for path in [top, *walk(top)]:
        status, name = os.lstat(path), os.path.relpath(path, top)
        file = files[name] = {"mode": f"{status.st_mode:o}", "time": status.st_mtime_ns}
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as opened:
                file["contents"] = hashlib.sha256(opened.read()).hexdigest()[:16]
        if stat.S_ISLNK(status.st_mode):
            file["contents"] = os.readlink(path)
        else:
            keys = [key for key in os.listxattr(path) if key.startswith("user.")]
            file["xattrs"] = {key: os.getxattr(path, key).hex() for key in keys}
        if not stat.S_ISDIR(status.st_mode):
            file["links"] = names.setdefault(status.st_ino, [])
            file["links"].append(name)
    return files


class Operations:
    def __init__(self, top, seed):
        self.top, self.random = top, random.Random(seed)

    def pick(self, *types):
        paths = [path for path in walk(self.top) if not types or stat.S_IFMT(os.lstat(path).st_mode) in types]
        paths += [self.top] * (stat.S_IFDIR in types)
        return self.random.choice(paths or [os.path.join(self.top, "absent")])

    def new(self):
        return os.path.join(self.pick(stat.S_IFDIR), self.random.choice(NAMES))

    def data(self):
        return self.random.randbytes(self.random.choice([0, 1, 30, 5000, 300_000]))

    def do_create(self):
        with open(self.new(), "xb") as file:
            file.write(self.data())

    def do_mkdir(self):
        os.mkdir(self.new())

    def do_write(self):
        with open(self.pick(stat.S_IFREG), "r+b") as file:
            file.seek(self.random.choice([0, 10, 1_000_000]))
            file.write(self.data())

    def do_edit_unnoticed(self):
        """Keeps the size and the time."""
        path = self.pick(stat.S_IFREG)
        status = os.stat(path)
        with open(path, "r+b") as file:
            file.write(self.random.randbytes(min(status.st_size, 8)))
        os.utime(path, ns=(0, status.st_mtime_ns))

    def do_truncate(self):
        os.truncate(self.pick(stat.S_IFREG), self.random.choice([0, 7, 200_000]))

    def do_symlink(self):
        os.symlink(self.random.choice(NAMES), self.new())

    def do_fifo(self):
        os.mkfifo(self.new())

    def do_link(self):
        os.link(self.pick(stat.S_IFREG, stat.S_IFLNK), self.new(), follow_symlinks=False)

    def do_rename(self):
        os.rename(self.pick(), self.new())

    def do_swap(self):
        one, other, spare = self.pick(), self.pick(), os.path.join(self.top, "spare")
        nested = f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
        if not nested and not os.path.lexists(spare):
            os.rename(one, spare)
            os.rename(other, one)
            os.rename(spare, other)

    def do_remove(self):
        path = self.pick()
        (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
        return path

    def do_replace(self):
        path = self.do_remove()
        (os.mkdir if self.random.random() < 0.5 else os.mknod)(path)

    def do_chmod(self):
        path = self.pick(stat.S_IFREG, stat.S_IFDIR)
        modes = [0o700, 0o750, 0o2775, 0o1777] if os.path.isdir(path) else [0o600, 0o755]
        os.chmod(path, self.random.choice(modes))

    def do_xattr(self):
        path, key = self.pick(stat.S_IFREG, stat.S_IFDIR), self.random.choice(["user.one", "user.t=wo"])
        if key in os.listxattr(path):
            os.removexattr(path, key)
        else:
            os.setxattr(path, key, self.random.randbytes(self.random.choice([0, 20])))

    def do_utime(self):
        os.utime(self.pick(), ns=(0, self.random.choice(TIMES)), follow_symlinks=False)

    def run(self, count, names=None):
        every = [name[3:] for name in dir(self) if name.startswith("do_")]
        names = names or [*every, "create", "mkdir", "rename"]
        for _ in range(count):
            try:
                getattr(self, "do_" + self.random.choice(names))()
            except OSError as error:
                if error.errno not in EXPECTED_ERRORS:
                    raise


if __name__ == "__main__":
    os.umask(0o022)
    Operations(".", sys.argv[1]).run(int(sys.argv[2]))
    json.dump(snapshot("."), sys.stdout)
