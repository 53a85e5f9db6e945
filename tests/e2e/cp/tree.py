"""tree.py make|show FOLDER: makes a tree with all that a copy has to keep, or prints what it has kept."""
import hashlib
import os
import stat
import sys


def make():
    os.makedirs("a/b/empty")
    os.mkdir("closed")
    for name in [b"plain", b"line\nbreak", b"\xff", b"-dash", b".wh.x", b"a/b/" + b"n" * 255, b"closed/in"]:
        with open(name, "wb") as file:
            file.write(name * 3)
    with open("large", "wb") as file:
        file.write(bytes(range(251)) * 4000)
    with open("holes", "wb") as file:
        for offset in (1 << 20, 5 << 30):
            file.seek(offset)
            file.write(b"island")
        file.truncate(6 << 30)
    open("nothing", "w").close()
    os.link("plain", "a/second")
    os.symlink("../plain", "a/relative")
    os.symlink("/no/such/place", "dangling")
    os.mkfifo("fifo")
    for name, mode in dict(plain=0o640, large=0o755, nothing=0o400, a=0o1777, closed=0o555).items():
        os.chmod(name, mode)
    for number, path in enumerate(paths()):
        os.utime(path, ns=(0, 1_000_000_000_123_456_789 + number * 10**9), follow_symlinks=False)


def paths():
    below = [os.path.join(top, name) for top, dirs, files in os.walk(b".") for name in dirs + files]
    return sorted([b"."] + below)


def contents(path, status):
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if not stat.S_ISREG(status.st_mode):
        return ""
    with open(path, "rb") as file:
        data = file.read(2 << 20)
        file.seek(5 << 30)
        data += file.read(100)
    return status.st_size, status.st_nlink, status.st_blocks < 10000, hashlib.sha256(data).hexdigest()


def show():
    for path in paths():
        status = os.lstat(path)
        print(path, stat.filemode(status.st_mode), status.st_mtime_ns, contents(path, status))


if sys.argv[1] == "make":
    os.mkdir(sys.argv[2])
os.chdir(sys.argv[2])
{"make": make, "show": show}[sys.argv[1]]()
